from dataclasses import replace

import numpy as np
import pytest

import hil
from hil.graph.glitches import usual_range
from hil.passes.fidelity import check_fidelity
from hil.passes.quantize import quantize


def noise(seed=0):
    return np.random.default_rng(seed).standard_normal((200, 32, 1), np.float32)


@pytest.mark.parametrize("bad", [[-999] * 40, [2**32], [-40, -40, 60], np.linspace(1e4, 1e5, 30)])
def test_glitches_do_not_set_the_range(bad):
    windows = noise()
    windows[: len(bad), 5, 0] = bad
    assert np.abs(usual_range(windows)).max() < 9


def test_rare_real_peaks_and_rare_events_keep_their_range():
    peaks, button = noise(), np.zeros((200, 32, 1), np.float32)
    peaks[:20, 5, 0], button[3, 4] = np.linspace(30, 90, 20), 1
    assert usual_range(peaks)[1] == 90
    assert usual_range(button)[1] == 1


def test_training_survives_a_failed_reading():
    y = np.arange(200) % 2
    x = noise() * 0.2 + np.sin(np.arange(32) * (0.3 + y[:, None]))[..., None].astype(np.float32)
    clean = hil.Windows(x.copy(), y)
    x[7, 3] = -99_999
    model = hil.train_model(hil.Dataset(hil.Windows(x, y), clean, ("a", "b"), ("x",)), steps=60).model
    assert np.mean(model.predict(clean.x) == y) > 0.95


def test_a_model_that_int8_cannot_hold_is_refused_with_the_cause():
    graph = hil.CNN1D(hil.CNN1DConfig(signal_length=32, filters=[4], paddings=[1], outputs=1)).graph
    windows = hil.Windows(noise() + 100_000)
    with pytest.raises(hil.InputError, match=r"Channel 1 mostly uses \d of its 255 levels"):
        check_fidelity(quantize(graph, windows.x), windows)
    check_fidelity(
        quantize(
            graph.with_normalisation(replace(graph.normalisation, mean=np.float32([100_000]))), windows.x
        ),
        windows,
    )
