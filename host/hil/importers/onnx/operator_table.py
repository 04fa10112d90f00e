"""What each supported ONNX operator does to a trace."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import onnx

from hil.graph.ops.add import Add
from hil.graph.ops.conv import Conv
from hil.graph.ops.lookup import Lookup, X
from hil.graph.sliding import Sliding
from hil.importers.onnx import along_time
from hil.importers.onnx.onnx_node import OnnxNode, Value
from hil.importers.onnx.trace import PADDING, Trace, UnsupportedError, View


def rearrange(trace: Trace, node: OnnxNode) -> View:
    node.constant(1)
    return replace(node.data, positions=node.evaluate())


def measure(trace: Trace, node: OnnxNode) -> np.ndarray:
    return node.evaluate()


def unchanged(trace: Trace, node: OnnxNode) -> View:
    if node.kind == "Dropout" and node.constant(2, False):
        raise UnsupportedError("is in training mode; call model.eval() before exporting")
    if node.kind == "Cast" and node.attribute("to") not in (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE):
        raise UnsupportedError("converts the signal to a type other than float")
    return node.data


def dense(trace: Trace, node: OnnxNode) -> View:
    """Gemm or MatMul."""
    node.require("transA", 0)
    view = node.data
    matrix = node.weights(1) * node.attribute("alpha", 1.0)
    if matrix.ndim != 2:
        raise UnsupportedError(f"multiplies by a tensor of shape {matrix.shape}, not a matrix")
    weight = matrix if node.attribute("transB", 0) else matrix.T
    *rows, features = view.positions.shape
    if weight.shape[1] != features:
        raise UnsupportedError(f"takes {weight.shape[1]} values but is given {features}")
    if math.prod(rows) == trace.batch:
        name = trace.add(_covering_conv(trace, view, weight), view.source)
    else:
        view = trace.settled(view)
        trace.require_order(view.source, view.positions.reshape(trace.batch, -1, features))
        name = trace.add(Conv(weight[:, None], np.zeros(len(weight)), Sliding(1)), view.source)
    result = View(name, trace.positions(name).reshape(*rows, len(weight)))
    return trace.with_affine(result, 1, node.weights(2, 0) * node.attribute("beta", 1.0), node.title)


def _covering_conv(trace: Trace, view: View, weight: np.ndarray) -> Conv:
    """A dense layer, its weights moved from the view's order to the source's."""
    shape = trace.shapes[view.source]
    order = window_order(trace, view)
    placed = np.empty_like(weight)
    placed[:, order] = weight
    bias = np.zeros(len(weight))
    if view.affine:
        bias, placed = placed @ view.affine.offset.ravel(), placed * view.affine.scale.ravel()
    return Conv(placed.reshape(len(weight), *shape), bias, Sliding(shape.length))


def window_order(trace: Trace, view: View) -> np.ndarray:
    """The positions of one window's values, which must be alike for all windows."""
    if (view.positions == PADDING).any():
        raise UnsupportedError("follows a Pad; only a convolution or a sliding pool can")
    rows = view.positions.reshape(trace.batch, -1)
    if (rows != rows[0] % rows.shape[1] + np.arange(trace.batch)[:, None] * rows.shape[1]).any():
        raise UnsupportedError("mixes the windows of a batch")
    return rows[0]


def batch_norm(trace: Trace, node: OnnxNode) -> View:
    node.require("training_mode", 0)
    node.require("spatial", 1)
    if len(node.proto.output) > 1:
        raise UnsupportedError("is in training mode; call model.eval() before exporting")
    per_channel = (-1,) + (1,) * (node.data.positions.ndim - 2)
    gain, bias, mean, variance = (node.weights(index).reshape(per_channel) for index in range(1, 5))
    scale = gain / np.sqrt(variance + node.attribute("epsilon", 1e-5))
    return trace.with_affine(node.data, scale, bias - mean * scale, node.title)


def arithmetic(trace: Trace, node: OnnxNode) -> View:
    """Add, Sum, Sub, Mul or Div."""
    if len(node.inputs) != 2:
        raise UnsupportedError(f"has {len(node.inputs)} inputs, and only 2 are supported")
    first, second = node.inputs
    if isinstance(first, View) and isinstance(second, View):
        return _residual(trace, node, first, second)
    view, constant = (first, node.weights(1)) if isinstance(first, View) else (second, node.weights(0))
    assert isinstance(view, View)
    match node.kind, view is first:
        case "Add" | "Sum", _:
            return trace.with_affine(view, 1, constant, node.title)
        case "Mul", _:
            return trace.with_affine(view, constant, 0, node.title)
        case "Sub", True:
            return trace.with_affine(view, 1, -constant, node.title)
        case "Sub", False:
            return trace.with_affine(view, -1, constant, node.title)
        case "Div", True:
            return trace.with_affine(view, 1 / constant, 0, node.title)
    raise UnsupportedError("divides by the signal")


