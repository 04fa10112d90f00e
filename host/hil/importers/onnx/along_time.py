"""The ONNX operators that work along time: convolutions, pools and their padding."""

import math
from dataclasses import replace

import numpy as np

from hil.graph.config import padded_sliding
from hil.graph.operators import FloatOperator
from hil.graph.ops.average import Average
from hil.graph.ops.conv import Conv
from hil.graph.ops.max_pool import MaxPool
from hil.graph.size_limits import check_size
from hil.graph.sliding import Sliding
from hil.importers.onnx.onnx_node import OnnxNode
from hil.importers.onnx.trace import PADDING, Trace, UnsupportedError, View


def convolution(trace: Trace, node: OnnxNode) -> View:
    view = trace.settled(node.data)
    weight = node.weights(1)
    sliding, axis = _sliding(node, view, weight.shape[2:])
    sliding = _with_earlier_padding(trace, view, sliding)
    groups = node.attribute("group", 1)
    bias = node.weights(2, np.zeros(len(weight)))
    channels = trace.shapes[view.source].channels
    if weight.shape[1] * groups != channels or len(weight) % groups or bias.shape != (len(weight),):
        raise UnsupportedError(
            f"has weights {weight.shape} that don't fit {channels} channels in {groups} groups"
        )
    weight = weight.reshape(*weight.shape[:2], sliding.size).swapaxes(1, 2)
    return _added(trace, Conv(weight, bias, sliding, groups), view.source, view, axis)


def max_pool(trace: Trace, node: OnnxNode) -> View:
    view = trace.settled(node.data)
    sliding, axis = _sliding(node, view, node.attribute("kernel_shape"))
    source = view.source
    left, right = trace.padding(source, _channels_last(view))
    if left or right:
        # These zeros can win a maximum, unlike a pool's own padding, so they have to be real.
        channels = trace.shapes[source].channels
        ones, zeros = np.ones((channels, 1, 1)), np.zeros(channels)
        source = trace.add(Conv(ones, zeros, Sliding(1, 1, 1, left, right), channels), source)
    _samples_under(sliding, trace.shapes[source].length)
    return _added(trace, MaxPool(sliding), source, view, axis)


def average_pool(trace: Trace, node: OnnxNode) -> View:
    view = trace.settled(node.data)
    kernel = node.attribute("kernel_shape")
    sliding, axis = _sliding(node, view, kernel)
    result = _added(trace, Average(_with_earlier_padding(trace, view, sliding)), view.source, view, axis)
    length, counted = view.positions.shape[axis], sliding
    if node.attribute("count_include_pad", 0):
        # Even then, what ceil_mode adds is not counted.
        left, right = _pads(node, axis - 2, length, sliding)
        length, counted = (
            left + length + right,
            replace(sliding, pad_left=0, pad_right=max(0, sliding.pad_right - right)),
        )
    samples = _samples_under(counted, length)
    if (samples == sliding.size).all():
        return result
    scale = (sliding.size / samples).reshape(result.positions.shape[2:])
    return trace.with_affine(
        result, scale, 0, f"{node.title} with padding that it leaves out of its averages"
    )


def reduction(trace: Trace, node: OnnxNode) -> View:
    """A global pool, however it is spelled."""
    view = trace.settled(node.data)
    shape = view.positions.shape
    if node.kind.startswith("Global"):
        axes = list(range(2, len(shape)))
    else:
        node.require("noop_with_empty_axes", 0)
        axes = sorted(
            int(a) % len(shape) for a in node.attribute("axes") or node.constant(1, range(len(shape)))
        )
    length = math.prod(shape[axis] for axis in axes)
    kept = [1 if axis in axes else size for axis, size in enumerate(shape)]
    if not node.attribute("keepdims", 1):
        kept = [size for axis, size in enumerate(shape) if axis not in axes]
    if length == 1:
        return replace(view, positions=view.positions.reshape(kept))
    time_last = np.moveaxis(view.positions, axes, range(-len(axes), 0))
    trace.require_order(view.source, time_last.reshape(trace.batch, -1, length).swapaxes(1, 2))
    name = trace.add((MaxPool if "Max" in node.kind else Average)(Sliding(length)), view.source)
    result = View(name, trace.positions(name).reshape(kept))
    return trace.with_affine(result, length, 0, node.title) if node.kind == "ReduceSum" else result


