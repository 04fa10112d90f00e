"""A model reads new data as it read its own, and never takes its training data for held out."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hil.data import seen
from hil.data.load import load_dataset, load_windows
from hil.data.options import Expect
from hil.data.synthetic import vibration_demo
from hil.data.vectors_file import save_vectors
from hil.errors import InputError
from support.recordings import (
    assert_same,
    csv_text,
    flags,
    model_of,
    samples,
    signal,
    told,
    write,
    write_logs,
)

LOGS = [f"{label}/{label}_{take}.csv" for label in ("run", "sit") for take in range(1, 6)]


def test_a_whole_set_gives_only_its_held_out_windows(tmp_path):
    dataset = load_dataset(write_logs(tmp_path, LOGS), options=flags("--hop 50 --channels az,1"))
    windows = load_windows(tmp_path, model_of(dataset))
    np.testing.assert_array_equal(windows.x, dataset.test.x)
    np.testing.assert_array_equal(windows.y, dataset.test.y)


def test_training_data_alone_has_no_labels_to_score(tmp_path, caplog):
    model = model_of(load_dataset(write_logs(tmp_path, LOGS)))
    with caplog.at_level("INFO", "hil"):
        windows = load_windows(tmp_path / LOGS[0], model)
    assert len(windows) and windows.y is None and "was trained on this data" in caplog.text


@settings(max_examples=25)
@given(st.integers(0, 10_000), st.sampled_from([30, 200, 16_384]), st.booleans())
@pytest.mark.slow
def test_training_samples_are_recognised_however_they_are_cut_again(tmp_path_factory, seed, most, as_windows):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("seen")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(seen, "MOST_FINGERPRINTS", most)
        dataset = load_dataset(write_logs(folder / "set", LOGS), options=flags("--window 48 --hop 1"))
    assert len(dataset.seen) <= most + 2
    signals = [signal(600, seed=index) for index in (0, 1, 2, 3, 4, 77)]
    if as_windows:
        x = [values[start : start + 48] for values in signals for start in range(rng.integers(9), 550, 13)]
        np.savez(folder / "again.npz", x=x, y=["run"] * len(x))
    else:
        joined = np.vstack([signals[at][rng.integers(30) :] for at in rng.permutation(6)])
        write(folder, {"run/again.csv": csv_text(joined)})
    windows = load_windows(folder / ("again.npz" if as_windows else "run"), model_of(dataset))
    assert windows.y is None or not samples(windows) & samples(dataset.train)
    assert windows.y is not None or most < 16_384


def test_another_model_s_vectors_are_recognised_even_if_resampled(tmp_path):
    write(tmp_path / "set", {name: csv_text(signal(60 + at, seed=at)) for at, name in enumerate(LOGS)})
    dataset = load_dataset(tmp_path / "set")
    save_vectors(tmp_path / "old.npz", dataset.train, dataset.labels)
    assert dataset.resampled and load_windows(tmp_path / "old.npz", model_of(dataset)).y is None


def test_the_fingerprints_of_stored_models_stay_valid():
    values = np.float32(np.arange(96).reshape(32, 3) ** 2 % 17)
    prints = seen.fingerprints([values], [-values], window=64, match=1)
    assert prints.tolist() == [16, 16, 12297945513601200593, 15920004414618084806]
    assert seen.trained_on([values[3:]], prints)[0].all()


def test_a_model_without_a_reading_takes_a_set_s_test_part(tmp_path):
    write_logs(tmp_path, [f"{side}/{name}" for side in ("train", "test") for name in LOGS[4:6]])
    windows = load_windows(tmp_path, Expect(600, 3, ("ax", "ay", "az"), ("run", "sit")))
    np.testing.assert_array_equal(windows.x, [signal(600, seed=2), signal(600, seed=3)])
    assert windows.y.tolist() == [0, 1]


@pytest.mark.parametrize("stores_reading", [True, False])
def test_a_file_s_name_does_not_overrule_its_folder(tmp_path, stores_reading):
    model = model_of(load_dataset(write_logs(tmp_path / "set", LOGS)))
    model = model if stores_reading else replace(model, reading=None, seen=None)
    write(tmp_path / "new", {"other/run_9.csv": csv_text(signal(600, seed=90))})
    assert load_windows(tmp_path / "new", model).y is None
    write(tmp_path / "new", {"sit/run_8.csv": csv_text(signal(600, seed=91))})
    assert set(load_windows(tmp_path / "new/sit/run_8.csv", model).y) == {1}
    with pytest.raises(InputError, match="'other' is not one of the model's"):
        load_windows(tmp_path / "new", model)


@pytest.mark.parametrize(
    ("flag", "new"), [("--label file:2", "y/ann_up_3"), ("--label folder:1", "up/y/down")]
)
def test_the_label_s_place_is_remembered(tmp_path, flag, new):
    write_logs(
        tmp_path / "set", [f"{c}/{who}/{who}_{c}.csv" for c in ("up", "down") for who in ("ann", "bob")]
    )
    model = model_of(load_dataset(tmp_path / "set", options=flags(flag)))
    write(tmp_path, {f"{new}.csv": csv_text(signal(600, seed=50))})
    assert set(load_windows(tmp_path / f"{new}.csv", model).y) == {1}


def test_the_target_and_its_cap_are_remembered(tmp_path):
    write(tmp_path, {f"{seed}.csv": csv_text(signal(900, 4, seed), "a,b,c,load") for seed in (1, 2)})
    dataset = load_dataset(tmp_path / "1.csv", options=flags("--label load --target-cap 2 --channels b,a"))
    windows = load_windows(tmp_path / "2.csv", model_of(dataset))
    window, hop = dataset.reading.window, dataset.reading.hop
    np.testing.assert_array_equal(windows.y[:, 0], np.minimum(signal(900, 4, 2)[window - 1 :: hop, 3], 2))
    assert_same(load_dataset(tmp_path / "1.csv", earlier=model_of(dataset)), dataset)


def test_retraining_needs_no_flag_and_a_flag_overrides(tmp_path):
    write_logs(tmp_path, [f"{c}_{who}.csv" for c in ("up", "down") for who in ("ann", "bob", "cy")])
    first = load_dataset(
        tmp_path, options=flags("--label file:1 --window 40 --hop 7 --rate 25 --channels ay")
    )
    again = load_dataset(tmp_path, earlier=model_of(first))
    assert_same(again, first)
    assert again.reading == first.reading and "As before" in told(again)
    other = load_dataset(tmp_path, earlier=model_of(first), options=flags("--window 50 --label file:2"))
    assert (other.train.x.shape[1:], other.labels, other.reading.rate) == ((50, 1), ("ann", "bob", "cy"), 25)


def test_other_data_owes_nothing_to_the_model_that_it_replaces(tmp_path):
    first = load_dataset(write_logs(tmp_path / "one", LOGS), options=flags("--window 40 --rate 25"))
    write(tmp_path / "two", {f"{c}/1.csv": csv_text(signal(900, seed=ord(c))) for c in "ab"})
    dataset = load_dataset(tmp_path / "two", earlier=model_of(first))
    assert dataset.reading == load_dataset(tmp_path / "two").reading and "As before" not in told(dataset)


def test_a_dataset_is_cut_again_to_a_config_s_length(tmp_path):
    dataset = load_dataset(write_logs(tmp_path, LOGS))
    assert dataset.cut_to(dataset.reading.window) is dataset
    again, direct = dataset.cut_to(90).cut_to(70), load_dataset(tmp_path, expect=Expect(70))
    assert_same(again, direct)
    assert (again.reading, again.understood) == (direct.reading, direct.understood)
    assert (demo := vibration_demo()).cut_to(32) is demo