def _residual(trace: Trace, node: OnnxNode, first: View, second: View) -> View:
    if node.kind not in ("Add", "Sum"):
        raise UnsupportedError("combines two tensors that both depend on the signal; only Add can")
    first, second = trace.settled(first), trace.settled(second)
    window_order(trace, first)
    if trace.shapes[first.source] != trace.shapes[second.source] or not np.array_equal(
        first.positions, second.positions
    ):
        raise UnsupportedError(
            f"adds tensors of different shape or order, {first.positions.shape} and {second.positions.shape}"
        )
    return View(trace.add(Add(), first.source, second.source), first.positions)


def relu(trace: Trace, node: OnnxNode) -> View:
    if node.kind == "Clip":
        low = node.attribute("min", node.constant(1, -np.inf))
        high = node.attribute("max", node.constant(2, np.inf))
        if low != 0 or high < np.finfo(np.float32).max:
            raise UnsupportedError(f"clips to {low} .. {high}, and only a plain ReLU is supported")
    view = trace.settled(node.data)
    channels = trace.shapes[view.source].channels
    return View(
        trace.add_channel_scale(view.source, np.ones(channels), np.zeros(channels), True), view.positions
    )


def function(trace: Trace, node: OnnxNode) -> View:
    alpha = node.attribute("alpha", 0.01)
    formula = ("tanh", X) if node.kind == "Tanh" else ("by_sign", X, X, ("multiply", X, alpha))
    view = trace.settled(node.data)
    return View(trace.add(Lookup(formula), view.source), view.positions)


def softmax(trace: Trace, node: OnnxNode) -> View:
    shape = node.data.positions.shape
    # Before opset 13, it spans its axis and all that follow.
    axis = node.attribute("axis", -1 if node.opset >= 13 else 1)
    spanned = shape[axis] if node.opset >= 13 else math.prod(shape[axis:])
    if spanned * trace.batch != math.prod(shape) or (axis % len(shape) == 0 and trace.batch > 1):
        raise UnsupportedError(f"has axis = {axis}, which does not span the scores of one window in {shape}")
    return replace(node.data, activation="softmax")


def sigmoid(trace: Trace, node: OnnxNode) -> View:
    return replace(node.data, activation="sigmoid")


OPERATORS: dict[str, Callable[[Trace, OnnxNode], Value]] = {
    "Conv": along_time.convolution,
    "BatchNormalization": batch_norm,
    **dict.fromkeys(("Relu", "Clip"), relu),
    **dict.fromkeys(("LeakyRelu", "Tanh"), function),
    "MaxPool": along_time.max_pool,
    "AveragePool": along_time.average_pool,
    **dict.fromkeys(
        ("GlobalAveragePool", "GlobalMaxPool", "ReduceMean", "ReduceMax", "ReduceSum"), along_time.reduction
    ),
    "Pad": along_time.pad,
    **dict.fromkeys(("Gemm", "MatMul"), dense),
    **dict.fromkeys(("Add", "Sum", "Sub", "Mul", "Div"), arithmetic),
    "Softmax": softmax,
    "Sigmoid": sigmoid,
    **dict.fromkeys(("Flatten", "Reshape", "Transpose", "Squeeze", "Unsqueeze"), rearrange),
    **dict.fromkeys(("Identity", "Dropout", "Cast"), unchanged),
    **dict.fromkeys(("Shape", "Size"), measure),
}

# What exporters use to work out shapes and prepare weights. These never see the signal.
CONSTANT_OPERATORS = frozenset(OPERATORS) - {"Conv", "Pad", "Dropout"} | {
    *("Constant", "ConstantOfShape", "Expand", "Concat", "Gather", "Slice", "CastLike", "Where", "Equal"),
    *(
        "Sqrt",
        "Pow",
        "Reciprocal",
        "Neg",
        "Abs",
        "Max",
        "Min",
        "Mod",
        "Floor",
        "Ceil",
        "ReduceProd",
        "ReduceL2",
    ),
}
