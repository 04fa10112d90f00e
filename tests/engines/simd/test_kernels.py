from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

from hil.api.models import load_model
from hil.costs.estimate import estimate
from hil.engines.build import build_program
from hil.engines.simd import generate as engine
from hil.errors import InputError
from hil.graph.config import CNN1DConfig
from hil.graph.network import FloatGraph, layer
from hil.graph.ops.add import Add
from hil.graph.ops.average import Average
from hil.graph.ops.conv import Conv
from hil.graph.ops.max_pool import MaxPool
from hil.graph.sliding import Sliding
from hil.graph.summing import Summing
from hil.graph.tensor import INPUT, LANE_LIMIT, Shape
from hil.passes.quantize import quantize
from hil.targets.emu import Emu
from support.driving import assert_layers_right, driver
from support.graphs import (
    BENCHMARKS,
    benchmark_model,
    config_models,
    graph_models,
    hard_levels,
    largest_layer,
    ops_of,
    with_int_ops,
)
from support.shapes import SHAPES

pytestmark = pytest.mark.slow

CYCLES_PER_MAC = {
    "rul": 0.073,
    "pointwise": 0.085,
    "imu": 0.076,
    "stream": 0.077,
    "vibration": 0.081,
    "cnn1d": 0.103,
    "strided": 0.108,
    "separable": 0.1,
}
LAYER_CYCLES = {"1 filter": 1670, "3 filters": 3400, "3 groups of 11": 15_635, "depthwise 3, strided": 5900}
"""For the shapes that use the fewest lanes, without the call."""


def assert_exact(model, windows=None):
    program, target = build_program(model, "simd"), Emu()
    target.load(program)
    for levels in hard_levels(model, count=1)[[1, 4]] if windows is None else windows:
        assert_layers_right(target, levels)
    [(scores, _)] = driver(target).infer(levels[None])
    np.testing.assert_array_equal(scores, model.quantized.scores(levels[None], INPUT)[0])
    return program


def small_model(shape, *layers):
    windows = np.random.default_rng(0).normal(size=(8, *shape)).astype(np.float32)
    return quantize(FloatGraph.of(shape, layers), windows, trained=False)


def head(source, length, channels):
    weight = np.random.default_rng(1).normal(size=(2, length, channels)).astype(np.float32)
    return layer("head", Conv(weight, np.zeros(2, np.float32), Sliding(length)), source)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_benchmark_models_are_exact_and_fast(name):
    model = benchmark_model(name)
    assert estimate(assert_exact(model)).cycles <= CYCLES_PER_MAC[name] * model.quantized.macs


@pytest.mark.parametrize("name", SHAPES)
def test_other_shapes_are_exact_and_within_the_budgets(name):
    model = load_model(SHAPES[name])
    graph, program = model.quantized, assert_exact(model, hard_levels(model, count=1)[1:2])
    assert program.kernels.plan.size <= 2 * largest_layer(graph) + 4096
    assert program.code_bytes < 16_000


@pytest.mark.parametrize("name", LAYER_CYCLES)
def test_the_slowest_shapes_are_within_their_cycles(name):
    cost = estimate(build_program(load_model(SHAPES[name]), "simd"))
    assert cost.cycles - cost.call_cycles <= LAYER_CYCLES[name]


@settings(max_examples=30)
@given(config_models)
def test_random_configs_are_exact(model):
    assert_exact(model)


@settings(max_examples=50)
@given(graph_models)
def test_random_graphs_are_exact(model):
    assert_exact(model)


@settings(max_examples=20)
@given(config_models | graph_models)
def test_sums_beyond_the_lanes_are_exact(model):
    """One large bias sends every layer to the wide accumulator."""

    def widened(op):
        return replace(op, bias=np.int32([LANE_LIMIT, *op.bias[1:]]))

    wide = {name: widened(op) for name, op in ops_of(model.quantized).items() if isinstance(op, Summing)}
    forms = assert_exact(with_int_ops(model, **wide)).kernels.forms
    assert {forms[name] for name in wide} == {"dot"}


@settings(max_examples=20)
@given(config_models | graph_models)
def test_the_most_compact_code_is_exact(model):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "_UNROLL_BYTES", (0,))
        assert_exact(model)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("excess", "form"), [(0, "broadcast"), (1, "dot")])
def test_lanes_are_used_up_to_their_limit_and_no_further(sign, excess, form):
    model = load_model(CNN1DConfig(signal_length=8, in_channels=16, filters=[16], kernels=[2], pool_size=1))
    first = model.quantized.layers[0].op
    extreme = 32 * 127 * (127 if sign > 0 else 128)
    bias = np.full(16, sign * (LANE_LIMIT - 1 + excess - extreme), np.int32)
    first = replace(first, weight=np.full_like(first.weight, 127), bias=bias, shift=12, relu=False)
    model = with_int_ops(model, conv1=first)
    assert assert_exact(model, hard_levels(model, count=1)).kernels.forms["conv1"] == form


def test_a_tensor_added_to_itself():
    assert_exact(small_model(Shape(9, 5), layer("twice", Add(), INPUT, INPUT), head("twice", 9, 5)))


@pytest.mark.parametrize("kind", [Average, MaxPool])
@pytest.mark.parametrize("channels", [3, 17])
def test_a_global_pool_over_thousands_of_steps_stays_small(kind, channels):
    pool = layer("pool", kind(Sliding(5000)), INPUT)
    model = small_model(Shape(5000, channels), pool, head("pool", 1, channels))
    program = assert_exact(model, hard_levels(model, count=1)[1:3])
    assert program.code_bytes < 8000
    assert program.ram_bytes - program.kernels.plan.size < 4000


def test_a_deep_network_is_rolled_up_to_fit(monkeypatch):
    model = load_model(CNN1DConfig(signal_length=4, filters=[48] * 40, paddings=["same"] * 40, pool_size=1))
    roomy = build_program(model, "simd").code_bytes
    monkeypatch.setattr(engine, "CODE_BUDGET", roomy * 2 // 3)
    assert assert_exact(model, model.probes[:1]).code_bytes < 0.8 * roomy
    monkeypatch.setattr(engine, "CODE_BUDGET", 1000)
    with pytest.raises(InputError, match="executable RAM"):
        build_program(model, "simd")
