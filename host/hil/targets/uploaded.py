"""A user's own module on a target, and its functions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from statistics import median
from typing import Any, NamedTuple, TypeVar

from hil.errors import DeviceError, HilError, InputError
from hil.targets.info import Basis
from hil.targets.operands import Binding, Operand, Request
from hil.targets.user_source import UserSource

T = TypeVar("T")
OnError = Callable[[HilError], object]


class KernelError(DeviceError):
    """The user's code raised an exception or left its arrays. The target can be used again."""


class Unsupported(InputError):
    """This target can't tell what the code would do on a board. In pytest that skips the test."""


class Outcome(NamedTuple):
    value: object
    changed: dict[Operand, bytes]
    printed: str = ""


class Latency(NamedTuple):
    """How long a call from MicroPython takes, without the link."""

    basis: Basis
    repeats: tuple[float, ...]
    """Microseconds."""
    mhz: int | None

    @property
    def microseconds(self) -> float:
        return median(self.repeats)

    @property
    def cycles(self) -> int | None:
        return round(self.microseconds * self.mhz) if self.mhz else None

    @property
    def method(self) -> str:
        count = f"median of {len(self.repeats)} calls" if len(self.repeats) > 1 else "one call"
        return f"{count}, {self.cycles:,} cycles at {self.mhz} MHz" if self.mhz else count

    def at_clock(self, mhz: int | None) -> "Latency":
        """A modelled time at another clock. Any other is as it was taken."""
        if self.basis != "modelled" or not (mhz and self.mhz):
            return self
        return Latency(self.basis, tuple(each * self.mhz / mhz for each in self.repeats), mhz)

    def __str__(self) -> str:
        return f"{self.microseconds:,.1f} us, {self.basis} ({self.method})"


class Importer(ABC):
    """A target's side of an uploaded module. Each call has `seconds` to end."""

    def __init__(self, source: UserSource, seconds: float) -> None:
        self.source, self.seconds = source, seconds

    @abstractmethod
    def call(self, request: Request) -> Outcome: ...

    @abstractmethod
    def time(self, request: Request) -> Latency:
        """On the target's own clock. This leaves the module's variables as they were."""

    def time_for_chip(self, request: Request) -> Latency:
        """Measured on a board, and otherwise modelled."""
        return self.time(request)

    def about(self, function: str, message: str) -> str:
        """`message`, placed at the function's `def`."""
        node = self.source.functions.get(function)
        return self.source.at(node.lineno if node else None, message, function)

    def endless(self, function: str, remedy: str = "") -> str:
        return self.about(
            function,
            f"it had not ended after {self.seconds:g} s. Look for an endless loop, or give upload() "
            f"a longer timeout.{remedy}",
        )


def read_only(name: str) -> str:
    return f"it wrote to {name}, which is read-only. If it should, use a bytearray or a writable array."


def reported(work: Callable[[], T], on_error: OnError) -> T:
    """An error's message has its place in the user's code, which hil's own frames would bury."""
    __tracebackhide__ = True
    try:
        return work()
    except HilError as error:
        on_error(error)
        raise error.with_traceback(None) from None


class Kernel:
    """A function on the target. Arrays that it writes to are written back, and its result is returned."""

    def __init__(self, name: str, importer: Importer, on_error: OnError) -> None:
        self.__name__, self._importer, self._on_error = name, importer, on_error
        self.printed = ""
        """What the latest call printed."""

    def __repr__(self) -> str:
        return f"<{self.__name__} of {self._importer.source.name}>"

    def __call__(self, *arguments: object, **keywords: object) -> Any:
        __tracebackhide__ = True
        if keywords:
            raise InputError(f"Pass {', '.join(keywords)} to {self.__name__} by position, as viper needs it.")
        return reported(lambda: self._call(self._bind(arguments)), self._on_error)

    def latency(self, *arguments: object, for_chip: bool = False) -> Latency:
        """Time a call, which changes no array. With `for_chip`, the simulator's time is modelled."""
        __tracebackhide__ = True
        time = self._importer.time_for_chip if for_chip else self._importer.time
        return reported(lambda: time(self._bind(arguments).request), self._on_error)

    def _call(self, binding: Binding) -> object:
        value, changed, self.printed = self._importer.call(binding.request)
        binding.write_back(changed)
        return value

    def _bind(self, arguments: tuple[object, ...]) -> Binding:
        return Binding(self.__name__, self._importer.source.functions.get(self.__name__), arguments)


class Uploaded:
    """Has each of the module's functions as an attribute."""

    def __init__(self, importer: Importer, on_error: OnError) -> None:
        self.__source = importer.source
        vars(self).update({name: Kernel(name, importer, on_error) for name in importer.source.functions})

    def __repr__(self) -> str:
        return f"<{self.__source.name} with {', '.join(self.__source.functions) or 'no function'}>"

    def __getattr__(self, name: str) -> Kernel:
        if name.startswith(("__", "_Uploaded")):
            raise AttributeError(name)
        defined = ", ".join(self.__source.functions) or "none"
        raise AttributeError(f"{self.__source.name} defines no function {name}. It has: {defined}.")
