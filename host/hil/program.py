"""What a target runs: a file, its entry points and its buffers. Nothing here knows of networks."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from hil.device.layout import padded
from hil.xtensa.ram import Footprint

ESP32S3 = "xtensawin"
"""The ESP32-S3's architecture, as mpy-cross names it."""
FILE_MARK = b"\0written by hil\0"
"""The last bytes of every program's file, by which the tool tells its own files from a user's."""
DIRECTORY = "_directory"
"""The module's global that holds the address of each buffer and array, and then room for its own notes."""
DIRECTORY_ENTRY_BYTES = 8


class Buffer(NamedTuple):
    name: str
    size: int
    constant: bytes | None = None
    """Its content, if the code only reads it."""
    variable: str | None = None
    """The module's global that holds it."""
    typecode: str = "B"


class Call(NamedTuple):
    """A call of one of the module's functions."""

    function: str
    arguments: tuple[int | str | None, ...]
    """A string names one of the module's globals, and None stands for the input array."""
    title: str
    timed: bool = False


class Span(NamedTuple):
    """Bytes of one of the module's globals."""

    variable: str
    offset: int
    size: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Program:
    title: str
    arch: str | None
    """None for bytecode."""
    mpy: bytes
    functions: dict[str, bytes]
    """The machine code of each top-level viper function in `mpy`, by name."""
    file: bytes
    """`mpy` and, after it, the data that the module reads from its own file."""
    buffers: tuple[Buffer, ...]
    """Those that lie between guards, as `device/buffers.py` numbers them."""
    arrays: tuple[Buffer, ...]
    """Plain arrays, which it gives its results in."""
    directory_bytes: int = 0
    input_bytes: int
    """Of the largest input array that a call takes."""
    expected_seconds: float
    """A rough ceiling for one call on a board at 160 MHz."""

    @property
    def code_bytes(self) -> int:
        """Executable RAM."""
        return sum(map(len, self.functions.values()))

    @property
    def ram_bytes(self) -> int:
        return sum(buffer.size for buffer in (*self.buffers, *self.arrays))

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.file).hexdigest()

    @property
    def footprint(self) -> Footprint:
        """What it takes to import the module and give it its input."""
        return Footprint(
            functions=tuple(map(len, self.functions.values())),
            bytecode=len(self.mpy) - self.code_bytes,
            buffers=tuple(padded(buffer.size) for buffer in self.buffers),
            input_bytes=self.input_bytes,
        )
