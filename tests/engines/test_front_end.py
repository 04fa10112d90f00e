"""Whole modules with a front end, on both engines, against the reference."""

import numpy as np
import pytest
from hypothesis import given, settings

from hil.graph.fourier import RADICES
from support.front_ends import frame_cycles, front_end_model, front_end_models, hard_windows
from support.graphs import seeds
from support.layers import assert_exact_everywhere

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("length", RADICES)
def test_hard_sounds_are_exact_at_every_frame_length(sim, length):
    model = front_end_model(length, hop=77, bands=24, frames=2)
    assert_exact_everywhere(model, sim, hard_windows(model, np.random.default_rng(length)))


@settings(max_examples=15)
@given(front_end_models, seeds)
def test_random_front_ends_are_exact(sim, model, seed):
    assert_exact_everywhere(model, sim, hard_windows(model, np.random.default_rng(seed))[:2])


@pytest.mark.parametrize(
    ("length", "bands", "channels"),
    [(128, 64, 2), (2048, 1024, 1), (2048, 1, 1), (128, 2, 17), (128, 1, 130)],
)
def test_the_most_and_fewest_bands_and_many_channels_are_exact(sim, length, bands, channels):
    model = front_end_model(length, hop=3, bands=bands, frames=2, channels=channels, mel=False)
    assert_exact_everywhere(model, sim, hard_windows(model, np.random.default_rng(0))[:1])


@pytest.mark.parametrize(("engine", "most"), [("simd", 6_200), ("viper", 120_000)])
def test_a_frame_of_512_samples_to_40_bands_keeps_to_its_cycles(engine, most):
    assert max(frame_cycles(front_end_model(512, hop=160, bands=40, frames=2), engine)) < most
