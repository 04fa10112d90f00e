"""Functions, slices, joins, products and recurrent layers, against onnxruntime."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper
from scipy.special import erfc, softmax

from hil.importers.imported import read_network
from hil.importers.tracing.formulas import MAX_TERMS, terms
from support.onnx_models import OnnxBuilder, checked, names

pytestmark = pytest.mark.slow

F = np.float32


@pytest.fixture(params=[1, 3], ids=["one window", "a batch"])
def net(request):
    """Ends in a `(N, 4, 10)` tensor named t0."""
    net = OnnxBuilder([request.param, 2, 12], opset=20)
    net("Conv", 3 * net.random(4, 2, 3), net.random(4))
    return net


def hidden_layers(net, features, folder, **options):
    net.dense(features, 3)
    return names(checked(net.save(folder), **{"on_engines": False} | options).graph)[1:-1]


def gelu_by_erf(net):
    net("Div", F(2**0.5)), net("Erf"), net("Add", F(1)), net("Mul", "t0"), net("Mul", F(0.5))


def gelu_by_tanh(net):
    net("Mul", "t0"), net("Mul", "t0"), net("Mul", F(0.044715)), net("Add", "t0"), net("Mul", F(0.79788))
    net("Tanh"), net("Add", F(1)), net("Mul", "t0"), net("Mul", F(0.5))


PLAIN = "Tanh Sigmoid LeakyRelu Elu Selu Gelu HardSwish HardSigmoid Mish Softplus Softsign Abs Sign"
FUNCTIONS = {
    **{kind: lambda net, kind=kind: net(kind) for kind in PLAIN.split()},
    **{
        f"{kind} with alpha": lambda net, kind=kind: net(kind, alpha=0.3)
        for kind in ("LeakyRelu", "Elu", "Celu", "Selu", "HardSigmoid", "ThresholdedRelu")
    },
    "Gelu by tanh": lambda net: net("Gelu", approximate="tanh"),
    "ReLU6": lambda net: net("Clip", F(0), F(6)),
    "an upper limit": lambda net: net("Clip", "", F(0.5)),
    "PRelu": lambda net: net("PRelu", F([[0.2]])),
    "SiLU": lambda net: (net("Sigmoid"), net("Mul", "t0")),
    "written GELU": gelu_by_erf,
    "written tanh GELU": gelu_by_tanh,
    "written Mish": lambda net: (net("Softplus"), net("Tanh"), net("Mul", "t0")),
    "written HardSwish": lambda net: (net("Add", F(3)), net("Relu"), net("Min", F(6)), net("Mul", "t0")),
    "log power": lambda net: (net("Pow", F(2)), net("Add", F(1)), net("Sqrt"), net("Log"), net("Neg")),
    **{
        kind: lambda net, kind=kind: net("Where", net("Exp", x="t0"), "t0", x=net(kind, F(0.5), x="t0"))
        for kind in ("Greater", "Less", "GreaterOrEqual", "LessOrEqual")
    },
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_of_one_value_is_one_table(tmp_path, net, name):
    FUNCTIONS[name](net)
    assert hidden_layers(net, 40, tmp_path) == ["activation1"]


def test_a_chain_that_doubles_at_each_link_stays_small(tmp_path, net):
    for _ in range(40):
        before = net.last
        net("Add", before, x=net("Tanh"))
        net("Mul", F(0.6))
    net.dense(40, 3)
    tables = checked(net.save(tmp_path), on_engines=False).graph.layers[1:-1]
    assert 1 < len(tables) < 40
    assert all(len(terms(getattr(table.op, "formula", ()))) <= MAX_TERMS for table in tables)


def test_erfc_which_tf2onnx_writes_and_no_runtime_knows(tmp_path):
    net = OnnxBuilder([1, 5])
    net("Erfc")
    x = np.linspace(-2, 2, 5, dtype=F).reshape(1, 5, 1)
    np.testing.assert_allclose(read_network(net.save(tmp_path)).graph.scores(x), erfc(x[..., 0]), atol=1e-6)


def test_log_softmax_is_a_softmax_classifier(tmp_path, net):
    net.dense(40, 3)
    logits = read_network(net.save(tmp_path)).graph
    net("LogSoftmax")
    imported = read_network(net.save(tmp_path))
    x = np.random.default_rng(0).standard_normal((4, 12, 2), F)
    assert imported.graph.task.activation == "softmax"
    np.testing.assert_array_equal(imported.graph.scores(x), logits.scores(x))
    np.testing.assert_allclose(np.exp(imported.original_outputs(x)), softmax(logits.scores(x), 1), atol=1e-5)


def squeeze_excite(net):
    net("GlobalAveragePool"), net.conv(4, 4, 1), net("Sigmoid"), net("Expand", [1, 4, 10]), net("Mul", "t0")


def gate(net):
    first, second = net("Split", axis=1, num_outputs=2, outputs=2)
    net("Mul", first, x=net("Sigmoid", x=second))


def shuffle(net):
    net("Reshape", [0, 2, 2, 10]), net("Transpose", perm=[0, 2, 1, 3]), net("Reshape", [0, 4, 10])
    net.conv(4, 2, 1, group=2)


def two_heads(net):
    first = net("Flatten")
    net("Conv", net.random(3, 4, 4), x="t0")
    net("Concat", first, x=net("Flatten"), axis=1)


@pytest.mark.parametrize(
    ("add", "features", "layers"),
    [
        (lambda net: net("Gather", -1, axis=2), 4, "slice1"),
        (lambda net: net("Slice", [1, 2], [3, 9], [1, 2], [1, 3]), 6, "slice1 slice2"),
        (lambda net: net("Gather", [3, 0, 0], axis=1), 30, "slice1"),
        (
            lambda net: (net.conv(4, 4, 3, pads=[2, 2]), net("Slice", [0], [-2], [2]), net("Relu")),
            40,
            "conv2",
        ),
        (lambda net: (net.conv(3, 4, 1), net("Concat", "t0", axis=1)), 70, "conv2 concat1"),
        (lambda net: (net.conv(4, 4, 3), net("Concat", "t0", axis=2)), 72, "conv2 concat1"),
        (
            lambda net: (net("Tanh"), net("Concat", "t0", axis=2), net.conv(1, 4, 3)),
            18,
            "activation1 concat1 conv2",
        ),
        (lambda net: (net.conv(4, 4, 1), net("Sub", "t0")), 40, "conv2 scale1 add1"),
        (lambda net: (net.conv(1, 4, 1), net("Mul", "t0")), 40, "conv2 conv3 multiply1"),
        (lambda net: (net("GlobalMaxPool"), net("Add", "t0")), 40, "pool1 concat1 add1"),
        (lambda net: net("ReduceMin", [2]), 4, "pool1"),
        (lambda net: net("AveragePool", kernel_shape=[3], dilations=[2]), 24, "pool1"),
        (squeeze_excite, 40, "pool1 dense1 activation1 multiply1"),
        (gate, 20, "slice1 slice2 activation1 multiply1"),
        (shuffle, 40, "conv2 conv3"),
        (two_heads, 61, "conv2 conv3 concat1"),
        (lambda net: net("PRelu", net.random(4, 1)), 40, "scale1 scale2 scale3 add1"),
        (lambda net: (net("Unsqueeze", [1]), net.conv(5, 1, 4, 3)), 40, "conv2"),
    ],
)
def test_slices_joins_and_products(tmp_path, net, add, features, layers):
    add(net)
    assert hidden_layers(net, features, tmp_path, on_engines=net.shape[0] == 1) == layers.split()


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_padding_with_the_signal_itself(tmp_path, net, mode):
    net("Pad", [0, 0, 2, 0, 0, 3], mode=mode)
    net.conv(2, 4, 3)
    assert hidden_layers(net, 26, tmp_path)[-2:] == ["concat1", "conv2"]


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("taken", ["every step", "final state", "last step"])
def test_recurrent_layers(tmp_path, net, kind, direction, taken):
    every, final = net.recurrent(kind, 4, 5, direction=direction)
    if taken == "every step":
        net("Transpose", perm=[2, 0, 1, 3], x=every)
    else:
        net("Transpose", perm=[1, 0, 2], x=final if taken == "final state" else net("Gather", -1, x=every))
    count = 1 + (direction == "bidirectional")
    net.dense(5 * count * (10 if taken == "every step" else 1), 3)
    graph = checked(net.save(tmp_path), on_engines=net.shape[0] == 1).graph
    lengths = [graph.shapes[name].length for name in names(graph) if name.startswith(kind.lower())]
    assert lengths == [10 if taken == "every step" else 1] * count


def test_a_layer_whose_steps_and_final_state_are_both_used_runs_once(tmp_path, net):
    every, final = net.recurrent("GRU", 4, 5)
    net("Concat", final, x=net("ReduceMax", [0], keepdims=0, x=every), axis=0)
    net("Transpose", perm=[1, 0, 2])
    assert hidden_layers(net, 10, tmp_path) == ["gru1", "slice1", "pool1", "concat1"]


def test_a_squeeze_that_pytorch_wrote_as_a_branch(tmp_path, net):
    pooled, axis = net("GlobalMaxPool"), net.constant([2])
    net("Shape"), net("Gather", [2]), net("Equal", [1])
    branches = {
        f"{name}_branch": helper.make_graph(
            [helper.make_node(kind, inputs, [name])],
            name,
            [],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None)],
        )
        for name, kind, inputs in (("then", "Squeeze", [pooled, axis]), ("else", "Identity", [pooled]))
    }
    net("If", **branches)
    assert hidden_layers(net, 4, tmp_path) == ["pool1"]


def test_a_gru_that_keras_wrote_as_a_loop(tmp_path):
    net = OnnxBuilder([1, 2, 12])
    net.conv(4, 2, 3)
    net.keras_gru(4, 4, 10)
    net("Gather", -1)
    assert hidden_layers(net, 4, tmp_path) == ["gru1"]


@st.composite
def branching_networks(draw):
    net = OnnxBuilder([draw(st.integers(1, 2)), 3, 14], opset=19, seed=draw(st.integers(0, 9)))
    made = [(net.conv(4, 3, 3), 4, 12)]
    kinds = "Slice", "Flip", "Concat", "Add", "Mul", "Sub", "Tanh", "Relu", "scale", "Conv", "Pad", "GRU"
    for kind in draw(st.lists(st.sampled_from(kinds), min_size=2, max_size=8)):
        net.last, *shape = draw(st.sampled_from(made[-2:]))
        axis = draw(st.integers(0, 1))
        match kind:
            case "Slice":
                start, step = draw(st.integers(0, shape[axis] // 2)), draw(st.integers(1, 2))
                net("Slice", [start], [99], [axis + 1], [step])
                shape[axis] = len(range(start, shape[axis], step))
            case "Flip":
                net("Slice", [-1], [-999], [axis + 1], [-1])
            case "Concat":
                other, *sizes = draw(st.sampled_from([m for m in made if m[2 - axis] == shape[1 - axis]]))
                net("Concat", other, axis=axis + 1)
                shape[axis] += sizes[axis]
            case "Add" | "Mul" | "Sub":
                net(kind, draw(st.sampled_from([name for name, *sizes in made if sizes == shape])))
            case "scale":
                net.batch_norm(shape[0])
            case "Conv":
                net.conv(4, shape[0], 3, pads=[2, 1])
                shape = [4, shape[1] + 1]
            case "Pad":
                net("Pad", [0, 0, 2, 0, 0, 0])
                net("MaxPool", kernel_shape=[3])
            case "GRU":
                net.recurrent("GRU", shape[0], 4)
                net("Transpose", perm=[1, 2, 0], x=net("Squeeze", [1]))
                shape[0] = 4
            case _:
                net(kind)
        made.append((net.last, *shape))
    net.dense(made[-1][1] * made[-1][2], 3)
    return net


@settings(max_examples=200)
@given(branching_networks())
def test_random_branching_networks(tmp_path_factory, net):
    assert checked(net.save(tmp_path_factory.mktemp("onnx")), on_engines=False).layout == "nct"
