"""Copies levels, or looks them up in tables. The vector unit can't gather, so the latter is scalar code."""

from collections.abc import Iterator

import numpy as np

from hil.engines.simd.placed import Kernel, Layer
from hil.engines.simd.products import advancing
from hil.engines.simd.registers import ARENA, INPUTS, SOURCE, STREAM, TARGET
from hil.engines.simd.sums import LANES
from hil.engines.walks import Run, Walk, walks
from hil.graph.pieces import Piece
from hil.graph.tensor import LOWEST
from hil.passes.arena import Placement
from hil.passes.timeline import slides
from hil.xtensa.assembler import Assembler, cycles

_VALUES = 7, 9
"""Two at a time, so that neither waits for its load."""
_UNROLL, _MOST_OFFSET = 8, 255
_ROW_BY_ROW_SLACK = 1.25
"""How much slower a layer may be, in return for a stream's having to compute only its new rows."""
_ACCESS = {1: ("l8ui", "s8i"), 4: ("l32i", "s32i")}


def moves(layer: Layer) -> Iterator[Kernel]:
    whole = _moves(layer, by_rows=False)
    if layer.moves and slides(layer.graph, layer.node):
        by_rows = _moves(layer, by_rows=True)
        if cycles(by_rows.asm.items) <= _ROW_BY_ROW_SLACK * cycles(whole.asm.items):
            whole = by_rows
    yield whole


def _moves(layer: Layer, *, by_rows: bool) -> Kernel:
    (target,) = layer.targets
    assert target
    tables = [piece.table for piece in layer.moves if piece.table is not None]
    reads = target.size / sum(table.size for table in tables) if tables else 0
    kernel = Kernel(layer.unroll_bytes // 8, reads)
    kernel.form = "look-up" if tables else "copy" if layer.moves else "in place"
    kernel.data += b"".join(np.roll(table, LOWEST, axis=1).tobytes() for table in tables)
    kernel.take_rows(target.length if by_rows else 1)
    for piece in layer.moves:
        options = _ways(layer, piece, layer.sources[piece.source], target, by_rows)
        kernel.asm.items += min(options, key=lambda asm: cycles(asm.items)).items
    return kernel


def _ways(
    layer: Layer, piece: Piece, source: Placement, target: Placement, by_rows: bool
) -> Iterator[Assembler]:
    """Each leaves `STREAM` past the piece's tables."""
    table = piece.table
    table_bytes = table.shape[1] if table is not None and len(table) > 1 else 0
    for walk in walks(piece, source.pitch, target.pitch, table_bytes)[: 1 if by_rows else None]:
        walk = walk._replace(source=source.offset + walk.source, target=target.offset + walk.target)
        outer, inner = walk.outer, walk.inner
        for size in 1, 4, LANES:
            aligned = not np.mod(
                [walk.source, walk.target, outer.source, outer.target, inner.items], size
            ).any()
            if size > 1 and not (table is None and aligned and inner.source == inner.target == 1):
                continue
            part = Kernel(layer.unroll_bytes // 8, 0)
            part.take_rows(outer.items if by_rows else 1)
            wide = Run(inner.items // size, inner.source * size, inner.target * size, inner.table)
            _walk(part, walk._replace(inner=wide), size, looks_up=table is not None)
            if table is not None and piece is not layer.moves[-1]:
                part.asm.add(STREAM, STREAM, table.size - outer.items * outer.table)
            yield part.asm


def _walk(kernel: Kernel, walk: Walk, size: int, *, looks_up: bool) -> None:
    asm, outer, inner = kernel.asm, walk.outer, walk.inner
    width = 2 if size == LANES else min(_UNROLL, _MOST_OFFSET // max(inner.source, inner.target) + 1)
    passes, rest = divmod(inner.items, width)

    def vectors(count: int) -> None:
        for name, pointer in ("ee.vld.128.ip", SOURCE), ("ee.vst.128.ip", TARGET):
            for register in INPUTS[:count]:
                asm.items += advancing(asm, (name, register, pointer, None), LANES)

    def scalars(count: int) -> None:
        load, store = _ACCESS[size]
        for first in range(0, count, len(_VALUES)):
            places = list(zip(_VALUES, range(first, count), strict=False))
            asm.items += [(load, value, SOURCE, index * inner.source) for value, index in places]
            if looks_up:
                for value, _ in places:
                    asm("add.n", value, value, STREAM)
                    asm.add(STREAM, STREAM, inner.table)
                asm.items += [("l8ui", value, value, 0) for value, _ in places]
            asm.items += [(store, value, TARGET, index * inner.target) for value, index in places]

    asm.add(SOURCE, ARENA, walk.source)
    asm.add(TARGET, ARENA, walk.target)
    kernel.skip_to_first_row(SOURCE, outer.source)
    kernel.skip_to_first_row(TARGET, outer.target)
    with kernel.each_pass() if kernel.rows_a_pass else asm.repeat(outer.items):
        with asm.repeat(passes):
            if size == LANES:
                vectors(width)
            else:
                scalars(width)
                asm.add(SOURCE, SOURCE, width * inner.source)
                asm.add(TARGET, TARGET, width * inner.target)
        (vectors if size == LANES else scalars)(rest)
        moved = inner.items if size == LANES else inner.items - rest
        asm.add(SOURCE, SOURCE, outer.source - moved * inner.source)
        asm.add(TARGET, TARGET, outer.target - moved * inner.target)
        asm.add(STREAM, STREAM, outer.table - inner.items * inner.table)
