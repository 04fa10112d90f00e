"""Gradients against finite differences, and the trained stages against the float graph."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from hil.errors import InputError
from hil.graph.config import CNN1DConfig
from hil.graph.task import activate
from hil.train.losses import cross_entropy_gradient, squared_error_gradient
from hil.train.optimiser import BETAS, EPSILON, AdamW, Muon, orthogonal
from hil.train.trainable import Network

BASE = {"signal_length": 21, "in_channels": 2, "filters": [4, 4], "fc_units": 3, "pool_size": 1}
OPTIONS = [
    {},
    {"fc_units": 0},
    {"outputs": 2},
    {"kernels": [4, 1]},
    {"strides": [2, 3]},
    {"dilations": [2, 3]},
    {"dilations": 2, "strides": 2, "paddings": 1},
    {"paddings": "same", "kernels": 4},
    {"paddings": "causal"},
    {"paddings": 5},
    {"groups": [2, 4]},
    {"groups": 2, "strides": 2, "filters": [4, 6]},
    {"pool_size": [2, 3]},
    {"global_pool": "avg"},
    {"global_pool": "max"},
    {"batch_norm": True},
    {"batch_norm": True, "pool_size": 2, "paddings": "same", "global_pool": "avg"},
    *(
        {"recurrent": cell, "recurrent_units": 3, "pool_size": [3, 1]} | more
        for cell in ("lstm", "gru")
        for more in (
            {},
            {"bidirectional": True},
            {"bidirectional": True, "recurrent_units": [2, 3], "batch_norm": True},
            {"bidirectional": True, "global_pool": "avg"},
        )
    ),
]


def shaken_network(config):
    """In float64, away from the zero biases and unit gains that could hide a mistake, with a batch for it."""
    rng = np.random.default_rng(0)
    network = Network(config, seed=0, dtype=np.float64)
    network.values += rng.normal(0, 0.3, network.values.shape)
    return network, rng.normal(size=(5, *config.input_shape))


def check_gradients(config):
    network, x = shaken_network(config)
    rng = np.random.default_rng(1)
    targets = activate(rng.normal(size=network.forward(x).shape), "softmax")

    def loss():
        values = network.forward(x)
        if config.outputs:
            return np.mean((values - targets) ** 2)
        return -np.sum(targets * np.log(activate(values, "softmax"))) / len(x)

    loss_gradient = squared_error_gradient if config.outputs else cross_entropy_gradient
    # The first pass leaves its traces in the kept buffers.
    for batch in (x[::-1] * 2, x):
        network.backward(loss_gradient(network.forward(batch), targets))
    numeric = np.zeros_like(network.values)
    for i, value in enumerate(network.values.copy()):
        network.values[i] = value + 1e-6
        above = loss()
        network.values[i] = value - 1e-6
        numeric[i] = (above - loss()) / 2e-6
        network.values[i] = value
    np.testing.assert_allclose(network.gradients, numeric, atol=1e-6, rtol=1e-5)
    return network


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_gradients_of_each_option(options):
    network = check_gradients(CNN1DConfig(**BASE | options))
    assert all(parameter.gradient.any() for stage in network.stages for parameter in stage.parameters)


def per_block(values):
    return st.lists(st.sampled_from(values), min_size=2, max_size=2)


@settings(max_examples=40)
@given(
    st.fixed_dictionaries(
        {
            "kernels": per_block([1, 2, 3, 5]),
            "strides": per_block([1, 2, 3]),
            "dilations": per_block([1, 2]),
            "paddings": per_block([0, 1, 3, "same", "causal"]),
            "groups": per_block([1, 2]),
            "pool_size": per_block([1, 2, 3]),
            "global_pool": st.sampled_from([None, "avg", "max"]),
            "batch_norm": st.booleans(),
        }
    )
)
def test_gradients_of_random_networks(options):
    try:
        config = CNN1DConfig(**BASE | options)
    except InputError:
        assume(False)
    check_gradients(config)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_the_folded_graph_computes_the_same(options):
    network, x = shaken_network(CNN1DConfig(**BASE | options))
    np.testing.assert_allclose(network.graph([x]).scores(x), network.forward(x), atol=1e-4)


def test_adamw_follows_its_definition():
    network, _ = shaken_network(CNN1DConfig(**BASE))
    optimiser = AdamW(network, weight_decay=0.1)
    expected, mean, square = network.values.copy(), 0, 0
    for step in range(1, 6):
        network.gradients[:] = np.random.default_rng(step).normal(size=len(expected))
        mean = BETAS[0] * mean + (1 - BETAS[0]) * network.gradients
        square = BETAS[1] * square + (1 - BETAS[1]) * network.gradients**2
        expected[: len(network.decaying)] *= 1 - 0.01 * 0.1
        expected -= (
            0.01 * mean / (1 - BETAS[0] ** step) / (np.sqrt(square / (1 - BETAS[1] ** step)) + EPSILON)
        )
        optimiser.step(0.01)
    np.testing.assert_allclose(network.values, expected, atol=1e-12)


@pytest.mark.parametrize("shape", [(16, 9), (32, 224), (1, 5)])
def test_an_orthogonal_step_keeps_the_directions_and_evens_their_sizes(shape):
    left, sizes, right = np.linalg.svd(np.random.default_rng(0).normal(size=shape), full_matrices=False)
    found = left.T @ orthogonal(left * np.geomspace(1, 0.02, len(sizes)) @ right) @ right.T
    np.testing.assert_allclose(found, np.eye(len(sizes)), atol=0.35)
    assert not orthogonal(np.zeros(shape)).any()


def test_muon_moves_every_parameter_against_its_gradient():
    network, _ = shaken_network(CNN1DConfig(**BASE))
    before, gradients = network.values.copy(), np.random.default_rng(0).normal(size=len(network.values))
    network.gradients[:] = gradients
    kernels = [(each, each.value.copy(), each.gradient.copy()) for each in network.kernels]
    Muon(network, weight_decay=0).step(0.01)
    assert (network.values != before).all() and (network.values - before) @ gradients < 0
    for kernel, value, gradient in kernels:
        step = (value - kernel.value).reshape(len(value), -1)
        wanted = orthogonal(gradient.reshape(step.shape))
        np.testing.assert_allclose(step, 0.002 * max(step.shape) ** 0.5 * wanted, atol=1e-7)
