"""Convolutions and pools. They take and give channels-first views, `(N, C, T)` or `(N, C, H, W)`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hil.graph.config import padded_sliding
from hil.graph.ops.average import Average
from hil.graph.ops.conv import Conv
from hil.graph.ops.max_pool import MaxPool
from hil.graph.size_limits import check_size
from hil.graph.sliding import Sliding
from hil.importers.tracing.formulas import NEGATIVE
from hil.importers.tracing.pointwise import applied
from hil.importers.tracing.selection import arranged, laid_out
from hil.importers.tracing.trace import Trace, UnsupportedError, View

Reduction = Literal["mean", "max", "min", "sum"]


@dataclass(frozen=True)
class Kernel:
    """How a kernel slides along each axis after the channels."""

    sizes: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    pads: Sequence[int] | Literal["SAME_UPPER", "SAME_LOWER"]
    """All the starts and then all the ends, or the end at which an odd zero goes."""
    round_up: bool = False

    def sliding(self, axis: int, length: int) -> Sliding:
        size, stride, dilation = self.sizes[axis], self.strides[axis], self.dilations[axis]
        if min(size, stride, dilation) < 1:
            raise UnsupportedError("has a kernel, stride or dilation below 1")
        if isinstance(self.pads, str):
            same = padded_sliding(length, size, stride, dilation, "same")
            left, right = (same.pad_left, same.pad_right)[:: 1 if self.pads == "SAME_UPPER" else -1]
        else:
            left, right = self.pads[axis], self.pads[axis + len(self.sizes)]
        if min(left, right) < 0:
            raise UnsupportedError("has negative pads")
        check_size(0, 0, left + length + right + stride)
        sliding = Sliding(size, stride, dilation, left, right)
        last_start = left + length + right - sliding.span
        extra = -last_start % stride
        # A last window that would start in the padding is dropped.
        rounds = self.round_up and last_start + extra < left + length
        return replace(sliding, pad_right=right + extra) if rounds else sliding


def convolution(
    trace: Trace, view: View, weight: np.ndarray, bias: np.ndarray, kernel: Kernel, groups: int
) -> View:
    """`weight` is `(C_out, C_in / groups, *kernel)`."""
    view = trace.settled(view)
    sliding, axis = _sliding(kernel, view, may_span=True)
    if weight.shape[1] * groups != view.shape[1] or len(weight) % groups or bias.shape != (len(weight),):
        raise UnsupportedError(
            f"has weights {weight.shape} that don't fit {view.shape[1]} channels in {groups} groups"
        )
    # TensorFlow dilates by dealing the steps out to several copies of the batch.
    copies = len(view.positions) // trace.batch if sliding.stride == 1 else 1
    given = _channels_last(view.positions, axis)
    given = np.moveaxis(given.reshape(copies, -1, *given.shape[1:]), 0, 2)
    source, left, right = arranged(trace, view.source, given.reshape(len(given), -1, given.shape[-1]))
    left, right = left + sliding.pad_left * copies, right + sliding.pad_right * copies
    sliding = replace(sliding, dilation=sliding.dilation * copies, pad_left=left, pad_right=right)
    name = trace.add(Conv(_channels_last(weight, axis), bias, sliding, groups), source)
    made = np.moveaxis(trace.positions(name).reshape(trace.batch, -1, copies, len(weight)), 2, 0)
    return _channels_first(name, made.reshape(len(view.positions), -1, len(weight)), view, axis)


def max_pool(trace: Trace, view: View, kernel: Kernel) -> View:
    view = trace.settled(view)
    sliding, axis = _sliding(kernel, view)
    _samples_under(sliding, view.shape[axis])
    # Zeros from an earlier step can win a maximum, unlike a pool's own padding, so they have to be real.
    name = trace.add(MaxPool(sliding), laid_out(trace, view.source, _channels_last(view.positions, axis)))
    return _channels_first(name, trace.positions(name), view, axis)


def average_pool(trace: Trace, view: View, kernel: Kernel, origin: str, *, counts_padding: bool) -> View:
    view = trace.settled(view)
    sliding, axis = _sliding(kernel, view)
    source, left, right = arranged(trace, view.source, _channels_last(view.positions, axis))
    whole = replace(sliding, pad_left=sliding.pad_left + left, pad_right=sliding.pad_right + right)
    name = trace.add(Average(whole), source)
    result = _channels_first(name, trace.positions(name), view, axis)
    length, counted = view.shape[axis], sliding
    if counts_padding:
        # Even then, what rounding up adds is not counted.
        stated = replace(kernel, round_up=False).sliding(axis - 2, length)
        length += stated.padding
        counted = replace(sliding, pad_left=0, pad_right=sliding.pad_right - stated.pad_right)
    samples = _samples_under(counted, length)
    if (samples == sliding.size).all():
        return result
    scale = (sliding.size / samples).reshape(result.shape[2:])
    return trace.with_affine(result, scale, 0, f"{origin} with padding that it leaves out of its averages")


def reduction(trace: Trace, view: View, kind: Reduction, axes: Sequence[int], *, keep: bool) -> View:
    """A global pool, in any layout."""
    axes = sorted({range(len(view.shape))[axis] for axis in axes})
    length = math.prod(view.shape[axis] for axis in axes)
    kept = [1 if axis in axes else size for axis, size in enumerate(view.shape) if keep or axis not in axes]
    if length == 1:
        return view.at(view.positions.reshape(kept))
    if kind == "min":
        return applied(
            trace, reduction(trace, applied(trace, view, NEGATIVE), "max", axes, keep=keep), NEGATIVE
        )
    view = trace.settled(view)
    time_last = np.sort(np.moveaxis(view.positions, axes, range(-len(axes), 0)).reshape(-1, length))
    source = laid_out(trace, view.source, time_last.reshape(trace.batch, -1, length).swapaxes(1, 2))
    name = trace.add((MaxPool if kind == "max" else Average)(Sliding(length)), source)
    result = View(name, trace.positions(name).reshape(kept))
    return trace.with_affine(result, length, 0, "") if kind == "sum" else result


def _sliding(kernel: Kernel, view: View, *, may_span: bool = False) -> tuple[Sliding, int]:
    """The window along time, and which axis that is. Along any other, the kernel must stand still."""
    sizes = view.shape[2:]
    if len(sizes) != len(kernel.sizes):
        raise UnsupportedError(f"has a kernel of {len(kernel.sizes)} axes for an input shaped {view.shape}")
    slidings = [kernel.sliding(axis, size) for axis, size in enumerate(sizes)]
    moving = [
        axis
        for axis, (sliding, size) in enumerate(zip(slidings, sizes, strict=True))
        if not (sliding.covers(size) and sliding.span == size and (may_span or size == 1))
    ]
    if len(moving) > 1:
        kernel_text, size_text = (" x ".join(map(str, values)) for values in (kernel.sizes, sizes))
        raise UnsupportedError(
            f"slides a {kernel_text} kernel along both axes of {size_text} samples, "
            "and 2-D networks are not supported"
        )
    time = moving[0] if moving else int(np.argmax(sizes))
    return slidings[time], time + 2


def _samples_under(sliding: Sliding, length: int) -> np.ndarray:
    """How many real samples each step of a pool sees."""
    if sliding.output_length(length) < 1:
        raise UnsupportedError(f"has a kernel longer than its input of {length} steps")
    check_size(0, sliding.output_length(length) * sliding.size, 0)
    samples = sliding.slide(np.ones((1, length, 1))).sum(axis=2).ravel()
    if not samples.all():
        raise UnsupportedError("has a step that sees only padding")
    return samples


def _channels_last(array: np.ndarray, time_axis: int) -> np.ndarray:
    """Every other axis but the first counts as channels."""
    return np.moveaxis(array, time_axis, 1).reshape(len(array), array.shape[time_axis], -1)


def _channels_first(source: str, positions: np.ndarray, like: View, time_axis: int) -> View:
    shape = [len(positions), positions.shape[2], *[1] * (len(like.shape) - 2)]
    shape[time_axis] = positions.shape[1]
    return View(source, positions.swapaxes(1, 2).reshape(shape))
