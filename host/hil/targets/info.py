"""What a target says of itself, and what it can do. No other file asks which kind it is."""

import re
from typing import Literal, NamedTuple

import msgspec

from hil.program import ESP32S3

Basis = Literal["measured on the board", "timed on this PC", "modelled"]


class _Kind(NamedTuple):
    title: str
    basis: Basis
    runs_python: bool
    keeps_files: bool


_KINDS = {
    "board": _Kind("a board", "measured on the board", runs_python=True, keeps_files=True),
    "sim": _Kind("the simulator", "timed on this PC", runs_python=True, keeps_files=False),
    "emu": _Kind("the cycle model", "modelled", runs_python=False, keeps_files=False),
}


class TargetInfo(msgspec.Struct, kw_only=True, frozen=True):
    """What a target says of itself. None stands for unknown or not applicable."""

    kind: Literal["board", "sim", "emu"]
    arch: str | None = None
    """As mpy-cross names it; None where there is no native emitter."""
    chip: str | None = None
    firmware: str | None = None
    clock_mhz: int | None = None
    psram_bytes: int | None = None
    free_heap_bytes: int | None = None
    free_code_bytes: int | None = None
    """The largest free block of executable RAM."""
    free_disk_bytes: int | None = None
    port: str | None = None
    serial_number: str | None = None

    @property
    def title(self) -> str:
        return _KINDS[self.kind].title

    @property
    def basis(self) -> Basis:
        """What its times are."""
        return _KINDS[self.kind].basis

    @property
    def measures(self) -> bool:
        """Whether its times are a real chip's."""
        return self.basis == "measured on the board"

    @property
    def models_time(self) -> bool:
        """Whether its times are computed, and so the same on every run."""
        return self.basis == "modelled"

    @property
    def runs_python(self) -> bool:
        return _KINDS[self.kind].runs_python

    @property
    def keeps_files(self) -> bool:
        return _KINDS[self.kind].keeps_files

    @property
    def has_vector_unit(self) -> bool:
        return re.search(r"ESP32-?S3", self.chip or "", re.IGNORECASE) is not None


CYCLE_MODEL = TargetInfo(kind="emu", arch=ESP32S3, chip="ESP32-S3")


class Event(msgspec.Struct, kw_only=True, frozen=True):
    """Something that happened to the device in mid-run."""

    kind: Literal["reset", "brownout", "disconnect", "panic"]
    cause: str
    vector: int | None = None
    """The index, in the batch given to `stream`, of the input that was under way."""
    dump: str = ""


class Placed(msgspec.Struct, kw_only=True, frozen=True):
    """Where a buffer of the loaded module lies."""

    name: str
    bytes: int
    memory: Literal["internal RAM", "PSRAM"]
