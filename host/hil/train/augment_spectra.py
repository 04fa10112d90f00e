"""Random changes to `(N, frames, bands)` levels, of the kinds that another place or microphone would make."""

import numpy as np

from hil.data.dataset import Windows
from hil.graph.operators import in_batches
from hil.graph.ops.spectrum import LEVELS_AN_OCTAVE
from hil.train.augment import resampled
from hil.train.views import explained

DECIBEL = LEVELS_AN_OCTAVE / 3.0103
"""In levels. The sizes below are in decibels, or are shares of the window or of the bands."""
GAIN = -18, 9
TILT, RIPPLES = 4, 4
STRETCH, OVERHANG = 0.15, 0.05
WARP = 0.05
TIME_MASK, BAND_MASK = 0.1, 0.15
NOISE_BELOW_PEAK, NOISE_TILT, NOISY_SHARE = (10, 50), 15, 0.7
VIBRATION_GAIN, VIBRATION_JITTER = 1, 1.5

_EVENT_DEPTH = 20
"""An event lasts while it is within this of its peak."""
_STEADY, _TELLING = 10, 0.7
_CHUNK = 256


def varied_vibration(x: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """Its size and its exact frequencies tend to matter, so little is changed."""
    x += _spread(rng, VIBRATION_GAIN * DECIBEL * strength, len(x), 1, 1)
    return x + _spread(rng, VIBRATION_JITTER * DECIBEL * strength, *x.shape)


class Sounds:
    """Where each window's event lies and how loud it is, and the noises that may surround it."""

    def __init__(
        self, levels: np.ndarray, train: Windows, hiss: np.ndarray, faintest: np.ndarray, channels: int
    ) -> None:
        """`hiss` is frames of white noise, and `faintest` the levels below which a frame is padding."""
        loudness = np.concatenate([_loudness(part) for part in in_batches(levels, _CHUNK)])
        self._peaks = loudness.max(axis=1)
        event = loudness > self._peaks[:, None] - _EVENT_DEPTH * DECIBEL
        self._before, self._after = event.argmax(axis=1), event[:, ::-1].argmax(axis=1)
        self._hiss, self._channels = hiss.astype(np.float32), channels
        quietest = np.where(loudness > _loudness(faintest), loudness, self._peaks[:, None]).min(axis=1)
        assert train.y is not None
        classifies = train.y.ndim == 1
        classes = (
            [train.y == each for each in np.unique(train.y)] if classifies else [np.ones(len(train), bool)]
        )
        steady = [np.median((self._peaks - quietest)[own]) < _STEADY * DECIBEL for own in classes]
        # Beside clips, the quietest class that was cut from long recordings is what lies between them.
        long = []
        if classifies and train.origins is not None and (is_clip := train.origins["sample"] < 0).any():
            long = [own for own in classes if is_clip[own].mean() < 0.5]
        self._background = levels[min(long, key=lambda own: np.median(self._peaks[own]), default=slice(0))]
        self._teaches_silence = classifies and not (long or any(steady))
        # Steady sounds, such as a machine's, may differ in little but their loudness.
        level = loudness.mean(axis=1, keepdims=True, dtype=np.float64)
        tells = all(steady) and level.std() > DECIBEL and explained(level, train.y)[0] > _TELLING
        self._gain = (-VIBRATION_GAIN, VIBRATION_GAIN) if tells else GAIN

    def varied(
        self,
        x: np.ndarray,
        chosen: np.ndarray,
        targets: np.ndarray,
        rng: np.random.Generator,
        strength: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """`x` holds the windows `chosen`."""
        count = len(x)
        x = self._warped(self._moved(x, chosen, rng, strength), rng, strength)
        noise = self._noise(self._peaks[chosen], x.shape[1], rng, strength)
        x = _masked(_level(_power(x) + _power(noise)), rng, strength)
        if self._teaches_silence:
            # No class is steady noise, so none should be sure of it.
            x[0], targets[0] = noise[0], 1 / targets.shape[1]
        gain = rng.uniform(*self._gain, (count, 1, 1)).astype(np.float32)
        x += (gain + self._colour(TILT, count, x.shape[2], rng)) * (DECIBEL * strength)
        return x, targets

    def _moved(
        self, x: np.ndarray, chosen: np.ndarray, rng: np.random.Generator, strength: float
    ) -> np.ndarray:
        """Faster or slower, and anywhere that leaves the event in the window."""
        count, length, _ = x.shape
        if length < 3:
            return x
        middle, overhang = (length - 1) / 2, OVERHANG * length
        shift = rng.uniform(-self._after[chosen] - overhang, self._before[chosen] + overhang) * strength
        pace = 1 + _spread(rng, STRETCH * strength, count, 1)
        times = (np.arange(length) - middle + shift[:, None]) * pace + middle
        return resampled(x, (times % length).astype(np.float32))

    def _warped(self, x: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
        """As by a longer or a shorter throat."""
        bands = np.arange(x.shape[2] // self._channels, dtype=np.float32)
        sources = (bands * (1 + _spread(rng, WARP * strength, len(x), 1, 1))).clip(0, bands[-1])
        weights = np.maximum(1 - np.abs(sources - bands[:, None]), 0)
        return (x.reshape(len(x), -1, len(bands)) @ weights).reshape(x.shape)

    def _noise(self, peaks: np.ndarray, length: int, rng: np.random.Generator, strength: float) -> np.ndarray:
        count, width = len(peaks), self._hiss.shape[1]
        frames = rng.integers(len(self._hiss), size=(count, 1)) + np.arange(length)
        noise = self._hiss.take(frames, axis=0, mode="wrap")
        noise += self._colour(NOISE_TILT, count, width, rng) * DECIBEL
        if len(self._background):
            noise[::2] = self._background[rng.integers(len(self._background), size=len(noise[::2]))]
        nearest, furthest = NOISE_BELOW_PEAK
        below = furthest - (furthest - nearest) * strength * rng.random(count)
        below[1:] += 2 * furthest * (rng.random(count - 1) > NOISY_SHARE)
        noise += (peaks - below * DECIBEL - _loudness(noise).max(axis=1)).astype(np.float32)[:, None, None]
        return noise

    def _colour(self, size: float, count: int, width: int, rng: np.random.Generator) -> np.ndarray:
        """`(count, 1, width)`: a slope over the bands, with ever smaller ripples."""
        orders, bands = np.arange(1, RIPPLES + 1)[:, None], width // self._channels
        waves = np.cos(orders * np.linspace(0, np.pi, bands)) / orders
        return _spread(rng, size, count, 1, RIPPLES) @ np.tile(waves, self._channels).astype(np.float32)


def _masked(x: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """A stretch of time and a run of bands each get their mean over the window."""

    def run(size: int, share: float) -> np.ndarray:
        middles, widths = rng.random((2, len(x), 1)) * size
        return np.abs(np.arange(size) - middles) < widths * (share * strength / 2)

    hidden = run(x.shape[1], TIME_MASK)[:, :, None] | run(x.shape[2], BAND_MASK)[:, None]
    return np.where(hidden, x.mean(axis=1, keepdims=True), x)


def _spread(rng: np.random.Generator, width: float, *shape: int) -> np.ndarray:
    return (rng.random(shape, np.float32) - 0.5) * (2 * width)


def _power(levels: np.ndarray) -> np.ndarray:
    return np.exp2(levels * np.float32(1 / LEVELS_AN_OCTAVE), dtype=np.float32)


def _level(power: np.ndarray) -> np.ndarray:
    return LEVELS_AN_OCTAVE * np.log2(power)


def _loudness(levels: np.ndarray) -> np.ndarray:
    """The level of all bands together."""
    return _level(_power(levels) @ np.ones(levels.shape[-1], np.float32))
