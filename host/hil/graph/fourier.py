"""The front end's real FFT, in 16-bit integers. This defines it for every engine.

Its bins lie at odd multiples of half the usual spacing, so that `N / 2` of them tile 0 Hz to half the sample
rate. That makes a frame of `N` real samples one complex FFT of `N / 2` points, with nothing to untangle.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

RADICES = {
    128: (4, 2, 2, 4),
    256: (4, 4, 2, 4),
    512: (4, 4, 4, 4),
    1024: (4, 4, 2, 4, 4),
    2048: (4, 4, 4, 4, 4),
}
"""The passes for each frame length, decimating in frequency."""
UNIT_BITS = 14
"""Of every factor. What enters a pass of radix r stays within 2**15 / r, so no sum leaves 16 bits."""
WINDOW_PEAK = 2 ** (UNIT_BITS - 1 / 16)
"""A little short of the unit, which leaves room for rounding. It takes 1/8 of an octave off the power."""
LOWEST_MEAN = -32767
"""So that its negative fits 16 bits."""


def hann(length: int) -> np.ndarray:
    return np.sin(np.pi * np.arange(length) / length) ** 2


@cache
def window_factors(length: int) -> np.ndarray:
    """int32 `(2, 2, length / 2)`: for the real and the imaginary part, the factors of the frame's halves."""
    turn = np.exp(-1j * np.pi * np.arange(length // 2) / length)
    return _parts(hann(length).reshape(2, -1) * [1j * turn, turn] * WINDOW_PEAK)


class Pass(NamedTuple):
    """It tells `radix` times as many frequencies apart, and leaves each with `remaining` points."""

    radix: int
    frequencies: int
    """Before it."""
    remaining: int
    twiddles: np.ndarray
    """int32 `(2, radix, remaining)`: the real and imaginary factors of each leg."""
    shift: int
    """After the twiddles. The last pass has neither."""

    @property
    def rounding(self) -> int:
        """One short of a half, so that it fits 16 bits."""
        return (1 << self.shift - 1) - 1


@cache
def passes(length: int) -> tuple[Pass, ...]:
    radices, points, found = RADICES[length], length // 2, []
    for radix, following in zip(radices, (*radices[1:], 0), strict=True):
        turns = np.outer(np.arange(radix), np.arange(points // radix)) / points
        twiddles = _parts(np.exp(-2j * np.pi * turns) * (1 << UNIT_BITS))
        shift = following and UNIT_BITS + following // 2
        found.append(Pass(radix, length // 2 // points, points // radix, twiddles, shift))
        points //= radix
    return tuple(found)


def bin_points(length: int) -> np.ndarray:
    """For each bin from the lowest up, the point of the complex FFT that holds it."""
    bins = np.arange(length // 2)
    return np.where(bins % 2, length - 1 - bins, bins) // 2


def transform(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of int32 `(N, frames)` samples: the `(N / 2, frames)` real and imaginary parts, and each one's `bits`.

    A frame loses its mean and is scaled by its own size, `2**bits`, so a quiet one is as exact as a loud one.
    """
    length = len(frames)
    mean = frames.sum(axis=0, dtype=np.int32) + length // 2 >> length.bit_length() - 1
    centred = frames - np.maximum(mean, LOWEST_MEAN)
    bits = np.frexp(np.maximum(centred.max(axis=0), ~centred.min(axis=0)))[1]
    first, second = centred.reshape(2, 1, length // 2, -1)
    real, imaginary = (first * a + second * b >> bits + 1 for a, b in window_factors(length)[..., None])

    for each in passes(length):
        # The axes are the frequencies told apart so far, the points still to combine, and the frames.
        real, imaginary = _butterflies(*(np.split(part, each.radix, axis=1) for part in (real, imaginary)))
        if each.shift:
            cosine, sine = each.twiddles[:, :, None, :, None]
            real, imaginary = (
                real * cosine - imaginary * sine + each.rounding >> each.shift,
                real * sine + imaginary * cosine + each.rounding >> each.shift,
            )
        real, imaginary = (part.reshape(-1, *part.shape[2:]) for part in (real, imaginary))
    return real[:, 0], imaginary[:, 0], bits


def _butterflies(x: list[np.ndarray], y: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The DFT of two or four points `x + iy`."""
    if len(x) == 2:
        return np.stack([x[0] + x[1], x[0] - x[1]]), np.stack([y[0] + y[1], y[0] - y[1]])
    (x0, x1), (y0, y1) = _butterflies(x[::2], y[::2])
    (x2, x3), (y2, y3) = _butterflies(x[1::2], y[1::2])
    return np.stack([x0 + x2, x1 + y3, x0 - x2, x1 - y3]), np.stack([y0 + y2, y1 - x3, y0 - y2, y1 + x3])


def _parts(factors: np.ndarray) -> np.ndarray:
    return np.rint([factors.real, factors.imag]).astype(np.int32)
