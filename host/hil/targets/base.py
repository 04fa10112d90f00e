"""The one interface to a board, the simulator and the cycle model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Literal, NamedTuple, Self

import msgspec
import numpy as np

from hil.engines.program import Program
from hil.errors import DeviceError
from hil.progress import Progress, silent
from hil.xtensa.ram import Ram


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


class Event(msgspec.Struct, kw_only=True, frozen=True):
    """Something that happened to the device in mid-run."""

    kind: Literal["reset", "brownout", "disconnect", "panic"]
    cause: str
    vector: int | None = None
    """The index, in the batch given to `infer`, of the window that was under way."""
    dump: str = ""


class PanicError(DeviceError):
    """The device crashed. The target's last event has the cause and the dump."""


class NoRoom(DeviceError):
    """A program does not fit the device's memory, which is `ram`."""

    def __init__(self, program: Program, ram: Ram, cause: object) -> None:
        code, data = program.code_bytes, program.footprint.total - program.code_bytes
        super().__init__(
            f"The model does not fit the device's RAM with {program.engine}. Of {code:,} bytes of code and "
            f"{data:,} of data, {cause}."
        )
        self.program, self.ram = program, ram


class Placed(msgspec.Struct, kw_only=True, frozen=True):
    """Where a buffer of the loaded module lies."""

    name: str
    bytes: int
    memory: Literal["internal RAM", "PSRAM"]


class Inspection(NamedTuple):
    damaged: list[str]
    """The buffers whose guards or weights have been written to."""
    placement: list[Placed]
    """Empty unless the target is an ESP32-S3 board."""


class Inference(NamedTuple):
    scores: np.ndarray
    time_us: float
    """From input levels in place to scores, on the target's own clock, with the link excluded."""


class Prediction(NamedTuple):
    scores: np.ndarray
    answer: np.ndarray | None
    """What `predict` returned; None where the target can't run the bytecode that scales a regression."""


class Target(ABC):
    """A connected target. Every call ends within a deadline or raises `DeviceError`."""

    info: TargetInfo

    def __init__(self) -> None:
        self.events: list[Event] = []

    @property
    def retries(self) -> int:
        """Exchanges that had to be repeated on the link."""
        return 0

    @abstractmethod
    def load(self, program: Program, progress: Progress = silent) -> None:
        """Make `program` the one that the other calls run, in place of any earlier one."""

    @abstractmethod
    def infer(self, levels: np.ndarray) -> Iterator[Inference]:
        """Run the network on each of the int8 `(N, T, C)` windows, in order."""

    @abstractmethod
    def predict(self, window: np.ndarray) -> Prediction:
        """Call the module's public `predict` on one raw float32 or int16 `(T, C)` window."""

    @abstractmethod
    def trace(self, levels: np.ndarray) -> Iterator[np.ndarray]:
        """Run one `(T, C)` window a layer at a time, yielding each output before the next layer starts."""

    @abstractmethod
    def time_layers(self, levels: np.ndarray) -> list[float]:
        """Microseconds that each layer takes on one `(T, C)` window."""

    @abstractmethod
    def inspect(self) -> Inspection:
        """Look at the loaded program's buffers."""

    @abstractmethod
    def execute(self, source: str) -> str:
        """Run a snippet of MicroPython and return what it printed."""

    @abstractmethod
    def close(self) -> None:
        """Leave the device as it was found."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
