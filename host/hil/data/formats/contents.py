"""What a reader gives: a sheet of rows, or a stack of series."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hil.data.sources import Source
from hil.data.wording import class_name, listed
from hil.errors import InputError

RATE_NAME = r"(?:fs|sr|s?rate|sampl(?:e|ing)[ _]?(?:rate|freq(?:uency)?))"


class NoSignalError(InputError):
    """The file is empty or holds no numbers, as files that describe a recording do."""


def unnamed_columns(count: int) -> tuple[str, ...]:
    return tuple(f"column{index + 1}" for index in range(count))


def is_unnamed(*names: str) -> bool:
    return all(re.fullmatch(r"column\d+", name) for name in names)


def position(names: Sequence[str], name: str) -> int | None:
    """Where `name` is, whatever its letter case and spacing."""
    if name in names:
        return names.index(name)
    wanted, *keys = (re.sub(r"[\s_-]", "", each).casefold() for each in (name, *names))
    return keys.index(wanted) if wanted in keys else None


def find_column(source: Source, names: Sequence[str], wanted: str, flag: str) -> int:
    """The column that a flag gives by name or by number."""
    index = position(names, wanted)
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        index = int(wanted) - 1
    if index is None:
        raise InputError(
            f"{source.name} has no column {wanted!r} for {flag}. "
            f"Give a number from 1 to {len(names)}, or one of: {listed(names, 30)}."
        )
    return index


@dataclass(eq=False)
class Sheet:
    """Columns of floats. A text column holds indices into its `words`; a missing value is NaN."""

    source: Source
    values: np.ndarray
    names: tuple[str, ...]
    words: dict[int, list[str]] = field(default_factory=dict)
    times: frozenset[int] = frozenset()
    """The columns that spell a date or a time of day, here in seconds."""
    lines: np.ndarray | None = None
    """Each row's line in a text file, from 1."""
    asides: list[int] = field(default_factory=list)
    """The lines among the rows that hold no number, such as a repeated header."""
    cut_off: int | None = None
    """The last line, if it is left out for being incomplete."""
    ends_early: bool = False
    """Whether the file has fewer samples than its header says."""
    unreadable: dict[int, tuple[int, str]] = field(default_factory=dict)
    """For a column of numbers, the line and the text of the first cell that isn't one."""
    rate: float | None = None
    is_test: bool = False

    def column(self, name: str) -> int:
        index = position(self.names, name)
        if index is None:
            raise InputError(f"{self.source.name} has no column {name}, as the other files have. Add it.")
        return index

    def __contains__(self, name: str) -> bool:
        return position(self.names, name) is not None

    def __getitem__(self, name: str) -> np.ndarray:
        return self.values[:, self.column(name)]

    def with_column(self, name: str, cells: np.ndarray, words: list[str] | None = None) -> "Sheet":
        if cells.dtype.kind in "US":
            distinct, cells = np.unique(cells.astype(str), return_inverse=True)
            words = distinct.tolist()
        values = np.column_stack([self.values, cells.astype(self.values.dtype)])
        added = {} if words is None else {len(self.names): words}
        return replace(self, values=values, names=(*self.names, name), words=self.words | added)

    def text(self, row: int, column: int) -> str:
        value = self.values[row, column]
        if np.isnan(value):
            return ""
        return class_name(self.words[column][int(value)] if column in self.words else value)

    def line(self, row: int) -> int:
        return int(row + 1 if self.lines is None else self.lines[row])

    def place(self, row: int) -> str:
        return f"{self.source.name}, row {self.line(row)}"

    def numbers(self, columns: Sequence[int], rows: np.ndarray | bool = True) -> np.ndarray:
        """Columns as float32, which must have a value in each of `rows`."""
        for column in set(columns) & set(self.words):
            problem = f"holds {self.words[column][0][:40]!r}" if self.words[column] else "is empty"
            raise InputError(f"{self.place(0)}: {self.names[column]} {problem}, where a number is needed.")
        values = np.empty((len(self.values), len(columns)), np.float32)
        with np.errstate(over="ignore"):
            for start in range(0, len(values), 4096):
                values[start : start + 4096] = self.values[start : start + 4096, columns]
        if not np.isfinite(values).all() and (bad := ~np.isfinite(values).T & rows).any():
            row = int(bad.any(axis=0).argmax())
            raise self.bad_cell(row, columns[int(bad[:, row].argmax())])
        return values

    def bad_cell(self, row: int, column: int) -> InputError:
        line, text = self.unreadable.get(column, (0, ""))
        problem = "has a missing value" if np.isnan(self.values[row, column]) else "is infinite or too large"
        remedy = "Fill it in, delete the row, or leave the column out with --channels"
        if line == self.line(row):
            problem = f"holds {text[:40]!r}, which is not a plain number"
            remedy = "Write digits with the file's one decimal mark, and no units or thousands separators"
        return InputError(f"{self.place(row)}: {self.names[column]} {problem}. {remedy}.")


@dataclass(eq=False)
class Stack:
    """Ready-cut series of float32, each `(T, C)` or, where `layout` is None, perhaps `(C, T)`."""

    source: Source
    series: np.ndarray | list[np.ndarray]
    places: list[str]
    answers: np.ndarray | None = None
    task: str | None = None
    """What the file says that its answers are."""
    layout: str | None = "ntc"
    names: tuple[str, ...] = ()
    class_order: tuple[str, ...] = ()
    tags: dict[str, np.ndarray] = field(default_factory=dict)
    rate: float | None = None
    is_test: bool = False
    is_vectors: bool = False
    """Whether hil wrote it, so that its channels and class numbers are a model's own already."""
