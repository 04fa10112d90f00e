"""Small models around the layers that a test is about."""

from dataclasses import replace

import numpy as np

from hil.costs.estimate import estimate
from hil.engines.build import build_program, for_arch
from hil.graph.network import FloatGraph, layer
from hil.graph.ops.conv import Conv
from hil.graph.ops.lookup import Lookup, X
from hil.graph.ops.recurrent import Recurrent
from hil.graph.sliding import Sliding
from hil.graph.tensor import INPUT, Shape
from hil.passes.quantize import quantize
from hil.targets.emu import Emu
from support.driving import assert_layers_right
from support.graphs import hard_levels

LOOKUPS = {"leaky": ("by_sign", X, X, ("multiply", X, 0.1)), "tanh": ("tanh", X)}
"""The first has one table for all channels, and the second a table for each."""
LOOKUP_SHAPES = Shape(64, 16), Shape(50, 24), Shape(100, 6), Shape(16, 128), Shape(8, 300), Shape(1, 128)


def noise(shape, count=64, seed=0):
    return np.random.default_rng(seed).standard_normal((count, *shape), np.float32)


def conv(inputs, filters, sliding=None, relu=False, seed=0):
    sliding = sliding or Sliding(1)
    return replace(
        Conv.random(np.random.default_rng(seed), (filters, sliding.size, inputs), sliding), relu=relu
    )


def with_head(shape, *layers):
    """A float graph of the layers and a dense one."""
    graph = FloatGraph.of(Shape(*shape), layers)
    length, channels = graph.shapes[graph.output]
    return graph.with_layers([*layers, layer("head", conv(channels, 2, Sliding(length)), graph.output)])


def model_of(shape, *layers, windows=None):
    return quantize(with_head(shape, *layers), noise(shape) if windows is None else windows, trained=False)


def random_recurrent(cell, inputs, units, **fields):
    return replace(Recurrent.random(np.random.default_rng(0), cell, inputs, units), **fields)


def recurrent_model(cell, length, inputs, units, **fields):
    return model_of((length, inputs), layer(cell, random_recurrent(cell, inputs, units, **fields), INPUT))


def lookup_model(name, shape):
    return model_of(shape, layer(name, Lookup(LOOKUPS[name]), INPUT))


def first_layer_cost(model, engine):
    return estimate(build_program(model, engine)).layers[0]


def assert_exact_everywhere(model, sim, levels=None, count=5):
    """Both engines in the cycle model, and viper in the simulator, where it also runs as bytecode."""
    viper, emu = build_program(model), Emu()
    levels = hard_levels(model, count=1)[:count] if levels is None else levels
    programs = viper, build_program(model, "simd"), for_arch(viper, sim.info.arch), for_arch(viper, None)
    for target, program in zip((emu, emu, sim, sim), programs, strict=True):
        target.load(program)
        for window in levels:
            assert_layers_right(target, window)
