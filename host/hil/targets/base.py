"""The one interface to a board, the simulator and the cycle model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from hil.errors import DeviceError, InputError
from hil.files import PathLike
from hil.program import Call, Program, Span
from hil.progress import Progress, silent
from hil.targets.info import Event, Placed, TargetInfo
from hil.xtensa.ram import Ram

if TYPE_CHECKING:
    from hil.targets.uploaded import Importer, OnError, Uploaded
    from hil.targets.user_source import UserSource

CALL_SECONDS = 10


class PanicError(DeviceError):
    """The device crashed. The target's last event has the cause and the dump."""


class Stopped(DeviceError):
    """Code was stopped before it could do harm, so the program can be called again."""


class NoRoom(DeviceError):
    """A program does not fit the device's memory, which is `ram`."""

    def __init__(self, program: Program, ram: Ram, cause: object) -> None:
        code, data = program.code_bytes, program.footprint.total - program.code_bytes
        super().__init__(
            f"{program.title} does not fit the device's RAM. Of {code:,} bytes of code and "
            f"{data:,} of data, {cause}."
        )
        self.ram = ram


class Inspection(NamedTuple):
    damaged: list[str]
    """The buffers whose guards or constant content have been written to."""
    placement: list[Placed]
    """Empty unless the target is an ESP32-S3 board."""


class Timed(NamedTuple):
    microseconds: list[float]
    """For each timed call, on the target's own clock, with the link excluded."""
    content: bytes


class Returned(NamedTuple):
    value: np.ndarray | None
    """An int, a float or a list of numbers."""
    contents: list[bytes]


class Sink(NamedTuple):
    """`maker(*arguments)` is an object of the module whose `method` takes a signal's pieces."""

    maker: str
    arguments: tuple[int | str, ...]
    method: str
    results: tuple[Span, ...]
    """What to read after a piece for which it returns something."""
    rewind: Callable[[int], int]
    """From which row a new object has to be fed, to be at this row as the old one was."""


class Fed(NamedTuple):
    microseconds: float
    value: np.ndarray | None
    content: bytes


Step = tuple[Call, Sequence[Span]]
"""A call, and what to read after it."""


class Target(ABC):
    """A connected target. Every method ends within a deadline or raises `DeviceError`.

    An input is an int8, int16 or float32 array, which the program gets as an `array` of that type.
    """

    info: TargetInfo

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.program: Program | None = None

    @property
    def retries(self) -> int:
        """Exchanges that had to be repeated on the link."""
        return 0

    @abstractmethod
    def load(self, program: Program, progress: Progress = silent) -> None:
        """Make `program` the one that is called, in place of any earlier one."""

    @abstractmethod
    def stream(self, inputs: np.ndarray, calls: Sequence[Call], result: Span) -> Iterator[Timed]:
        """For each of the `inputs` in turn: make the calls, and read `result`, which is small."""

    @abstractmethod
    def walk(self, data: np.ndarray, steps: Sequence[Step]) -> Iterator[Returned]:
        """On one input, yield what each step gives before the next one starts."""

    def feed(self, sink: Sink, signal: np.ndarray, ends: np.ndarray) -> Iterator[Fed]:
        """Yield what a new `sink` makes of each piece of the rows of `signal`. The pieces stop at `ends`."""
        raise InputError(f"An object of a module needs Python, which {self.info.title} does not run.")

    @abstractmethod
    def inspect(self) -> Inspection:
        """Look at the loaded program's buffers."""

    @abstractmethod
    def execute(self, source: str) -> str:
        """Run a snippet of MicroPython and return what it printed. Its variables stay for the next."""

    def upload(
        self, path: PathLike, timeout: float = CALL_SECONDS, *, on_error: "OnError" = lambda error: None
    ) -> "Uploaded":
        """Import a user's MicroPython file, and give its functions. A call has `timeout` seconds to end.

        `on_error` sees each error of the upload or of a call before it is raised.
        """
        # Most connections never need these, and they bring the whole cycle model with them.
        from hil.targets.uploaded import Uploaded, reported
        from hil.targets.user_source import UserSource

        __tracebackhide__ = True
        if not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
            raise InputError(f"upload's timeout must be a positive number of seconds, not {timeout!r}.")
        return Uploaded(reported(lambda: self._importer(UserSource(path), timeout), on_error), on_error)

    @abstractmethod
    def _importer(self, source: "UserSource", seconds: float) -> "Importer":
        """Import the module."""

    def unload(self) -> None:
        """Forget the program, and the variables of `execute`."""
        self.program = None

    @abstractmethod
    def close(self) -> None:
        """Leave the device as it was found."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def _loaded(self) -> Program:
        if self.program is None:
            raise InputError("Nothing is loaded on the target. Call load() first.")
        return self.program

    def _flat(self, inputs: np.ndarray) -> np.ndarray:
        """A copy with one row an input."""
        rows = inputs.reshape(len(inputs), np.prod(inputs.shape[1:], dtype=int)).copy()
        most = self._loaded.input_bytes
        if rows.dtype.char not in "bhf" or rows.shape[1] * rows.itemsize > most:
            raise InputError(
                f"An input is at most {most:,} bytes of int8, int16 or float32, "
                f"not {rows.shape[1]:,} of {rows.dtype}."
            )
        return rows

    def _check_still_loaded(self, program: Program) -> None:
        if self.program is not program:
            raise InputError("Another program was loaded while results were being read. Read them all first.")
