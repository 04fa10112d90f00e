"""Training windows as an endless run of normalised batches."""

import logging
from collections.abc import Iterator

import numpy as np

from hil.data.dataset import Windows
from hil.errors import InputError
from hil.graph.glitches import usual_range
from hil.train.augment import augmented

BATCH_SIZE = 32
LABEL_SMOOTHING = 0.1

_CHUNK_VALUES = 1 << 20

Batch = tuple[np.ndarray, np.ndarray]


class Batches:
    """Each window comes once before any comes again. The data itself is never copied whole."""

    def __init__(self, train: Windows, classes: int, rng: np.random.Generator) -> None:
        assert train.y is not None
        self._x, self._y, self._classes, self._rng = train.x, train.y, classes, rng
        self._waiting = np.empty(0, np.intp)
        self.mean, self.std = channel_statistics(train.x, "windows")
        self._range = usual_range(train.x)
        # One failed reading would otherwise set the scale of its channel.
        if (self._range[0] > train.x.min(axis=(0, 1))).any() or (
            self._range[1] < train.x.max(axis=(0, 1))
        ).any():
            logging.getLogger("hil").info(
                "A few values lie far beyond all others. They are clipped as glitches."
            )
            self.mean, self.std = channel_statistics(train.x, "windows", self._range)
        if not classes:
            self.target_mean, self.target_std = channel_statistics(train.y[:, None], "targets")

    def draw(self, strength: float = 0) -> Batch:
        """Windows, augmented at `strength`, and what the network should give for them."""
        while len(self._waiting) < BATCH_SIZE:
            self._waiting = np.concatenate([self._waiting, self._rng.permutation(len(self._x))])
        chosen, self._waiting = self._waiting[:BATCH_SIZE], self._waiting[BATCH_SIZE:]
        x = ((self._x[chosen].clip(*self._range) - self.mean) / self.std).astype(np.float32, copy=False)
        return augmented(x, self._rng, strength) if strength else x, self._targets(self._y[chosen])

    def _targets(self, y: np.ndarray) -> np.ndarray:
        if not self._classes:
            return ((y - self.target_mean) / self.target_std).astype(np.float32)
        targets = np.full((len(y), self._classes), LABEL_SMOOTHING / self._classes, np.float32)
        targets[np.arange(len(y)), y] += 1 - LABEL_SMOOTHING
        return targets


def channel_statistics(
    x: np.ndarray, what: str, limits: tuple[np.ndarray, np.ndarray] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean and standard deviation over `(N, T, C)`. A constant one's deviation is 1."""
    size = max(1, _CHUNK_VALUES // x[0].size)

    def chunks() -> Iterator[tuple[int, np.ndarray]]:
        for start in range(0, len(x), size):
            chunk = x[start : start + size]
            yield start, chunk.clip(*limits) if limits else chunk

    for start, chunk in chunks():
        if not (finite := np.isfinite(chunk).all(axis=(1, 2))).all():
            raise InputError(
                f"The training {what} hold a missing or infinite value, first at index "
                f"{start + finite.argmin()}. Remove it or fill it in."
            )
    count = x.shape[0] * x.shape[1]
    mean = sum(chunk.sum(axis=0, dtype=np.float64).sum(axis=0) for _, chunk in chunks()) / count
    squares = sum(np.square(chunk - mean).sum(axis=0).sum(axis=0) for _, chunk in chunks())
    std = np.sqrt(squares / count).astype(np.float32)
    return np.asarray(mean, np.float32), np.where(std > 1e-9 * np.abs(mean), std, np.float32(1))
