"""What a run refuses to pass, with no flag and with one."""

import numpy as np
import pytest

import hil
from hil.costs.estimate import predict_cycles
from hil.engines.build import build_program
from hil.render.tables import verdict
from hil.targets.emu import Emu, ModelledModule
from support.reports import check, classifier, regressor, report


def run(fitted, x=None, y=None, count=4, **settings):
    test = fitted().dataset.test
    vectors = hil.Windows(test.x if x is None else x, y)
    return hil.run_job(fitted().model, emu=True, vectors=vectors, count=count, **settings)


def failures(found):
    return [each.name for each in found.checks if not each.passed]


def test_a_good_model_gets_every_check_and_passes():
    names = [each.name for each in report().checks]
    assert names[2:] == ["outputs vary", "finds every class", "better than a guess", "fits a board"]
    assert (report().passed, report(regressor).passed, verdict(report())) == (True, True, "Passed")


@pytest.mark.parametrize("units", [lambda x: x / 1000, lambda x: x + 1e4])
def test_vectors_in_other_units_fail_and_name_the_range(units):
    found = run(classifier, units(classifier().dataset.test.x))
    assert (
        failures(found) == ["outputs vary"]
        and "the model's input from" in check(found, "outputs vary").detail
    )


def test_a_class_that_is_never_found_fails_whatever_the_accuracy():
    model, x = classifier().model, classifier().dataset.test.x
    x = x[model.predict(x) != 2]
    y = model.predict(x)
    y[:6] = 2
    found = run(classifier, x, y, min_accuracy=0.9)
    assert failures(found) == ["finds every class"] and found.quality.recall[model.labels[2]] == 0


@pytest.mark.parametrize("fitted", [classifier, regressor])
@pytest.mark.slow
def test_a_model_that_is_no_better_than_a_guess_fails(fitted):
    y = np.random.default_rng(0).permutation(fitted().dataset.test.y)
    assert failures(run(fitted, y=y)) == ["better than a guess"]
    assert run(fitted, fitted().dataset.test.x[:4], y[:4]).passed


def test_min_recall_goes_by_the_worst_class():
    lowest = min(report().quality.recall.values())
    assert lowest < report().quality.device
    assert hil.Gate(min_recall=lowest).apply(report()).passed
    assert not hil.Gate(min_recall=lowest + 0.001).apply(report()).passed


def test_max_ram_is_held_against_the_one_figure_for_memory():
    needed, cost = report().fits["viper"].needed_bytes, report().esp32s3["viper"]
    assert needed > cost.code_bytes + cost.ram_bytes
    assert hil.Gate(max_ram=needed).apply(report()).passed
    assert not hil.Gate(max_ram=needed - 1).apply(report()).passed


@pytest.mark.slow
@pytest.mark.parametrize(("units", "words"), [(300, "Passed, but only with PSRAM"), (2200, "Failed")])
def test_the_verdict_says_which_boards_it_fits(sim, units, words):
    config = hil.CNN1DConfig(signal_length=128, filters=[8], pool_size=1, fc_units=units)
    found = hil.run(hil.load_model(config), sim, count=1)
    assert verdict(found) == words
    assert found.predict_us.slowest * 160 > found.esp32s3["viper"].psram_penalty_cycles > 0


@pytest.mark.parametrize(("count", "streamed"), [(3, [1, 1, 1]), (9, [2, 2, 5]), (500, [2, 2, 96])])
def test_a_sample_has_every_class(count, streamed):
    y = np.array([0, 1] * 2 + [2] * 96)
    assert np.bincount(hil.Windows(np.zeros((100, 1, 1)), y).spread(count).y).tolist() == streamed


def test_quality_covers_every_window_however_few_are_streamed():
    fitted = classifier()
    test, found = fitted.dataset.test, run(classifier, y=classifier().dataset.test.y, count=3)
    assert (found.vectors.count, found.vectors.available, found.quality.count) == (11, len(test), len(test))
    assert found.quality.device == np.mean(fitted.model.predict(test.x) == test.y)


def test_a_budget_is_a_deadline_for_predict_on_the_slowest_vector():
    config = hil.CNN1DConfig(signal_length=16, filters=[32], fc_units=64)
    model, x = hil.load_model(config), np.zeros((40, 16, 1), np.float32)
    x[23] = np.random.default_rng(0).normal(0, 2, (16, 1))
    program = build_program(model)
    quiet, loud = (predict_cycles(ModelledModule(program), program, x[index]) for index in (0, 23))
    assert loud > 1.02 * quiet

    for mhz, clock in (None, 160), (240, 240):
        found = hil.run_job(
            model, emu=True, vectors=x, count=1, freq_mhz=mhz, max_latency_us=1.01 * quiet / clock
        )
        wait = found.predict_us
        assert (wait.slowest, wait.slowest_vector, wait.mhz) == (pytest.approx(loud / clock), 23, clock)
        assert failures(found) == ["latency within budget"]


def test_a_network_beyond_the_cycle_model_is_counted_and_not_run(monkeypatch):
    model = classifier().model
    modelled = hil.summarize(model).esp32s3
    monkeypatch.setattr("hil.costs.estimate.MOST_MODELLED_MACS", 100)
    for engine, cost in hil.summarize(model).esp32s3.items():
        assert cost.counted and cost.cycles == pytest.approx(modelled[engine].cycles, rel=0.25)
    with pytest.raises(hil.InputError, match="Use --sim or a board"):
        hil.run(model, Emu())


def test_vectors_of_one_class_are_held_against_chance():
    model, x = classifier().model, classifier().dataset.test.x
    answers = model.predict(x)
    right, wrong = x[answers == 0], x[answers == 1]
    assert run(classifier, right, np.zeros(len(right), int)).passed
    mostly_wrong = np.concatenate([right[:1], wrong])
    assert failures(run(classifier, mostly_wrong, np.zeros(len(mostly_wrong), int))) == [
        "better than a guess"
    ]


def test_a_regression_at_one_operating_point_is_not_held_against_that_points_mean():
    x, y = regressor().dataset.test.x[:1], regressor().dataset.test.y[:1]
    rng = np.random.default_rng(0)
    found = run(regressor, x + rng.normal(0, 0.05, (40, 64, 1)), y + rng.normal(0, 1e-4, (40, 1)))
    assert found.passed and found.quality.guess is None
