import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hil.graph.ops.add import IntAdd
from hil.graph.ops.average import IntAverage
from hil.graph.ops.conv import IntConv
from hil.graph.ops.max_pool import IntMaxPool
from hil.graph.ops.to_levels import INPUT_SHIFT
from hil.graph.summing import Summing
from hil.graph.tensor import INPUT
from support.graphs import config_models, graph_models, hard_levels


def naive_layer(layer, inputs, last):
    """The arithmetic in Python's own integers, one output at a time."""
    x = inputs[0].tolist()

    def under(step, fill):
        window = layer.sliding
        times = (step * window.stride + k * window.dilation - window.pad_left for k in range(window.size))
        return [x[time] if 0 <= time < len(x) else [fill] * len(x[0]) for time in times]

    def total(step, c):
        if isinstance(layer, IntAdd):
            return x[step][c] * int(layer.gains[0, c]) + int(inputs[1][step, c]) * int(layer.gains[1, c])
        if isinstance(layer, IntAverage):
            return sum(row[c] for row in under(step, 0)) * int(layer.gain[c])
        first = c // (len(layer.weight) // layer.groups) * layer.weight.shape[2]
        pairs = zip(under(step, 0), layer.weight[c].tolist(), strict=True)
        return sum(row[first + i] * w for row, taps in pairs for i, w in enumerate(taps))

    def output(row, c):
        if isinstance(layer, IntMaxPool):
            return max(sample[c] for sample in under(row, -128))
        value = max(total(row * pool + step, c) for step in range(pool)) + int(layer.bias[c])
        return value if last else min(max(value >> layer.shift, layer.floor), 127)

    pool = layer.pool if isinstance(layer, IntConv) else 1
    steps = len(x) if isinstance(layer, IntAdd) else layer.sliding.output_length(len(x))
    channels = len(layer.weight) if isinstance(layer, IntConv) else len(x[0])
    return [[output(row, c) for c in range(channels)] for row in range(steps // pool)]


@settings(max_examples=25)
@given(graph_models | config_models)
def test_sums_and_maxima_equal_naive_integer_loops(model):
    graph = model.quantized
    tensors = {name: batch[0] for name, batch in graph.activations(hard_levels(model)[2:3], INPUT).items()}
    for node in graph.layers:
        if isinstance(node.op, IntAdd | IntAverage | IntConv | IntMaxPool):
            inputs, (output,) = [tensors[name] for name in node.inputs], node.outputs
            assert tensors[output].tolist() == naive_layer(node.op, inputs, output == graph.output)


@settings(max_examples=30)
@given(graph_models, st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), max_size=20))
def test_input_conversion_equals_exact_arithmetic(model, values):
    scale = replace(model.quantized.conversion, relative=())
    near = scale.to_raw(np.arange(-140, 140, 7.3)[:, None])[:, 0].tolist()
    raw = np.array(values + near, np.float32)
    bits, center, limit, multiplier = (
        int(field[0]) for field in (scale.fraction_bits, scale.center, scale.limit, scale.multiplier)
    )
    for value, level in zip(raw.tolist(), scale.to_levels(raw[:, None])[:, 0], strict=True):
        fixed = (
            math.floor(Fraction(value) * Fraction(2) ** bits) if value else -int(math.copysign(1, value) < 0)
        )
        centered = min(max(fixed - center, -limit), limit)
        assert level == (centered * multiplier + 2 ** (INPUT_SHIFT - 1)) >> INPUT_SHIFT


@settings(max_examples=25)
@given(graph_models | config_models)
def test_no_input_takes_a_sum_outside_its_proven_range(model):
    graph = model.quantized
    tensors = graph.activations(hard_levels(model), INPUT)
    for node in graph.layers:
        if isinstance(node.op, Summing):
            low, high = node.op.sum_range(*graph.sources(node))
            sums = node.op.products(*map(tensors.get, node.inputs)) + node.op.bias
            assert (low <= sums).all() and (sums <= high).all()


@settings(max_examples=10)
@given(config_models)
def test_the_proven_range_is_reached(model):
    graph = model.quantized
    last, (source,) = graph.layers[-1].op, graph.sources(graph.layers[-1])
    worst = np.where(last.weight[:1] > 0, 127, source.floor)
    assert last.apply(worst)[0][0, 0, 0] == last.sum_range(source)[1][0]


@settings(max_examples=20)
@given(graph_models)
def test_relative_and_fine_levels_stand_for_what_the_float_network_is_given(model):
    scale, first = replace(model.quantized.conversion, fine=True), model.graph.normalisation
    shape = model.graph.input_shape
    raw = scale.to_raw(np.random.default_rng(0).uniform(-30, 30, (3, *shape)))
    coarse, fine = np.split(scale.to_levels(raw).astype(float), 2, axis=2)
    error = np.abs(scale.to_raw(coarse + (fine + 0.5) / 16) - first.prepared(raw))
    unit = np.ldexp(1.0, -scale.fraction_bits)
    assert (error <= unit * (2.0**INPUT_SHIFT / scale.multiplier / 32 + 2)).all()
