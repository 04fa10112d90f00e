"""Models that onnxruntime's own tool has quantized to the QDQ form."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from hil.importers.imported import read_network
from hil.passes.quantize import quantize
from support.onnx_models import OnnxBuilder, names

WINDOWS = np.random.default_rng(0).standard_normal((64, 20, 3), np.float32)


class Reader(quantization.CalibrationDataReader):
    def __init__(self, windows):
        self.feeds = ({"x": window.T[None]} for window in windows)

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("kind", [quantization.QuantType.QInt8, quantization.QuantType.QUInt8])
@pytest.mark.parametrize(
    ("activation", "tables"),
    [
        (lambda net: net("Relu"), []),
        (lambda net: net("Clip", np.float32(0), np.float32(1)), ["activation1"]),
        (lambda net: (net("Sigmoid"), net("Mul", "t0")), ["activation1"]),
    ],
    ids=["a ReLU in the zero point", "a clip in the range", "SiLU"],
)
@pytest.mark.slow
def test_only_the_limits_that_do_work_remain(tmp_path, kind, activation, tables):
    net = OnnxBuilder([1, 3, 20])
    net.conv(8, 3, 3)
    activation(net)
    net("MaxPool", kernel_shape=[2], strides=[2])
    net.dense(72, 4)
    path = tmp_path / "qdq.onnx"
    quantization.quantize_static(
        net.save(tmp_path), path, Reader(WINDOWS), activation_type=kind, per_channel=True
    )
    imported = read_network(path)
    graph, original = imported.graph_for(WINDOWS), imported.original_outputs(WINDOWS)
    assert imported.quantized and names(graph) == ["conv1", *tables, "pool1", "dense1"]
    model = quantize(graph, WINDOWS)
    for scores in graph.scores(WINDOWS), model.real(model.scores(WINDOWS)):
        assert np.std(scores - original) < 0.1 * original.std(axis=0).mean()
    np.testing.assert_array_equal(imported.original_classes(WINDOWS), original.argmax(axis=1))


def test_a_range_narrowed_to_seven_bits_as_pytorch_writes_it(tmp_path):
    net, grid = OnnxBuilder([1, 3, 20]), (np.float32(0.01), np.uint8(60))
    net.dense(60, 4)
    net("QuantizeLinear", *grid)
    net("Clip", "", np.uint8(127))
    net("Cast", to=onnx.TensorProto.UINT8)
    net("DequantizeLinear", *grid)
    imported = read_network(net.save(tmp_path), layout="nct")
    original = imported.original_outputs(WINDOWS)
    np.testing.assert_allclose([original.min(), original.max()], [-0.6, 0.67], rtol=1e-5)
    np.testing.assert_allclose(imported.graph_for(WINDOWS).scores(WINDOWS), original, atol=0.0051)
    assert names(imported.graph_for(WINDOWS, classifies=True)) == ["dense1"]
