"""TFLite files, built operator by operator, against LiteRT."""

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from hil.errors import InputError
from hil.graph.task import activate
from hil.importers.imported import read_network
from hil.importers.original import litert
from support.onnx_models import names

F = np.float32
SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
FUSED = schema.ActivationFunctionType


class TfliteBuilder:
    """Each call adds an operator. An int among its inputs is a tensor, and anything else a constant."""

    def __init__(self, *shape):
        self.rng = np.random.default_rng(0)
        self.model = schema.ModelT(version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()])
        self.begin((shape, F))

    def begin(self, *inputs):
        self.graph = schema.SubGraphT(tensors=[], operators=[])
        self.model.subgraphs.append(self.graph)
        self.graph.inputs = [self.tensor(shape, dtype) for shape, dtype in inputs]
        return self.graph.inputs

    def random(self, *shape):
        return (self.rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype(F)

    def tensor(self, shape=(), dtype=F, **fields):
        kind = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        self.graph.tensors.append(schema.TensorT(shape=list(shape), type=kind, name="t", **fields))
        return len(self.graph.tensors) - 1

    def constant(self, value):
        value = np.asarray(value, getattr(value, "dtype", np.int32))
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(value.tobytes(), np.uint8)))
        return self.tensor(value.shape, value.dtype, buffer=len(self.model.buffers) - 1)

    def __call__(self, kind, *inputs, options=None, types=(F,), **fields):
        code = getattr(schema.BuiltinOperator, kind)
        self.model.operatorCodes.append(schema.OperatorCodeT(min(code, 127), builtinCode=code))
        op = schema.OperatorT(opcodeIndex=len(self.model.operatorCodes) - 1)
        op.inputs = [each if type(each) is int else self.constant(each) for each in inputs]
        op.outputs = self.graph.outputs = [self.tensor(dtype=dtype) for dtype in types]
        if options:
            op.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            op.builtinOptions = getattr(schema, f"{options}OptionsT")(**fields)
        self.graph.operators.append(op)
        return op.outputs[0] if len(types) == 1 else op.outputs

    def conv(self, x, *shape, padding=VALID, **fields):
        fields = {"strideH": 1, "strideW": 1, "padding": padding} | fields
        return self("CONV_2D", x, self.random(*shape), self.random(shape[0]), options="Conv2D", **fields)

    def dense(self, x, inputs, outputs, **fields):
        weights = self.random(outputs, inputs), self.random(outputs)
        return self("FULLY_CONNECTED", x, *weights, options="FullyConnected", **fields)

    def save(self, folder):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        (folder / "model.tflite").write_bytes(builder.Output())
        return folder / "model.tflite"


def checked(path):
    graph = read_network(path).graph
    x = np.random.default_rng(1).standard_normal((3, *graph.input_shape), F)
    run = litert(path, (1, *graph.input_shape))
    expected = np.concatenate([run(window[None]) for window in x])
    assert np.ptp(expected, axis=0).max() > 1e-3
    np.testing.assert_allclose(activate(graph.scores(x), graph.task.activation), expected, atol=1e-4, rtol=0)
    return graph


def started():
    """And a `(1, 1, 10, 4)` tensor."""
    net = TfliteBuilder(1, 12, 2)
    return net, net.conv(net("EXPAND_DIMS", 0, np.int32(-3)), 4, 1, 3, 2)


def pool(kind, padding):
    fields = {"filterHeight": 1, "filterWidth": 3, "strideH": 1, "strideW": 2, "padding": padding}
    return lambda net, x: net(kind, x, options="Pool2D", **fields)


def depthwise(net, x):
    fields = {"strideH": 1, "strideW": 2, "depthMultiplier": 2, "fusedActivationFunction": FUSED.RELU6}
    return net(
        "DEPTHWISE_CONV_2D", x, 9 * net.random(1, 1, 4, 8), net.random(8), options="DepthwiseConv2D", **fields
    )


