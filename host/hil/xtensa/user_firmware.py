"""The stand-in for MicroPython, for code that hil did not write.

It knows the values of the objects that such code handles, and answers `Unmodelled` for all the rest.
"""

import builtins
import operator
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from hil.xtensa import abi
from hil.xtensa.abi import Helper
from hil.xtensa.helpers import BUILT_IN_LOOKUP, HELPER_COSTS, Array, Firmware, Raised, signed_word
from hil.xtensa.machine import Frame
from hil.xtensa.memory import Buffer, Fault, Unmodelled
from hil.xtensa.mpy import Constant, ConstantKind

BYTES_LITERAL = "a bytes literal"
_LOAD = 4
"""What `SUBSCRIPT` gets in place of a value to store."""
_COMPARISONS = operator.lt, operator.gt, operator.eq, operator.le, operator.ge, operator.ne
_ARITHMETIC = (
    *(operator.or_, operator.xor, operator.and_, operator.lshift, operator.rshift),
    *(operator.add, operator.sub, operator.mul, None, operator.floordiv, None, operator.mod),
)
_BINARY: dict[int, Any] = {
    **dict(enumerate(_COMPARISONS)),
    **dict(enumerate(_ARITHMETIC, 9)),  # As in `a += b`.
    **dict(enumerate(_ARITHMETIC, 22)),
}
_UNARY: dict[int, Any] = dict(enumerate((operator.pos, operator.neg, operator.invert, operator.not_)))
_IS = 7
_LONGEST_BITS = 4096
_EXCEPTIONS = (
    *("ArithmeticError", "AssertionError", "Exception", "IndexError", "KeyError", "NotImplementedError"),
    *("OverflowError", "RuntimeError", "TypeError", "ValueError", "ZeroDivisionError"),
)
_DEEDS = {
    9: "reads an attribute",
    10: "calls a method",
    14: "sets an attribute",
    20: "makes a list",
    21: "makes a dict",
    26: "defines a function",
    30: "loops over an object",
    35: "imports a module",
    38: "takes a slice",
    39: "unpacks a sequence",
}
"""What code is doing when it calls one of the helpers that are not modelled."""


@dataclass(frozen=True)
class Unknown:
    """An object that can be passed on, and no more."""

    what: str


@dataclass(frozen=True)
class Viper:
    """One of the module's top-level viper functions."""

    index: int


@dataclass(frozen=True)
class _Exception:
    name: str
    message: str = ""


