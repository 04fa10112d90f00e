"""The product of two tensors, sixteen values at a time."""

from collections.abc import Iterator

import numpy as np

from hil.engines.simd.placed import Kernel, Layer
from hil.engines.simd.products import advancing
from hil.engines.simd.registers import (
    ARENA,
    BEST,
    BEST_SUM,
    FACTORS,
    INPUTS,
    SHIFT,
    SOURCE,
    STREAM,
    SUM,
    TARGET,
)
from hil.engines.simd.sums import LANES
from hil.graph.ops.multiply import IntMultiply
from hil.xtensa.assembler import Assembler

_OTHER = BEST_SUM
"""Points into the input that may have a single step."""
_NO_SHIFT = SUM
_MASKED = 4, 5, 6
"""Vector registers."""


def multiply(layer: Layer[IntMultiply]) -> Iterator[Kernel]:
    op, (target,) = layer.node.op, layer.targets
    assert target
    short, long = sorted(layer.sources, key=lambda place: place.length)
    kernel = Kernel(layer.unroll_bytes // 8, reads=1)
    kernel.form, asm = "multiply", kernel.asm
    # The rounding is the product of these two.
    kernel.data += np.repeat(np.array([op.rounding, 1], np.int8), LANES).tobytes()
    for register in FACTORS:
        asm("ee.vld.128.ip", register, STREAM, LANES)
    asm.constant(SHIFT, op.shift)
    asm.add(_OTHER, ARENA, short.offset)

    broadcasts = short.length < long.length
    if broadcasts and short.pitch < LANES:
        # Narrow rows share a vector, so the single step is repeated to fill one.
        asm.add(TARGET, ARENA, layer.scratch)
        for channel in range(short.channels):
            asm("l8ui", SUM, _OTHER, channel)
            asm.items += [("s8i", SUM, TARGET, lane) for lane in range(channel, LANES, short.pitch)]
        asm("mov.n", _OTHER, TARGET)
    stride = max(long.pitch, LANES)
    kernel.take_rows(long.length, stride // long.pitch)
    # A gain of n is n products, each with the other input in the lanes whose gain goes that far.
    gains = np.resize(np.pad(op.gain, (0, long.pitch - long.channels)), stride).reshape(-1, 1, LANES)
    masked = _MASKED[: op.gain.max() - 1]
    kernel.data += (gains > 1 + np.arange(len(masked))[:, None]).tobytes()

    def load_other(step: int) -> None:
        asm.items += advancing(asm, ("ee.vld.128.ip", INPUTS[1], _OTHER, None), step)
        for register in masked:
            asm("ee.vld.128.ip", register, STREAM, LANES)
            _sum_of_products(asm, register, _NO_SHIFT, (INPUTS[1], register))

    asm.add(SOURCE, ARENA, long.offset)
    asm.add(TARGET, ARENA, target.offset)
    pointers = (SOURCE, TARGET) if broadcasts else (SOURCE, TARGET, _OTHER)
    for pointer in pointers:
        kernel.skip_to_first_row(pointer, long.pitch)
    with asm.repeat(stride // LANES):
        asm.constant(_NO_SHIFT, 0)
        if broadcasts:
            load_other(LANES)
        with kernel.each_pass():
            asm.items += advancing(asm, ("ee.vld.128.ip", INPUTS[0], SOURCE, None), stride)
            if not broadcasts:
                load_other(stride)
                asm.add(STREAM, STREAM, -LANES * len(masked))
            pairs = ((INPUTS[0], other) for other in (INPUTS[1], *masked))
            _sum_of_products(asm, BEST, SHIFT, FACTORS, *pairs)
            asm.items += advancing(asm, ("ee.vst.128.ip", BEST, TARGET, None), stride)
        if stride > LANES:
            for pointer in pointers:
                kernel.rewind(pointer, stride, LANES)
            asm.add(STREAM, STREAM, 0 if broadcasts else LANES * len(masked))
    yield kernel


def _sum_of_products(asm: Assembler, result: int, shift: int, *pairs: tuple[int, int]) -> None:
    asm("ee.zero.qacc")
    for pair in pairs:
        asm("ee.vmulas.s8.qacc", *pair)
    asm("nop")
    asm("ee.srcmb.s8.qacc", result, shift, 0)
