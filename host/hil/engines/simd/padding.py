"""Fills the rows of padding around a layer's input."""

from hil.engines.simd.registers import ARENA, FLOOR, STREAM, SUM, TARGET
from hil.engines.simd.sums import LANES
from hil.graph.sliding import Sliding
from hil.passes.arena import Placement, aligned
from hil.xtensa.assembler import Assembler


def fill_padding(asm: Assembler, source: Placement, sliding: Sliding, level: int) -> bytes:
    """Returns the data that the code reads through `STREAM`.

    A tensor and its padding own whole vectors of the arena, so only the bytes that share one with the last
    row have to be written singly.
    """
    if not sliding.padding:
        return b""
    if level:
        asm("ee.vld.128.ip", FLOOR, STREAM, LANES)
    else:
        asm("ee.zero.q", FLOOR)
    _fill_vectors(asm, source.row(-sliding.pad_left) & -LANES, source.offset)
    start, stop = source.row(source.length), source.row(source.length + sliding.pad_right)
    if singles := range(min(aligned(start), stop) - start):
        asm.add(TARGET, ARENA, start)
        asm.constant(SUM, level)
        for offset in singles:
            asm("s8i", SUM, TARGET, offset)
    _fill_vectors(asm, aligned(start), aligned(stop))
    return bytes([level & 0xFF]) * LANES if level else b""


def _fill_vectors(asm: Assembler, start: int, stop: int) -> None:
    if stop > start:
        asm.add(TARGET, ARENA, start)
        with asm.repeat((stop - start) // LANES):
            asm("ee.vst.128.ip", FLOOR, TARGET, LANES)
