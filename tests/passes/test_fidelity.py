"""The integer model keeps what the float one learned."""

from dataclasses import replace

import numpy as np
import pytest

import hil
from hil.choices import ENGINES
from hil.engines.build import build_program
from hil.graph.glitches import usual_range
from hil.graph.network import FloatGraph, layer
from hil.graph.ops.conv import Conv
from hil.graph.ops.max_pool import MaxPool
from hil.graph.sliding import Sliding
from hil.graph.task import Classes
from hil.graph.tensor import INPUT, Shape
from hil.passes.noise import layer_errors
from hil.passes.quantize import quantize
from hil.passes.ranges import best_quantized
from hil.targets.emu import Emu
from hil.train.fit import fit
from hil.train.views import plain_view

TIME = np.arange(32)
SMALL = hil.CNN1DConfig(
    signal_length=32, filters=[8, 8], kernels=5, global_pool="avg", fc_units=0, batch_norm=True
)


def noise(count=200, seed=0):
    return np.random.default_rng(seed).standard_normal((count, 32, 1), np.float32)


def trained(x, y, steps=300):
    """The model, and each class's recall on the second half of the windows."""
    half, labels = len(x) // 2, tuple("abc"[: y.max() + 1])
    train, test = (hil.Windows(np.float32(x[part]), y[part]) for part in (slice(half), slice(half, None)))
    config = hil.CNN1DConfig(**SMALL.as_keys() | {"num_classes": len(labels), "in_channels": x.shape[2]})
    fitted = hil.train_model(hil.Dataset(train, test, labels, ()), config, steps=steps)
    return fitted.model, list(hil.assess(fitted).quality.recall.values())


def knocks():
    x, y = np.rint(noise(600)), np.arange(600) % 3
    x[np.arange(600), np.random.default_rng(1).integers(6, 26, 600), 0] += np.array([0, 1000, 3000])[y]
    return x, y


@pytest.mark.parametrize("bad", [[-999] * 40, [2**32], [-40, -40, 60], np.linspace(1e4, 1e5, 30)])
def test_glitches_are_outside_the_usual_range(bad):
    windows = noise()
    windows[: len(bad), 5, 0] = bad
    assert np.abs(usual_range(windows)).max() < 9


def test_training_survives_a_failed_reading():
    y = np.arange(400) % 2
    x = noise(400) * 0.2 + np.sin(TIME * (0.3 + y[:, None]))[..., None]
    x[7, 3] = -99_999
    assert min(trained(x, y, steps=100)[1]) > 0.95


def test_an_imported_network_survives_one_too():
    windows = noise()
    windows[3, 4, 0] = 65535
    model = best_quantized(hil.CNN1D(SMALL).graph, hil.Windows(windows)).model
    assert max(layer_errors(model, noise(seed=2)).values()) < 0.08


def test_training_keeps_real_peaks():
    assert min(trained(*knocks(), steps=800)[1]) >= 0.98


def test_an_imported_network_keeps_real_peaks():
    x, y = knocks()
    by_height = Conv(np.float32([0, 1, 2]).reshape(3, 1, 1) / 100, np.float32([0, -5, -25]), Sliding(1))
    layers = layer("peak", MaxPool(Sliding(32)), INPUT), layer("dense", by_height, "peak")
    graph = FloatGraph.of(Shape(32, 1), layers, Classes(tuple("abc")))
    assert np.array_equal(best_quantized(graph, hil.Windows(x)).model.predict(x), y)


@pytest.mark.parametrize("loud", [1000, 100_000])
def test_a_quiet_class_survives_beside_a_loud_one(loud):
    y, phase = np.arange(900) % 3, np.random.default_rng(0).uniform(0, 6, (900, 1))
    x = np.array([0, loud, 3])[y, None] * np.sin(np.array([0, 0.2, 0.9])[y, None] * TIME + phase)
    assert min(trained(x[..., None] + 0.2 * noise(900), y, steps=500)[1]) >= 0.9


@pytest.mark.slow
def test_a_small_signal_on_a_drifting_level_is_learned_and_is_exact_on_both_engines():
    y, level = np.arange(600) % 3, np.random.default_rng(0).uniform(99_000, 103_000, (600, 1))
    x = np.float32((level + (y[:, None] - 1) * TIME / 8)[..., None] + 0.3 * noise(600))
    model, recalls = trained(x, y)
    assert min(recalls) >= 0.95 and model.quantized.conversion.relative == (0,)
    assert np.mean(model.predict(x - 20_000) == y) >= 0.95
    assert all(hil.run(model, Emu(), vectors=x, engine=engine, count=3).passed for engine in ENGINES)


def test_a_level_that_tells_the_class_is_kept():
    y = np.arange(400) % 2
    model, recalls = trained(noise(400) + 50 * y[:, None, None], y, steps=150)
    assert min(recalls) == 1 and model.quantized.conversion.relative == ()


def test_a_rare_class_counts_in_training():
    y = (np.arange(3000) % 100 == 0).astype(int)
    assert min(trained(noise(3000) + 1.2 * y[:, None, None] * np.sin(0.9 * TIME)[:, None], y)[1]) >= 0.8


@pytest.mark.slow
def test_tecator_gets_a_finer_input(shared_data):
    fitted = hil.train_model(hil.load_dataset(shared_data / "Tecator"))
    assert fitted.model.quantized.conversion.fine and hil.assess(fitted).quality.quantized <= 0.75


def test_a_model_that_int8_cannot_hold_is_refused_with_the_cause():
    graph = hil.CNN1D(hil.CNN1DConfig(signal_length=32, filters=[4], paddings=[1], outputs=1)).graph
    windows = hil.Windows(noise() + 100_000)
    choice = best_quantized(graph, windows)
    with pytest.raises(hil.InputError, match=r"Channel 1 mostly uses \d of its 255 levels"):
        choice.fidelity.check(choice.model)
    choice = best_quantized(
        graph.with_normalisation(replace(graph.normalisation, mean=np.float32([1e5]))), windows
    )
    choice.fidelity.check(choice.model)


def test_no_window_of_the_data_is_in_the_model_or_its_module():
    x, y = noise(200) + np.sin(TIME * (0.3 + np.arange(200)[:, None] % 2))[..., None], np.arange(200) % 2
    model, _ = trained(x, y, steps=20)
    levels, module = model.levels(x), build_program(model).file
    assert not any(window[:12].tobytes() in module for window in levels)
    likeness = np.corrcoef(model.probes[..., 0], levels[..., 0])[: len(model.probes), len(model.probes) :]
    assert np.abs(likeness).max() < 0.8
    assert model.probes.std() == pytest.approx(levels.std(), rel=0.3)


def test_one_channel_loses_its_level_and_another_keeps_it():
    y, rng = np.arange(900) % 3, np.random.default_rng(0)
    telling = 50 * (y == 2)[:, None, None] + noise(900)
    barometer = (rng.uniform(99_000, 103_000, (900, 1)) + (y[:, None] == 1) * TIME / 4)[..., None]
    model, recalls = trained(np.concatenate([telling, barometer + 0.3 * noise(900, 1)], axis=2), y)
    assert min(recalls) >= 0.95 and model.quantized.conversion.relative == (1,)


def test_both_networks_clip_a_glitch_at_the_same_value():
    x = noise() + 5
    view = replace(plain_view(x), limits=np.float32([[3], [12]]))
    graph = fit(hil.Windows(x, x.max(axis=1)), (), steps=30, view=view)
    clipped = quantize(graph, x).quantized.conversion.to_raw(np.array([[-127], [127]]))
    assert clipped == pytest.approx(graph.normalisation.limits, abs=0.01)
