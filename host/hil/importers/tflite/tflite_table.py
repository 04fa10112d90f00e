"""What each supported TFLite operator does to a trace."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType as Fused
from ai_edge_litert.schema_py_generated import MirrorPadMode, Padding, TensorType

from hil.graph.ops.lookup import Formula, X, clip
from hil.graph.ops.recurrent import Recurrent
from hil.importers.tflite.tflite_op import IN_NUMPY, MEASURING, REARRANGING, SELECTING, TfliteOp
from hil.importers.tracing import along_time, formulas, pointwise
from hil.importers.tracing.along_time import Kernel, Reduction
from hil.importers.tracing.dense import dense
from hil.importers.tracing.loops import keras_loop
from hil.importers.tracing.lstm_gru import recurrent
from hil.importers.tracing.selection import concatenated, narrowed, padded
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
from hil.importers.tracing.trace import Trace, UnsupportedError, Value, View

LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
LSTM_STATE = slice(18, 20)
"""Of its inputs."""
_FUSED: dict[int, Formula] = {
    Fused.NONE: X,
    Fused.RELU: formulas.RELU,
    Fused.RELU_N1_TO_1: clip(X, -1.0, 1.0),
    Fused.RELU6: clip(X, 0.0, 6.0),
    Fused.TANH: ("tanh", X),
}


def _fused(rule: Callable[[Trace, TfliteOp], Any]) -> Rule:
    """The rule, and then the operator's own activation."""
    return lambda trace, op: pointwise.applied(
        trace, rule(trace, op), _FUSED[getattr(op.options, "fusedActivationFunction", Fused.NONE)]
    )


def _channels_first(rule: Callable[[Trace, TfliteOp, View], View]) -> Rule:
    def transposed(trace: Trace, op: TfliteOp) -> View:
        result = rule(trace, op, op.data.at(op.data.positions.transpose(0, 3, 1, 2)))
        return result.at(result.positions.transpose(0, 2, 3, 1))

    return _fused(transposed)


def _kernel(options: Any, sizes: tuple[int, ...], dilations: tuple[int, int] = (1, 1)) -> Kernel:
    pads: Any = "SAME_UPPER" if options.padding == Padding.SAME else [0] * 4
    return Kernel(sizes, (options.strideH, options.strideW), dilations, pads)