def dilated(net, x):
    x = net("SPACE_TO_BATCH_ND", x, [1, 3], [[0, 0], [3, 5]])
    return net("BATCH_TO_SPACE_ND", net.conv(x, 2, 1, 3, 4), [1, 3], [[0, 0], [0, 2]])


def gated(net, x):
    first, second = net("SPLIT", np.int32(3), x, options="Split", numSplits=2, types=(F, F))
    return net("MUL", first, net("LOGISTIC", second), options="Mul")


def pooled_twice(net, x):
    pools = [net(kind, x, [1, 2], options="Reducer") for kind in ("MEAN", "REDUCE_MAX", "SUM")]
    return net("PACK", *pools, options="Pack", valuesCount=3, axis=2)


def fused_lstm(net, x, steps=10):
    x = net("REVERSE_V2", net("RESHAPE", x, [-1, steps, 4]), [1])
    weights = [net.random(5, size) for size in (4, 5) for _ in range(4)]
    state = [net.tensor((1, 5), isVariable=True) for _ in range(2)]
    inputs = x, *weights, *[-1] * 3, *(net.random(5) for _ in range(4)), -1, -1, *state, *[-1] * 4
    fields = {"fusedActivationFunction": FUSED.TANH, "cellClip": 10.0}
    x = net("UNIDIRECTIONAL_SEQUENCE_LSTM", *inputs, options="UnidirectionalSequenceLSTM", **fields)
    fields = {"beginMask": 5, "endMask": 5, "shrinkAxisMask": 2}
    return net("STRIDED_SLICE", x, [0, -1, 0], [0, 0, 0], [1, 1, 1], options="StridedSlice", **fields)


def looped_lstm(net, x, turns=10):
    """As Keras 3 writes one."""
    main, zeros, types = net.graph, np.zeros((1, 5), F), (np.int32, F, F, F)
    carried = list(zip([(), (1, 5), (1, 5), (10, 1, 4)], types, strict=True))
    net("LESS", net.begin(*carried)[0], np.int32(turns), types=[bool])
    turn, h, c, steps = net.begin(*carried)
    given = net.dense(net("GATHER", steps, turn, options="Gather"), 4, 20)
    sums = net("ADD", given, net("FULLY_CONNECTED", h, net.random(20, 5), -1, options="FullyConnected"))
    parts = net("SPLIT", np.int32(1), sums, options="Split", numSplits=4, types=[F] * 4)
    i, f, g, o = (net("TANH" if index == 2 else "LOGISTIC", part) for index, part in enumerate(parts))
    c = net("ADD", net("MUL", f, c), net("MUL", i, g))
    h = net("MUL", o, net("TANH", c))
    net.graph.outputs = [net("ADD", turn, np.int32(1), types=[np.int32]), h, c, steps]
    net.graph = main
    inputs = np.int32(0), zeros, zeros, net("RESHAPE", x, [10, 1, 4])
    return net("WHILE", *inputs, options="While", condSubgraphIndex=1, bodySubgraphIndex=2, types=types)[1]


