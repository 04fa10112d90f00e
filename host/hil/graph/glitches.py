"""Finds values that may be a sensor's glitches, such as -999 for a failed reading.

They stand beyond a wide gap, or beyond a narrower one at a few exact values. So may a knock, which is why
clipping them is only ever tried, and kept if it does no harm.
"""

import numpy as np

_WIDE_GAP, _NARROW_GAP, _FEW_VALUES = 100, 6, 4
_LARGEST_SHARE = 0.02
_SAMPLES = 1 << 16


def usual_range(windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's lowest and highest value, with glitches brought in to twice the reach of the rest."""
    samples = windows.reshape(-1, windows.shape[-1])
    low, high = samples.min(axis=0), samples.max(axis=0)
    some = samples[np.random.default_rng(0).integers(len(samples), size=min(len(samples), _SAMPLES))]
    middle = np.median(some, axis=0)
    bulk = np.quantile(np.abs(some - middle), 1 - _LARGEST_SHARE, axis=0)
    for channel in np.flatnonzero(np.maximum(high - middle, middle - low) > _NARROW_GAP * bulk):
        values, center = samples[:, channel], middle[channel]
        far = values[(values > center + bulk[channel]) | (values < center - bulk[channel])]
        distances = np.unique(np.append(np.abs(far - np.float64(center)), bulk[channel]))
        distances = distances[distances > 0]
        gaps, beyond = distances[1:] / distances[:-1], np.arange(len(distances) - 1, 0, -1)
        found = np.flatnonzero((gaps >= _WIDE_GAP) | ((gaps >= _NARROW_GAP) & (beyond <= _FEW_VALUES)))
        if len(found):
            reach = 2 * distances[found[0]]
            low[channel], high[channel] = (
                max(low[channel], center - reach),
                min(high[channel], center + reach),
            )
    return low, high
