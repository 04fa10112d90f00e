import io
import wave
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.data.clips import LONGEST_WINDOW, fitted
from hil.data.formats.wav import read_wav
from hil.data.landmarks import sound_overlaps
from hil.data.load import load_dataset, load_windows
from hil.data.options import DataOptions, Expect
from hil.data.reading import Reading
from hil.data.sources import Source
from hil.errors import InputError
from support.sounds import save_wav, save_whistles, wav_bytes, whistle

COUNTS = np.random.default_rng(0).integers(-128, 128, (301, 2)) << 8


def read(content):
    return read_wav(Source("a.wav", None, (), len(content), lambda: io.BytesIO(content)))


def expecting(data):
    return Expect(
        *data.train.x.shape[1:], data.channel_names, data.labels, None, False, data.reading, data.seen
    )


def noise(seconds, seed, rate=8000, channels=1):
    return np.random.default_rng(seed).normal(0, 300, (round(seconds * rate), channels))


@pytest.mark.parametrize("form", ["u1", "i2", "i3", "i4", "f4", "f8"])
@pytest.mark.parametrize("extensible", [False, True])
def test_every_form_gives_the_same_counts(form, extensible):
    for counts in COUNTS, COUNTS[:, :1]:
        sheet = read(wav_bytes(counts, 44_100, form, extensible))
        assert (sheet.rate, sheet.ends_early) == (44_100, False)
        np.testing.assert_array_equal(sheet.values, counts)


def test_a_file_from_the_standard_library():
    with wave.open(content := io.BytesIO(), "wb") as file:
        file.setparams((2, 2, 8000, 0, "NONE", ""))
        file.writeframes(COUNTS.astype("<i2").tobytes())
    np.testing.assert_array_equal(read(content.getvalue()).values, COUNTS)


