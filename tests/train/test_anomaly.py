"""Models of healthy data alone: from files with or without labels to a run."""

import json

import numpy as np
import pytest
import soundfile
from scipy.signal import resample, resample_poly
from scipy.stats import mannwhitneyu

import hil
from hil.cli.main import main
from hil.data.continuous import load_signal
from hil.data.load import load_windows
from hil.graph.task import Anomaly
from hil.train.anomaly import fit_anomaly
from support.layers import assert_exact_everywhere

ANOMALY = hil.DataOptions(task="anomaly")


def machine(samples, seed, *, rattles=False):
    """A shaft's hum, and perhaps a faint tone that it should not have."""
    rng, times = np.random.default_rng(seed), np.arange(samples)[:, None]
    signal = np.sin(0.21 * times + rng.uniform(0, 6, 2)) * 0.3 + rng.normal(0, 0.4, (samples, 2))
    return (signal + rattles * 0.6 * np.sin(1.9 * times) + [0, 9.8]).astype(np.float32)


def beats(count, seed, *, late=False):
    rng, times = np.random.default_rng(seed), np.arange(160)
    peaks = np.exp(-(((times - rng.normal(50 + 12 * late, 2, (count, 1))) / 5) ** 2))
    return (peaks + rng.normal(0, 0.02, peaks.shape))[:, :, None].astype(np.float32)


def hums(length):
    return lambda count, seed, late=False: machine(count * length, seed, rattles=late).reshape(
        count, length, 2
    )


KINDS = {"distance": beats, "frontend": hums(256), "filters": hums(100)}


def save(path, seed, **fault):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, machine(12_000, seed, **fault), "%.4f", ",", header="ax,az", comments="")


@pytest.mark.parametrize("first_layer", KINDS)
def test_each_kind_of_window_gets_features_that_show_its_faults(first_layer):
    make = KINDS[first_layer]
    models = [fit_anomaly(hil.Windows(make(150, seed))) for seed in range(4)]
    model, healthy, faulty = models[0], make(200, 8), make(50, 9, late=True)
    assert (model.graph.layers[0].name, model.labels) == (first_layer, ("normal", "anomaly"))
    assert np.mean([each.predict(healthy) for each in models]) <= 0.05
    assert model.predict(faulty).mean() >= 0.9
    np.testing.assert_array_equal(model.novelty(faulty) > 1, model.predict(faulty))
    for broken in healthy[:5] * 0, healthy[:5] * 1000:
        assert model.predict(broken).all()


@pytest.mark.slow
@pytest.mark.parametrize("first_layer", KINDS)
def test_each_kind_is_exact_on_both_engines(sim, first_layer):
    model = fit_anomaly(hil.Windows(KINDS[first_layer](40, 0)))
    assert_exact_everywhere(model, sim, model.levels(KINDS[first_layer](2, 1, late=True)))


@pytest.mark.parametrize("length", [1, 40, 300])
def test_a_machine_that_stands_still_is_learnt_too(length):
    still = np.full((20, length, 2), 3, np.float32)
    model = fit_anomaly(hil.Windows(still))
    moving = still[:3] + np.random.default_rng(0).normal(0, 5, (3, length, 2))
    assert (model.predict(still).any(), model.predict(moving).all()) == (False, True)


def test_the_area_under_the_curve_is_scipys():
    rng = np.random.default_rng(0)
    scores, y = rng.integers(0, 9, (60, 1)), rng.integers(0, 2, 60)
    wanted = mannwhitneyu(scores[y == 1, 0], scores[y == 0, 0]).statistic / y.sum() / (1 - y).sum()
    assert Anomaly().alarms(scores, y).auc == pytest.approx(wanted)
    assert Anomaly().alarms(scores, 0 * y) == (None, None, np.mean(scores > 0))


def counts(data):
    return [np.bincount(side.y, minlength=2).astype(bool).tolist() for side in (data.train, data.test)]


def test_data_with_no_labels_is_all_healthy(tmp_path):
    save(tmp_path / "pump.csv", 0)
    data = hil.load_dataset(tmp_path / "pump.csv", options=ANOMALY)
    assert (data.labels, counts(data)) == (("normal", "anomaly"), [[True, False], [True, False]])


