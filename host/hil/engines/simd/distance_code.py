"""The distance to the nearest centre, as `x.x - max(2 x.c - c.c)`, in the 40-bit accumulator."""

from collections.abc import Iterator

import numpy as np

from hil.engines.simd.placed import Kernel, Layer
from hil.engines.simd.registers import (
    ARENA,
    BEST_SUM,
    BIAS,
    FACTORS,
    INPUTS,
    SCORES_SLOT,
    SOURCE,
    STREAM,
    SUM,
    TARGET,
)
from hil.engines.simd.sums import LANES
from hil.graph.ops.distance import IntDistance
from hil.graph.tensor import SUM_LIMIT
from hil.passes.arena import aligned
from hil.xtensa.isa import STACK_POINTER

_NO_SHIFT = TARGET


def distance(layer: Layer[IntDistance]) -> Iterator[Kernel]:
    op, (source,), (target,) = layer.node.op, layer.sources, layer.targets
    kernel = Kernel(layer.unroll_bytes // 16, reads=1)
    kernel.form, asm, levels, factors = "distance", kernel.asm, INPUTS[0], FACTORS[0]
    vectors = aligned(source.size) // LANES

    def laid_out(values: np.ndarray) -> bytes:
        rows = np.pad(values, ((0, 0), (0, source.pitch - source.channels)))
        return rows.astype(np.int8).tobytes().ljust(vectors * LANES, b"\0")

    def add_up(*, masked_squares: bool) -> None:
        asm.add(SOURCE, ARENA, source.offset)
        asm("ee.zero.accx")
        with asm.repeat(vectors):
            asm("ee.vld.128.ip", levels, SOURCE, LANES)
            asm("ee.vld.128.ip", factors, STREAM, LANES)
            if masked_squares:
                asm.items += [("ee.zero.qacc",), ("ee.vmulas.s8.qacc", levels, factors), ("nop",)]
                asm("ee.srcmb.s8.qacc", factors, _NO_SHIFT, 0)
            asm("ee.vmulas.s8.accx", levels, factors)
        asm("nop")
        asm("ee.srs.accx", SUM, _NO_SHIFT, 0)

    asm.constant(_NO_SHIFT, 0)
    asm.constant(BEST_SUM, -2 * SUM_LIMIT)
    with asm.repeat(len(op.centres)):
        asm("l32i", BIAS, STREAM, 0)
        asm.add(STREAM, STREAM, LANES)
        add_up(masked_squares=False)
        asm("subx2", SUM, SUM, BIAS)
        asm("max", BEST_SUM, BEST_SUM, SUM)
    for centre in op.centres.astype(np.int64):
        kernel.data += int(np.square(centre).sum() - op.limit).to_bytes(LANES, "little", signed=True)
        kernel.data += laid_out(centre)
    # The bytes between the rows may hold anything.
    kernel.data += laid_out(np.ones_like(op.centres[0]))
    add_up(masked_squares=True)
    asm("sub", SUM, SUM, BEST_SUM)
    if target:
        asm.add(TARGET, ARENA, target.offset)
    else:
        asm("l32i", TARGET, STACK_POINTER, SCORES_SLOT)
    asm("s32i", SUM, TARGET, 0)
    yield kernel
