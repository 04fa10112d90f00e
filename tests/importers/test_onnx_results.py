"""Imported graphs against onnxruntime, and their quantized forms on both engines."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hil.importers.imported import read_network
from support.onnx_models import OnnxBuilder, checked, names

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "layout"), [("ecg_small_torch", "nct"), ("ecg_resnet_torch", "nct"), ("season_tf2onnx", "ntc")]
)
def test_published_models(shared_data, name, layout):
    model = checked(shared_data / "onnx" / f"{name}.onnx", on_engines=False)
    assert model.layout == layout
    assert not any(name.startswith("scale") for name in names(model.graph))


@pytest.mark.parametrize("batch", ["n", 1, 4])
def test_batch_norm_and_late_relu_fold_into_the_convolution(tmp_path, batch):
    net = OnnxBuilder([batch, 3, 20])
    net.conv(4, 3, 5, pads=[2, 2])
    net.batch_norm(4)
    net("MaxPool", kernel_shape=[2], strides=[2])
    net("Relu")
    net("Dropout")
    net.dense(40, 5)
    net("Softmax")
    model = checked(net.save(tmp_path))
    graph, layout = model.graph, model.layout
    assert (names(graph), layout, graph.task.activation) == (["conv1", "pool1", "dense1"], "nct", "softmax")
    assert (
        graph.task.labels == ()
        and not graph.normalisation.mean.any()
        and (graph.normalisation.std == 1).all()
    )


@pytest.mark.parametrize("kernel", [(1, 3), (3, 1)])
def test_keras_style_conv2d_with_as_many_steps_as_channels(tmp_path, kernel):
    net = OnnxBuilder(["n", 6, 6])
    net("Unsqueeze", [1 if kernel[0] == 1 else 2])
    net("Transpose", perm=[0, 3, 1, 2])
    net("Conv", net.random(4, 6, *kernel), auto_pad="SAME_UPPER")
    net("Transpose", perm=[0, 2, 3, 1])
    net("Add", net.random(4))
    net("Relu")
    net("Reshape", [-1, 24])
    net("MatMul", net.random(24, 1))
    net("Add", net.random(1))
    net("Sigmoid")
    model = checked(net.save(tmp_path))
    graph, layout = model.graph, model.layout
    assert (names(graph), layout, graph.task.activation) == (["conv1", "dense1"], "ntc", "sigmoid")


def test_a_tensor_with_two_readers_is_not_changed_by_folding(tmp_path):
    net = OnnxBuilder(["n", 2, 12])
    skip = net.conv(4, 2, 3)
    net.batch_norm(4)
    net("Relu")
    net.conv(4, 4, 3, pads=[1, 1])
    net("Add", skip)
    net("Relu")
    net("GlobalAveragePool")
    net.dense(4, 2)
    net("Relu")
    graph = checked(net.save(tmp_path)).graph
    assert names(graph) == ["conv1", "scale1", "conv2", "add1", "pool1", "dense1"]
    assert graph.task.activation == "relu" and not graph.layers[-1].op.relu


@pytest.mark.parametrize(("pads", "stands_alone"), [([0, 0], False), ([1, 1], True)])
def test_batch_norm_after_relu_folds_forward_unless_padding_follows(tmp_path, pads, stands_alone):
    net = OnnxBuilder(["n", 2, 12])
    net.conv(4, 2, 3)
    net("Relu")
    net.batch_norm(4)
    net.conv(6, 2, 3, pads=pads, group=2)
    net("ReduceMax", axes=[-1], keepdims=0)
    assert ("scale1" in names(checked(net.save(tmp_path)).graph)) == stands_alone


def test_normalisation_of_the_raw_input_becomes_mean_and_std(tmp_path):
    net = OnnxBuilder(["n", 10, 2])
    net("Sub", np.float32([5, -3]))
    net("Div", net("Sqrt", x=net.constant(np.float32([4, 9]))), x="t0")
    net("Transpose", perm=[0, 2, 1])
    net.conv(3, 2, 3, pads=[1, 1])
    net.dense(30, 2)
    graph = checked(net.save(tmp_path)).graph
    np.testing.assert_allclose(
        [graph.normalisation.mean, graph.normalisation.std], [[5, -3], [2, 3]], rtol=1e-6
    )


def test_dynamic_length_and_a_computed_reshape(tmp_path):
    net = OnnxBuilder(["n", 3, "t"])
    net.conv(4, 3, 3)
    pooled = net("GlobalMaxPool")
    net("Shape")
    net("Gather", [0])
    shape = net("Concat", [-1], axis=0)
    net("Reshape", shape, x=pooled)
    net("Gemm", net.random(4, 2), net.random(1, 2), alpha=0.5, beta=2.0)
    assert checked(net.save(tmp_path), length=17).graph.input_shape == (17, 3)


def test_flat_input_that_the_model_reshapes(tmp_path):
    net = OnnxBuilder(["n", 36])
    net("Reshape", [0, 12, 3])
    net("MatMul", net.random(3, 5))
    net("Relu")
    net("Flatten")
    net.batch_norm(60)
    net.dense(60, 2)
    model = checked(net.save(tmp_path))
    graph, layout = model.graph, model.layout
    assert (graph.input_shape, layout, names(graph)) == ((12, 3), "ntc", ["conv1", "dense1"])


@pytest.mark.parametrize(
    ("hints", "shape"), [({"layout": "nct"}, (3, 8)), ({"layout": "ntc"}, (8, 3)), ({"channels": 3}, (8, 3))]
)
def test_a_dense_only_model_takes_its_layout_from_the_caller(tmp_path, hints, shape):
    net = OnnxBuilder(["n", 8, 3])
    net.dense(24, 2)
    assert checked(net.save(tmp_path), **hints).graph.input_shape == shape


@pytest.mark.parametrize("kind", ["Conv", "MaxPool", "AveragePool"])
def test_a_pad_node_before_a_sliding_layer(tmp_path, kind):
    net = OnnxBuilder(["n", 2, 9])
    net("Pad", [0, 0, 2, 0, 0, 1])
    net(kind, *([net.random(2, 2, 3)] if kind == "Conv" else []), kernel_shape=[3])
    net.dense(20, 3)
    assert checked(net.save(tmp_path)).graph.input_shape == (9, 2)


def test_external_weights_and_the_layout_notice(tmp_path, caplog):
    net = OnnxBuilder(["n", 2, 9])
    net.conv(3, 2, 3)
    net.dense(21, 2)
    path = tmp_path / "split.onnx"
    onnx.save(net.model(), path, save_as_external_data=True, location="split.onnx.data", size_threshold=0)
    with caplog.at_level("INFO", "hil"):
        assert read_network(path).graph.parameters == checked(path).graph.parameters == 21 + 44
    assert "(N, C, T)" in caplog.text


def sliding_attributes(draw, size):
    attributes = {"kernel_shape": [size], "strides": [draw(st.integers(1, 2))]}
    if draw(st.booleans()) or size < attributes["strides"][0]:
        return attributes | {"pads": [draw(st.integers(0, size - 1)) for _ in range(2)]}
    return attributes | {"auto_pad": draw(st.sampled_from(["SAME_UPPER", "SAME_LOWER", "VALID"]))}


@st.composite
def networks(draw):
    net = OnnxBuilder([draw(st.sampled_from(["n", 2])), 4, draw(st.integers(150, 160))], opset=19)
    earlier = [net.last]
    steps = st.sampled_from(["conv", "dilated", "max", "avg", "norm", "relu", "add", "shift"])
    for step in draw(st.lists(steps, max_size=6)):
        size, groups = draw(st.integers(1, 3)), draw(st.sampled_from([1, 2, 4]))
        attributes = sliding_attributes(draw, size)
        match step:
            case "conv":
                net.conv(4, 4 // groups, size, group=groups, **attributes)
            case "dilated":
                net.conv(4, 4 // groups, 3, group=groups, dilations=[2], pads=[4, 0])
            case "max":
                net("MaxPool", ceil_mode=int("pads" in attributes and draw(st.booleans())), **attributes)
            case "avg":
                net("AveragePool", count_include_pad=1, **attributes)
            case "norm":
                net.batch_norm(4)
            case "relu":
                net("Relu")
            case "add":
                net("Add", draw(st.sampled_from(earlier)))
            case "shift":
                net("Sub", net.last, x=net.constant(net.random(4, 1)))
        earlier = [net.last] if step in ("conv", "max", "avg") else [*earlier, net.last]
    net(draw(st.sampled_from(["GlobalAveragePool", "GlobalMaxPool"])))
    net.dense(4, 3)
    return net


@settings(max_examples=150)
@given(networks())
def test_random_networks(tmp_path_factory, net):
    assert checked(net.save(tmp_path_factory.mktemp("onnx")), on_engines=False).layout == "nct"


@settings(max_examples=25)
@given(networks())
def test_random_networks_run_on_both_engines(tmp_path_factory, net):
    checked(net.save(tmp_path_factory.mktemp("onnx")))


@pytest.mark.parametrize("count_include_pad", [0, 1])
@pytest.mark.parametrize(("pads", "ceil_mode", "steps"), [([1, 1], 0, 5), ([0, 0], 1, 5), ([1, 1], 1, 6)])
def test_average_pool_edges_before_a_dense_layer(tmp_path, count_include_pad, pads, ceil_mode, steps):
    net = OnnxBuilder(["n", 2, 10], opset=19)
    net(
        "AveragePool",
        kernel_shape=[3],
        strides=[2],
        pads=pads,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
    )
    net.dense(2 * steps, 3)
    assert names(checked(net.save(tmp_path)).graph) == ["pool1", "dense1"]


def test_constants_that_are_listed_as_inputs(tmp_path):
    net = OnnxBuilder([1, 2, 9])
    net.conv(3, 2, 3)
    net.dense(21, 2)
    model = net.model()
    for name, shape in [(tensor.name, tensor.dims) for tensor in net.constants]:
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
    onnx.save(model, tmp_path / "listed.onnx")
    assert names(checked(tmp_path / "listed.onnx", on_engines=False).graph) == ["conv1", "dense1"]