@pytest.mark.parametrize(("healthy", "flag"), [("Healthy", None), ("idle", ("idle",))])
def test_other_classes_are_tested_whole_and_never_trained_on(tmp_path, healthy, flag):
    save(tmp_path / healthy / "a.csv", 0)
    save(tmp_path / "loose" / "a.csv", 1, rattles=True)
    data = hil.load_dataset(tmp_path, options=hil.DataOptions(task="anomaly", normal=flag))
    assert counts(data) == [[True, False], [True, True]]
    assert data.test.y.sum() > len(data.train)
    again = load_windows(tmp_path, hil.train_model(data).model.expects)
    assert again.y.sum() >= data.test.y.sum() and 0 < (again.y == 0).sum() < len(data.train)


def test_classes_that_do_not_say_which_is_healthy_are_asked_about(tmp_path):
    for seed, name in enumerate(("idle", "running")):
        save(tmp_path / name / "a.csv", seed)
    with pytest.raises(hil.InputError, match=r"(?s)--normal idle.*--normal running.*--normal all"):
        hil.load_dataset(tmp_path, options=ANOMALY)
    with pytest.raises(hil.InputError, match="names 'idel', and the data's classes are: idle"):
        hil.load_dataset(tmp_path, options=hil.DataOptions(task="anomaly", normal=("idel",)))
    with pytest.raises(hil.InputError, match="for --task anomaly"):
        hil.load_dataset(tmp_path, options=hil.DataOptions(normal=("idle",)))
    data = hil.load_dataset(tmp_path, options=hil.DataOptions(task="anomaly", normal=("all",)))
    assert counts(data) == [[True, False], [True, False]]
    assert {place.split("/")[-2] for place in data.train.origins["place"]} == {"idle", "running"}


def test_a_model_that_saw_no_labels_does_not_guess_which_later_ones_are_healthy(tmp_path):
    save(tmp_path / "first" / "idle" / "a.csv", 0)
    for seed, name in enumerate(("idle", "loose"), 1):
        save(tmp_path / "later" / name / "a.csv", seed)
    expects = hil.train_model(hil.load_dataset(tmp_path / "first", options=ANOMALY)).model.expects
    with pytest.raises(hil.InputError, match="--normal idle"):
        load_windows(tmp_path / "later", expects)
    assert load_windows(tmp_path / "later", expects, hil.DataOptions(normal=("idle",))).y.mean() == 0.5


def test_the_one_class_of_the_training_data_is_the_healthy_one(tmp_path):
    rows = {"TRAIN": [(1, beats(30, 0))], "TEST": [(1, beats(9, 1)), (-1, beats(7, 2, late=True))]}
    for side, parts in rows.items():
        table = np.vstack([np.insert(x[:, :, 0], 0, label, axis=1) for label, x in parts])
        np.savetxt(tmp_path / f"Beats_{side}.tsv", table, "%.5g", "\t")
    data = hil.load_dataset(tmp_path, options=ANOMALY)
    assert (len(data.train), data.test.y.tolist()) == (30, [0] * 9 + [1] * 7)


def test_too_few_windows_and_a_config_are_refused(tmp_path):
    with pytest.raises(hil.InputError, match="3 healthy training windows"):
        fit_anomaly(hil.Windows(beats(3, 0)))
    save(tmp_path / "pump.csv", 0)
    with pytest.raises(hil.InputError, match="no config"):
        hil.train_model(hil.load_dataset(tmp_path / "pump.csv", options=ANOMALY), steps=5)


