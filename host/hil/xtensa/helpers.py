"""A stand-in for the parts of MicroPython that viper code calls.

The module's bytecode is not run: the caller supplies the globals that it would have made.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from hil.xtensa import abi
from hil.xtensa.abi import Helper, small_int
from hil.xtensa.isa import WORD
from hil.xtensa.machine import Cost, Frame, Machine
from hil.xtensa.memory import Buffer, Fault, Memory, Unmodelled
from hil.xtensa.mpy import Constant, ConstantKind, read_module

# These are estimates from the helpers' C source, not measurements.
PYTHON_CALL = Cost(350, 500)
"""Bytecode that loads a function and its arguments, calls it and drops the result."""
HELPER_COSTS = {
    Helper.FROM_OBJECT: Cost(20, 35),
    Helper.TO_OBJECT: Cost(20, 35),
    Helper.SWAP_GLOBALS: Cost(35, 55),
    Helper.LOAD_GLOBAL: Cost(55, 85),
    Helper.STORE_GLOBAL: Cost(55, 85),
    Helper.SUBSCRIPT: Cost(90, 140),
    Helper.IS_TRUE: Cost(8, 15),
    Helper.UNARY_OP: Cost(15, 25),
    Helper.NEW_TUPLE: Cost(200, 300),
    Helper.BINARY_OP: Cost(15, 25),
    Helper.CALL: Cost(55, 90),
    Helper.NLR_PUSH: Cost(25, 40),
    Helper.NLR_POP: Cost(20, 35),
    Helper.FLOOR_DIVIDE: Cost(10, 20),
    Helper.MODULO: Cost(10, 20),
    Helper.SETJMP: Cost(120, 250),
    Helper.GET_BUFFER: Cost(55, 85),
    Helper.LOAD_ATTRIBUTE: Cost(85, 130),
    # Its instructions were counted on stock 1.28, and are taken at 1.4 cycles each.
    Helper.NEW_FLOAT: Cost(225, 315),
}
BUILT_IN_LOOKUP = Cost(70, 100)
"""What `LOAD_GLOBAL` adds for a name that is not the module's own."""
BUILT_IN_CALL = Cost(35, 55)

_HELPER_BASE = 0x4200_0000
MOST_ARGUMENTS = 64
_IS = 7
_OWN_NAMES = 1000
"""Numbers for the module's own names start here, past the built-in ones."""


class Raised(Fault):
    """The code raised a Python exception."""


@dataclass(frozen=True)
class Array:
    buffer: Buffer
    typecode: str

    def __len__(self) -> int:
        return self.buffer.size // struct.calcsize(self.typecode)


@dataclass(frozen=True)
class _Function:
    address: int


