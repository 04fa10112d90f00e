"""What a baseline catches besides one step in latency."""

from dataclasses import replace

import msgspec
import pytest

import hil
from hil.gate.gating import Gate
from hil.gate.regression import comparison_checks
from hil.targets.emu import Emu
from support.reports import WrongEmu, check, classifier, regressor, report, slowed


def reweighted(original):
    original.model.sha256 = "0" * 64
    return original


def test_small_slowdowns_do_not_add_up_unseen():
    def chain(*factors):
        last, verdicts = report(), []
        for factor in factors:
            last = Gate(baseline=last).apply(slowed(report(), factor))
            verdicts.append(last.passed)
        return verdicts

    assert chain(1.04, 1.08) == [True, False]
    assert chain(1.02, 1.04, 1.06) == [True, True, False]
    assert chain(0.5, 0.52, 0.54) == [True, True, False]
    assert chain(1.04, 1, 1.04, 1, 1.04) == [True] * 5


def test_a_limit_that_is_raised_once_lets_a_slowdown_through_for_good():
    accepted = Gate(baseline=report(), max_regression=0.5).apply(slowed(report(), 1.3))
    assert accepted.passed and Gate(baseline=accepted).apply(slowed(report(), 1.3)).passed


def test_other_weights_may_cost_what_another_network_may_not():
    retrained = Gate(baseline=report()).apply(reweighted(slowed(report(), 1.13)))
    assert retrained.passed and "other weights" in check(retrained, "latency").detail
    assert Gate(baseline=retrained).apply(reweighted(slowed(report(), 1.13))).passed
    assert not Gate(baseline=report()).apply(reweighted(slowed(report(), 1.3))).passed

    larger = reweighted(slowed(report(), 1.06))
    larger.model.macs += 100
    assert not Gate(baseline=report()).apply(larger).passed


@pytest.mark.slow
def test_retraining_passes():
    data, config = classifier().dataset, hil.CNN1DConfig(signal_length=64, filters=[16, 32])
    first, *others = (
        hil.run(hil.train_model(data, config, seed=seed).model, Emu(), vectors=data.test, count=2)
        for seed in range(3)
    )
    assert all(Gate(baseline=first).apply(each).passed for each in others)


def test_a_slower_conversion_fails_though_the_network_is_unchanged():
    new = report()
    cost = new.esp32s3["viper"]
    new.esp32s3["viper"] = msgspec.structs.replace(cost, predict_cycles=round(1.06 * cost.predict_cycles))
    assert not check(Gate(baseline=report()).apply(new), "latency").passed


@pytest.mark.parametrize(("growth", "passes"), [(1.04, True), (1.06, False)])
def test_growth_in_memory(growth, passes):
    new = report()
    new.fits["viper"].needed_bytes = round(growth * new.memory_bytes)
    assert Gate(baseline=report()).apply(new).passed == passes


def test_retrained_weights_may_take_more_room_but_lose_no_board():
    def gated(with_wifi):
        new = reweighted(report())
        new.fits["viper"].needed_bytes *= 2
        new.fits["viper"].with_wifi = with_wifi
        return Gate(baseline=report()).apply(new).passed

    assert gated(with_wifi=True) and not gated(with_wifi=False)


@pytest.mark.parametrize(
    ("fitted", "factor", "passes"),
    [(classifier, 0.98, True), (classifier, 0.85, False), (regressor, 1.05, True), (regressor, 1.6, False)],
)
def test_a_loss_of_quality_fails_beyond_sampling_noise(fitted, factor, passes):
    new = report(fitted)
    new.quality.quantized *= factor
    if fitted is regressor:
        new.quality.interval = tuple(factor * end for end in new.quality.interval)
    assert Gate(baseline=report(fitted)).apply(new).passed == passes


def test_a_class_that_is_lost_fails_though_accuracy_hardly_moves():
    old, new = report(), report()
    for each, recall in (old, 1.0), (new, 0.1):
        each.quality.recall["rare"], each.quality.class_counts["rare"] = recall, 10
    assert "Recall of 'rare'" in check(Gate(baseline=old).apply(new), "quality").detail and not new.passed


def test_a_run_with_no_labels_does_not_pass_a_baseline_with_a_score():
    fitted = classifier()
    new = hil.run(fitted.model, Emu(), vectors=replace(fitted.dataset.test, y=None), count=4)
    assert not check(Gate(baseline=report()).apply(new), "quality").passed


def test_comparing_stored_reports_fails_one_that_failed():
    assert all(each.passed for each in comparison_checks(report(), report(), 0.05))
    [failed] = [
        each for each in comparison_checks(report(), report(classifier, WrongEmu), 0.05) if not each.passed
    ]
    assert "outputs equal the reference" in failed.detail


def test_comparing_fails_a_report_that_failed_on_its_own_baseline():
    failed = Gate(baseline=report()).apply(slowed(report(), 1.2))
    assert not all(each.passed for each in comparison_checks(slowed(report(), 1.2), failed, 0.05))
