"""LSTM and GRU in ONNX: as those operators, and as loops."""

import numpy as np
from onnx import numpy_helper

from hil.graph.ops.recurrent import Recurrent
from hil.importers.onnx.onnx_node import OnnxNode
from hil.importers.tracing.loops import Body, keras_loop
from hil.importers.tracing.lstm_gru import recurrent
from hil.importers.tracing.selection import concatenated, narrowed
from hil.importers.tracing.trace import Trace, UnsupportedError, View

# Where ONNX keeps each of PyTorch's gates, and the functions that a cell has by default.
_GATES = {"LSTM": [0, 2, 3, 1], "GRU": [1, 0, 2]}
_ACTIVATIONS = {"LSTM": ["sigmoid", "tanh", "tanh"], "GRU": ["sigmoid", "tanh"]}
_REVERSED = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_IN_A_CELL = {
    *("MatMul", "Gemm", "Add", "Sub", "Mul", "Sigmoid", "Tanh", "Split", "Slice", "Gather", "Concat"),
    *("Reshape", "Squeeze", "Unsqueeze", "Transpose", "Identity", "Shape", "Cast", "Less", "And"),
}


def loop(trace: Trace, node: OnnxNode) -> list[View | None]:
    (graph,) = node.subgraphs
    body = Body(
        [OnnxNode(inner, node.opset) for inner in graph.node],
        {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer},
        [value.name for value in graph.input],
        [value.name for value in graph.output],
    )
    body.require(_IN_A_CELL)

    def run(inputs: list, turns: int) -> list[np.ndarray]:
        count, again, *carried = inputs[: len(node.proto.input)]
        again, outer = np.array(True) if again is None else again, dict(zip(node.reads, inputs, strict=True))
        scans: list[list[np.ndarray]] = []
        for turn in range(turns + 1):
            if not again or turn == count:
                return [*carried, *map(np.array, zip(*scans, strict=True))]
            if turn < turns:
                again, *results = body.run([np.array(turn), again, *carried], outer)
                carried = results[: len(carried)]
                scans.append(results[len(carried) :])
        return []

    return keras_loop(trace, node, body, run)


def recurrent_layer(trace: Trace, node: OnnxNode) -> list[View]:
    """The state at every step, and the final one."""
    directions = _REVERSED[node.attribute("direction", "forward")]
    _check_options(node, len(directions))
    batch_first = node.attribute("layout", 0)
    view = node.data if batch_first else node.data.at(node.data.positions.swapaxes(0, 1))
    if np.any(node.constant(4, view.shape[1]) != view.shape[1]):
        raise UnsupportedError("stops before the end of its input")
    gates = _GATES[node.kind]
    input_weights, state_weights = node.weights(1), node.weights(2)
    biases = node.weights(3, np.zeros((len(directions), 2 * state_weights.shape[1])))
    every, final = [], []
    for index, reverse in enumerate(directions):
        arrays = input_weights[index], state_weights[index], *np.split(biases[index], 2)
        w, r, w_bias, r_bias = (np.concatenate(np.array(np.split(a, len(gates)))[gates]) for a in arrays)
        op = Recurrent("lstm" if node.kind == "LSTM" else "gru", w, r, w_bias, r_bias, reverse)
        states = recurrent(trace, view, op, node.operand(5), node.operand(6))
        every.append(states.at(states.positions[:, :, None]))
        final.append(narrowed(trace, states.at(states.positions[:, [0 if reverse else -1]])))
    steps, last = concatenated(trace, every, 2), concatenated(trace, final, 1)
    if batch_first:
        return [steps, last]
    return [steps.at(steps.positions.transpose(1, 2, 0, 3)), last.at(last.positions.swapaxes(0, 1))]


def _check_options(node: OnnxNode, directions: int) -> None:
    node.require("clip", None)
    node.require("input_forget", 0)
    usual = _ACTIVATIONS[node.kind] * directions
    given = [name.decode().lower() for name in node.attribute("activations", [])] or usual
    if given != usual:
        raise UnsupportedError(f"uses {', '.join(given)}, and only sigmoid gates and tanh are supported")
    if node.kind == "GRU" and not node.attribute("linear_before_reset", 0):
        raise UnsupportedError("resets its state before the weights; in Keras, use reset_after=True")
    if np.any(node.constant(7, 0)):
        raise UnsupportedError("has peepholes")
