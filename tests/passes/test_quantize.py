from dataclasses import replace

import numpy as np
import pytest

from hil.errors import InputError
from hil.graph.cnn import CNN1D
from hil.graph.config import CNN1DConfig
from hil.graph.ops.to_levels import Normalise
from hil.graph.tensor import LANE_LIMIT
from hil.passes.noise import layer_errors
from hil.passes.quantize import quantize
from support.graphs import BENCHMARKS, benchmark_model, random_graph_model, with_ops

SMALL = CNN1DConfig(signal_length=32, in_channels=2, filters=[8, 8])


def noise(shape, seed=1):
    return np.random.default_rng(seed).standard_normal((200, *shape), np.float32)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_benchmarks_stay_close_to_float_and_fit_the_vector_lanes(name):
    model = benchmark_model(name)
    assert max(layer_errors(model, noise(model.graph.input_shape)[:32]).values()) < 0.08
    for node in model.quantized.layers[:-1]:
        low, high = node.op.sum_range(*model.quantized.sources(node))
        assert low.min() > -LANE_LIMIT and high.max() < LANE_LIMIT


@pytest.mark.parametrize("seed", range(30))
def test_every_kind_of_layer_stays_close_to_float(seed):
    model = random_graph_model(seed)
    first, rest = np.split(model.probes, [1], axis=1)
    levels = np.concatenate([np.hstack([first, np.roll(rest, shift, axis=1)]) for shift in range(4)])
    *hidden, scores = layer_errors(model, model.quantized.conversion.to_raw(levels)).values()
    # A ReLU that is nearly dead has little signal to measure its error against.
    assert scores < 0.08 and max(hidden, default=0) < 0.25


@pytest.mark.parametrize(("mean", "std"), [((0, 0), (1e-9, 1e7)), ((9046, -1000), (0.5, 3))])
def test_each_channel_keeps_its_resolution_whatever_its_units(mean, std):
    mean, std = np.float32(mean), np.float32(std)
    graph = CNN1D(SMALL).graph.with_normalisation(Normalise(mean, std))
    model = quantize(graph, noise((32, 2)) * std + mean)
    assert layer_errors(model, noise((32, 2), 2) * std + mean)["conv1"] < 0.03


def test_constant_data_and_dead_layers_still_quantize():
    graph = CNN1D(SMALL).graph
    dead = replace(graph.layers[0].op, weight=np.zeros_like(graph.layers[0].op.weight), bias=np.full(8, -1.0))
    windows = np.zeros((5, 32, 2), np.float32)
    model = quantize(with_ops(graph, conv1=dead), windows)
    assert layer_errors(model, windows)["dense2"] < 0.05


def test_weights_that_are_not_finite_are_refused_by_layer():
    graph = CNN1D(SMALL).graph
    graph.layers[2].op.weight[0, 0, 0] = np.nan
    with pytest.raises(InputError, match="conv2 is not finite"):
        quantize(graph, noise((32, 2)))
