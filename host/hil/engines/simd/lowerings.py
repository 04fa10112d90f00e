"""The simd engine's table: for each operator, the kernels that may compute it best."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from hil.engines.simd import tiling
from hil.engines.simd.column_kernels import DotKernel, VectorKernel
from hil.engines.simd.distance_code import distance
from hil.engines.simd.move_code import moves
from hil.engines.simd.multiply_code import multiply
from hil.engines.simd.placed import Kernel, Layer
from hil.engines.simd.recurrent_code import recurrent, scratch_bytes
from hil.engines.simd.spectrum_code import spectrum, spectrum_scratch_bytes
from hil.engines.simd.strip_kernel import strip_kernels
from hil.engines.simd.sums import LANES, Sums
from hil.graph.ops.add import IntAdd
from hil.graph.ops.average import IntAverage
from hil.graph.ops.concat import IntConcat
from hil.graph.ops.conv import IntConv, IntScores
from hil.graph.ops.distance import IntDistance
from hil.graph.ops.lookup import IntLookup
from hil.graph.ops.max_pool import IntMaxPool
from hil.graph.ops.multiply import IntMultiply
from hil.graph.ops.recurrent import IntRecurrent
from hil.graph.ops.slice import IntSlice
from hil.graph.ops.spectrum import IntSpectrum
from hil.graph.summing import Summing
from hil.graph.tensor import LANE_LIMIT


def _convolution(layer: Layer[IntConv]) -> Iterator[Kernel]:
    op, sums = layer.node.op, _summing(layer)
    channels, _, inputs = op.weight.shape
    starts = sums.starts[0] + np.arange(channels) // (channels // op.groups) * inputs
    taps = np.add.outer(sums.taps, np.arange(inputs)).ravel()
    pooled = replace(sums, pool=op.pool, phase=sums.step, step=sums.step * op.pool)
    return _kernels(layer, replace(pooled, starts=starts, taps=taps, weights=op.weight_rows()))


def _average(layer: Layer[IntAverage]) -> Iterator[Kernel]:
    sums = _summing(layer)
    return _kernels(layer, replace(sums, weights=sums.weights * layer.node.op.gain[:, None]))


def _max_pool(layer: Layer[IntMaxPool]) -> Iterator[Kernel]:
    sliding, sums = layer.node.op.sliding, _window_sums(layer)
    one_sample = replace(sums, taps=sums.taps[:1], weights=sums.weights[:, :1])
    phase = sliding.dilation * layer.sources[0].pitch
    return _kernels(layer, replace(one_sample, pool=sliding.size, phase=phase))


def _add(layer: Layer[IntAdd]) -> Iterator[Kernel]:
    sums, offsets = _summing(layer), np.array([place.offset for place in layer.sources])
    starts, taps = offsets.min() + np.arange(sums.channels), np.sort(offsets) - offsets.min()
    weights = layer.node.op.gains.T[:, np.argsort(offsets)]
    return _kernels(layer, replace(sums, starts=starts, taps=taps, weights=weights))


def _window_sums(layer: Layer) -> Sums:
    """The plain sum of each channel's samples under the operator's window."""
    sliding, source, target = layer.node.op.along_time, layer.sources[0], layer.targets[0]
    output = layer.graph.results(layer.node)[0]
    length, channels = output.shape
    return Sums(
        starts=source.row(-sliding.pad_left) + np.arange(channels),
        taps=np.arange(sliding.size) * sliding.dilation * source.pitch,
        weights=np.ones((channels, sliding.size), np.int8),
        bias=np.zeros(channels, np.int32),
        length=length,
        step=sliding.stride * source.pitch,
        pool=1,
        phase=0,
        shift=0,
        floor=output.floor,
        fits_lanes=True,
        target=target.offset if target else None,
    )


def _summing(layer: Layer[Summing]) -> Sums:
    op = layer.node.op
    # The sources differ on whether a lane can hold -LANE_LIMIT itself, so that is left unused.
    fits = bool(np.abs(op.sum_range(*layer.graph.sources(layer.node))).max() < LANE_LIMIT)
    return replace(_window_sums(layer), bias=op.bias, shift=op.shift, fits_lanes=fits)


def _kernels(layer: Layer, sums: Sums) -> Iterator[Kernel]:
    unroll_bytes = layer.unroll_bytes
    if sums.fits_lanes and sums.target is not None:
        yield from strip_kernels(sums, unroll_bytes)
        for each in tiling.lanewise_tilings(sums):
            yield VectorKernel(sums, each, unroll_bytes)
            if not each.shifted and sums.channels >= LANES:
                return
        yield from (VectorKernel(sums, each, unroll_bytes) for each in tiling.broadcast_tilings(sums))
    yield from (DotKernel(sums, each, unroll_bytes) for each in tiling.dot_tilings(sums))


LOWERINGS: dict[type, Callable[[Layer], Iterator[Kernel]]] = {
    IntAdd: _add,
    IntAverage: _average,
    IntConcat: moves,
    IntConv: _convolution,
    IntDistance: distance,
    IntLookup: moves,
    IntMaxPool: _max_pool,
    IntMultiply: multiply,
    IntRecurrent: recurrent,
    IntScores: _convolution,
    IntSlice: moves,
    IntSpectrum: spectrum,
}
SCRATCH_BYTES: dict[type, Callable[[Any], int]] = {
    IntMultiply: lambda _: LANES,
    IntRecurrent: scratch_bytes,
    IntSpectrum: spectrum_scratch_bytes,
}
"""For the operators whose kernels need working space."""
