"""Every kernel of strips that a layer offers, and not only the one that is the fastest."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hil.api.models import load_model
from hil.engines.build import build_program
from hil.engines.simd import generate as engine
from hil.engines.simd.biases import as_products
from hil.engines.simd.strip_kernel import StripKernel
from hil.graph.config import CNN1DConfig
from hil.targets.emu import Emu
from support.driving import assert_layers_right
from support.graphs import hard_levels, seeds, with_int_ops


@given(st.lists(st.integers(-40_000, 40_000) | st.integers(-300, 300), min_size=1, max_size=4))
def test_products_add_up_to_the_biases(biases):
    if products := as_products(np.int32(biases)):
        assert sum(pair.prod(axis=0, dtype=int) for pair in products).tolist() == biases


@pytest.mark.parametrize(
    ("biases", "count"), [(range(-128, 128), 1), (range(-8000, 8000), 2), ([-20_000], 3)]
)
def test_larger_biases_take_more_products(biases, count):
    assert len(as_products(np.int32(biases))) == count


def test_a_bias_beyond_three_products_has_none():
    assert as_products(np.int32([0, 50_000])) is None


def short_windows(rng):
    """One convolution, with a bias of any size."""
    groups = int(rng.choice([1, 1, 2, 3, 4, 7]))
    config = CNN1DConfig(
        signal_length=int(rng.integers(60, 130)),
        in_channels=groups * int(rng.choice([1, 1, 2, 4])),
        filters=[groups * int(rng.choice([1, 1, 2, 5, 7, 11, 19]))],
        groups=[groups],
        kernels=[int(rng.integers(1, 6))],
        strides=[int(rng.choice([1, 1, 2, 4]))],
        dilations=[int(rng.choice([1, 1, 3]))],
        pool_size=int(rng.integers(1, 5)),
        fc_units=0,
    )
    model = load_model(config)
    op, reach = model.quantized.layers[0].op, int(rng.choice([100, 5000, 20_000, 60_000]))
    bias = rng.integers(-reach, reach, len(op.bias), dtype=np.int32)
    return with_int_ops(model, conv1=replace(op, bias=bias, shift=9, relu=bool(rng.integers(3))))


@pytest.mark.slow
@settings(max_examples=120)
@given(seeds)
def test_any_kernel_of_strips_is_exact(seed):
    rng = np.random.default_rng(seed)
    model, target = short_windows(rng), Emu()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "_price", lambda kernel: rng.random() - isinstance(kernel, StripKernel))
        target.load(build_program(model, "simd"))
    assert_layers_right(target, hard_levels(model, count=1)[1])
