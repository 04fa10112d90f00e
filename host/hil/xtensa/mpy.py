"""Reads and rewrites MicroPython's .mpy container, version 6, as mpy-cross writes it for any architecture."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

_ARCH_FLAGS_FOLLOW = 0x40
_HAS_CHILDREN = 4
_RELOCATED = 0x10
_TABLE_RELOCATION = bytes([8 << 1 | 1, 1 << 1, 0xFF])
"""Add the function table's address to word 1 of the code; then the end of the list."""
_BYTECODE, _NATIVE, _VIPER, _ASSEMBLER = range(4)
_NUMBERS_AFTER_CODE = {_BYTECODE: 0, _NATIVE: 1, _VIPER: 1, _ASSEMBLER: 3}


class ConstantKind(IntEnum):
    FUNCTION_TABLE = 0
    NONE = 1
    FALSE = 2
    TRUE = 3
    ELLIPSIS = 4
    STR = 5
    BYTES = 6
    INT = 7
    FLOAT = 8
    COMPLEX = 9
    TUPLE = 10


class Constant(NamedTuple):
    kind: ConstantKind
    data: bytes = b""
    """Numbers are stored as text."""
    items: "tuple[Constant, ...]" = ()


class _Function(NamedTuple):
    kind: int
    code: bytes
    span: slice
    """Where it stands in the file, children aside."""
    relocated: bool
    """Whether the loader adds the function table's address to the code's second word."""
    children: "list[_Function]"


@dataclass(frozen=True)
class Module:
    names: list[str | int]
    """The qstr table. A name that every firmware has built in is stored as its number."""
    constants: list[Constant]
    functions: list[_Function]
    """The top-level viper functions, in order of definition."""
    viper_code: list[bytes]
    """That of every viper function, methods and inner functions too."""


class _Reader(io.BytesIO):
    def take(self, size: int) -> bytes:
        data = self.read(size)
        if len(data) < size:
            raise ValueError("the .mpy file is cut short")
        return data

    def number(self) -> int:
        value = 0
        while True:
            (byte,) = self.take(1)
            value = value << 7 | byte & 0x7F
            if byte < 0x80:
                return value

    def terminated(self, size: int) -> bytes:
        return self.take(size + 1)[:-1]

    def qstr(self) -> str | int:
        size, built_in = divmod(self.number(), 2)
        return size if built_in else self.terminated(size).decode()

    def constant(self) -> Constant:
        kind = ConstantKind(self.take(1)[0])
        if kind < ConstantKind.STR:
            return Constant(kind)
        size = self.number()
        if kind == ConstantKind.TUPLE:
            return Constant(kind, items=tuple(self.constant() for _ in range(size)))
        return Constant(kind, self.terminated(size) if kind <= ConstantKind.BYTES else self.take(size))

    def function(self) -> _Function:
        start = self.tell()
        head = self.number()
        kind, code = head & 3, self.take(head >> 3)
        numbers = [self.number() for _ in range(_NUMBERS_AFTER_CODE[kind])]
        relocated = kind == _VIPER and numbers != [0]
        if relocated and (numbers, self.take(len(_TABLE_RELOCATION))) != ([_RELOCATED], _TABLE_RELOCATION):
            raise ValueError("the .mpy file holds linked C code, which mpy-cross does not write")
        span = slice(start, self.tell())
        children = [self.function() for _ in range(self.number() if head & _HAS_CHILDREN else 0)]
        return _Function(kind, code, span, relocated, children)


def _encode_number(value: int) -> bytes:
    groups = [value >> shift & 0x7F for shift in range(0, max(value.bit_length(), 1), 7)]
    return bytes([group | 0x80 for group in reversed(groups[1:])] + groups[:1])


def read_module(mpy: bytes) -> Module:
    """Parse the container. Anything after its end is ignored, as MicroPython ignores it."""
    reader = _Reader(mpy)
    header = reader.take(4)
    if header[:2] != b"M\x06":
        raise ValueError("this is no .mpy file of version 6")
    if header[2] & _ARCH_FLAGS_FOLLOW:
        reader.number()
    name_count, constant_count = reader.number(), reader.number()
    names = [reader.qstr() for _ in range(name_count)]
    constants = [reader.constant() for _ in range(constant_count)]
    top = reader.function()
    return Module(
        names, constants, [child for child in top.children if child.kind == _VIPER], _viper_code(top)
    )


def _viper_code(function: _Function) -> list[bytes]:
    own = [function.code] if function.kind == _VIPER else []
    return own + [code for child in function.children for code in _viper_code(child)]


def native_functions(mpy: bytes) -> list[bytes]:
    """The machine code of the top-level viper functions, in order of definition."""
    return [function.code for function in read_module(mpy).functions]


def around_function(mpy: bytes) -> tuple[bytes, bytes]:
    """What stands before the length of the module's one viper function, and what stands after its code."""
    (function,) = read_module(mpy).functions
    return mpy[: function.span.start], _encode_number(0) + mpy[function.span.stop :]


def replace_functions(mpy: bytes, codes: Mapping[int, bytes]) -> bytes:
    """Give viper functions new bodies. The keys are indices into `native_functions(mpy)`.

    On loading, MicroPython adds the address of its function table to the second word of each body, just as it
    does for a module written in C.
    """
    functions = read_module(mpy).functions
    result = bytearray(mpy)
    for index, code in sorted(codes.items(), reverse=True):
        function = functions[index]
        if function.children:
            raise ValueError("a function with inner functions can't be replaced")
        head = _encode_number(len(code) << 3 | _VIPER)
        result[function.span] = head + code + bytes([_RELOCATED]) + _TABLE_RELOCATION
    return bytes(result)
