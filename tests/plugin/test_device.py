import re

import numpy as np
import pytest

from hil.errors import InputError
from hil.gate.gating import Gate
from hil.graph.config import CNN1DConfig
from hil.targets.connect import connect
from hil.targets.emu import Emu
from hil.testing import Device
from support.reports import WrongEmu, classifier, report
from support.standin import StandIn

TINY = CNN1DConfig(signal_length=8, in_channels=3, filters=[4], fc_units=0)


def test_windows_come_in_either_layout_and_alone():
    device = Device(Emu())
    model, windows = device.load(TINY), np.random.default_rng(0).normal(size=(5, 8, 3))
    scores = model.scores(windows)
    for batch in windows, windows.swapaxes(1, 2), windows.tolist():
        assert np.array_equal(device.infer(batch), scores)
    for one in windows[1], windows[1].T, windows[1].ravel():
        assert np.array_equal(device.infer(one), scores[1])
        assert device.predict(one) == model.predict(windows)[1]
    for wrong in np.zeros((5, 9, 3)), np.zeros((0, 8, 3)), ["a"], 1.0:
        with pytest.raises(InputError):
            device.infer(wrong)


def test_a_square_window_needs_its_layout():
    device = Device(Emu())
    model = device.load(CNN1DConfig(signal_length=6, in_channels=6, filters=[4], fc_units=0))
    window = np.random.default_rng(0).normal(size=(6, 6))
    with pytest.raises(InputError, match="layout"):
        device.infer(window)
    assert np.array_equal(device.infer(window.T, "nct"), model.scores(window[None])[0])


def test_a_mismatch_names_the_window_the_layer_and_both_values():
    device = Device(WrongEmu())
    device.load(TINY)
    with pytest.raises(AssertionError, match="1 of 24 windows differ") as caught:
        device.assert_matches_reference()
    found = re.search(
        r"Vector 3 \(generated\) first differs in dense1.* gave (\S+) and the reference (\S+)\.",
        str(caught.value),
    )
    assert int(found[1]) - int(found[2]) == 4000


@pytest.mark.slow
def test_a_budget_is_held_against_the_figure_that_hil_run_gates(sim):
    microseconds, windows = report().predict_us.slowest, classifier().dataset.test.x
    for target in Emu(), sim:
        device = Device(target)
        device.load(classifier().model)
        device.assert_latency(f"{microseconds + 0.01}us", windows)
        with pytest.raises(AssertionError, match=r"at 160 MHz.*\nThe slowest layers, modelled:\n  conv"):
            device.assert_latency(f"{microseconds - 0.01}us", windows)


def test_a_budget_on_a_board_is_measured():
    with StandIn(baud=None, inference_seconds=0.004) as board, connect(port=board.port) as target:
        device = Device(target)
        device.load(TINY)
        device.assert_latency("5s")
        with pytest.raises(AssertionError, match="measured on the board"):
            device.assert_latency("3ms")


def test_a_whole_run_lists_the_checks_that_failed():
    with pytest.raises(AssertionError, match=r"latency within budget: .* the limit is 1 us"):
        Device(Emu()).assert_passes(classifier().model, Gate(max_latency_us=1), count=4)


def test_what_a_target_cannot_do_skips_with_the_reason(sim):
    with pytest.raises(pytest.skip.Exception, match="runs no Python"):
        Device(Emu()).execute("print(1)")
    with pytest.raises(pytest.skip.Exception, match="can't run the simd engine"):
        Device(sim).load(TINY, engine="simd")


def test_misuse_is_explained():
    with pytest.raises(InputError, match=r"Call hil_target\.load"):
        Device(Emu()).infer([0])
    with pytest.raises(InputError, match="with its unit"):
        Device(Emu()).assert_latency(2)
