"""What each supported ONNX operator does to a trace."""

from dataclasses import replace

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper

from hil.graph.ops.lookup import Formula, X
from hil.importers.onnx.onnx_node import OnnxNode
from hil.importers.onnx.onnx_recurrent import loop, recurrent_layer
from hil.importers.tracing import along_time, formulas, pointwise
from hil.importers.tracing.along_time import Kernel, Reduction
from hil.importers.tracing.dense import dense
from hil.importers.tracing.selection import concatenated, padded
from hil.importers.tracing.steps import (
    Rule,
    Table,
    arithmetic,
    choice,
    comparison,
    function,
    measure,
    rearrange,
    select,
)
from hil.importers.tracing.trace import Trace, UnsupportedError, View

_FAR_LEVEL = 1 << 16
_TRAINING = "is in training mode; call model.eval() before exporting"


def _kernel(node: OnnxNode, sizes: tuple[int, ...]) -> Kernel:
    ones, mode = [1] * len(sizes), node.attribute("auto_pad", "NOTSET")
    pads = node.attribute("pads") if mode == "NOTSET" else mode if mode.startswith("SAME") else None
    strides, dilations = node.attribute("strides", ones), node.attribute("dilations", ones)
    return Kernel(sizes, strides, dilations, pads or [0] * 2 * len(sizes), node.attribute("ceil_mode", 0))


def _convolution(trace: Trace, node: OnnxNode) -> View:
    weight = node.weights(1)
    bias, kernel = node.weights(2, np.zeros(len(weight))), _kernel(node, weight.shape[2:])
    return along_time.convolution(trace, node.data, weight, bias, kernel, node.attribute("group", 1))


def _max_pool(trace: Trace, node: OnnxNode) -> View:
    return along_time.max_pool(trace, node.data, _kernel(node, node.attribute("kernel_shape")))


def _average_pool(trace: Trace, node: OnnxNode) -> View:
    kernel, counts = _kernel(node, node.attribute("kernel_shape")), node.attribute("count_include_pad", 0)
    return along_time.average_pool(trace, node.data, kernel, node.title, counts_padding=counts)


def _reduction(kind: Reduction) -> Rule:
    def rule(trace: Trace, node: OnnxNode) -> View:
        axes = node.attribute("axes") or list(node.constant(1, []))
        if not (axes or node.attribute("noop_with_empty_axes", 0)):
            axes = range(2 * node.kind.startswith("Global"), len(node.data.shape))
        return along_time.reduction(trace, node.data, kind, axes, keep=node.attribute("keepdims", 1))

    return rule


def _pad(trace: Trace, node: OnnxNode) -> View:
    rank, mode = len(node.data.shape), node.attribute("mode", "constant")
    widths = np.zeros((rank, 2), np.int64)
    pads = node.attribute("pads") or node.constant(1)
    widths[list(node.constant(3, range(rank)))] = np.reshape(pads, (2, -1)).T
    if mode == "constant" and widths.any() and (node.attribute("value", 0) or np.any(node.constant(2, 0))):
        raise UnsupportedError("pads with a value other than zero")
    if mode not in ("reflect", "edge", "wrap"):
        node.require("mode", "constant")
    return padded(trace, node.data, widths, mode)


def _matrix_product(trace: Trace, node: OnnxNode) -> View:
    node.require("transA", 0)
    matrix = node.weights(1) * node.attribute("alpha", 1.0)
    bias = node.weights(2, 0) * node.attribute("beta", 1.0)
    return dense(trace, node.data, matrix if node.attribute("transB", 0) else matrix.T, bias, node.title)


def _batch_norm(trace: Trace, node: OnnxNode) -> View:
    node.require("training_mode", 0)
    node.require("spatial", 1)
    if len(node.writes) > 1:
        raise UnsupportedError(_TRAINING)
    per_channel = (-1,) + (1,) * (len(node.data.shape) - 2)
    gain, bias, mean, variance = (node.weights(index).reshape(per_channel) for index in range(1, 5))
    scale = gain / np.sqrt(variance + node.attribute("epsilon", 1e-5))
    return trace.with_affine(node.data, scale, bias - mean * scale, node.title)