class Firmware:
    """Objects are 32-bit words, as on the chip."""

    def __init__(
        self,
        mpy: bytes,
        function_names: Sequence[str],
        data_bytes: int,
        arrays: int = 0,
        *,
        sparse: bool = False,
    ) -> None:
        """Load a module, and leave room for `data_bytes` in that many arrays and a few more."""
        module = read_module(mpy)
        tables = 4 * (len(module.names) + len(module.constants))
        self.memory = Memory(data_bytes + tables, buffers=len(function_names) + arrays + 32, sparse=sparse)
        self.machine = Machine(self.memory)
        self._objects: dict[int, object] = {}
        numbers = [name if isinstance(name, int) else _OWN_NAMES + at for at, name in enumerate(module.names)]
        self._names = dict(zip(numbers, map(str, module.names), strict=True))
        self._names |= {number: name for name, number in abi.BUILT_IN_NAMES.items()}
        self._arguments = self.memory.allocate("the arguments", bytes(4 * MOST_ARGUMENTS), writable=False)
        self._in_module = False
        self.none, self._false, self._true = (self.new(name) for name in ("None", "False", "True"))

        entries = [_HELPER_BASE + 4 * index for index in range(abi.TABLE_ENTRIES)]
        self.machine.helpers = {address: partial(self._help, index) for index, address in enumerate(entries)}
        table = self._words("the function table", self.none, self._false, self._true, *entries[3:])
        constants = [
            table if each.kind is ConstantKind.FUNCTION_TABLE else self._constant(each)
            for each in module.constants
        ]
        packed = struct.pack(f"<{len(numbers)}H", *numbers)
        names = self.memory.allocate("the name table", packed, writable=False).address
        context = self._words(
            "the module", 0, self.new("globals"), names, self._words("the constants", *constants)
        )

        self.globals = {"array": self.new("array")}
        for name, function in zip(function_names, module.functions, strict=True):
            self.globals[name] = self._words(f"the function {name}", 0, context)
            code = bytearray(function.code)
            if function.relocated:
                struct.pack_into("<I", code, 4, table + int.from_bytes(code[4:8], "little"))
            self._objects[self.globals[name]] = _Function(self.memory.add_code(name, bytes(code)).address)
        self.built_in = {
            "id": self.new(self._box),
            "len": self.new(self._length),
            "type": self.new(self._type),
            **{name: self.new(partial(self._exception, name)) for name in ("TypeError", "ValueError")},
        }

    def new(self, value: object) -> int:
        """An object whose insides native code has no business reading. A Python callable can be called,
        and a dict holds an instance's attributes.
        """
        word = 0x3C00_0000 + 16 * len(self._objects)
        self._objects[word] = value
        return word

    def array(self, buffer: Buffer, typecode: str = "B") -> int:
        """An array over `buffer`, or with typecode B a memoryview."""
        array = Array(buffer, typecode)
        word = self._words(f"the head of {buffer.name}", 0, ord(typecode), len(array), buffer.address)
        self._objects[word] = array
        return word

    def call_from_python(self, function: int, *arguments: int, cycle_limit: int) -> int:
        """Call as another module's bytecode would. `machine.cost` then holds the whole cost."""
        self.machine.restart(cycle_limit)
        self.machine.charge(PYTHON_CALL)
        self._in_module = False
        return self.call(function, *arguments)

    def call(self, function: int, *arguments: int) -> int:
        callee = self._objects.get(function)
        if callable(callee):
            return callee(*arguments)
        if not isinstance(callee, _Function):
            raise Fault(f"a call of {self._describe(function)}, which is no function")
        # Native code reads all of its arguments before it calls another function, so one buffer serves.
        struct.pack_into(f"<{len(arguments)}I", self.memory.view(self._arguments), 0, *arguments)
        return self.machine.call(callee.address, function, len(arguments), 0, self._arguments.address)

    def integer(self, word: int) -> int:
        value = signed_word(word) >> 1 if word & 1 else self._objects.get(word)
        if not isinstance(value, int):
            raise Raised(f"TypeError: can't convert {self._describe(word)} to int")
        return value

    def number(self, word: int) -> int | float:
        value = self._objects.get(word)
        return value if isinstance(value, float) else self.integer(word)

    def _constant(self, constant: Constant) -> int:
        return self.new(constant.data.decode(errors="replace"))

    def _words(self, name: str, *words: int) -> int:
        return self.memory.allocate(name, struct.pack(f"<{len(words)}I", *words), writable=False).address

    def _describe(self, word: int) -> str:
        value = self._objects.get(word)
        return (
            value.buffer.name if isinstance(value, Array) else value if isinstance(value, str) else hex(word)
        )

    def _box(self, value: int) -> int:
        return small_int(value) if -(1 << 30) <= value < 1 << 30 else self.new(value)

    def _length(self, word: int) -> int:
        array = self._objects.get(word)
        if not isinstance(array, Array):
            raise Raised(f"TypeError: {self._describe(word)} has no len()")
        return small_int(len(array))

    def _type(self, word: int) -> int:
        array = self._objects.get(word)
        return self.globals["array"] if isinstance(array, Array) and array.typecode != "B" else self.none

    def _exception(self, name: str, message: int) -> int:
        return self.new(f"{name}: {self._describe(message)}")

    def _help(self, index: int, frame: Frame) -> int:
        if index in HELPER_COSTS:
            self.machine.charge(HELPER_COSTS[Helper(index)])
        first, second, third = frame[10:13]
        match index:
            case Helper.FROM_OBJECT:
                return self._from_object(first, second & 15)
            case Helper.TO_OBJECT:
                return self._to_object(first, second & 15)
            case Helper.SWAP_GLOBALS:
                # Only the outermost call swaps, and so only it sets up an exception handler.
                outermost, self._in_module = not self._in_module, True
                return self.none if outermost else 0
            case Helper.LOAD_GLOBAL:
                return self._load_global(first)
            case Helper.LOAD_ATTRIBUTE if isinstance(attributes := self._objects.get(first), dict):
                return attributes[self._names[second]]
            case Helper.IS_TRUE if first & 1 or first in (self.none, self._false, self._true):
                return first not in (self.none, self._false, small_int(0))
            case Helper.BINARY_OP if first == _IS:
                return self._true if second == third else self._false
            case Helper.CALL if second <= MOST_ARGUMENTS:
                if first in self.built_in.values():
                    self.machine.charge(BUILT_IN_CALL)
                return self.call(first, *frame[self.machine.slots(frame, third, second)])
            case Helper.NLR_PUSH | Helper.NLR_POP | Helper.SETJMP:
                return 0
            case Helper.RAISE:
                raise Raised(self._describe(first))
            case Helper.CHECK_ARGUMENTS:
                if second or not third >> 17 <= first <= third >> 1 & 0xFFFF:
                    raise Raised(f"TypeError: function takes {third >> 17} positional arguments")
                return 0
            case Helper.FLOOR_DIVIDE | Helper.MODULO:
                if not second:
                    raise Fault("a division by zero")
                dividend, divisor = signed_word(first), signed_word(second)
                return dividend % divisor if index == Helper.MODULO else _floor_divide(dividend, divisor)
            case Helper.NEW_STR:
                words = frame[self.machine.slots(frame, first, -(-second // 4))]
                return self.new(struct.pack(f"<{len(words)}I", *words)[:second].decode())
            case Helper.NEW_FLOAT:
                return self.new(*struct.unpack("<f", struct.pack("<I", first)))
            case Helper.GET_BUFFER:
                return self._get_buffer(first, frame, self.machine.slots(frame, second, 3), third)
        raise Unmodelled(f"a call of the firmware's helper {index} in a way that is not modelled")

    def _from_object(self, word: int, kind: int) -> int:
        if kind == abi.OBJECT:
            return word
        if kind == abi.BOOL:
            return word not in (self.none, self._false, small_int(0))
        if kind > abi.UINT:
            self.machine.charge(HELPER_COSTS[Helper.GET_BUFFER])
            if isinstance(array := self._objects.get(word), Array):
                return array.buffer.address
        return self.integer(word)

    def _to_object(self, value: int, kind: int) -> int:
        if kind == abi.OBJECT:
            return value
        if kind == abi.BOOL:
            return self._true if value else self._false
        return self._box(signed_word(value) if kind == abi.INT else value)

    def _load_global(self, number: int) -> int:
        name = self._names.get(number, str(number))
        if name in self.built_in:
            self.machine.charge(BUILT_IN_LOOKUP)
            return self.built_in[name]
        if name not in self.globals:
            # Its value came from bytecode. It can be passed on, and any other use faults.
            self.globals[name] = self.new(f"the global {name}")
        return self.globals[name]

    def _get_buffer(self, word: int, frame: Frame, result: slice, flags: int) -> bool:
        array = self._objects.get(word)
        if isinstance(array, Array) and (array.buffer.writable or not flags & abi.BUFFER_WRITE):
            frame[result] = array.buffer.address, array.buffer.size, ord(array.typecode)
            return True
        return False


def _floor_divide(dividend: int, divisor: int) -> int:
    """The firmware moves the dividend so that C's division rounds down, and that can overflow."""
    if (dividend < 0) != (divisor < 0):
        dividend = signed_word(dividend - divisor + (1 if divisor > 0 else -1))
    return abs(dividend) // abs(divisor) * (1 if (dividend < 0) == (divisor < 0) else -1)


def signed_word(word: int) -> int:
    return (word + (1 << 31) & WORD) - (1 << 31)
