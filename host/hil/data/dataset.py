"""What reading data gives."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from hil.data.reading import Reading

ORIGIN = np.dtype([("place", object), ("sample", np.int64)])
"""A recording, and how far into it a window starts: -1 for one that is all of it."""


@dataclass(frozen=True, eq=False)
class Windows:
    """Raw sensor windows `x`, float32 `(N, T, C)`.

    `y` is int64 class indices `(N,)`, float32 regression targets `(N, outputs)`, or None.
    Windows of one `groups` value may overlap or come from one recording, so a split keeps them together.
    """

    x: np.ndarray
    y: np.ndarray | None = None
    groups: np.ndarray | None = None
    origins: np.ndarray | None = None
    """Records of `ORIGIN`, if they were cut from files."""

    def __len__(self) -> int:
        return len(self.x)

    def take(self, which: np.ndarray | slice) -> "Windows":
        parts = self.y, self.groups, self.origins
        return Windows(self.x[which], *(None if part is None else part[which] for part in parts))

    def sample(self, count: int) -> "Windows":
        """At most `count` windows, shuffled, and the same ones every time."""
        return self.take(np.random.default_rng(0).permutation(len(self))[:count])

    def spread(self, count: int) -> "Windows":
        """At most `count` windows, in their order. Every class gets the same share, as far as it has them."""
        return self.take(self.spread_indices(count))

    def off_the_grid(self, count: int) -> "Windows":
        """As `spread`, with each moved some way towards the next one cut from its recording.

        A stream starts anywhere, and a hop that fits a signal's period shows only a few of its phases.
        """
        chosen, length = self.spread_indices(count), self.x.shape[1]
        moved, rng = self.take(chosen), np.random.default_rng(0)
        for window, index in zip(moved.x, chosen, strict=True):
            if self.origins is None or index + 1 == len(self):
                break
            (place, start), (next_place, next_start) = self.origins[index : index + 2]
            if place == next_place and start >= 0 and 0 < (hop := next_start - start) <= length:
                both = np.concatenate([window[:hop], self.x[index + 1]])
                window[:] = both[rng.integers(hop) :][:length]
        return moved

    def spread_indices(self, count: int) -> np.ndarray:
        order = np.random.default_rng(0).permutation(len(self))
        if self.y is not None and self.y.ndim == 1:
            by_class = np.argsort(self.y[order], kind="stable")
            classes = self.y[order][by_class]
            turns = np.empty(len(self), np.intp)
            turns[by_class] = np.arange(len(self)) - np.searchsorted(classes, classes)
            order = order[np.argsort(turns, kind="stable")]
        return np.sort(order[:count])


@dataclass(frozen=True, eq=False)
class Dataset:
    """Training and held-out windows. `labels` is empty for regression."""

    train: Windows
    test: Windows
    labels: tuple[str, ...]
    channel_names: tuple[str, ...]
    understood: tuple[tuple[str, str], ...] = ()
    """What was made of the files, as (topic, plain text) rows for the user."""
    uncapped_test_targets: np.ndarray | None = None
    """The test targets as the files give them, where `test.y` is capped."""
    resampled: bool = False
    """Whether series of unequal lengths were each resampled to one window, as the model's input must be."""
    reading: Reading = field(default_factory=Reading)
    seen: np.ndarray | None = None
    """One-way fingerprints of the training samples, as uint64."""
    recut: Callable[[int], "Dataset"] | None = field(default=None, repr=False)

    def cut_to(self, length: int) -> "Dataset":
        """The same recordings in windows of `length`. Windows that came from no files stay as they are."""
        return self if self.recut is None or self.train.x.shape[1] == length else self.recut(length)
