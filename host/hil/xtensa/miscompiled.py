"""Finds, in a viper function's machine code, the places where a compiler gets it wrong."""

from collections.abc import Callable, Iterator
from enum import Enum
from typing import NamedTuple

from hil.xtensa.abi import Helper
from hil.xtensa.instruction_table import decode
from hil.xtensa.isa import STACK_POINTER, Flow, Instruction

_NAME_TABLE, _FUNCTION_TABLE, _RESULT = 6, 7, 10
_LOCAL_REGISTERS = (4, 5)
_LARGEST_FRAME = 32 + 4 * 256
"""The register windows' part, and the words that an offset of 8 bits reaches."""
_CALL0 = 5


class Flaw(Enum):
    """Each value says what goes wrong, and how to avoid it."""

    FAR_STORE = (
        "mpy-cross gets a store at a constant index above 255 or below 0 wrong for the ESP32-S3: it "
        "overwrites the register through which the function goes on to find a global or an attribute. "
        "Put the index in a variable, as in `i = 300` and then `p[i] = value`."
    )
    FAR_LOAD = (
        "mpy-cross gets a load at a constant index above 255 or below 0 wrong for the ESP32-S3: it loses "
        "the pointer, and reads from another address. "
        "Put the index in a variable, as in `i = 300` and then `p[i]`."
    )
    MANY_LOCALS = (
        "the function has more local variables than mpy-cross can address on the ESP32-S3, so they overwrite "
        "each other and its return address. Keep under 230, by using an array or splitting the function."
    )
    NEGATION = (
        "in MicroPython before 1.29, `-x` and `~x` also change `x`, which this function goes on to use. "
        "The code under test is right, but an older board that compiles the .py itself gets it wrong. "
        "Write `0 - x` and `x ^ -1`."
    )
    FAR_STORE_FROM_SOURCE = (
        "from MicroPython 1.26, a store at a constant index above 255 or below 0 overwrites a register. "
        "The code under test does not need it, but a board that compiles the .py itself keeps the function's "
        "third variable there. Put the index in a variable, as in `i = 300` and then `p[i] = value`."
    )

    @property
    def in_this_code(self) -> bool:
        """False if it takes the firmware's own compiler to go wrong."""
        return self not in (Flaw.NEGATION, Flaw.FAR_STORE_FROM_SOURCE)


class Finding(NamedTuple):
    flaw: Flaw
    offset: int


class _Place(NamedTuple):
    """A register, or a word of the stack frame."""

    on_stack: bool
    number: int


