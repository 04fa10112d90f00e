"""No sample is on both sides of a split."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from hil.data import window as windowing
from hil.data.load import load_dataset
from hil.data.options import DataOptions
from hil.errors import InputError
from support.recordings import assert_same, csv_text, labelled_rows, samples, signal, write, write_logs


@settings(max_examples=40)
@given(
    st.lists(st.lists(st.integers(200, 900), min_size=1, max_size=4), min_size=2, max_size=3),
    st.integers(8, 60),
    st.integers(1, 70),
)
def test_sides_and_groups_share_no_sample(tmp_path_factory, classes, window, hop):
    folder = tmp_path_factory.mktemp("split")
    recordings = {}
    for label, lengths in zip("abc", classes, strict=False):
        for index, length in enumerate(lengths):
            recordings[label, index] = signal(length, seed=len(recordings))
            np.save(folder / f"{label}_{index}.npy", recordings[label, index])
    dataset = load_dataset(folder, options=DataOptions(window=window, hop=hop))
    train, test = samples(dataset.train), samples(dataset.test)
    assert not train & test
    assert set(dataset.train.y) == set(dataset.test.y) == set(range(len(classes)))
    groups = [
        samples(dataset.train.take(dataset.train.groups == group)) for group in set(dataset.train.groups)
    ]
    assert sum(map(len, groups)) == len(train)
    for (label, _), values in recordings.items():
        trained, tested = (
            [i for i, row in enumerate(values) if row.tobytes() in side] for side in (train, test)
        )
        if trained and tested:
            assert len(classes["abc".index(label)]) == 1
            assert min(tested) - max(trained) > window


def test_the_split_is_the_same_wherever_the_files_lie(tmp_path):
    names = [f"{label}/{index}.csv" for label in "ab" for index in range(6)]
    assert_same(*(load_dataset(write_logs(tmp_path / place, names)) for place in ("test", "train_2")))


def test_a_subject_stays_on_one_side(tmp_path):
    rows = [[who, *row] for who in range(5) for row in labelled_rows(["sit", "walk"], 300, who)]
    dataset = load_dataset(write(tmp_path, {"log.csv": csv_text(rows, "subject,ax,ay,az,label")}))
    subjects = [{row.tobytes() for row in signal(600, seed=who)} for who in range(5)]
    assert sum(bool(own & samples(dataset.test)) for own in subjects) == 1
    assert not any(own & samples(dataset.test) and own & samples(dataset.train) for own in subjects)


def test_a_copied_file_stays_with_its_original(tmp_path):
    for seed, name in enumerate(f"{label}/{index}" for label in "ab" for index in range(4)):
        write(tmp_path, {f"{name}{copy}.csv": csv_text(signal(600, seed=seed)) for copy in ("", " (1)")})
    dataset = load_dataset(tmp_path)
    assert not samples(dataset.train) & samples(dataset.test)


@pytest.mark.parametrize("recordings", [2, 8])
@pytest.mark.parametrize("hop", [5, 16])
def test_windows_that_were_saved_overlapping_do_not_leak(tmp_path, recordings, hop):
    cuts = [sliding_window_view(signal(1000, seed=seed), 32, axis=0)[::hop] for seed in range(recordings)]
    x, y = np.concatenate(cuts), np.repeat(np.arange(recordings) % 2, len(cuts[0]))
    order = np.random.default_rng(0).permutation(len(x))
    np.savez(tmp_path / "a.npz", x=x[order], y=y[order])
    dataset = load_dataset(tmp_path / "a.npz")
    assert not samples(dataset.train) & samples(dataset.test)
    assert set(dataset.test.y) == {0, 1} and len(dataset.train) > len(x) / 2


def test_a_class_that_can_t_be_on_both_sides_is_refused(tmp_path):
    np.savez(tmp_path / "a.npz", x=signal(11, 20), y=[0] * 5 + [1] * 5 + [2])
    with pytest.raises(InputError, match="window 10 is the only recording of class '2'"):
        load_dataset(tmp_path / "a.npz")
    with pytest.raises(InputError, match="give --window 120"):
        load_dataset(write_logs(tmp_path / "logs", ["a.csv", "b.csv"]), options=DataOptions(window=250))


def test_test_files_inside_the_training_folder_are_not_trained_on(tmp_path):
    write_logs(tmp_path, ["a_1.csv", "b_1.csv", "later/a_2.csv", "later/b_2.csv"])
    dataset = load_dataset(tmp_path, test=tmp_path / "later")
    assert dataset.labels == ("a", "b") and not samples(dataset.train) & samples(dataset.test)
    with pytest.raises(InputError, match="both the training and the test"):
        load_dataset(tmp_path, test=tmp_path)


def test_overlap_is_bounded(tmp_path, monkeypatch):
    for seed, name in enumerate("ab"):
        np.save(tmp_path / f"{name}.npy", signal(1_000_000, 1, seed))
    dataset = load_dataset(tmp_path)
    assert dataset.train.x.size + dataset.test.x.size <= 2_000_000
    monkeypatch.setattr(windowing, "MAX_BYTES", 1 << 30)
    with pytest.raises(InputError, match="larger --hop"):
        load_dataset(tmp_path, options=DataOptions(hop=1))
