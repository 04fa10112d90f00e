"""Concat, Slice, Multiply and tables: exact in every layout, and free where the memory plan allows."""

import numpy as np
import pytest
from hypothesis import given, settings

from hil.choices import ENGINES
from hil.costs.estimate import estimate
from hil.engines.build import build_program
from hil.graph.network import FloatGraph, layer
from hil.graph.ops.average import Average
from hil.graph.ops.concat import Concat
from hil.graph.ops.lookup import Lookup
from hil.graph.ops.multiply import Multiply
from hil.graph.ops.slice import Slice
from hil.graph.sliding import Sliding
from hil.graph.tensor import INPUT, Shape
from hil.passes.noise import layer_errors
from support.graphs import ops_of, seeds
from support.layers import (
    LOOKUP_SHAPES,
    LOOKUPS,
    assert_exact_everywhere,
    conv,
    first_layer_cost,
    lookup_model,
    model_of,
    noise,
)

pytestmark = pytest.mark.slow


def tangle(seed):
    """Slices of joins and joins of slices, among layers that read any earlier tensor and may pad it."""
    rng = np.random.default_rng(seed)
    first = Shape(int(rng.choice([1, 4, 8, 9])), int(rng.choice([2, 4, 16, 24, 32])))
    layers, shapes = [], {INPUT: first}
    for index in range(10):
        name = str(rng.choice(list(shapes)[-4:]))
        length, channels = shape = shapes[name]
        axis = str(rng.choice(["time", "channels"]))
        alike = [other for other, its in shapes.items() if its.resized(axis, 0) == shape.resized(axis, 0)]
        factors = [other for other, its in shapes.items() if its in (shape, (1, channels))]
        half = shape.along(axis) // 2
        options = [
            (Concat(axis), *map(str, rng.choice(alike, rng.integers(1, 4)))),
            (Concat(axis), name, str(rng.choice(alike))),
            (Slice.example(rng, shape).op, name),
            (Slice(axis, half, shape.along(axis)), name),
            (Multiply(), str(rng.choice(factors)), name),
            (Lookup.example(rng, shape).op, name),
            (conv(channels, channels, Sliding(3, 1, 1, 1, 1), relu=bool(rng.integers(2))), name),
            (Average(Sliding(length)), name),
        ]
        layers.append(layer(f"layer{index}", *options[rng.integers(len(options))]))
        shapes = FloatGraph.of(first, layers).shapes
    return model_of(first, *layers)


@settings(max_examples=15)
@given(seeds)
def test_tangles_are_exact(sim, seed):
    assert_exact_everywhere(tangle(seed), sim, count=1)


def costs(model, engine):
    return {
        each.name: (each.form, each.instructions) for each in estimate(build_program(model, engine)).layers
    }


@pytest.mark.parametrize("engine", ENGINES)
def test_unbroken_parts_are_not_moved(engine):
    model = model_of(
        (8, 16),
        layer("early", Slice("time", 0, 4), INPUT),
        layer("mean", Average(Sliding(4)), "early"),
        layer("dense", conv(16, 32, Sliding(8)), INPUT),
        layer("both", Concat("channels"), "mean", "dense"),
        layer("middle", Slice("channels", 16, 32), "both"),
    )
    found = costs(model, engine)
    for name in "early", "both", "middle":
        # Viper's loop over the stages still passes it.
        assert found[name][0] == "in place" and found[name][1] <= {"simd": 0, "viper": 100}[engine]


@pytest.mark.parametrize("channels", [1, 3, 8, 16, 40])
@pytest.mark.parametrize("relu", [False, True])
def test_squeeze_and_excite_is_exact_and_faithful(channels, relu, sim):
    model = model_of(
        (11, 3),
        layer("conv", conv(3, channels, relu=relu), INPUT),
        layer("mean", Average(Sliding(11)), "conv"),
        layer("gate", Lookup(("sigmoid", "x")), "mean"),
        layer("product", Multiply(), "conv", "gate"),
    )
    assert_exact_everywhere(model, sim)
    assert layer_errors(model, noise((11, 3), seed=1))["product"] < 0.05


@pytest.mark.parametrize("channels", [3, 40])
@pytest.mark.parametrize("steps", [1, 7])
def test_a_channel_whose_product_stays_small_gets_a_gain(channels, steps, sim):
    """In the odd channels, one factor is small wherever the other is large."""
    x = np.random.default_rng(0).uniform(-1, 1, (512, 1, 2 * channels)).astype(np.float32)
    x[..., channels + 1 :: 2] = 1 - np.abs(x[..., 1:channels:2])
    model = model_of(
        (7, 2 * channels),
        layer("values", Slice("channels", 0, channels), INPUT),
        layer("rest", Slice("channels", channels, 2 * channels), INPUT),
        layer("gate", Slice("time", 0, steps), "rest"),
        layer("product", Multiply(), "values", "gate"),
        windows=x.repeat(7, axis=1),
    )
    gain = ops_of(model.quantized)["product"].gain
    assert gain[1::2].min() >= 3 * gain[::2].max()
    assert layer_errors(model, x.repeat(7, axis=1))["product"] < 0.03
    assert_exact_everywhere(model, sim)


@pytest.mark.parametrize("axis", ["time", "channels"])
def test_joining_tensors_of_other_scales_and_signs_is_faithful(axis, sim):
    model = model_of(
        (7, 5),
        layer("conv", conv(5, 5, relu=True), INPUT),
        layer("joined", Concat(axis), "conv", INPUT, "conv"),
    )
    assert_exact_everywhere(model, sim)
    assert layer_errors(model, noise((7, 5), seed=1))["joined"] < 0.03


@pytest.mark.parametrize("name", LOOKUPS)
@pytest.mark.parametrize("shape", LOOKUP_SHAPES, ids=str)
def test_the_modelled_cost_of_a_table(name, shape, sim):
    model = lookup_model(name, shape)
    assert_exact_everywhere(model, sim, count=1)
    assert first_layer_cost(model, "simd").cycles <= 6 * shape.size
    assert first_layer_cost(model, "viper").instructions <= 15 * shape.size