class UserFirmware(Firmware):
    """`variables` are the module's globals: ints, strings, tuples, and `Array`, `Viper` or `Unknown`."""

    def __init__(
        self, mpy: bytes, functions: int, names: Mapping[int, str], data_bytes: int, arrays: int
    ) -> None:
        """`names` spells those that the module gives by their number in the firmware."""
        self._values: dict[int, object] = {}
        self._given: dict[int, int] = {}
        super().__init__(mpy, [str(index) for index in range(functions)], data_bytes, arrays, sparse=True)
        self._names |= names
        self.variables: dict[str, object] = {}
        self._values |= {self.none: None, self._false: False, self._true: True}
        self._values |= {self.globals[str(index)]: Viper(index) for index in range(functions)}
        self.built_in = {
            "len": self._callable("len", self._len),
            **{name: self._callable(name, partial(self._apply, name)) for name in ("abs", "min", "max")},
            **{name: self._callable(name, partial(self._new_exception, name)) for name in _EXCEPTIONS},
        }

    def place(self, name: str, content: bytes, typecode: str, *, writable: bool, margin: int) -> Array:
        array = Array(self.memory.allocate(name, content, writable=writable, margin=margin), typecode)
        self._given[id(array)] = word = self.array(array.buffer, typecode)
        self._values[word] = array
        return array

    def word(self, value: object) -> int:
        if value is None or isinstance(value, bool):
            return {None: self.none, False: self._false, True: self._true}[value]
        if isinstance(value, Viper):
            return self.globals[str(value.index)]
        if isinstance(value, int):
            return self._box(value)
        if id(value) not in self._given:
            self._given[id(value)] = self.new(value)
            self._values[self._given[id(value)]] = value
        return self._given[id(value)]

    def value(self, word: int) -> object:
        if word & 1:
            return signed_word(word) >> 1
        if word in self._values:
            return self._values[word]
        if isinstance(found := self._objects.get(word), int):
            return found
        raise Fault("a use of a variable that was given no value")

    def integer(self, word: int) -> int:
        value = self.value(word)
        if isinstance(value, int):
            return int(value)
        if value is None or isinstance(value, Array | tuple | list):
            raise Raised(f"TypeError: can't convert {_kind(value)} to int")
        raise _unmodelled(value)

    def call(self, function: int, *arguments: int) -> int:
        if function not in self.built_in.values() and not isinstance(callee := self.value(function), Viper):
            raise _unmodelled(callee, "calls")
        return super().call(function, *arguments)

    def _callable(self, name: str, function: Callable[..., object]) -> int:
        word = self.new(lambda *words: self.word(function(*map(self.value, words))))
        self._values[word] = named = _Exception(name) if name in _EXCEPTIONS else Unknown(f"{name}()")
        self._given[id(named)] = word
        return word

    def _constant(self, constant: Constant) -> int:
        value = _literal(constant)
        if isinstance(value, bytes):
            return self.word(self.place(BYTES_LITERAL, value, "B", writable=False, margin=0))
        word = self.new(value)
        self._values[word] = value
        return word

    def _len(self, *values: object) -> int:
        match values:
            case [Array() | tuple() | list() as sized]:
                return len(sized)
            case [int() | None]:
                raise Raised(f"TypeError: object of type '{_kind(values[0])}' has no len()")
        raise Unmodelled("calls len() on something other than an array")

    def _apply(self, name: str, *values: object) -> object:
        if (len(values) == 1) != (name == "abs") or not values:
            raise Unmodelled(f"calls {name}() on something other than ints")
        return _on_ints(getattr(builtins, name), *values)

    def _new_exception(self, name: str, *values: object) -> _Exception:
        if len(values) > 1 or not all(isinstance(each, str | int) for each in values):
            raise Unmodelled(f"gives {name} something other than a message")
        return _Exception(name, "".join(map(str, values)))

    def _from_object(self, word: int, kind: int) -> int:
        return self._is_true(word) if kind == abi.BOOL else super()._from_object(word, kind)

    def _is_true(self, word: int) -> bool:
        value = self.value(word)
        if value is None or isinstance(value, int | str | tuple | list | Array):
            return bool(value)
        raise _unmodelled(value)

    def _load_global(self, number: int) -> int:
        name = self._names[number]
        if name in self.variables:
            return self.word(self.variables[name])
        self.machine.charge(BUILT_IN_LOOKUP)
        if name in self.built_in:
            return self.built_in[name]
        return self.word(Unknown(f"{name}, which is MicroPython's own or not defined"))

    def _subscript(self, base: object, index: object, stored: int) -> int:
        if not isinstance(base, Array | tuple | list):
            raise _unmodelled(base, "indexes")
        if not isinstance(index, int):
            raise _unmodelled(index)
        if not -len(base) <= index < len(base):
            raise Raised(f"IndexError: index {index} is outside {_kind(base)}, which has {len(base)} items")
        if isinstance(base, Array) and base.typecode != "f":
            return self._item(base.buffer, base.typecode, index % len(base), stored)
        if isinstance(base, Array) or stored != _LOAD:
            raise Unmodelled("computes with floats" if isinstance(base, Array) else "changes a list")
        return self.word(base[index])

    def _item(self, buffer: Buffer, typecode: str, index: int, stored: int) -> int:
        items = self.memory.view(buffer).cast(typecode)  # type: ignore[call-overload]
        if stored == _LOAD:
            return self.word(items[index])
        if not buffer.writable:
            first = buffer.address + index * struct.calcsize(typecode)
            self.memory.refuse(first, first, store=True)
        try:
            items[index] = self.integer(stored)
        except ValueError:
            raise Unmodelled(f"stores an int that does not fit the items of {buffer.name}") from None
        return self.none

    def _help(self, index: int, frame: Frame) -> int:
        first, second, third = frame[10:13]
        value = self.value
        match index:
            case Helper.STORE_GLOBAL:
                self.variables[self._names[first]] = value(second)
                result = 0
            case Helper.SUBSCRIPT if third:
                result = self._subscript(value(first), value(second), third)
            case Helper.IS_TRUE:
                result = self._is_true(first)
            case Helper.UNARY_OP if first in _UNARY:
                result = self.word(_on_ints(_UNARY[first], value(second)))
            case Helper.BINARY_OP if first == _IS:
                result = self.word(_same(value(second), value(third)))
            case Helper.BINARY_OP:
                result = self.word(_on_ints(_BINARY.get(first), value(second), value(third)))
            case Helper.NEW_TUPLE:
                result = self.word(tuple(map(value, frame[self.machine.slots(frame, second, first)])))
            case Helper.RAISE:
                if not isinstance(error := value(first), _Exception):
                    raise _unmodelled(error, "raises")
                raise Raised(f"{error.name}: {error.message}".removesuffix(": "))
            case _ if index in _DEEDS:
                raise Unmodelled(_DEEDS[index])
            case _:
                return super()._help(index, frame)
        self.machine.charge(HELPER_COSTS[Helper(index)])
        return result


def _literal(constant: Constant) -> object:
    match constant.kind:
        case ConstantKind.NONE | ConstantKind.FALSE | ConstantKind.TRUE:
            return (None, False, True)[constant.kind - ConstantKind.NONE]
        case ConstantKind.INT:
            return int(constant.data)
        case ConstantKind.STR:
            return constant.data.decode(errors="replace")
        case ConstantKind.BYTES:
            return constant.data
        case ConstantKind.TUPLE:
            items = map(_literal, constant.items)
            return tuple(Unknown("bytes in a tuple") if isinstance(each, bytes) else each for each in items)
    return Unknown("a float")


def _kind(value: object) -> str:
    return value.buffer.name if isinstance(value, Array) else type(value).__name__


def _unmodelled(value: object, verb: str = "uses") -> Unmodelled:
    return Unmodelled(
        f"{verb} {value.what if isinstance(value, Unknown) else f'{_kind(value)} as an object'}"
    )


def _same(left: object, right: object) -> bool:
    for value in left, right:
        if isinstance(value, Unknown):
            raise _unmodelled(value)
    if not any(each is None or isinstance(each, bool | Array) for each in (left, right)):
        raise Unmodelled("compares objects with `is`")
    return left is right


def _on_ints(operation: Callable[..., Any] | None, *values: Any) -> object:
    for value in values:
        if not isinstance(value, int):
            raise _unmodelled(value)
    if operation is None:
        raise Unmodelled("uses `/`, `**` or `in`")
    if max(each.bit_length() for each in values) > _LONGEST_BITS or (
        operation is operator.lshift and values[1] > _LONGEST_BITS
    ):
        raise Unmodelled("computes with ints of thousands of bits")
    if operation in (operator.or_, operator.xor, operator.and_) and bool in map(type, values):
        raise Unmodelled("computes with bools as objects")
    try:
        return operation(*values)
    except ZeroDivisionError:
        raise Raised("ZeroDivisionError: divide by zero") from None
    except ValueError as error:
        raise Raised(f"ValueError: {error}") from None
