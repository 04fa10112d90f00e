"""The arguments of a call of a user's function, as a device takes them."""

import array
import ast
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from hil.errors import InputError
from hil.targets.scopes import is_viper, parameters
from hil.xtensa.helpers import signed_word

MOST_BYTES = 16 << 20
"""Of one call's arrays. No ESP32-S3 has more RAM."""
_TYPECODES = {
    "i1": "b",
    "u1": "B",
    "i2": "h",
    "u2": "H",
    "i4": "i",
    "u4": "I",
    "i8": "q",
    "u8": "Q",
    "f4": "f",
}
_POINTERS = "ptr", "ptr8", "ptr16", "ptr32"


@dataclass(frozen=True, eq=False)
class Operand:
    """An array, as its items in C order and little-endian."""

    name: str
    typecode: str
    content: bytes
    writable: bool

    def outside(self, start: int) -> str:
        """Words for an access from the byte at `start` that leaves the array."""
        size = array.array(self.typecode).itemsize
        first = start if start < 0 else max(start, len(self.content))
        count = len(self.content) // size
        return f"{self.name}[{first // size}], outside {self.name}, which has {count:,} items"


Argument = Operand | int | float | None


class Request(NamedTuple):
    function: str
    arguments: tuple[Argument, ...]

    @property
    def operands(self) -> list[Operand]:
        """An array that is passed twice is here once."""
        return list(dict.fromkeys(each for each in self.arguments if isinstance(each, Operand)))


class Binding:
    """Ties a `request` to the caller's own arrays."""

    def __init__(self, name: str, function: ast.FunctionDef | None, values: tuple[object, ...]) -> None:
        self._name = name
        self._arrays: dict[Operand, np.ndarray] = {}
        declared = parameters(function) if function else []
        viper = function is not None and is_viper(function)
        if viper and len(values) != len(declared):
            listed = ", ".join(each.arg for each in declared)
            raise InputError(
                f"{name}({listed}) takes {len(declared)} arguments, not {len(values)}. Viper has no defaults."
            )
        names = [each.arg for each in declared] + [
            f"argument {at + 1}" for at in range(len(declared), len(values))
        ]
        types = [ast.unparse(each.annotation) if viper and each.annotation else "" for each in declared]
        self.request = Request(name, tuple(map(self._argument, values, names, types + [""] * len(values))))

    def write_back(self, changed: dict[Operand, bytes]) -> None:
        for (one, first), (other, second) in combinations(self._arrays.items(), 2):
            if (one in changed or other in changed) and np.shares_memory(first, second):
                raise InputError(
                    f"{self._name} writes to {one.name} or {other.name}, which overlap here but are "
                    "two arrays on the device. Pass one array for both, with an offset, or pass a copy."
                )
        for operand, content in changed.items():
            own = self._arrays[operand]
            own[...] = np.frombuffer(content, own.dtype.newbyteorder("<")).reshape(own.shape)

    def _argument(self, value: object, name: str, declared: str) -> Argument:
        what = f"{self._name}: {name}"
        if isinstance(value, np.ndarray | bytes | bytearray | memoryview | array.array):
            if declared in ("int", "uint"):
                raise InputError(f"{what} is declared {declared}, and was given an array. Check their order.")
            return self._operand(
                value if isinstance(value, np.ndarray) else np.asarray(memoryview(value)), name
            )
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, list | tuple):
            raise InputError(
                f"{what} is a {type(value).__name__}, which does not say how wide its items are. "
                f"Pass an array, such as np.array({name}, np.int16)."
            )
        if not (value is None or isinstance(value, int | float)):
            raise InputError(f"{what} is a {type(value).__name__}. Pass a number, a NumPy array or bytes.")
        if declared in _POINTERS:
            raise InputError(f"{what} is declared {declared}, and was given {value!r}. Pass an array.")
        if declared not in ("int", "uint"):
            return value
        if not isinstance(value, int) or not -(1 << 31) <= value < 1 << 32:
            raise InputError(f"{what} is declared {declared}, and {value!r} is no int of 32 bits.")
        return signed_word(value) if declared == "int" else value % (1 << 32)

    def _operand(self, own: np.ndarray, name: str) -> Operand:
        typecode = _TYPECODES.get(f"{own.dtype.kind}{own.itemsize}")
        if typecode is None:
            raise InputError(
                f"{self._name}: {name} is an array of {own.dtype}, and a board takes integers and float32. "
                f"Convert it, as in {name}.astype(np.{'float32' if own.dtype.kind == 'f' else 'int8'})."
            )
        for operand, earlier in self._arrays.items():
            if earlier.__array_interface__ == own.__array_interface__:
                return operand
        if own.nbytes + sum(each.nbytes for each in self._arrays.values()) > MOST_BYTES:
            raise InputError(
                f"{self._name}: with {name}, the arrays take over {MOST_BYTES >> 20} MiB, more than a "
                "board has. Pass the data in parts."
            )
        content = own.astype(own.dtype.newbyteorder("<"), copy=False).tobytes()
        operand = Operand(name, typecode, content, own.flags.writeable)
        self._arrays[operand] = own
        return operand