@pytest.mark.slow
def test_it_is_trained_run_and_gated_from_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "pump.csv", 0)
    save(tmp_path / "later" / "normal" / "a.csv", 1)
    save(tmp_path / "later" / "loose" / "a.csv", 2, rattles=True)
    assert main(["train", "pump.csv", "--task", "anomaly", "--test", "later", "--json"]) == 0
    quality = json.loads(capsys.readouterr().out)["quality"]
    assert quality["auc"] > 0.99 and quality["detected"] > 0.9 and quality["false_alarms"] < 0.05
    assert (
        main(["run", "model.npz", "--emu", "--engine", "simd", "--vectors", "later", "--min-recall", "0.9"])
        == 0
    )
    assert "AUC" in capsys.readouterr().out
    # Without the flag, the same data is learnt as before, and other data gets a classifier.
    assert main(["train", "pump.csv", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["model"]["labels"] == ["normal", "anomaly"]
    assert main(["train", "later", "--steps", "20", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["model"]["labels"] == ["loose", "normal"]


def mains(samples, seed, harmonic=0.0):
    rng = np.random.default_rng(seed)
    phase = 2 * np.pi * np.arange(samples) / 32 + rng.uniform(0, 6)
    return (np.sin(phase) + harmonic * np.sin(5 * phase) + rng.normal(0, 0.02, samples)).astype(np.float32)


@pytest.mark.parametrize("cut", [True, False])
def test_a_steady_tone_is_judged_at_any_phase_and_a_faint_harmonic_is_found(cut):
    takes = mains(25_600, 0).reshape(100, 256) if cut else np.array([mains(256, seed) for seed in range(100)])
    model = fit_anomaly(hil.Windows(takes[:, :, None]), cut=cut)
    healthy, faulty = (np.array([mains(256, seed, size) for seed in range(100, 200)]) for size in (0, 0.1))
    assert model.predict(healthy[:, :, None]).mean() <= 0.1 and model.predict(faulty[:, :, None]).all()


def test_logs_that_mark_only_their_faults_do_not_teach_them_as_healthy(tmp_path):
    for day, faulty in enumerate([range(0), range(5000, 6000)]):
        rows = (f"{x:.4f},{z:.4f},{'fault' * (at in faulty)}" for at, (x, z) in enumerate(machine(9000, day)))
        (tmp_path / f"day{day}.csv").write_text("\n".join(["ax,az,label", *rows]))
    for path in tmp_path, tmp_path / "day1.csv":
        with pytest.raises(hil.InputError, match="--normal unlabelled"):
            hil.load_dataset(path, options=ANOMALY)
    options = hil.DataOptions(task="anomaly", normal=("unlabelled",))
    data = hil.load_dataset(tmp_path, options=options)
    assert counts(data) == [[True, False], [True, True]]
    assert not any("row 5002" in each for each in data.train.origins["place"])
    expects = hil.train_model(data).model.expects
    assert set(load_windows(tmp_path, expects).y) == {0, 1}
    assert set(load_signal(tmp_path / "day1.csv", expects, hil.DataOptions()).classes) == {0, 1}
    assert counts(hil.load_dataset(tmp_path / "day0.csv", options=options)) == [[True, False], [True, False]]


def test_one_botched_window_does_not_blind_it():
    windows = hums(256)(20, 0)
    windows[7, 100:] = 0
    assert fit_anomaly(hil.Windows(windows)).predict(hums(256)(20, 1, late=True) * 3).all()


def test_sound_is_learnt_without_the_silence_of_a_short_take_or_the_resamplers_slope(tmp_path):
    rng = np.random.default_rng(0)
    for take, samples in enumerate([*rng.integers(47_000, 49_500, 14), 18_000]):
        soundfile.write(tmp_path / f"take{take:03}.wav", rng.normal(0, 900, samples).astype(np.int16), 48_000)
    data = hil.load_dataset(tmp_path, options=ANOMALY)
    length = data.train.x.shape[1]
    model, later = hil.train_model(data).model, rng.normal(0, 900, (20, 3 * length, 1))
    for heard in resample(later, length, axis=1), resample_poly(later, 1, 3, axis=1):
        assert np.median(model.novelty(np.rint(heard))) < 1 < model.novelty(np.rint(1.5 * heard)).min()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "normal", "least"), [("ECG200", "1", 0.9), ("FordA", "-1", 0.8)])
def test_public_sets_from_their_normal_class_alone(shared_data, name, normal, least):
    data = hil.load_dataset(shared_data / name, options=hil.DataOptions(task="anomaly", normal=(normal,)))
    quality = hil.assess(hil.train_model(data)).quality
    assert quality.auc >= least and quality.false_alarms <= 0.05