def _clip(trace: Trace, node: OnnxNode) -> View:
    low, high = (
        np.asarray(node.attribute(name, node.constant(index, default)), float).item()
        for index, name, default in ((1, "min", -np.inf), (2, "max", np.inf))
    )
    if grid := node.data.grid:
        # PyTorch narrows a quantized tensor to seven bits in this way.
        return _on_grid(
            trace, replace(node.data, grid=None), grid, max(low, -_FAR_LEVEL), min(high, _FAR_LEVEL)
        )
    largest = np.finfo(np.float32).max
    floored: Formula = X if low <= -largest else ("maximum", X, low)
    return pointwise.applied(trace, node.data, floored if high >= largest else ("minimum", floored, high))


def _selu(node: OnnxNode) -> Formula:
    return "multiply", formulas.elu(node.attribute("alpha", 1.67326319)), node.attribute("gamma", 1.05070102)


def _softmax(trace: Trace, node: OnnxNode) -> View:
    axes = range(len(node.data.shape))
    # Before opset 13, it spans its axis and all that follow.
    axis = axes[node.attribute("axis", -1 if node.opset >= 13 else 1)]
    return pointwise.softmax(trace, node.data, [axis] if node.opset >= 13 else axes[axis:])


def _unchanged(trace: Trace, node: OnnxNode) -> View:
    if node.kind == "Dropout" and node.constant(2, False):
        raise UnsupportedError(_TRAINING)
    return node.data


def _cast(trace: Trace, node: OnnxNode) -> View:
    wanted, view = node.attribute("to"), node.data
    # PyTorch casts a quantized tensor to the type that it already has.
    if wanted in (
        (TensorProto.INT8, TensorProto.UINT8) if view.grid else (TensorProto.FLOAT, TensorProto.DOUBLE)
    ):
        return view
    raise UnsupportedError("converts the signal to a type other than float")


def _branch(trace: Trace, node: OnnxNode) -> View:
    """PyTorch writes `squeeze` on a dynamic shape as an If."""
    views = [value for value in node.inputs[1:] if isinstance(value, View)]
    if len(views) != 1 or any(n.op_type not in ("Squeeze", "Identity", "Constant") for n in node.inner):
        raise UnsupportedError("chooses between branches")
    node.constant(0)
    (positions,) = node.evaluate()
    return views[0].at(views[0].positions.reshape(positions.shape))


def _grid(node: OnnxNode) -> tuple[float, float]:
    if node.weights(1).size != 1:
        raise UnsupportedError("has more than one scale for an activation")
    return node.weights(1).item(), node.weights(2, 0).item()


def _quantize(trace: Trace, node: OnnxNode) -> View:
    stated = helper.tensor_dtype_to_np_dtype(node.attribute("output_dtype") or TensorProto.UINT8)
    levels = ml_dtypes.iinfo(node.constant(2, np.zeros((), stated)).dtype)
    return _on_grid(trace, node.data, _grid(node), int(levels.min), int(levels.max))


def _on_grid(trace: Trace, view: View, grid: tuple[float, float], lowest: float, highest: float) -> View:
    scale, zero = grid
    return replace(
        pointwise.saturated(trace, view, (lowest - zero) * scale, (highest - zero) * scale), grid=grid
    )


def _dequantize(trace: Trace, node: OnnxNode) -> View:
    if node.data.grid != _grid(node):
        raise UnsupportedError("does not undo a QuantizeLinear")
    return replace(node.data, grid=None)


