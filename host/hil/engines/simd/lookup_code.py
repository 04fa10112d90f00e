"""A function of one value, by table. The vector unit can't gather, so this is scalar code."""

from collections.abc import Iterator

import numpy as np

from hil.engines.simd.placed import Kernel, Layer
from hil.engines.simd.registers import ARENA, SOURCE, STREAM, TARGET
from hil.graph.ops.lookup import IntLookup
from hil.graph.tensor import LOWEST

_VALUES = 7, 9
"""Two at a time, so that neither waits for its load."""
_UNROLL, _MOST_OFFSET = 8, 255


def lookup(layer: Layer[IntLookup]) -> Iterator[Kernel]:
    tables, (source,), (target,) = layer.node.op.table, layer.sources, layer.targets
    assert target
    # With one table and no gaps between the rows, the tensor is one column.
    shared = len(tables) == 1
    flat = shared and source.pitch == source.channels
    columns, rows, pitch = (1, source.size, 1) if flat else (source.channels, source.length, source.pitch)
    kernel = Kernel(layer.unroll_bytes // 8, reads=source.size / tables.size)
    kernel.form, kernel.data = "look-up", bytearray(np.roll(tables, LOWEST, axis=1).tobytes())
    asm = kernel.asm

    def look_up(count: int) -> None:
        for first in range(0, count, len(_VALUES)):
            places = list(zip(_VALUES, range(first * pitch, count * pitch, pitch), strict=False))
            asm.items += [("l8ui", value, SOURCE, offset) for value, offset in places]
            asm.items += [("add.n", value, value, STREAM) for value, _ in places]
            asm.items += [("l8ui", value, value, 0) for value, _ in places]
            asm.items += [("s8i", value, TARGET, offset) for value, offset in places]

    def advance(amount: int) -> None:
        asm.add(SOURCE, SOURCE, amount)
        asm.add(TARGET, TARGET, amount)

    width = min(_UNROLL, _MOST_OFFSET // pitch + 1)
    passes, rest = divmod(rows, width)
    asm.add(SOURCE, ARENA, source.offset)
    asm.add(TARGET, ARENA, target.offset)
    with asm.repeat(columns):
        with asm.repeat(passes):
            look_up(width)
            advance(width * pitch)
        look_up(rest)
        advance(1 - passes * width * pitch)
        asm.add(STREAM, STREAM, 0 if shared else tables.shape[1])
    yield kernel
