"""The front end's bands: overlapping triangles over the bins of `fourier`, as `(bands, bins)` weights."""

import numpy as np

_LOWEST_MEL_HZ = 20


def linear_bands(count: int, frame_length: int) -> np.ndarray:
    bins = frame_length // 2
    return _triangles((np.arange(count + 2) - 0.5) * bins / count, bins)


def mel_bands(count: int, frame_length: int, sample_rate: float) -> np.ndarray:
    """Evenly spaced on the HTK mel scale, except that no two peaks are closer than a bin."""
    bins, order = frame_length // 2, np.arange(count + 2)
    lowest = min(_LOWEST_MEL_HZ, sample_rate / frame_length)
    hertz = np.geomspace(700 + lowest, 700 + sample_rate / 2, count + 2) - 700
    corners = np.maximum.accumulate(hertz * frame_length / sample_rate - order)
    return _triangles(np.minimum(corners, bins - count - 0.5) + order, bins)


def _triangles(corners: np.ndarray, bins: int) -> np.ndarray:
    """Each rises from one corner to the next and falls to the third, so a bin is in at most two."""
    middles = np.arange(bins) + 0.5
    rows = [np.interp(middles, corners[at : at + 3], [0, 1, 0]) for at in range(len(corners) - 2)]
    return np.array(rows, np.float32)
