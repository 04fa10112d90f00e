"""No sample is on both sides, however the data was cut and copied, and chance is never taken for a copy."""

import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from hil.data.load import load_dataset
from hil.data.options import DataOptions
from hil.data.overlap import find_overlaps
from hil.data.sample_hashes import Tokens
from hil.errors import InputError
from support.recordings import csv_text, samples, signal, told, write, write_logs

X = signal(100 * 32, 2).reshape(100, 32, 2)
Y = np.arange(100) % 2
SEEDS = st.integers(0, 100_000)


def traceable(rng, length, channels):
    """Noise in which no two samples are equal."""
    return rng.permutation(length * channels).reshape(length, channels).astype(np.float32)


@settings(max_examples=60)
@given(SEEDS, st.sampled_from([1, 3]), st.sampled_from([2, 12]), st.integers(40, 300), st.booleans())
def test_windows_however_cut_thinned_shuffled_and_repeated(
    tmp_path_factory, seed, channels, count, kept, mixed
):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("crops")
    recordings = traceable(rng, 3600, channels).reshape(count, -1, channels)
    owners, starts = rng.integers(count, size=kept), rng.integers(recordings.shape[1] - 32, size=kept)
    x = np.array([recordings[owner, start : start + 32] for owner, start in zip(owners, starts, strict=True)])
    # In a labelled log, windows of different classes overlap.
    y = starts // 100 % 2 if mixed else owners % 2
    order = rng.permutation(np.r_[:kept, : kept // 3])
    np.savez(folder / "set.npz", x=x[order], y=y[order])
    dataset = load_dataset(folder)
    assert not samples(dataset.train) & samples(dataset.test)
    assert set(dataset.train.y) == set(dataset.test.y) == {0, 1}
    assert len(dataset.train) > len(order) / 4


@pytest.mark.parametrize(
    "how", ["trimmed", "thinned", "joined", "doubled", "spliced", "lossy", "shuffled", "reversed", "held"]
)
@settings(max_examples=10)
@given(SEEDS, st.integers(1, 6))
@pytest.mark.slow
def test_recordings_that_were_saved_again(tmp_path_factory, how, seed, takes):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("copies")
    pool = iter(traceable(rng, 40 * 500, 3).reshape(40, 500, 3))
    for label in "ab":
        (folder / label).mkdir()
        for take in range(takes):
            np.save(folder / f"{label}/{take}.npy", values := next(pool))
            copy = {
                "trimmed": lambda v: v[rng.integers(200) : -rng.integers(1, 100)],
                "thinned": lambda v: v[rng.integers(3) :: rng.integers(2, 4)],
                "joined": lambda v: np.vstack([next(pool), v]),
                "doubled": lambda v: np.vstack([v, v]),
                "spliced": lambda v: np.vstack([(other := next(pool))[:200], v[150:400], other[200:]]),
                "lossy": lambda v: v[rng.random(len(v)) < rng.uniform(0.3, 0.97)],
                "shuffled": rng.permutation,
                "reversed": lambda v: v[::-1],
                "held": lambda v: np.repeat(v, 2, axis=0),
            }[how](values)
            np.save(folder / f"{label}/x{rng.bytes(3).hex()}y.npy", copy)
    try:
        dataset = load_dataset(folder, options=DataOptions(window=24, hop=5))
    except InputError as error:
        assert takes == 1 and "nothing to train on" in str(error)
    else:
        assert not samples(dataset.train) & samples(dataset.test)
        assert set(dataset.train.y) == set(dataset.test.y) == {0, 1}


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("copy", [lambda v: v.round(3), lambda v: v[1::2]], ids=["rounded", "thinned"])
def test_a_test_file_that_is_a_coarser_copy_is_refused(tmp_path, copy, channels):
    recordings = np.random.default_rng(0).normal(0, 3, (4, 2000, channels)).round(5)
    recordings = [*recordings[:3], copy(recordings[1])]
    for name, values in zip(["train/a", "train/b", "test/a", "test/b"], recordings, strict=True):
        (tmp_path / name).mkdir(parents=True)
        np.save(tmp_path / name / "1.npy", values)
    with pytest.raises(InputError, match=r"1 of 2 .*test/b/1\.npy does with .*train/b/1\.npy"):
        load_dataset(tmp_path)


def test_a_file_for_each_overlapping_window(tmp_path):
    for seed, label in enumerate("ab"):
        values = signal(1100, seed=seed)
        write(tmp_path, {f"{label}/{at}.csv": csv_text(values[20 * at :][:100]) for at in range(50)})
    dataset = load_dataset(tmp_path)
    assert not samples(dataset.train) & samples(dataset.test)
    assert len(dataset.train) > 70 and len(dataset.test) > 10


@pytest.mark.parametrize("spread", [0.7, 5, 300])
def test_windows_of_a_quiet_sensor_are_traced_too(tmp_path, spread):
    rng = np.random.default_rng(0)
    counts = np.rint(rng.normal(512, spread, (2, 6000)))
    starts = [(label, start) for label in (0, 1) for start in range(0, 5900, 24)]
    windows = {counts[label, at : at + 96].astype("f4").tobytes(): (label, at) for label, at in starts}
    x = np.frombuffer(b"".join(windows), "f4").reshape(-1, 96, 1)
    np.savez(tmp_path / "set.npz", x=x, y=[label for label, _ in starts])
    dataset = load_dataset(tmp_path)
    trained, tested = (
        {(windows[w.tobytes()][0], windows[w.tobytes()][1] + at) for w in side.x for at in range(96)}
        for side in (dataset.train, dataset.test)
    )
    assert tested and not trained & tested


SIGNALS = {
    "flicker": lambda rng: rng.integers(2, size=300),
    "quiet": lambda rng: np.rint(rng.normal(0, 1, 300)),
    "knocks": lambda rng: 100 * (rng.random(300) < 0.02),
    "from rest to rest": lambda rng: np.r_[0, rng.normal(size=298), 0],
    "drift": lambda rng: np.rint(rng.normal(0, 0.3, 300).cumsum()),
    "clipped": lambda rng: np.clip(rng.normal(0, 1, 300).cumsum(), -2, 2),
    "tone": lambda rng: np.sin(np.arange(300) * np.pi / 10).round(3),
    "square": lambda rng: (np.arange(300) + rng.integers(20)) // 5 % 2,
    "sweep": lambda rng: rng.integers(1, 4, 300).cumsum() + rng.uniform(0, 9) // 1,
    "swing": lambda rng: np.rint(rng.normal(400 * np.sin(np.arange(300) / 60 + rng.uniform(0, 6)), 0.7)),
    "counts": lambda rng: np.rint(rng.normal(0, 10 ** rng.uniform(1, 3), 300)),
    "flat": lambda rng: np.ones(300),
}


@pytest.mark.parametrize("kind", SIGNALS)
@pytest.mark.parametrize("count", [6, 300])
def test_chance_is_not_taken_for_a_copy(kind, count):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        recordings = {np.float32(SIGNALS[kind](rng))[:, None].tobytes() for _ in range(count)}
        recordings = [np.frombuffer(each, "f4")[:, None] for each in sorted(recordings)]
        found = find_overlaps(recordings * (1 if len(recordings) > 1 else count))
        assert found.links == found.scattered == []


def test_two_computed_tones_are_no_copies():
    tones = [np.float32(np.sin(np.arange(2000) * step))[:, None] for step in (0.2, 1.1)]
    assert len(np.intersect1d(*tones)) > 100 and find_overlaps(tones).scattered == []


def test_copies_share_a_side_and_a_group(tmp_path):
    np.savez(tmp_path / "set.npz", x=np.tile(X, (4, 1, 1)), y=np.tile(Y, 4))
    dataset = load_dataset(tmp_path / "set.npz")
    assert len(dataset.train) + len(dataset.test) == 400
    assert not samples(dataset.train) & samples(dataset.test)
    assert len(set(dataset.train.groups)) == len(dataset.train) / 4


def test_a_class_at_rest_can_be_split(tmp_path):
    np.savez(tmp_path / "set.npz", x=X * Y[:, None, None] + 1, y=Y)
    dataset = load_dataset(tmp_path / "set.npz")
    assert set(dataset.test.y) == {0, 1} and len(dataset.train) + len(dataset.test) == 100


def test_a_test_set_of_copies_is_refused(tmp_path):
    write_logs(tmp_path / "one", ["a_1.csv", "a_2.csv", "b_1.csv", "b_2.csv"])
    shutil.copytree(tmp_path / "one", tmp_path / "other")
    with pytest.raises(InputError, match=r"4 of 4 test recordings share samples.*other/a_1\.csv.*one/a_1"):
        load_dataset(tmp_path / "one", test=tmp_path / "other")


def test_one_test_file_that_is_the_end_of_a_training_file_is_refused(tmp_path):
    write_logs(
        tmp_path, [f"{side}/{c}/{n}.csv" for side in ("train", "test") for c in "ab" for n in range(4)]
    )
    write(tmp_path, {"test/a/9.csv": csv_text(signal(600)[333:])})
    with pytest.raises(InputError, match=r"1 of 9 .*test/a/9\.csv does with .*train/a/0\.csv"):
        load_dataset(tmp_path)


def test_overlapping_windows_that_were_split_at_random_are_refused(tmp_path):
    x = np.random.default_rng(0).permutation(sliding_window_view(signal(3200, 2), (32, 2))[::31, 0])[:100]
    np.savez(tmp_path / "set.npz", x_train=x[:80], y_train=Y[:80], x_test=x[80:], y_test=Y[80:])
    with pytest.raises(InputError, match="share samples with the training data"):
        load_dataset(tmp_path)


def test_a_few_repeated_test_series_are_not_trained_on(tmp_path):
    np.savez(tmp_path / "set.npz", x_train=X[:70], y_train=Y[:70], x_test=X[67:], y_test=Y[67:])
    dataset = load_dataset(tmp_path / "set.npz")
    np.testing.assert_array_equal(dataset.train.x, X[:67])
    assert len(dataset.test) == 33 and "Left out: 3 training recordings" in told(dataset)


def test_a_sample_s_hash_is_the_same_wherever_recordings_end():
    values = signal(30_000)
    pieces = np.split(values, [1, 8191, 8192, 8193, 8200, 25_000])
    alone = np.concatenate([Tokens([each]).rows for each in np.split(values, 10)])
    np.testing.assert_array_equal(Tokens(pieces).rows, alone)