def _convolution(trace: Trace, op: TfliteOp, view: View) -> View:
    weight = op.weights(1).transpose((0, 3, 1, 2) if op.kind == "CONV_2D" else (3, 0, 1, 2))
    kernel = _kernel(op.options, weight.shape[2:], (op.options.dilationHFactor, op.options.dilationWFactor))
    bias, groups = op.weights(2, np.zeros(len(weight))), max(view.shape[1] // weight.shape[1], 1)
    return along_time.convolution(trace, view, weight, bias, kernel, groups)


def _pool(trace: Trace, op: TfliteOp, view: View) -> View:
    kernel = _kernel(op.options, (op.options.filterHeight, op.options.filterWidth))
    if op.kind == "MAX_POOL_2D":
        return along_time.max_pool(trace, view, kernel)
    return along_time.average_pool(trace, view, kernel, op.title, counts_padding=False)


def _reduction(kind: Reduction) -> Rule:
    return lambda trace, op: along_time.reduction(
        trace, op.data, kind, op.constant(1).ravel(), keep=op.options.keepDims
    )


def _fully_connected(trace: Trace, op: TfliteOp) -> View:
    view, weight = op.data, op.weights(1)
    if op.options.weightsFormat:
        raise UnsupportedError("has shuffled weights")
    if not op.options.keepNumDims:
        view = view.at(view.positions.reshape(-1, weight.shape[-1]))
    return dense(trace, view, weight, op.weights(2, 0), op.title)


def _matrix_product(trace: Trace, op: TfliteOp) -> View:
    view = op.data.at(op.data.positions.swapaxes(-1, -2)) if op.options.adjX else op.data
    return dense(trace, view, op.weights(1) if op.options.adjY else op.weights(1).T, np.zeros(()), op.title)


def _lstm(trace: Trace, op: TfliteOp) -> View:
    # Peepholes, a projection and layer norm.
    if any(op.operand(index) is not None for index in (9, 10, 11, 16, 17, 20, 21, 22, 23)):
        raise UnsupportedError("has peepholes, a projection or layer norm")
    if op.operand(1) is None or op.options.fusedActivationFunction != Fused.TANH:
        raise UnsupportedError("lacks an input gate, or has an activation other than tanh")
    # Converters set a clip of 10, where tanh has long been flat.
    if 0 < op.options.cellClip < 10:
        raise UnsupportedError(f"clips its cells to {op.options.cellClip}")
    w, r, bias = (np.concatenate([op.weights(first + gate) for gate in range(4)]) for first in (1, 5, 12))
    order = (1, 0, 2) if op.options.timeMajor else (0, 1, 2)
    view = op.data.at(op.data.positions.transpose(order))
    if view.shape[1] == 1:
        raise UnsupportedError(
            "takes one step a call, so it keeps state between calls, which is not supported"
        )
    states = recurrent(trace, view, Recurrent("lstm", w, r, bias, 0 * bias), *op.inputs[LSTM_STATE])
    return states.at(states.positions.transpose(order))


def _pad(trace: Trace, op: TfliteOp) -> View:
    if np.any(op.constant(2, 0)):
        raise UnsupportedError("pads with a value other than zero")
    mode = "constant"
    if op.kind == "MIRROR_PAD":
        mode = "reflect" if op.options.mode == MirrorPadMode.REFLECT else "symmetric"
    return padded(trace, op.data, op.constant(1).astype(np.int64), mode)


def _blocks(op: TfliteOp) -> tuple[list[int], np.ndarray]:
    """The block's sizes, and the pads or crops of every axis."""
    sizes = op.constant(1).tolist()
    widths = np.zeros((len(op.data.shape), 2), np.int64)
    widths[1 : 1 + len(sizes)] = op.constant(2)
    return sizes, widths


def _space_to_batch(trace: Trace, op: TfliteOp) -> View:
    sizes, widths = _blocks(op)
    view = padded(trace, op.data, widths)
    positions = view.positions
    for axis, size in reversed(list(enumerate(sizes, 1))):
        dealt = positions.reshape(*positions.shape[:axis], -1, size, *positions.shape[axis + 1 :])
        dealt = np.moveaxis(dealt, axis + 1, 0)
        positions = dealt.reshape(-1, *dealt.shape[2:])
    return view.at(positions)


def _batch_to_space(trace: Trace, op: TfliteOp) -> View:
    sizes, widths = _blocks(op)
    positions = op.data.positions
    for axis, size in enumerate(sizes, 1):
        gathered = np.moveaxis(positions.reshape(size, -1, *positions.shape[1:]), 0, axis + 1)
        positions = gathered.reshape(*gathered.shape[:axis], -1, *gathered.shape[axis + 2 :])
    return padded(trace, op.data.at(positions), -widths)


def _pack(trace: Trace, op: TfliteOp) -> View:
    def wider(part: Value) -> Value:
        axis = op.options.axis
        return (
            part.at(np.expand_dims(part.positions, axis))
            if isinstance(part, View)
            else np.expand_dims(part, axis)
        )

    return concatenated(trace, [wider(part) for part in op.operands], op.options.axis)


def _split(trace: Trace, op: TfliteOp) -> list[View]:
    """Its axis comes before its data."""
    op.constant(0)
    view = op.inputs[1]
    assert isinstance(view, View)
    return [narrowed(trace, view.at(part)) for part in op.evaluate()]


def _while(trace: Trace, op: TfliteOp) -> list[View | None]:
    condition, body = op.bodies
    for each in op.bodies:
        each.require(IN_NUMPY)

    def run(values: list, turns: int) -> list[np.ndarray]:
        for _ in range(turns):
            if condition.run(values, {})[0]:
                values = body.run(values, {})
        return [] if condition.run(values, {})[0] else values

    return keras_loop(trace, op, body, run)


def _softmax(trace: Trace, op: TfliteOp) -> View:
    beta = op.options.beta if op.kind == "SOFTMAX" else 1.0
    view = op.data if math.isclose(beta, 1) else pointwise.applied(trace, op.data, ("multiply", X, beta))
    return pointwise.softmax(trace, view, [-1])


def _cast(trace: Trace, op: TfliteOp) -> View:
    if op.output_type != TensorType.FLOAT32:
        raise UnsupportedError("converts the signal to a type other than float")
    return op.data


def _squared_difference(trace: Trace, op: TfliteOp) -> View:
    return pointwise.applied(
        trace, pointwise.combined(trace, "subtract", op.operands, op.title), ("power", X, 2.0)
    )


_ARITHMETIC = {
    **{"ADD": "add", "ADD_N": "add", "SUB": "subtract", "MUL": "multiply", "DIV": "divide"},
    **{"POW": "power", "MAXIMUM": "maximum", "MINIMUM": "minimum"},
}
_ON_SIGNAL: dict[str, Rule] = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D"), _channels_first(_convolution)),
    **dict.fromkeys(("MAX_POOL_2D", "AVERAGE_POOL_2D"), _channels_first(_pool)),
    "MEAN": _reduction("mean"),
    "REDUCE_MAX": _reduction("max"),
    "REDUCE_MIN": _reduction("min"),
    "SUM": _reduction("sum"),
    "FULLY_CONNECTED": _fused(_fully_connected),
    "BATCH_MATMUL": _matrix_product,
    LSTM: _lstm,
    "WHILE": _while,
    **{kind: _fused(arithmetic(name)) for kind, name in _ARITHMETIC.items()},
    "SQUARED_DIFFERENCE": _squared_difference,
    **{kind: function((kind.lower(), X)) for kind in ("ABS", "EXP", "LOG", "SQRT", "TANH")},
    **{kind: function(_FUSED[getattr(Fused, kind)]) for kind in ("RELU", "RELU6", "RELU_N1_TO_1")},
    "RELU_0_TO_1": function(clip(X, 0.0, 1.0)),
    "NEG": function(formulas.NEGATIVE),
    "SIGN": function(formulas.SIGN),
    "SQUARE": function(("power", X, 2.0)),
    "RSQRT": function(("power", X, -0.5)),
    "LOGISTIC": function(formulas.SIGMOID),
    "LEAKY_RELU": function(lambda op: formulas.leaky_relu(op.options.alpha)),
    "ELU": function(formulas.elu(1.0)),
    "GELU": function(lambda op: formulas.gelu(approximate=bool(op.options and op.options.approximate))),
    "HARD_SWISH": function(formulas.HARD_SWISH),
    "PRELU": lambda trace, op: pointwise.parametric_relu(trace, op.data, op.weights(1), op.title),
    "GREATER": comparison(less=False, or_equals=False),
    "GREATER_EQUAL": comparison(less=False, or_equals=True),
    "LESS": comparison(less=True, or_equals=False),
    "LESS_EQUAL": comparison(less=True, or_equals=True),
    **dict.fromkeys(("SELECT", "SELECT_V2"), choice),
    **dict.fromkeys(("SOFTMAX", "LOG_SOFTMAX"), _softmax),
    **dict.fromkeys(("PAD", "PADV2", "MIRROR_PAD"), _pad),
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "CONCATENATION": _fused(lambda trace, op: concatenated(trace, op.operands, op.options.axis)),
    "PACK": _pack,
    "SPLIT": _split,
    **dict.fromkeys(REARRANGING, rearrange),
    **dict.fromkeys(SELECTING, select),
    **dict.fromkeys(MEASURING, measure),
    "CAST": _cast,
    # Every value is traced as the real number that it stands for.
    **dict.fromkeys(("QUANTIZE", "DEQUANTIZE"), lambda trace, op: op.data),
}
_REMEDIES = {
    "ARG_MAX": "Export the model without its ArgMax.",
    **dict.fromkeys(
        (f"CUSTOM FlexTensorList{action}" for action in ("Reserve", "Stack", "FromTensor")),
        "Convert an LSTM or GRU with a fixed batch: keras.Input(shape, batch_size=1).",
    ),
}
TABLE = Table(_ON_SIGNAL, IN_NUMPY, ("BATCH_MATMUL", "FULLY_CONNECTED"), _REMEDIES)
