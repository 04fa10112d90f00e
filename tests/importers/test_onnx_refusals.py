"""What can't be imported exactly is refused, by name."""

import ast
import sys

import numpy as np
import onnx
import pytest

from hil.errors import InputError
from hil.importers.imported import read_network
from support.onnx_models import OnnxBuilder


@pytest.fixture
def net():
    """Ends in a `(N, 4, 8)` tensor."""
    net = OnnxBuilder(["n", 2, 10])
    net.conv(4, 2, 3)
    return net


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda net: (net("Hardmax"), net("LRN", size=1)), "operators: Hardmax, LRN"),
        (lambda net: (net("ArgMax"), net("Sin"), net("Novel")), "operators: ArgMax, Sin, Novel"),
        (lambda net: (net("Flatten"), net("Softmax"), net("Relu")), "Relu .* follows a softmax"),
        (lambda net: net("Softmax", axis=1), "Softmax .* attention"),
        (lambda net: (net("Transpose", perm=[0, 2, 1]), net("MatMul", "t0")), "MatMul of two .* attention"),
        (lambda net: (net("Slice", [1], [9], [2]), net("Add", "t0")), "Add .* malformed"),
        (lambda net: (net.conv(4, 4, 1), net("Div", "t0")), "Div .* both depend"),
        (lambda net: net("Div", np.float32(0)), "Div .* not finite"),
        (lambda net: net("Mul", np.complex64(2)), "Mul .* not a real number"),
        (lambda net: net("Max", net.random(4, 1)), "Max .* not the same for every value"),
        (lambda net: net("Concat", np.ones((1, 4, 2), np.float32), axis=2), "Concat .* other than zero"),
        (lambda net: net("Slice", [3], [3], [2]), "Slice .* keeps nothing"),
        (lambda net: net("Expand", [10**5, 10**5, 4, 8]), "Expand .* more than"),
        (lambda net: net("Tile", [1, 10**5, 10**5]), "Tile .* more than"),
        (lambda net: (net("Pad", [0, 0, 1, 0, 0, 1]), net("Sigmoid")), "Sigmoid .* padding"),
        (lambda net: (net("QuantizeLinear", np.float32(1)), net("Relu")), "Relu .* QDQ"),
        (lambda net: net.recurrent("GRU", 4, 3, linear_before_reset=0), "GRU .* reset_after"),
        (lambda net: net.recurrent("LSTM", 4, 3, clip=2.0), "LSTM .* clip = 2"),
        (lambda net: net.recurrent("LSTM", 4, 3, activations=["Relu"] * 3), "LSTM .* relu"),
        (lambda net: net.recurrent("LSTM", 4, 3, "", net.random(1, 1, 3)), "LSTM .* other than zeros"),
        (lambda net: net.recurrent("LSTM", 4, 3, np.int32([5])), "LSTM .* stops before the end"),
        (lambda net: net.keras_gru(4, 3, 8, gate="Tanh"), "Loop .* other than an LSTM or GRU"),
        (lambda net: net.keras_gru(4, 3, 8, gate="HardSigmoid"), "Loop .* holds HardSigmoid"),
        (lambda net: net.keras_gru(4, 3, 10**15), "Loop .* other than an LSTM or GRU"),
        (lambda net: net.keras_gru(4, 3, 5), "Loop .* other than an LSTM or GRU"),
        (lambda net: net("Pad", [0, 0, 1, 0, 0, 1], np.float32(1)), "Pad .* other than zero"),
        (lambda net: net("ReduceMean", axes=[1]), "ReduceMean .* time axis"),
        (lambda net: net("MatMul", net.random(8, 8)), "MatMul .* time axis"),
        (lambda net: net("AveragePool", kernel_shape=[3], pads=[1, 1]), "AveragePool .* padding"),
        (lambda net: net("Cast", to=onnx.TensorProto.INT8), "Cast .* type"),
        (lambda net: net.batch_norm(4, training_mode=1), "BatchNormalization .* training_mode = 1"),
        (lambda net: (net("Unsqueeze", [1]), net.conv(4, 1, 3, 3)), "Conv .* 3 x 3 kernel .* 2-D"),
        (lambda net: (net("Reshape", [0, 8, 4]), net.conv(4, 8, 3)), "Conv .* time axis"),
        (lambda net: net.conv(4, 3, 3), "Conv .* don't fit 4 channels"),
        (lambda net: net.conv(4, 4, 9), "Conv .* longer than its input"),
        (lambda net: net("Conv", np.full((4, 4, 1), np.nan, np.float32)), "Conv .* not finite"),
        (lambda net: net("Reshape", [0, 7]), "Reshape .* malformed"),
    ],
)
def test_operators_and_attributes(tmp_path, net, add, message):
    add(net)
    net("GlobalMaxPool")
    net.dense(4, 2)
    with pytest.raises(InputError, match=message):
        read_network(net.save(tmp_path))


