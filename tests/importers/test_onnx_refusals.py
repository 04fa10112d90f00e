"""What can't be imported exactly is refused, by name."""

import contextlib
import sys

import numpy as np
import onnx
import pytest

from hil.errors import InputError
from hil.importers.onnx.onnx_graph import read_onnx
from support.onnx_models import OnnxBuilder


@pytest.fixture
def net():
    """Ends in a `(N, 4, 8)` tensor."""
    net = OnnxBuilder(["n", 2, 10])
    net.conv(4, 2, 3)
    return net


def test_the_published_lstm(shared_data):
    with pytest.raises(InputError, match="LSTM"):
        read_onnx(shared_data / "onnx" / "gesture_cnn_lstm_torch.onnx")


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda net: (net("Hardmax"), net("LRN", size=1)), "operators: Hardmax, LRN"),
        (lambda net: net("LogSoftmax"), "without its LogSoftmax"),
        (lambda net: net("Sigmoid"), "follows a Sigmoid"),
        (lambda net: net("Softmax", axis=1), "Softmax .* axis = 1"),
        (lambda net: net("Clip", np.float32(0), np.float32(6)), "Clip .* 6"),
        (lambda net: net("Mul", net.last), "Mul .* both depend"),
        (lambda net: net("Div", np.float32(0)), "Div .* not finite"),
        (lambda net: (net("GlobalMaxPool"), net("Add", "t0")), "Add .* different shape"),
        (lambda net: net("Pad", [0, 0, 1, 0, 0, 1], mode="reflect"), "Pad .* mode = 'reflect'"),
        (lambda net: net("Pad", [0, 0, 1, 0, 0, 1], np.float32(1)), "Pad .* other than zero"),
        (lambda net: net("ReduceMean", axes=[1]), "ReduceMean .* time axis"),
        (lambda net: net("MatMul", net.random(8, 8)), "MatMul .* time axis"),
        (lambda net: net("AveragePool", kernel_shape=[3], pads=[1, 1]), "AveragePool .* padding"),
        (lambda net: net("Cast", to=onnx.TensorProto.INT8), "Cast .* type"),
        (lambda net: net.batch_norm(4, training_mode=1), "BatchNormalization .* training_mode = 1"),
        (lambda net: (net("Unsqueeze", [1]), net.conv(4, 1, 3, 3)), "Conv .* 3 x 3 kernel"),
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
        read_onnx(net.save(tmp_path))


def test_a_channels_first_sequence_as_output(tmp_path, net):
    with pytest.raises(InputError, match="channels-first sequence"):
        read_onnx(net.save(tmp_path))


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (["n", 3, "t"], "Give the length"),
        (["n", "c", "t"], "fixed number of channels"),
        (["n", 3, 8, 8], "image"),
        (["n", 3, 8], "Give the layout"),
        (["n", 1, 10**12], "limit"),
    ],
)
def test_inputs(tmp_path, shape, message):
    net = OnnxBuilder(shape)
    net.dense(24, 2)
    with pytest.raises(InputError, match=message):
        read_onnx(net.save(tmp_path))


def test_two_outputs(tmp_path, net):
    net("Relu")
    model = net.model()
    model.graph.output.append(onnx.helper.make_tensor_value_info("t0", onnx.TensorProto.FLOAT, [1]))
    onnx.save(model, tmp_path / "two.onnx")
    with pytest.raises(InputError, match="2 outputs"):
        read_onnx(tmp_path / "two.onnx")


def test_missing_empty_and_foreign_files(tmp_path):
    path = tmp_path / "model.onnx"
    with pytest.raises(InputError, match="Check the path"):
        read_onnx(path)
    for content in (b"", b"PK\x03\x04 a PyTorch checkpoint"):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"not (a valid|an) ONNX model"):
            read_onnx(path)


def test_damage_never_gives_another_kind_of_error(tmp_path, net):
    net.batch_norm(4)
    net("MaxPool", kernel_shape=[2], strides=[2])
    net("Reshape", [0, -1])
    net.dense(16, 1)
    path = net.save(tmp_path)
    whole = path.read_bytes()
    rng = np.random.default_rng(0)
    imported = 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + rng.bytes(1) + whole[place + 1 :])
        with contextlib.suppress(InputError):
            imported += read_onnx(path).outputs > 0
    assert 0 < imported < len(whole)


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
        read_onnx(path)


def test_without_the_onnx_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(InputError, match="pip install"):
        read_onnx("model.onnx")
