from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

from hil.graph.network import layer
from hil.graph.operators import Scale
from hil.graph.ops.concat import Concat
from hil.graph.ops.conv import Conv
from hil.graph.ops.slice import Slice
from hil.graph.sliding import Sliding, random_sliding
from hil.graph.tensor import INPUT
from hil.passes.fold import simplify
from support.graphs import seeds
from support.layers import conv, noise, random_recurrent, with_head

SHAPE = 12, 3


def simplified(*layers):
    """The operators that are left before the head, once it is seen that the scores are the same."""
    graph, x = with_head(SHAPE, *layers), noise(SHAPE, 4)
    simple = simplify(graph)
    np.testing.assert_allclose(simple.scores(x), graph.scores(x), atol=1e-5)
    return [node.op for node in simple.layers[:-1]]


def test_a_chomp_and_the_relu_after_it_go_into_the_convolution():
    (op,) = simplified(
        layer("conv", conv(3, 4, Sliding(3, 1, 2, 4, 4)), INPUT),
        layer("chomp", Slice("time", 0, 12), "conv"),
        layer("relu", Conv.scaling(Scale(np.ones(4), np.zeros(4), relu=True)), "chomp"),
    )
    assert (op.sliding, op.relu) == (Sliding(3, 1, 2, 4, 0), True)


@settings(max_examples=100)
@given(seeds)
def test_any_slice_of_a_convolution_keeps_its_meaning(seed):
    rng = np.random.default_rng(seed)
    first = layer("conv", conv(3, 4, random_sliding(rng, 12)), INPUT)
    simplified(first, layer("part", Slice.example(rng, with_head(SHAPE, first).shapes["conv"]).op, "conv"))


@pytest.mark.parametrize(
    ("reverse", "step", "folds"), [(False, 11, True), (True, 0, True), (False, 5, False)]
)
def test_only_the_final_step_goes_into_a_recurrent_layer(reverse, step, folds):
    op, *rest = simplified(
        layer("gru", random_recurrent("gru", 3, 4, reverse=reverse), INPUT),
        layer("part", Slice("time", step, step + 1), "gru"),
    )
    assert (op.every_step, len(rest)) == ((False, 0) if folds else (True, 1))


def test_the_last_step_of_both_directions_takes_one_step_backward():
    layers = (
        layer("forward", random_recurrent("lstm", 3, 4), INPUT),
        layer("backward", random_recurrent("lstm", 3, 4, reverse=True), INPUT),
        layer("both", Concat("channels"), "forward", "backward"),
        layer("last", Slice("time", 11, 12), "both"),
    )
    assert [op.kind for op in simplified(*layers)] == ["recurrent", "slice", "recurrent", "concat"]
    graph = simplify(with_head(SHAPE, *layers))
    assert [graph.node_macs(node) // (16 * 7) for node in graph.layers[:-1]] == [12, 0, 1, 0]


def test_a_tensor_with_another_reader_keeps_its_steps():
    ops = simplified(
        layer("gru", random_recurrent("gru", 3, 4), INPUT),
        layer("last", Slice("time", 11, 12), "gru"),
        layer("both", Concat("time"), "gru", "last"),
    )
    assert ops[0].every_step


def test_a_scale_goes_into_the_recurrent_layer_after_it():
    scale = Conv.scaling(Scale(np.array([2.0, -1, 0.5, 3]), np.array([1.0, 0, -2, 3])))
    ops = simplified(
        layer("conv", replace(conv(3, 4), relu=True), INPUT),
        layer("norm", scale, "conv"),
        layer("lstm", random_recurrent("lstm", 4, 5), "norm"),
    )
    assert [op.kind for op in ops] == ["conv", "recurrent"]