@pytest.mark.parametrize(
    ("add", "features", "layers"),
    [
        *(
            (lambda net, x, kind=kind: net(kind, x), 40, "activation1")
            for kind in ("TANH", "LOGISTIC", "ELU", "HARD_SWISH", "RELU6", "RELU_N1_TO_1", "ABS", "SQUARE")
        ),
        (lambda net, x: net("GELU", x, options="Gelu", approximate=True), 40, "activation1"),
        (lambda net, x: net("LEAKY_RELU", x, options="LeakyRelu", alpha=0.2), 40, "activation1"),
        (
            lambda net, x: net("SELECT_V2", net("LESS", x, F(0), types=[bool]), net("EXP", x), x),
            40,
            "activation1",
        ),
        (
            lambda net, x: net("ADD", x, net.random(4), options="Add", fusedActivationFunction=FUSED.RELU),
            40,
            "",
        ),
        (lambda net, x: net.conv(x, 3, 1, 4, 4, padding=SAME, strideW=3), 12, "conv2"),
        (lambda net, x: net.conv(x, 4, 1, 3, 2, dilationWFactor=2), 24, "conv2"),
        (lambda net, x: net.conv(net("RESHAPE", x, [1, 10, 1, 4]), 3, 2, 1, 4), 27, "conv2"),
        (lambda net, x: net.conv(net("RESHAPE", x, [1, 10, 4, 1]), 3, 2, 4, 1), 27, "conv2"),
        (lambda net, x: net.conv(net("PAD", x, [[0, 0], [0, 0], [2, 0], [0, 0]]), 3, 1, 3, 4), 30, "conv2"),
        (lambda net, x: net.dense(x, 4, 3, keepNumDims=True), 30, "conv2"),
        (lambda net, x: net("SLICE", x, [0, 0, 2, 1], [1, 1, -1, 2]), 16, "slice1 slice2"),
        (
            lambda net, x: net("CONCATENATION", x, net("TANH", x), options="Concatenation", axis=-1),
            80,
            "activation1 concat1",
        ),
        (pool("MAX_POOL_2D", SAME), 20, "pool1"),
        (pool("AVERAGE_POOL_2D", SAME), 20, "pool1"),
        (pool("AVERAGE_POOL_2D", VALID), 16, "pool1"),
        (depthwise, 40, "conv2 activation1"),
        (dilated, 20, "conv2"),
        (gated, 20, "slice1 slice2 activation1 multiply1"),
        (pooled_twice, 12, "pool1 pool2 pool3 scale1 concat1"),
        (fused_lstm, 5, "lstm1"),
        (looped_lstm, 5, "lstm1"),
    ],
)
def test_operators(tmp_path, add, features, layers):
    net, x = started()
    net("SOFTMAX", net.dense(add(net, x), features, 3), options="Softmax", beta=0.5)
    assert names(checked(net.save(tmp_path))) == ["conv1", *layers.split(), "dense1"]


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda net, x: net("COS", net("SIN", net("CUMSUM", x))), "operators: CUMSUM, SIN, COS"),
        (lambda net, x: net("BATCH_MATMUL", x, x, options="BatchMatMul", adjY=True), "attention"),
        (lambda net, x: net.conv(net("RESHAPE", x, [1, 10, 4, 1]), 1, 2, 2, 1), "2 x 2 kernel .* 2-D"),
        (lambda net, x: net("ADD", x, net.tensor((4,), isVariable=True)), "keeps state between calls"),
        (lambda net, x: fused_lstm(net, x, steps=1), "LSTM .* keeps state between calls"),
        (lambda net, x: looped_lstm(net, x, turns=2**31 - 1), "WHILE .* other than an LSTM or GRU"),
        (lambda net, x: net("TILE", x, [1, 10**5, 10**5, 1]), "limit"),
        (lambda net, x: net("ADD", x, net("FILL", [10**6, 10**6], F(1))), "limit"),
        (lambda net, x: net("CAST", x, types=[np.int32]), "CAST .* other than float"),
    ],
)
def test_refusals(tmp_path, add, message):
    net, x = started()
    net.dense(add(net, x), 40, 3)
    with pytest.raises(InputError, match=message):
        read_network(net.save(tmp_path))


@pytest.mark.slow
def test_damage_never_gives_another_kind_of_error(tmp_path, damaged_copies):
    net, x = started()
    net.dense(looped_lstm(net, net("TANH", x)), 5, 3)
    assert 0 < damaged_copies(net.save(tmp_path), 600) < 600


def test_a_file_that_its_runtime_refuses(tmp_path):
    net, x = started()
    net.dense(x, 40, 3)
    net.model.operatorCodes[0].version = 99
    with pytest.raises(InputError, match="LiteRT can't run"):
        read_network(net.save(tmp_path)).original_outputs(np.zeros((1, 12, 2)))
