"""Random changes to training windows, of the kinds that another recording of the same event would show."""

import numpy as np

STRETCH = 0.08
SHIFT = 0.05
GAIN = 0.1
# These two are multiples of each window's own noise, so that a clean or a quiet signal is not drowned.
NOISE = 1.2
OFFSET = 0.5
BLEND = 0.5
_NOISE_SAMPLES = 48
_SPIKY = 4
"""Second differences whose RMS is more times their median than this come of spikes, not of noise."""


def augmented(x: np.ndarray, rng: np.random.Generator, strength: float = 1) -> np.ndarray:
    """A changed copy of normalised `(N, T, C)` windows."""
    count, length, channels = x.shape

    def spread(width: float, *shape: int) -> np.ndarray:
        return (rng.random(shape, np.float32) - 0.5) * (2 * width * strength)

    if length < 3:
        return x
    noise = noise_level(x)
    middle = (length - 1) / 2
    times = (np.arange(length, dtype=np.float32) - middle) * (1 + spread(STRETCH, count, 1))
    x = resampled(x, times + (middle + spread(SHIFT * length, count, 1)))
    x *= 1 + spread(GAIN, count, 1, channels)
    x += spread(OFFSET, count, 1, channels) * noise
    # A uniform spread of sqrt(3) has a standard deviation of 1. Windows get from none of it to twice NOISE.
    x += spread(3**0.5, *x.shape) * (noise * 2 * NOISE * rng.random((count, 1, 1), np.float32))
    return x


def noise_level(x: np.ndarray) -> np.ndarray:
    """The `(N, 1, C)` standard deviations of white noise that would explain the second differences."""
    bends = np.diff(x, 2, axis=1)
    size = np.sqrt(np.einsum("ntc,ntc->nc", bends, bends) / bends.shape[1])
    some = np.sort(np.abs(bends[:, :: max(bends.shape[1] // _NOISE_SAMPLES, 1)]), axis=1)
    return np.minimum(size, _SPIKY * some[:, some.shape[1] // 2])[:, None] / 6**0.5


def blend(x: np.ndarray, targets: np.ndarray, rng: np.random.Generator, strength: float) -> None:
    """Move each window of a batch's second half toward one of the first, and its target with it (mixup)."""
    half = len(x) // 2
    shares = rng.random((half, 1), np.float32) * (BLEND * strength)
    x[half:] += shares[:, None] * (x[:half] - x[half:])
    targets[half:] += shares * (targets[:half] - targets[half:])


def resampled(x: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Each window at its own `(N, T)` times, by linear interpolation. The end samples extend outward."""
    count, length, channels = x.shape
    times = times.clip(0, length - 1)
    before = np.minimum(np.floor(times), length - 2)
    rows = before.astype(np.intp) + np.arange(count)[:, None] * length
    samples = x.reshape(-1, channels)
    earlier, later = samples.take(rows, axis=0), samples.take(rows + 1, axis=0)
    return earlier + (later - earlier) * (times - before)[:, :, None]
