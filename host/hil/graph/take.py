"""How a device resamples a take to its model's window: linearly, as for training, but in integers alone."""

import numpy as np

LONGEST_TAKE = 100_000
"""Samples."""
_SHARE_BITS = 15


def resampled_as_on_device(takes: np.ndarray, length: int) -> np.ndarray:
    """From `(N, T, C)` to float32 `(N, length, C)`. An int16 counts as the float of the same value.

    A place between two samples is rounded down to `_SHARE_BITS`, and the value there to the last bit of the
    larger one. Infinities and NaNs count as the large numbers that their bits would be.
    """
    places = (np.arange(length) * (takes.shape[1] - 1) << _SHARE_BITS) // max(length - 1, 1)
    before, share = np.divmod(places, 1 << _SHARE_BITS)
    bits = np.stack([takes[:, before], takes[:, before + (share > 0)]]).astype(np.float32).view(np.int32)
    exponents, mantissas = bits >> 23 & 0xFF, bits & 0x7FFFFF | 0x800000
    exponent = exponents.max(axis=0)
    one, other = np.where(bits < 0, -mantissas, mantissas) >> np.minimum(exponent - exponents, 31)
    between = (one + ((other - one) * share[:, None] >> _SHARE_BITS)).astype(np.float32).view(np.int32)
    exponent = np.maximum(exponent + (between >> 23 & 0xFF) - 150, 0) * (between != 0)
    return (between & ~(0xFF << 23) | exponent << 23).view(np.float32)
