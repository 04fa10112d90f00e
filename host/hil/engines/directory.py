"""The words that tell the kernels where things are, and which rows to compute.

First come the 64-bit addresses of the blocks of weights, the arena and the scores; then the notes; then a
record for each stage. A record of zeros asks for all of a stage's rows. A `Stream` has a directory of its
own, followed by the rows that it keeps.
"""

from dataclasses import dataclass
from enum import IntEnum

from hil.program import DIRECTORY_ENTRY_BYTES


class Note(IntEnum):
    """Those from `DUE` on are `device/stream.py`'s own."""

    WINDOW = 0
    """The 64-bit address of the raw values of the first row to convert."""
    KIND = 2
    """The code of the character `f` (float32), `h` (int16) or `b` (levels already, and all rows)."""
    DUE = 3
    HOP = 4
    WAITING = 5
    RAW_AT = 6
    RAW_BYTES = 7
    SAMPLE_BYTES = 8
    TYPE = 9
    TYPECODE = 10
    ITEM_BYTES = 11


class Record(IntEnum):
    FRESH = 0
    """The stage computes its rows from this one on. Unless it is 0, the rest follows."""
    EDGE = 1
    """It also computes that many of its first rows."""
    KEPT_AT = 2
    KEPT_BYTES = 3
    """These bytes of the arena are filled from `HISTORY`, which then takes those `MOVED` further on."""
    MOVED = 4
    HISTORY = 5
    """Bytes from the directory's start."""


NOTE_BYTES, RECORD_BYTES = 4 * (max(Note) + 1), 4 * len(Record)


@dataclass(frozen=True)
class Directory:
    """Where each part starts, in bytes."""

    blocks: int
    stages: int

    @property
    def arena(self) -> int:
        return DIRECTORY_ENTRY_BYTES * self.blocks

    @property
    def scores(self) -> int:
        return self.arena + DIRECTORY_ENTRY_BYTES

    @property
    def notes(self) -> int:
        return self.scores + DIRECTORY_ENTRY_BYTES

    def record(self, stage: int) -> int:
        return self.notes + NOTE_BYTES + RECORD_BYTES * stage

    @property
    def size(self) -> int:
        return -(-self.record(self.stages) // 16) * 16
