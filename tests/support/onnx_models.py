"""Small ONNX models, built node by node, and the checks of what they import as."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from hil.engines.build import build_program
from hil.graph.task import activate
from hil.graph.tensor import INPUT
from hil.importers.imported import read_network
from hil.passes.quantize import quantize
from hil.targets.emu import Emu
from support.driving import driver
from support.graphs import hard_levels


class OnnxBuilder:
    """Each call adds a node that reads the one before, unless `x` names another tensor."""

    def __init__(self, shape, opset=17, seed=0, prefix=""):
        self.shape, self.opset, self.prefix = shape, opset, prefix
        self.rng = np.random.default_rng(seed)
        self.nodes, self.constants = [], []
        self.last = "x"

    def random(self, *shape):
        return (self.rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)

    def constant(self, value):
        self.constants.append(
            numpy_helper.from_array(np.asarray(value), f"{self.prefix}c{len(self.constants)}")
        )
        return self.constants[-1].name

    def __call__(self, kind, *inputs, x=None, outputs=1, **attributes):
        names = [x or self.last, *(i if isinstance(i, str) else self.constant(i) for i in inputs)]
        self.last = f"{self.prefix}t{len(self.nodes)}"
        made = [self.last, *(f"{self.last}.{index}" for index in range(1, outputs))]
        self.nodes.append(helper.make_node(kind, names, made, **attributes))
        return self.last if outputs == 1 else made

    def conv(self, *shape, **attributes):
        return self("Conv", self.random(*shape), self.random(shape[0]), **attributes)

    def batch_norm(self, channels, **attributes):
        gain, bias, mean, spread = (self.random(channels) for _ in range(4))
        return self("BatchNormalization", gain, bias, mean, spread**2 + 0.5, **attributes)

    def dense(self, features, units):
        self("Flatten")
        return self("Gemm", self.random(units, features), self.random(units), transB=1)

    def recurrent(self, kind, channels, units, *more, direction="forward", **attributes):
        """From `(N, C, T)`. It returns the names of every state and of the final one."""
        count, rows = 1 + (direction == "bidirectional"), units * (4 if kind == "LSTM" else 3)
        weights = [3 * self.random(count, *shape) for shape in ((rows, channels), (rows, units), (2 * rows,))]
        attributes = ({"linear_before_reset": 1} if kind == "GRU" else {}) | attributes
        self("Transpose", perm=[2, 0, 1])
        return self(kind, *weights, *more, outputs=2, hidden_size=units, direction=direction, **attributes)

    def keras_gru(self, channels, units, turns, gate="Sigmoid"):
        """From `(1, C, T)` to `(T, 1, units)`, as the loop that Keras 3 exports."""
        steps, cell, sides = self("Transpose", perm=[2, 0, 1]), OnnxBuilder(None, prefix="cell_"), []
        for source, size in (cell("Gather", "turn", x=steps), channels), ("h", units):
            cell("MatMul", cell.random(size, 3 * units), x=source)
            cell("Add", cell.random(3 * units))
            sides.append(cell("Split", axis=-1, outputs=3))
        z, r = (cell(gate, x=cell("Add", sides[0][index], x=sides[1][index])) for index in range(2))
        new = cell("Tanh", x=cell("Add", sides[0][2], x=cell("Mul", r, x=sides[1][2])))
        state = cell("Add", new, x=cell("Mul", z, x=cell("Sub", new, x="h")))
        made = [cell("Identity", x="again"), state, cell("Identity", x=state)]

        def typed(names, *types):
            scalars = [helper.make_tensor_value_info(n, t, []) for n, t in zip(names, types, strict=False)]
            rest = names[len(types) :]
            return scalars + [helper.make_tensor_value_info(n, TensorProto.FLOAT, [1, units]) for n in rest]

        inputs = typed(["turn", "again", "h"], TensorProto.INT64, TensorProto.BOOL)
        body = helper.make_graph(cell.nodes, "cell", inputs, typed(made, TensorProto.BOOL), cell.constants)
        zeros = np.zeros((1, units), np.float32)
        self.last = self("Loop", True, zeros, x=self.constant(turns), body=body, outputs=2)[1]

    def model(self):
        source = helper.make_tensor_value_info("x", TensorProto.FLOAT, self.shape)
        output = helper.make_tensor_value_info(self.last, TensorProto.FLOAT, ["n", "scores"])
        graph = helper.make_graph(self.nodes, "test", [source], [output], self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=9)

    def save(self, folder):
        path = folder / "model.onnx"
        onnx.save(self.model(), path)
        return path


def check_model(model, count=2):
    levels = hard_levels(model, count=1)[:count]
    for engine in ("viper", "simd"):
        target = Emu()
        target.load(build_program(model, engine))
        given_scores = [result.scores for result in driver(target).infer(levels)]
        np.testing.assert_array_equal(given_scores, model.quantized.scores(levels, INPUT))


def checked(path, on_engines=True, **hints):
    """Import the file, and require onnxruntime's outputs from it."""
    model = read_network(path, **hints)
    graph, layout = model.graph, model.layout
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)
    source = session.get_inputs()[0]
    batch = source.shape[0] if isinstance(source.shape[0], int) else 3
    windows = np.random.default_rng(1).standard_normal((batch, *graph.input_shape), np.float32)
    shape = [batch, *(size if isinstance(size, int) else -1 for size in source.shape[1:])]
    given = (windows if layout == "ntc" else windows.swapaxes(1, 2)).reshape(shape)
    expected = session.run(None, {source.name: given})[0].reshape(batch, -1)
    np.testing.assert_allclose(
        activate(graph.scores(windows), graph.task.activation), expected, atol=1e-4, rtol=0
    )
    if on_engines:
        noise = np.random.default_rng(0).standard_normal((32, *graph.input_shape), np.float32)
        check_model(quantize(graph, noise))
    return model


def names(graph):
    return [layer.name for layer in graph.layers]
