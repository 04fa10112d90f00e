"""Files as one unbroken signal."""

import numpy as np
import pytest
import soundfile

from hil.data.continuous import NO_CLASS, load_signal
from hil.data.options import DataOptions, Expect
from hil.data.reading import Reading
from support.replays import PITCHES, RATE, session, write_log

MODEL = Expect(32, 2, ("x", "y"), tuple(PITCHES), reading=Reading(rate=RATE))
SAMPLES, LABELS = session()


def read(path, expect=MODEL, **flags):
    return load_signal(path, expect, DataOptions(**flags))


def classes_along(signal):
    return np.repeat(signal.classes, np.diff(signal.ends, prepend=0)).tolist()


@pytest.mark.parametrize(("quiet", "index"), [("idle", 0), ("IDLE", 0), ("", NO_CLASS), ("typing", NO_CLASS)])
def test_no_row_is_lost_whatever_lies_between_the_events(tmp_path, quiet, index):
    signal = read(write_log(tmp_path / "log.csv", SAMPLES, [each.replace("idle", quiet) for each in LABELS]))
    np.testing.assert_array_equal(signal.values, SAMPLES)
    assert classes_along(signal) == [{"idle": index, "shake": 1, "wave": 2}[each] for each in LABELS]


def test_numbered_classes_and_targets_may_have_gaps(tmp_path):
    path = write_log(tmp_path / "log.csv", SAMPLES[:300], [7] * 100 + [""] * 100 + [9] * 100)
    assert read(path, Expect(32, 2, labels=("7", "9"))).classes.tolist() == [0, NO_CLASS, 1]
    np.testing.assert_array_equal(read(path, Expect(32, 2, outputs=1)).targets[::100, 0], [7, np.nan, 9])


def test_the_takes_in_folders_take_turns(tmp_path):
    for take, name in enumerate(["idle", "idle", "wave", "wave"]):
        write_log(tmp_path / name / f"take{take}.csv", SAMPLES[100 * take :][:100])
    signal = read(tmp_path)
    assert signal.classes.tolist() == [0, 2, 0, 2]
    np.testing.assert_array_equal(signal.values[::100], SAMPLES[[0, 200, 100, 300]])


def test_folders_that_name_no_class_are_labels_only_when_asked(tmp_path):
    for name in "kitchen", "garden":
        write_log(tmp_path / name / "log.csv", SAMPLES)
    assert read(tmp_path).classes is None
    assert read(tmp_path, label="folder").classes.tolist() == [NO_CLASS] * 2


def test_another_rate_is_brought_to_the_models(tmp_path):
    signal = read(write_log(tmp_path / "log.csv", SAMPLES, LABELS, rate=2 * RATE))
    assert (signal.rate, classes_along(signal)) == (RATE, [list(PITCHES).index(name) for name in LABELS[::2]])


def test_an_array_and_a_wav(tmp_path):
    np.save(tmp_path / "log.npy", SAMPLES)
    soundfile.write(tmp_path / "log.wav", SAMPLES[:, 0], 8000)
    np.testing.assert_array_equal(read(tmp_path / "log.npy").values, SAMPLES)
    sound = read(tmp_path / "log.wav", Expect(32, 1))
    assert (sound.rate, sound.values.tolist()) == (8000, SAMPLES[:, :1].tolist())


@pytest.mark.parametrize("count", [1, 200, 201, 10_000])
def test_the_first_samples_keep_their_labels(tmp_path, count):
    signal = read(write_log(tmp_path / "log.csv", SAMPLES, LABELS))
    assert classes_along(signal.first(count)) == classes_along(signal)[:count]