def test_a_channels_first_sequence_as_output(tmp_path, net):
    with pytest.raises(InputError, match="channels-first sequence"):
        read_network(net.save(tmp_path))


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (["n", 3, "t"], "Give the length"),
        (["n", "c", "t"], "fixed number of channels"),
        (["n", 3, 8, 8], "image, and 2-D"),
        (["n", 3, 8], "Give the layout"),
        (["n", 1, 10**12], "limit"),
    ],
)
def test_inputs(tmp_path, shape, message):
    net = OnnxBuilder(shape)
    net.dense(24, 2)
    with pytest.raises(InputError, match=message):
        read_network(net.save(tmp_path))


def test_two_outputs(tmp_path, net):
    net("Relu")
    model = net.model()
    model.graph.output.append(onnx.helper.make_tensor_value_info("t0", onnx.TensorProto.FLOAT, [1]))
    onnx.save(model, tmp_path / "two.onnx")
    with pytest.raises(InputError, match="2 outputs"):
        read_network(tmp_path / "two.onnx")


def test_missing_empty_and_foreign_files(tmp_path):
    path = tmp_path / "model.onnx"
    with pytest.raises(InputError, match="Check the path"):
        read_network(path)
    for content in (b"", b"PK\x03\x04 a PyTorch checkpoint"):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"not (a valid|an) ONNX model"):
            read_network(path)


def test_a_model_that_is_handed_its_state(tmp_path, net):
    net("Add", "state")
    model = net.model()
    for values, name in (model.graph.input, "state"), (model.graph.output, "t0"):
        values.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 4, 8]))
    onnx.save(model, tmp_path / "streaming.onnx")
    with pytest.raises(InputError, match="keeps state between calls"):
        read_network(tmp_path / "streaming.onnx")


@pytest.mark.parametrize(
    ("name", "line"),
    [("m.keras", "keras.models"), ("m.H5", "keras.models"), ("it's.pt", "torch.onnx.export")],
)
def test_a_frameworks_own_file_gets_the_line_that_exports_it(name, line):
    with pytest.raises(InputError, match=line) as refusal:
        read_network(name)
    assert name.partition(".")[0] in ast.unparse(ast.parse(str(refusal.value).splitlines()[-1]))


@pytest.mark.parametrize("fault", ["missing", "short", "outside"])
def test_external_weights(tmp_path, net, fault):
    net.dense(32, 2)
    path, weights = tmp_path / "inner" / "model.onnx", tmp_path / "inner" / "weights"
    path.parent.mkdir()
    onnx.save(net.model(), path, save_as_external_data=True, location=weights.name, size_threshold=0)
    if fault == "short":
        weights.write_bytes(weights.read_bytes()[:-8])
    else:
        weights.rename(tmp_path / weights.name)
    if fault == "outside":
        model = onnx.load(path, load_external_data=False)
        for tensor in model.graph.initializer:
            tensor.external_data[0].value = "../weights"
        path.write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="weights"):
        read_network(path)


@pytest.mark.parametrize(("module", "start"), [("onnx", b""), ("ai_edge_litert", b"....TFL3")])
def test_without_the_package(tmp_path, monkeypatch, module, start):
    (tmp_path / "model").write_bytes(start)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"pip install {module.replace('_', '-')}$"):
        read_network(tmp_path / "model")


@pytest.mark.slow
def test_damage_never_gives_another_kind_of_error(tmp_path, net, damaged_copies):
    net.batch_norm(4)
    net("QuantizeLinear", np.float32(0.1))
    net("DequantizeLinear", np.float32(0.1))
    net("Concat", net("Elu"), axis=2)
    net("MaxPool", kernel_shape=[2], strides=[2])
    net.keras_gru(4, 2, 8)
    net("Transpose", perm=[1, 2, 0])
    net.recurrent("LSTM", 2, 1)
    net("Gather", -1)
    net.dense(1, 1)
    assert 0 < damaged_copies(net.save(tmp_path), 1000) < 1000
