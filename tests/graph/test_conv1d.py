import itertools

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from hil.errors import InputError
from hil.graph.conv1d import conv1d


@pytest.mark.parametrize(
    ("x", "weight", "options", "expected"),
    [
        ([[1, 3, 2, 4, 1]], [[[0.5, 1, 0.5]]], {}, [[4.5, 5.5, 5.5]]),
        ([[1, 3, 2, 4, 1]], [[[0.5, 1, 0.5]]], {"padding": 1}, [[2.5, 4.5, 5.5, 5.5, 3]]),
        ([[1, 3, 2, 4, 1]], [[[-1, 2, -1]]], {}, [[3, -3, 5]]),
        ([[1, 2, 3, 4]], [[[1, 0.5]]], {}, [[2, 3.5, 5]]),
        ([[1, 2, 3, 4]], [[[1, 0.5]]], {"dilation": 2}, [[2.5, 4]]),
        (
            [[1, 2, 3, 4], [5, 6, 7, 8]],
            [[[1, 0.5]], [[0.5, 1]]],
            {"groups": 2},
            [[2, 3.5, 5], [8.5, 10, 11.5]],
        ),
        ([[1, 2, 3, 4]], [[[1, 0.5]]], {"padding": "same"}, [[2, 3.5, 5, 4]]),
        ([[1, 2, 3, 4]], [[[1, 0.5]]], {"padding": "causal", "bias": [1]}, [[1.5, 3, 4.5, 6]]),
    ],
)
def test_worked_examples(x, weight, options, expected):
    assert conv1d([x], weight, **options).tolist() == [expected]
    assert conv1d(x, weight, **options).tolist() == expected


def test_a_plain_signal_and_kernel():
    assert conv1d([1, 3, 2, 4, 1], [0.5, 1, 0.5]).tolist() == [4.5, 5.5, 5.5]


def test_small_integers_do_not_wrap():
    assert conv1d(np.int8([100, 100]), np.int8([100, 100])).tolist() == [20_000]


@given(*[st.integers(1, 3)] * 6, st.integers(0, 4), st.integers(1, 12))
def test_equals_the_definition(groups, inputs, outputs, size, stride, dilation, padding, length):
    steps = (length + 2 * padding - dilation * (size - 1) - 1) // stride + 1
    assume(steps > 0)
    rng = np.random.default_rng(0)
    x, weight = (
        rng.normal(size=(2, groups * inputs, length)),
        rng.normal(size=(groups * outputs, inputs, size)),
    )
    bias = rng.normal(size=len(weight))
    expected = np.zeros((2, len(weight), steps)) + bias[:, None]
    for o, c, k, t in itertools.product(*map(range, (*weight.shape, steps))):
        if 0 <= (at := t * stride + k * dilation - padding) < length:
            expected[:, o, t] += weight[o, c, k] * x[:, o // outputs * inputs + c, at]
    np.testing.assert_allclose(
        conv1d(x, weight, bias, stride, padding, dilation, groups), expected, atol=1e-12
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"stride": 0}, "stride must be from 1"),
        ({"padding": -1}, "padding must be from 0"),
        ({"dilation": 4}, "spans 9 steps, but its input has 8"),
        ({"groups": 3}, "groups = 3 must divide"),
        ({"x": np.ones((1, 8, 2)), "padding": 1}, r"must be \(N, C_in, L\)"),
        ({"bias": [1, 2]}, r"bias must be \(4,\)"),
        ({"weight": np.ones((4, 3))}, "weight as"),
        ({"x": [[1, 2], [3]]}, "unequal length"),
        ({"x": [["a"]]}, "real numbers"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(InputError, match=message):
        conv1d(**{"x": np.ones((1, 2, 8)), "weight": np.ones((4, 2, 3))} | change)