def pad(trace: Trace, node: OnnxNode) -> View:
    view = node.data
    rank = view.positions.ndim
    widths = np.zeros((rank, 2), np.int64)
    widths[list(node.constant(3, range(rank)))] = np.reshape(
        node.attribute("pads") or node.constant(1), (2, -1)
    ).T
    if not widths.any():
        return view
    node.require("mode", "constant")
    if node.attribute("value", 0) or np.any(node.constant(2, 0)) or (widths < 0).any():
        raise UnsupportedError("crops, or pads with a value other than zero")
    check_size(0, 0, math.prod((widths.sum(axis=1) + view.positions.shape).tolist()))
    view = trace.settled(view)
    return View(view.source, np.pad(view.positions, widths, constant_values=PADDING))


def _sliding(node: OnnxNode, view: View, kernel: tuple[int, ...]) -> tuple[Sliding, int]:
    """The node's window, and which axis of its input is time."""
    sizes = view.positions.shape[2:]
    rank = len(sizes)
    time = max(range(rank), key=lambda axis: (sizes[axis], kernel[axis]))
    pads = node.attribute("pads", [0] * 2 * rank)
    if any((sizes[a], kernel[a], pads[a], pads[a + rank]) != (1, 1, 0, 0) for a in range(rank) if a != time):
        kernel_text, size_text = (" x ".join(map(str, values)) for values in (kernel, sizes))
        raise UnsupportedError(
            f"slides a {kernel_text} kernel over {size_text} samples; "
            "only 1-D, or 1 x k over 1 x T, is supported"
        )
    stride, dilation = (node.attribute(name, [1] * rank)[time] for name in ("strides", "dilations"))
    if min(kernel[time], stride, dilation) < 1 or min(pads) < 0:
        raise UnsupportedError("has a kernel, stride or dilation below 1, or negative pads")
    sliding = Sliding(kernel[time], stride, dilation)
    left, right = _pads(node, time, sizes[time], sliding)
    last_start = left + sizes[time] + right - sliding.span
    if node.attribute("ceil_mode", 0) and last_start % stride:
        extra = -last_start % stride
        # ONNX drops a last window that would start in the padding.
        right += extra if last_start + extra < left + sizes[time] else 0
    return replace(sliding, pad_left=left, pad_right=right), time + 2


def _pads(node: OnnxNode, time: int, length: int, sliding: Sliding) -> tuple[int, int]:
    mode = node.attribute("auto_pad", "NOTSET")
    if mode in ("SAME_UPPER", "SAME_LOWER"):
        same = padded_sliding(length, sliding.size, sliding.stride, sliding.dilation, "same")
        return (same.pad_left, same.pad_right) if mode == "SAME_UPPER" else (same.pad_right, same.pad_left)
    pads = node.attribute("pads")
    if mode == "VALID" or not pads:
        return 0, 0
    return pads[time], pads[time + len(pads) // 2]


def _samples_under(sliding: Sliding, length: int) -> np.ndarray:
    """How many real samples each step of a pool sees."""
    if sliding.output_length(length) < 1:
        raise UnsupportedError(f"has a kernel longer than its input of {length} steps")
    check_size(0, 0, sliding.pad_left + length + sliding.pad_right)
    samples = sliding.slide(np.ones((1, length, 1))).sum(axis=2).ravel()
    if not samples.all():
        raise UnsupportedError("has a step that sees only padding")
    return samples


def _channels_last(view: View) -> np.ndarray:
    return view.positions.reshape(*view.positions.shape[:2], -1).swapaxes(1, 2)


def _with_earlier_padding(trace: Trace, view: View, sliding: Sliding) -> Sliding:
    left, right = trace.padding(view.source, _channels_last(view))
    return replace(sliding, pad_left=sliding.pad_left + left, pad_right=sliding.pad_right + right)


def _added(trace: Trace, op: FloatOperator, tensor: str, source: View, time_axis: int) -> View:
    """Add the layer, and view its output in the layout that its input had."""
    name = trace.add(op, tensor)
    shape = [trace.batch, trace.shapes[name].channels, *source.positions.shape[2:]]
    shape[time_axis] = trace.shapes[name].length
    return View(name, trace.positions(name).swapaxes(1, 2).reshape(shape))