class Listing:
    """A function's instructions, by offset. None stands for one that the table lacks."""

    def __init__(self, code: bytes) -> None:
        self._code = code
        self._instructions: dict[int, Instruction | None] = {}
        self._after: dict[int, int] = {}
        first = decode(code, 0)
        # A function with literals starts with a jump over them.
        offset = first.target(0) if first and first.op.flow is Flow.JUMP else 0
        while offset < len(code):
            instruction = self._instructions[offset] = decode(code, offset)
            size = instruction.op.size if instruction else 3
            # A `try` learns its own address by a call0 to the next word boundary.
            padding = (5 - offset) & 3 if code[offset] & 15 == _CALL0 else 0
            self._after[offset] = offset + size + padding
            offset = self._after[offset]

    def literals(self) -> Iterator[tuple[int, int]]:
        """The offset and the value of each load of a literal."""
        for offset, instruction in self._known():
            if instruction.op.name == "l32r":
                start = instruction.target(offset)
                yield offset, int.from_bytes(self._code[start : start + 4], "little")

    def findings(self, variables: int = 0, parameters: int = 0) -> Iterator[Finding]:
        """The function has so many `variables`, its `parameters` among them."""
        known = list(self._known())
        if known[0][1].values["i"] > _LARGEST_FRAME:
            yield Finding(Flaw.MANY_LOCALS, known[0][0])
            return
        kept = self._kept_in_registers(variables, parameters)
        for (_, before), (offset, this), (_, after) in zip(known, known[1:], known[2:], strict=False):
            if _is(this, "add.n", r=_RESULT, s=_RESULT, t=_RESULT) and after.op.access:
                yield Finding(Flaw.FAR_LOAD, offset)
            elif _is(this, "add.n", r=_NAME_TABLE):
                if self._reaches(offset, _looks_up_a_name, lambda _: False):
                    yield Finding(Flaw.FAR_STORE, offset)
                elif kept[2:] and self._is_read(kept[2], offset):
                    yield Finding(Flaw.FAR_STORE_FROM_SOURCE, offset)
            elif _is(this, "neg") or (_is(this, "movi.n", i=-1) and _is(after, "xor", r=_RESULT, s=_RESULT)):
                source = _copied_to_result(before)
                if source and source in kept and self._is_read(source, offset):
                    yield Finding(Flaw.NEGATION, offset)

    def _known(self) -> Iterator[tuple[int, Instruction]]:
        return ((offset, each) for offset, each in self._instructions.items() if each)

    def _kept_in_registers(self, variables: int, parameters: int) -> list[_Place]:
        """Where this code has the first three variables, which the firmware's compiler keeps in registers."""
        if None in self._instructions.values():
            return []  # A function with a `try` keeps none there.
        places = [_Place(False, each) for each in _LOCAL_REGISTERS]
        slots = sorted({slot for _, each in self._known() for slot in _slot(each, store=True)}, reverse=True)
        # Variables lie from the frame's top down. The second has a word there only among three parameters.
        return (places + slots[parameters > 2 :])[: min(variables, 3)]

    def _is_read(self, place: _Place, offset: int) -> bool:
        """Whether the value that `place` has at `offset` can still be used."""
        return self._reaches(offset, lambda each: place in _read(each), lambda each: place in _written(each))

    def _reaches(
        self, start: int, wanted: Callable[[Instruction], bool], blocks: Callable[[Instruction], bool]
    ) -> bool:
        waiting, seen = [self._after[start]], set()
        while waiting:
            offset = waiting.pop()
            if offset in seen or offset not in self._instructions:
                continue
            seen.add(offset)
            instruction = self._instructions[offset]
            if instruction and wanted(instruction):
                return True
            if instruction and (blocks(instruction) or self._raises(offset)):
                continue
            flow = instruction.op.flow if instruction else Flow.NEXT
            if instruction and flow in (Flow.BRANCH, Flow.JUMP):
                waiting.append(instruction.target(offset))
            if flow not in (Flow.JUMP, Flow.RETURN):
                waiting.append(self._after[offset])
        return False

    def _raises(self, offset: int) -> bool:
        instruction = self._instructions[offset]
        return instruction is not None and _is(instruction, "l32i", s=_FUNCTION_TABLE, i=4 * Helper.RAISE)


def _is(instruction: Instruction, name: str, **operands: int) -> bool:
    return instruction.op.name == name and operands.items() <= instruction.values.items()


def _looks_up_a_name(instruction: Instruction) -> bool:
    access = instruction.op.access
    return bool(access and not access.store and instruction.values["s"] == _NAME_TABLE)


def _slot(instruction: Instruction, store: bool) -> set[_Place]:
    access = instruction.op.access
    on_stack = access and access.store == store and instruction.values["s"] == STACK_POINTER
    return {_Place(True, instruction.values["i"])} if on_stack else set()


def _read(instruction: Instruction) -> set[_Place]:
    registers = [instruction.values[name] for name in instruction.op.reads if name in instruction.values]
    return {_Place(False, each) for each in registers} | _slot(instruction, store=False)


def _written(instruction: Instruction) -> set[_Place]:
    registers = [instruction.values[name] for name in instruction.op.result if name in instruction.values]
    return {_Place(False, each) for each in registers} | _slot(instruction, store=True)


def _copied_to_result(instruction: Instruction) -> _Place | None:
    if _is(instruction, "mov.n", t=_RESULT):
        return _Place(False, instruction.values["s"])
    return min(_slot(instruction, store=False), default=None)