@pytest.mark.parametrize("stated", [0, 400, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_header_that_was_never_finished(stated):
    sheet = read(wav_bytes(COUNTS, 8000, stated=stated))
    np.testing.assert_array_equal(sheet.values, COUNTS)
    assert not sheet.ends_early


@pytest.mark.parametrize("tail", [b"LIST\4\0\0\0INFO", b"\0LIST\4\0\0\0INFO", b"TAG" + bytes(125)])
def test_tags_after_the_samples_are_not_sound(tail):
    np.testing.assert_array_equal(read(wav_bytes(COUNTS[:, :1], 8000, "u1", tail=tail)).values, COUNTS[:, :1])


@given(st.integers(0, 44 + 4 * len(COUNTS) - 4))
def test_a_file_cut_anywhere_gives_its_start_or_a_clear_error(size):
    content = wav_bytes(COUNTS, 8000)[:size]
    if size < 48:
        with pytest.raises(InputError, match=r"a\.wav is (empty|not a whole WAV)"):
            read(content)
    else:
        sheet = read(content)
        np.testing.assert_array_equal(sheet.values, COUNTS[: (size - 44) // 4])
        assert sheet.ends_early


@given(st.integers(0, 900), st.integers(100, 2000))
def test_a_clip_keeps_its_event_whole(start, window):
    clip = np.full((1000, 1), 500, np.float32)
    clip[start : start + 50, 0] += 1000 * (-1) ** np.arange(50)
    result = fitted(clip, window)
    assert len(result) == window and np.count_nonzero(result != 500) == 50


@pytest.mark.slow
def test_a_clip_is_one_window_of_whole_counts_whatever_its_file(tmp_path):
    data = load_dataset(save_whistles(tmp_path, (44_100, 22_050, 48_000), channels=(1, 2), form="f4"))
    assert (data.train.x.shape, len(data.test), data.reading.rate) == ((16, 8000, 1), 4, 16_000)
    np.testing.assert_array_equal(data.train.x, np.rint(data.train.x))
    assert dict(data.understood)["Stereo"] == "10 files mixed to one channel"


def test_a_model_hears_the_same_at_another_rate_and_in_stereo(tmp_path):
    model = expecting(load_dataset(save_whistles(tmp_path / "data")))
    for rate in 8000, 44_100:
        time = np.arange(rate // 4) / rate
        tone = 8000 * np.sin(2 * np.pi * 440 * time) * np.sin(4 * np.pi * time) ** 2
        save_wav(
            tmp_path / "new" / "up" / f"{rate}.wav", np.outer(tone, [1] if rate == 8000 else [0.5, 1.5]), rate
        )
    windows = load_windows(tmp_path / "new", model)
    assert windows.y.tolist() == [1, 1] and windows.x.max() > 7900
    np.testing.assert_allclose(windows.x[0], windows.x[1], atol=20)


def test_a_long_recording_beside_clips_is_cut_and_never_on_both_sides(tmp_path):
    save_wav(save_whistles(tmp_path) / "room" / "room.wav", noise(30, 0), 8000)
    data = load_dataset(tmp_path)
    assert data.train.x.shape[1] == 4000 and np.bincount(data.train.y)[[0, 2]].tolist() == [8, 8]
    trained, tested = (side.origins["sample"][side.y == 1] for side in (data.train, data.test))
    assert len(trained) > 40 and trained.max() + 4000 <= tested.min()
    assert "long recording" in dict(data.understood)["Window"]


@pytest.mark.parametrize(("seconds", "takes", "window"), [(20, 1, 8000), (5, 3, 8000), (1, 1, 256)])
def test_a_few_long_takes_are_continuous(tmp_path, seconds, takes, window):
    for seed in range(2 * takes):
        save_wav(tmp_path / "ab"[seed % 2] / f"{seed // 2}.wav", noise(seconds, seed), 8000)
    data = load_dataset(tmp_path)
    assert data.train.x.shape[1] == window and len(data.train) > 10 * takes
    assert data.reading.sound == (window == 8000)


def test_ultrasound_keeps_its_rate_in_a_window_that_a_board_holds(tmp_path):
    rng = np.random.default_rng(0)
    for take in range(6):
        save_wav(
            tmp_path / "ab"[take % 2] / f"{take}.wav", whistle(rng, 192_000, take % 2, 0.2, 40_000), 192_000
        )
    data = load_dataset(tmp_path)
    assert (data.reading.rate, data.train.x.shape[1]) == (192_000, LONGEST_WINDOW)


def test_two_sensors_stay_two_channels(tmp_path):
    for seed in range(6):
        save_wav(tmp_path / "ab"[seed % 2] / f"{seed}.wav", noise(0.3, seed, channels=2), 8000)
    assert load_dataset(tmp_path).train.x.shape[2] == 2


def test_flags_and_older_models_still_cut_wavs_into_pieces(tmp_path):
    save_whistles(tmp_path, channels=(2,))
    data = load_dataset(tmp_path, options=DataOptions(window=256))
    assert data.train.x.shape[1:] == (256, 2) and len(data.train) > 100 and not data.reading.sound
    assert load_dataset(tmp_path, expect=Expect(front_end=False)).train.x.shape[1:] == (256, 2)
    older = Reading("folder", channels=("column1", "column2"), rate=8000, window=2048, hop=128)
    windows = load_windows(tmp_path, Expect(2048, 2, labels=("down", "up"), reading=older))
    assert windows.x.shape[1:] == (2048, 2) and len(windows) > 60


@pytest.mark.parametrize("size", [3, 3000])
def test_a_trimmed_copy_of_a_clip_goes_with_its_original(tmp_path, size):
    clips = np.rint(np.random.default_rng(0).normal(0, size, (20, 4000)))
    for take, clip in enumerate(clips):
        save_wav(tmp_path / "ab"[take % 2] / f"{take}.wav", clip, 8000)
        save_wav(tmp_path / "ab"[take % 2] / f"{take + 101}.wav", clip[137:-500], 8000)
    data = load_dataset(tmp_path)
    takes = {int(Path(place).stem) for place in data.test.origins["place"]}
    assert takes == {2, 7, 12, 17, 103, 108, 113, 118}


def test_a_model_knows_the_clips_that_it_was_trained_on(tmp_path):
    data = load_dataset(save_whistles(tmp_path, (8000, 16_000)))
    np.testing.assert_array_equal(load_windows(tmp_path, expecting(data)).x, data.test.x)


@given(st.integers(0, 4000), st.integers(2000, 4000))
def test_landmarks_find_every_sample_of_a_copy(start, length):
    whole = np.rint(noise(1, 0))
    links = sound_overlaps([whole, np.rint(noise(1, 1)), whole[start : start + length]]).links
    assert links == [[start, start + length, 16_000, 16_000 + length]]


def test_one_short_clip_is_padded_for_a_model_that_has_seen_no_data(tmp_path):
    save_wav(tmp_path / "a.wav", noise(0.3, 0), 8000)
    assert load_windows(tmp_path / "a.wav", Expect(16_000, 1)).x.shape == (1, 16_000, 1)


@pytest.mark.slow
def test_spoken_digits_that_were_trained_on_are_never_scored(shared_data):
    data = load_dataset(shared_data / "fsdd", options=DataOptions(label="file:1"))
    scored = set(load_windows(shared_data / "fsdd", expecting(data)).origins["place"])
    assert scored <= set(data.test.origins["place"]) and len(scored) > 0.98 * len(data.test)