_REARRANGING = "Flatten", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Expand", "Tile"
_SELECTING = "Slice", "Gather", "Split"
_ARITHMETIC = {
    **{"Add": "add", "Sum": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide"},
    **{"Pow": "power", "Max": "maximum", "Min": "minimum", "Or": "maximum", "And": "minimum"},
}
_FUNCTIONS = {
    **{kind: function((kind.lower(), X)) for kind in ("Abs", "Erf", "Exp", "Log", "Sigmoid", "Sqrt", "Tanh")},
    "Erfc": function(("subtract", 1.0, ("erf", X))),
    "Neg": function(formulas.NEGATIVE),
    "Sign": function(formulas.SIGN),
    "Not": function(("subtract", 1.0, X)),
    "Reciprocal": function(("divide", 1.0, X)),
    "Relu": function(formulas.RELU),
    "Clip": _clip,
    "LeakyRelu": function(lambda node: formulas.leaky_relu(node.attribute("alpha", 0.01))),
    "Elu": function(lambda node: formulas.elu(node.attribute("alpha", 1.0))),
    "Celu": function(lambda node: formulas.elu(node.attribute("alpha", 1.0), node.attribute("alpha", 1.0))),
    "Selu": function(_selu),
    "Gelu": function(lambda node: formulas.gelu(approximate=node.attribute("approximate") == "tanh")),
    "Swish": function(
        lambda node: ("multiply", X, ("sigmoid", ("multiply", X, node.attribute("alpha", 1.0))))
    ),
    "HardSigmoid": function(
        lambda node: formulas.hard_sigmoid(node.attribute("alpha", 0.2), node.attribute("beta", 0.5))
    ),
    "HardSwish": function(formulas.HARD_SWISH),
    "Mish": function(formulas.MISH),
    "Softplus": function(formulas.SOFTPLUS),
    "Softsign": function(formulas.SOFTSIGN),
    "ThresholdedRelu": function(
        lambda node: ("by_sign", ("subtract", X, node.attribute("alpha", 1.0)), X, 0.0)
    ),
    "Greater": comparison(less=False, or_equals=False),
    "GreaterOrEqual": comparison(less=False, or_equals=True),
    "Less": comparison(less=True, or_equals=False),
    "LessOrEqual": comparison(less=True, or_equals=True),
    "Where": choice,
}
_ON_SIGNAL: dict[str, Rule] = {
    "Conv": _convolution,
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
    **dict.fromkeys(("GlobalAveragePool", "ReduceMean"), _reduction("mean")),
    **dict.fromkeys(("GlobalMaxPool", "ReduceMax"), _reduction("max")),
    "ReduceMin": _reduction("min"),
    "ReduceSum": _reduction("sum"),
    **dict.fromkeys(("Gemm", "MatMul"), _matrix_product),
    **dict.fromkeys(("LSTM", "GRU"), recurrent_layer),
    "Loop": loop,
    "BatchNormalization": _batch_norm,
    **{kind: arithmetic(name) for kind, name in _ARITHMETIC.items()},
    **_FUNCTIONS,
    "PRelu": lambda trace, node: pointwise.parametric_relu(trace, node.data, node.weights(1), node.title),
    **dict.fromkeys(("Softmax", "LogSoftmax"), _softmax),
    "Pad": _pad,
    "Concat": lambda trace, node: concatenated(trace, node.operands, node.attribute("axis")),
    **dict.fromkeys(_REARRANGING, rearrange),
    **dict.fromkeys(_SELECTING, select),
    "If": _branch,
    **dict.fromkeys(("Identity", "Dropout"), _unchanged),
    "Cast": _cast,
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    **dict.fromkeys(("Shape", "Size"), measure),
}
_ON_CONSTANTS = {
    *(*_REARRANGING, *_SELECTING, *_ARITHMETIC, *_FUNCTIONS, "Shape", "Size", "Identity", "Concat", "Cast"),
    *("Constant", "ConstantOfShape", "CastLike", "Equal", "Mod", "Floor", "Ceil", "Range"),
    *("ReduceProd", "ReduceL2", "ReduceSum", "ReduceMean", "ReduceMax", "Gemm", "MatMul"),
    *("QuantizeLinear", "DequantizeLinear"),
}
_REMEDIES = {
    "ArgMax": "Export the model without its ArgMax.",
    "Attention": "Attention is not supported.",
    "GatherND": "For an adaptive pool, choose an output size that divides the length.",
    "RNN": "Use an LSTM or a GRU in place of a plain RNN.",
    **dict.fromkeys(
        ("LayerNormalization", "InstanceNormalization", "GroupNormalization"),
        "Of the normalising layers, only batch norm is supported.",
    ),
    **dict.fromkeys(
        ("QLinearConv", "QLinearMatMul", "ConvInteger", "MatMulInteger", "DynamicQuantizeLinear"),
        "Export the float model, or quantize it in the QDQ format.",
    ),
}
TABLE = Table(_ON_SIGNAL, _ON_CONSTANTS, ("Gemm", "MatMul"), _REMEDIES)
