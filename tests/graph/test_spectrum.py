"""The front end's reference: against SciPy, and within its 16 and 32 bits."""

import io
import zipfile

import numpy as np
import pytest
from scipy import signal
from scipy.io import wavfile

from hil.graph import fourier
from hil.graph.bands import linear_bands, mel_bands
from hil.graph.ops.spectrum import LEVELS_AN_OCTAVE, Spectrum, logarithm
from hil.graph.tensor import Shape, Tensor
from support.front_ends import TOP, hard_sounds

HOP = 160
DB_A_LEVEL = 10 * np.log10(2) / LEVELS_AN_OCTAVE
lengths = pytest.mark.parametrize("length", fourier.RADICES)


def twins(bank):
    exact = Spectrum(bank, HOP, np.zeros(len(bank), np.float32))
    return exact, exact.for_samples(Tensor(Shape(exact.frame_length, 1), "int16", np.ones(1)))


def scipy_decibels(samples, bank):
    length = 2 * bank.shape[1]
    *_, power = signal.spectrogram(
        samples.astype(float), 1, "hann", length, length - HOP, 2 * length, "constant", scaling="spectrum"
    )
    # It divides by the window's sum, which is half the length, and doubles the power of one side.
    return 10 * np.log10(np.maximum(bank @ power[1::2] / 8, 1e-30)).T


def errors(samples, bank):
    """In dB, for frames that are not silent: each integer band's error, and its depth below the loudest."""
    op, wanted = twins(bank)[1], scipy_decibels(samples, bank)
    found = (op.unclamped(samples[None, :, None])[0] + op.offset) * DB_A_LEVEL
    sounding = wanted.max(axis=1) > -200
    return (found - wanted)[sounding], (wanted.max(axis=1, keepdims=True) - wanted)[sounding]


def rms(values):
    return np.sqrt(np.mean(values**2))


def at_level(sound, decibels):
    return np.rint(sound / np.abs(sound).max() * TOP * 10 ** (decibels / 20)).astype(np.int16)


def voiced(count=8000):
    """A buzz and some breath through two resonances."""
    rng = np.random.default_rng(0)
    source = (np.arange(count) % 61 == 0) + rng.normal(0, 0.05, count)
    poles = 0.95 * np.exp(1j * np.array([0.4, -0.4, 1.3, -1.3]))
    return signal.lfilter([1], np.poly(poles).real, source)


@lengths
def test_the_float_operator_is_scipys_spectrogram(length):
    samples, bank = at_level(voiced(), -10), mel_bands(40, length, 8000)
    found = twins(bank)[0].unclamped(samples[None, :, None].astype(np.float32))[0] * DB_A_LEVEL
    np.testing.assert_allclose(found, scipy_decibels(samples, bank), atol=0.01)


@lengths
@pytest.mark.parametrize("decibels", [0, -20, -40, -60])
def test_the_integers_follow_scipy_from_full_scale_to_a_whisper(length, decibels):
    error, depth = errors(at_level(voiced(), decibels), mel_bands(40, length, 8000))
    assert rms(error[depth < 30]) < 0.25
    assert abs(error[depth < 30].mean()) < 0.05


@pytest.mark.parametrize("decibels", [0, -20, -40, -60])
def test_the_integers_follow_scipy_on_spoken_digits(shared_data, decibels):
    with zipfile.ZipFile(shared_data / "fsdd" / "recordings.zip") as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".wav"))[::30]
        clips = [wavfile.read(io.BytesIO(archive.read(name)))[1].astype(float) for name in names]
    bank = mel_bands(40, 512, 8000)
    error, depth = np.hstack([errors(at_level(clip, decibels), bank) for clip in clips])
    assert np.quantile(np.abs(error[depth < 40]), 0.99) < 0.5


@lengths
def test_a_full_scale_tone_leaves_the_far_bins_60_db_below_it(length):
    tone = at_level(np.sin(0.9 * np.arange(4 * length)), 0)
    error, depth = errors(tone, linear_bands(length // 2, length))
    assert (depth - error)[depth > 80].min() > 60


@lengths
def test_no_input_can_take_a_sum_past_16_bits_or_a_band_past_31(length):
    """Bounds on each point's magnitude, and on their RMS, from the tables as they are rounded."""
    real, imaginary = fourier.window_factors(length)
    corners = [np.hypot(real[0] + sign * real[1], imaginary[0] + sign * imaginary[1]) for sign in (1, -1)]
    largest = np.max(corners, axis=0) / 2 + np.sqrt(2)
    peak, typical = largest.max(), rms(largest)
    for each in fourier.passes(length):
        assert each.radix * peak < TOP
        peak, typical = each.radix * peak, np.sqrt(each.radix) * typical
        if each.shift:
            gain = np.hypot(*each.twiddles).max() / 2**each.shift
            peak, typical = gain * peak + 1, gain * typical + 1
    # A weighted part is no larger than the part, so a band is at most the power of all the points.
    assert length // 2 * typical**2 < 2**31


@lengths
def test_hard_sounds_come_near_16_bits_and_no_sum_wraps(length, monkeypatch):
    butterflies, sums = fourier._butterflies, []
    monkeypatch.setattr(fourier, "_butterflies", lambda *parts: sums.append(butterflies(*parts)) or sums[-1])
    frames = np.transpose([*hard_sounds(length, np.random.default_rng(0)).values()])
    narrow, wide = (fourier.transform(frames.astype(dtype)) for dtype in (np.int32, np.int64))
    np.testing.assert_array_equal(np.vstack(narrow), np.vstack(wide))
    assert TOP // 2 < max(np.abs(each).max() for each in sums) < TOP


def test_the_logarithm_is_within_two_thirds_of_a_level():
    sums = np.unique(np.geomspace(1, 2**31 - 1, 5000).astype(np.int32))
    assert np.abs(logarithm(sums) - LEVELS_AN_OCTAVE * np.log2(sums)).max() < 2 / 3


@lengths
def test_every_count_of_bands_can_be_summed(length):
    for count in (1, 2, 3, 40, length // 4 + 1, length // 2 - 1, length // 2):
        banks = linear_bands(count, length), *(mel_bands(count, length, rate) for rate in (100, 8000, 48000))
        assert [twins(bank)[1].fault() for bank in banks] == [None] * 4


@pytest.mark.parametrize("others", [[1, 2], [2]])
def test_a_bin_in_three_bands_or_in_two_apart_is_a_fault(others):
    bank = linear_bands(8, 128)
    bank[others, 0] = 0.5
    assert twins(bank)[1].fault() == "has bands that can't be summed"
