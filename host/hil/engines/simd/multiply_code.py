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

_OTHER = BEST_SUM
"""Points into the input that may have a single step."""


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
    stride = max(long.pitch, LANES) if broadcasts else LANES
    rows = -(-long.size // stride)

    asm.add(SOURCE, ARENA, long.offset)
    asm.add(TARGET, ARENA, target.offset)
    other = "ee.vld.128.ip", INPUTS[1], _OTHER, LANES
    with asm.repeat(stride // LANES):
        asm.items += [other] * broadcasts
        with asm.repeat(rows):
            asm.items += advancing(asm, ("ee.vld.128.ip", INPUTS[0], SOURCE, None), stride)
            asm.items += [other] * (not broadcasts)
            asm("ee.zero.qacc")
            asm("ee.vmulas.s8.qacc", *FACTORS)
            asm("ee.vmulas.s8.qacc", *INPUTS)
            asm("nop")
            asm("ee.srcmb.s8.qacc", BEST, SHIFT, 0)
            asm.items += advancing(asm, ("ee.vst.128.ip", BEST, TARGET, None), stride)
        for pointer in SOURCE, TARGET:
            asm.add(pointer, pointer, LANES - rows * stride if stride > LANES else 0)
    yield kernel
