"""Training windows as an endless run of normalised batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hil.data.dataset import Windows
from hil.graph.network import FloatGraph
from hil.graph.operators import in_batches
from hil.graph.ops.to_levels import Normalise
from hil.train.augment import augmented, blend

BATCH_SIZE = 32
LABEL_SMOOTHING = 0.1
LEAST_SHARE = 0.25
"""A class is drawn at least this often for each time that the commonest is."""

_CHUNK_VALUES = 1 << 20

Batch = tuple[np.ndarray, np.ndarray]


class Examples(ABC):
    """Each window comes once before any comes again, and those of a rare class several times."""

    normalisation: Normalise

    def __init__(self, train: Windows, classes: int, rng: np.random.Generator) -> None:
        assert train.y is not None
        self._y, self._classes, self._rng = train.y, classes, rng
        self._round, self._waiting = np.arange(len(train)), np.empty(0, np.intp)
        if classes:
            counts = np.bincount(train.y)
            self._round = self._round.repeat(
                np.ceil(LEAST_SHARE * counts.max() / counts[train.y]).astype(int)
            )
        else:
            self.target_mean, self.target_std = channel_statistics(train.y[:, None])

    @abstractmethod
    def draw(self, strength: float = 0) -> Batch:
        """What the first block reads, augmented at `strength`, and what the network should give for it."""

    def fed(self, graph: FloatGraph) -> FloatGraph:
        """The graph, making of raw windows what `draw` does."""
        return graph.with_normalisation(self.normalisation)

    def _next(self) -> tuple[np.ndarray, np.ndarray]:
        """A batch's indices and targets."""
        while len(self._waiting) < BATCH_SIZE:
            self._waiting = np.concatenate([self._waiting, self._rng.permutation(self._round)])
        chosen, self._waiting = self._waiting[:BATCH_SIZE], self._waiting[BATCH_SIZE:]
        return chosen, self._targets(self._y[chosen])

    def _targets(self, y: np.ndarray) -> np.ndarray:
        if not self._classes:
            return ((y - self.target_mean) / self.target_std).astype(np.float32)
        targets = np.full((len(y), self._classes), LABEL_SMOOTHING / self._classes, np.float32)
        targets[np.arange(len(y)), y] += 1 - LABEL_SMOOTHING
        return targets


class Batches(Examples):
    """Of samples. The data itself is never copied whole."""

    def __init__(
        self, train: Windows, classes: int, view: Normalise, rng: np.random.Generator, blending: float = 0
    ) -> None:
        """`view` says which channels are relative and what is clipped."""
        super().__init__(train, classes, rng)
        self._x, self._blending = train.x, blending
        mean, std = channel_statistics(train.x, view.prepared)
        limits = view.limits
        if limits is not None:
            # The device clips at the same distance on both sides of the mean.
            reach = np.abs(limits - mean).max(axis=0)
            limits = np.stack([mean - reach, mean + reach])
        self.normalisation = replace(view, mean=mean, std=std, limits=limits)

    def draw(self, strength: float = 0) -> Batch:
        chosen, targets = self._next()
        (x,) = self.normalisation.apply(self._x[chosen])
        if strength:
            x = augmented(x, self._rng, strength)
        if strength and self._blending:
            blend(x, targets, self._rng, strength * self._blending)
        return x, targets


def channel_statistics(
    x: np.ndarray, prepared: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean and standard deviation over `(N, T, C)`. A constant one's deviation is 1."""
    chunks, count = in_batches(x, max(1, _CHUNK_VALUES // x[0].size)), x.shape[0] * x.shape[1]
    mean = sum(prepared(chunk).sum(axis=0, dtype=np.float64).sum(axis=0) for chunk in chunks) / count
    squares = sum(np.square(prepared(chunk) - mean).sum(axis=0).sum(axis=0) for chunk in chunks)
    std = np.sqrt(squares / count).astype(np.float32)
    return np.asarray(mean, np.float32), np.where(std > 1e-9 * np.abs(mean), std, np.float32(1))
