"""A model that was trained on resampled takes resamples them itself."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

from hil.api.prepare import run
from hil.data.window import resample
from hil.engines.build import build_program
from hil.errors import InputError
from hil.graph import model as model_module
from hil.graph.take import LONGEST_TAKE, resampled_as_on_device
from hil.program import Span
from hil.targets.emu import Emu
from support.conversions import hard_raw, random_conversion, sensor_model
from support.driving import driver
from support.graphs import seeds


def gestures():
    return replace(sensor_model(20, 3, [(0, 300), (900, 50)]), resampled=True)


@settings(max_examples=50)
@given(seeds)
def test_the_reference_is_what_training_does_but_for_its_last_bits(seed):
    rng = np.random.default_rng(seed)
    samples, length = rng.integers(1, 300, 2).tolist()
    take = np.float32(rng.normal(rng.choice([0, 1000]), 1, (samples, 2)) * 10 ** rng.uniform(-20, 20))
    error = np.abs(resampled_as_on_device(take[None], length)[0] - resample(take.astype(float), length))
    assert error.max() <= np.ptp(take) / 2**15 + np.abs(take).max() / 2**22


@settings(max_examples=15)
@given(seeds)
@pytest.mark.slow
def test_the_device_resamples_as_the_reference_does(sim, seed):
    model, rng = replace(random_conversion(seed), resampled=True), np.random.default_rng(seed)
    length, size = model.graph.input_shape.length, 4 * model.graph.input_shape.size
    shorter, longer = int(rng.choice([1, rng.integers(1, length)])), int(rng.integers(length + 1, 2 * length))
    takes = *hard_raw(model, seed, shorter), hard_raw(model, seed, longer)[1]
    arch = sim.info.arch if seed % 2 else None
    for target, engine, its_arch in (sim, "viper", arch), (Emu(), "viper", None), (Emu(), "simd", None):
        program = build_program(model, engine, its_arch if target is sim else target.info.arch)
        target.load(program)
        staged = Span("_arena", (program.kernels.plan.size - size) & -16, size)
        for take in takes:
            ((_, (window,)),) = target.walk(take, [(program.native_predict, [staged])])
            assert window == resampled_as_on_device(take[None], length).tobytes()
            assert driver(target).predict(take).scores.tolist() == model.scores(take[None])[0].tolist()


def test_the_host_takes_other_lengths_only_for_such_a_model():
    model, takes = gestures(), np.random.default_rng(0).normal(500, 300, (4, 33, 3))
    windows = np.array([resample(take, 20) for take in takes])
    assert np.abs(model.levels(takes).astype(int) - model.levels(windows)).max() <= 1
    for refusing, length in (replace(model, resampled=False), 33), (model, 0), (model, LONGEST_TAKE + 1):
        with pytest.raises(InputError, match="takes windows shaped"):
            refusing.predict(np.zeros((1, length, 3), np.int16))


@pytest.mark.slow
def test_a_run_checks_a_take(monkeypatch):
    assert run(gestures(), Emu(), count=2).vectors.mismatches == 0
    monkeypatch.setattr(
        model_module, "resampled_as_on_device", lambda *given: -resampled_as_on_device(*given)
    )
    assert "in a take of 14 samples" in run(gestures(), Emu(), count=2).vectors.first_mismatch.layer
