import numpy as np
import pytest

from hil.errors import InputError
from hil.graph.cnn import CNN1D
from hil.graph.config import CNN1DConfig
from hil.graph.conv1d import conv1d
from hil.graph.layer_rows import describe


def build(seed=0, **keys):
    return CNN1D(CNN1DConfig(**{"signal_length": 64, "filters": [16, 32]} | keys), seed)


def test_the_standard_network():
    model = build()
    assert [(row.name, row.kind, row.shape, row.receptive_field) for row in describe(model.graph)] == [
        ("conv1", "conv", (62, 16), 3),
        ("pool1", "max pool", (31, 16), 4),
        ("conv2", "conv", (29, 32), 8),
        ("pool2", "max pool", (14, 32), 10),
        ("dense1", "dense", (1, 32), 62),
        ("dense2", "dense", (1, 3), 62),
    ]
    assert model.flat_features() == 448
    assert (
        (model.graph.parameters, model.graph.macs)
        == (model.config.parameters, model.config.macs)
        == (16_099, 61_952)
    )
    assert model.summary().splitlines()[-1].split() == ["Total", "16,099", "61,952"]
    assert model.graph.task.labels == ("0", "1", "2")


def test_a_padded_layer_keeps_its_length():
    model = build(signal_length=30, in_channels=17, filters=[64], paddings=[1], pool_size=1)
    first = describe(model.graph)[0]
    assert (first.parameters, first.shape) == (3_328, (30, 64))


def test_kinds_and_a_dilated_receptive_field():
    model = build(
        in_channels=4, filters=[4, 8], groups=[4, 2], dilations=[2, 4], pool_size=1, global_pool="avg"
    )
    assert [(row.kind, row.receptive_field) for row in describe(model.graph)[:3]] == [
        ("depthwise conv", 5),
        ("grouped conv", 13),
        ("global avg pool", 64),
    ]
    assert model.flat_features() == 8


def test_forward_is_conv_relu_pool_dense_in_either_layout():
    model = build(in_channels=2, filters=[4], fc_units=0, outputs=2)
    conv, _, dense = (node.op for node in model.graph.layers)
    x = np.random.default_rng(0).normal(size=(5, 2, 64))
    features = conv1d(x, conv.weight.swapaxes(1, 2), conv.bias).clip(0).reshape(5, 4, 31, 2).max(axis=3)
    expected = np.einsum("nct,otc->no", features, dense.weight) + dense.bias
    for given in (x, x.swapaxes(1, 2)):
        np.testing.assert_allclose(model(given), expected, atol=1e-5)


def test_softmax_seeds_and_empty_batches():
    x = np.random.default_rng(0).normal(size=(4, 64))
    np.testing.assert_allclose(build()(x).sum(axis=1), 1, rtol=1e-6)
    assert not np.allclose(build(use_softmax=False)(x).sum(axis=1), 1)
    assert np.array_equal(build()(x), build()(x)) and not np.array_equal(build()(x), build(seed=1)(x))
    assert build()(x[:0]).shape == (0, 3)


def test_an_ambiguous_layout_is_never_guessed():
    model = build(signal_length=8, in_channels=8, filters=[4])
    x = np.random.default_rng(0).normal(size=(2, 8, 8))
    with pytest.raises(InputError, match="Give the layout"):
        model(x)
    with pytest.raises(InputError, match=r"not \(2, 8, 7\)"):
        model(x[:, :, :7])
    np.testing.assert_allclose(model(x, "nct"), model(x.swapaxes(1, 2), "ntc"), atol=1e-6)
