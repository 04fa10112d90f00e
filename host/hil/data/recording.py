"""Stretches of signal with their labels, not yet split or cut."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from hil.data.reading import Reading
from hil.data.sources import Source

MAX_WHOLE_NUMBER_CLASSES = 64


@dataclass(eq=False, slots=True)
class Recording:
    """An unbroken signal `(T, C)`, with a class, targets or neither."""

    source: Source
    place: str
    values: np.ndarray
    label: str | None = None
    targets: np.ndarray | None = None
    """`(outputs,)` for the whole recording, or `(T, outputs)` with a row for each sample."""
    tags: dict[str, str] = field(default_factory=dict)
    """What it has in each column that could name its group."""
    group: str | None = None
    """The person, machine or day that it comes from."""
    rate: float | None = None
    step: float | None = None
    """The step of a clock that doesn't name its unit."""
    last_window_only: bool = False
    is_clip: bool = False
    """Whether it is one sound, which is padded or cropped to a window."""
    is_test: bool = False
    origin: int = 0
    """Where it starts when all recordings are laid end to end."""
    skipped: int = 0
    """Samples between `place` and its start."""
    signal: int | None = None
    """A number that it shares with its copies, and with the recordings that it overlaps."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_one_window(self) -> bool:
        """Whatever its length, and though a window slides over others."""
        return self.last_window_only or self.is_clip

    @property
    def span(self) -> slice:
        return slice(self.origin, self.origin + len(self))

    def part(self, start: int, stop: int) -> "Recording":
        targets = self.targets if self.targets is None or self.targets.ndim == 1 else self.targets[start:stop]
        origin, skipped = self.origin + start, self.skipped + start
        return replace(self, values=self.values[start:stop], targets=targets, origin=origin, skipped=skipped)


@dataclass(eq=False)
class Corpus:
    """The recordings of some files, and how they were read."""

    recordings: list[Recording]
    reading: Reading
    kind: Literal["series", "takes", "stretches", "lives"]
    """Series were cut before they were saved. A take may be one event, and a stretch is part of a longer
    signal. A life runs until a machine fails."""
    class_order: tuple[str, ...] = ()
    files: str = ""


def looks_like_classes(answers: np.ndarray) -> bool:
    """Whether numbers are a few whole values that repeat or count from 0 or 1, as class numbers do."""
    if answers.ndim > 1 or (answers != np.floor(answers))[~np.isnan(answers)].any():
        return False
    distinct = np.unique(answers[~np.isnan(answers)]).tolist()
    if not 0 < len(distinct) <= MAX_WHOLE_NUMBER_CLASSES:
        return False
    counting = distinct[0] in (0, 1) and distinct[-1] - distinct[0] < len(distinct)
    return counting or len(distinct) <= max(3, answers.size // 2)


def changes(values: np.ndarray) -> np.ndarray:
    """The rows that differ from the one before. Missing values are alike."""
    rows = np.flatnonzero(values[1:] != values[:-1])
    return rows[~(np.isnan(values[rows]) & np.isnan(values[rows + 1]))] + 1


def mean_run(values: np.ndarray) -> float:
    return len(values) / (1 + len(changes(values)))
