"""What reading data gives."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from hil.data.reading import Reading


@dataclass(frozen=True, eq=False)
class Windows:
    """Raw sensor windows `x`, float32 `(N, T, C)`.

    `y` is int64 class indices `(N,)`, float32 regression targets `(N, outputs)`, or None.
    Windows of one `groups` value may overlap or come from one recording, so a split keeps them together.
    """

    x: np.ndarray
    y: np.ndarray | None = None
    groups: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.x)

    def take(self, which: np.ndarray | slice) -> "Windows":
        y, groups = (None if part is None else part[which] for part in (self.y, self.groups))
        return Windows(self.x[which], y, groups)

    def sample(self, count: int) -> "Windows":
        """At most `count` windows, shuffled, and the same ones every time."""
        return self.take(np.random.default_rng(0).permutation(len(self))[:count])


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
