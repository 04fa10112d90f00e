"""The windows that a model carries for self-checks and timing, in place of anyone's recordings."""

import numpy as np


def lookalikes(levels: np.ndarray, count: int) -> np.ndarray:
    """Noise with the mean and the average spectrum of the windows, which holds none of them."""
    mean, length = levels.mean(axis=(0, 1)), levels.shape[1]
    amplitudes = np.sqrt(np.mean(np.abs(np.fft.rfft(levels - mean, axis=1)) ** 2, axis=0) / length)
    noise = np.random.default_rng(0).standard_normal((count, *levels.shape[1:]))
    shaped = np.fft.irfft(np.fft.rfft(noise, axis=1) * amplitudes, length, axis=1)
    highest = np.iinfo(levels.dtype).max
    return np.rint(shaped + mean).clip(-highest, highest).astype(levels.dtype)
