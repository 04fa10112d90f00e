"""Public sets, as downloaded, read with no flag."""

import numpy as np
import pytest

from hil.data.load import load_dataset, load_windows
from support.recordings import model_of, offers

ESC10 = "baby_cry chainsaw clock_tick dog_bark fire_crackling helicopter person_sneeze rain rooster sea_waves"


@pytest.mark.parametrize(
    ("path", "train", "test", "classes"),
    [
        ("ECG200", (100, 96, 1), 100, 2),
        ("GunPoint", (50, 150, 1), 150, 2),
        ("GunPoint/GunPoint_TRAIN.txt", (50, 150, 1), 150, 2),
        ("BasicMotions", (40, 100, 6), 40, 4),
        ("JapaneseVowels", (270, 26, 12), 370, 9),
        ("Tecator", (164, 100, 1), 43, 0),
        ("cmapss", (17731, 30, 17), 100, 0),
        ("arduino_gestures", (16, 119, 6), 4, 2),
        ("esp32_wand", (357, 101, 3), 93, 3),
    ],
)
def test_shapes(shared_data, path, train, test, classes):
    dataset = load_dataset(shared_data / path)
    assert (dataset.train.x.shape, len(dataset.test), len(dataset.labels)) == (train, test, classes)


@pytest.mark.parametrize(
    ("path", "labels", "channels"),
    [
        ("cwru", "97 105 118 130", "DE_time FE_time"),
        ("esc10", ESC10, "column1"),
        ("st_har", "running stationary walking", "column1 column2 column3"),
        ("esp32_tree_vibration", "ambient ambiguous chainsaw machete", "accel_x accel_y accel_z"),
        ("edge_impulse_export", "circle flick idle updown", "accx accy accz"),
    ],
)
def test_recordings(shared_data, path, labels, channels):
    dataset = load_dataset(shared_data / path)
    assert (dataset.labels, dataset.channel_names) == (tuple(labels.split()), tuple(channels.split()))
    assert set(dataset.train.y) == set(dataset.test.y) == set(range(len(dataset.labels)))
    held_out = load_windows(shared_data / path, model_of(dataset))
    assert set(held_out.y) == set(dataset.train.y)
    assert 0.9 * len(dataset.test) <= len(held_out) < len(dataset.train) / 2


@pytest.mark.parametrize("path", ["ECG200", "JapaneseVowels", "Tecator", "cmapss", "esp32_wand", "exported"])
def test_a_whole_set_as_vectors_gives_its_held_out_windows(shared_data, path):
    dataset = load_dataset(shared_data / path)
    windows = load_windows(shared_data / path, model_of(dataset))
    np.testing.assert_array_equal(windows.x, dataset.test.x)
    np.testing.assert_array_equal(windows.y, dataset.test.y)


def test_spoken_digits_ask_for_the_class_and_hold_out_whole_speakers(shared_data):
    dataset = offers(shared_data / "fsdd")["--label file:1"]()
    assert (dataset.labels, dataset.reading.rate) == (tuple("0123456789"), 8000)
    assert len(set(dataset.train.groups)) + len(set(dataset.test.groups)) == 6


def test_two_formats_of_one_set_agree(shared_data):
    ts, txt = (load_dataset(shared_data / f"GunPoint/GunPoint_TRAIN.{suffix}") for suffix in ("ts", "txt"))
    np.testing.assert_allclose(ts.test.x, txt.test.x, atol=1e-6)
    np.testing.assert_array_equal(ts.test.y, txt.test.y)
