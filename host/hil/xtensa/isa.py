"""How the instruction table describes an instruction: its bits, its meaning and its cost."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

WORD = 0xFFFFFFFF
STACK_POINTER = 1
TICKS = 10
"""Costs are kept in tenths of a cycle, since some of the measured ones are not whole."""
STALL_CYCLES = 1
TAKEN_BRANCH_CYCLES = 2
"""On top of the cycle that a branch takes anyway."""


class Flow(Enum):
    NEXT = auto()
    BRANCH = auto()
    JUMP = auto()
    LOOP = auto()
    CALL = auto()
    ENTRY = auto()
    RETURN = auto()


@dataclass(frozen=True)
class Operand:
    """A field's bits index `values`; a signed field counts from the middle."""

    values: Sequence[int]
    signed: bool = False
    file: str = ""
    """`a`, `f` or `q` for a register."""
    relative: bool = False
    """Whether the value is a distance from the instruction's anchor."""

    def decode(self, bits: int) -> int:
        return self.values[bits ^ self.signed * len(self.values) // 2]

    def encode(self, value: int) -> int:
        return self.values.index(value) ^ self.signed * len(self.values) // 2


def unsigned(bits: int, step: int = 1, start: int = 0, relative: bool = False) -> Operand:
    return Operand(range(start, start + (step << bits), step), relative=relative)


def signed(bits: int, step: int = 1, start: int = 0, relative: bool = False) -> Operand:
    half = step << bits - 1
    return Operand(range(start - half, start + half, step), signed=True, relative=relative)


ADDRESS_REGISTER = Operand(range(16), file="a")
VECTOR_REGISTER = Operand(range(8), file="q")


class Access(NamedTuple):
    """A scalar load to, or store from, register `t` at the address `s + i`."""

    size: int
    store: bool = False


@dataclass(frozen=True, eq=False)
class Op:
    """One row of the table.

    `result` and `effect` are Python in which `{s}` stands for operand `s`. For a register that is any integer
    that is right modulo 2**32; `{s:u}` is its unsigned value and `{s:i}` its signed one.
    """

    name: str
    pattern: str
    """The bits, highest first. A letter is a bit of that operand."""
    operands: dict[str, Operand]
    """In the order of the assembly language."""
    result: dict[str, str] = field(default_factory=dict)
    """New values of address registers. A branch's condition is under `taken`."""
    effect: str = ""
    """A statement on the vector unit `v` or the floating-point one `f`, run before `result` is worked out."""
    access: Access | None = None
    flow: Flow = Flow.NEXT
    cycles: float = 1
    reads: tuple[str, ...] = ()
    """Operands and special registers that it needs in the execute stage."""
    late: tuple[str, ...] = ()
    """Those that it writes a stage later, so that the next instruction stalls if it reads one."""
    word_anchor: int | None = None
    """Relative operands count from `(address + word_anchor) & ~3`, or else from the address itself."""

    @cached_property
    def size(self) -> int:
        return len(self._bits) // 8

    @cached_property
    def ticks(self) -> int:
        return round(self.cycles * TICKS)

    @cached_property
    def mask(self) -> int:
        return sum(1 << place for place, bit in enumerate(self._bits) if bit in "01")

    @cached_property
    def match(self) -> int:
        return sum(1 << place for place, bit in enumerate(self._bits) if bit == "1")

    @cached_property
    def _bits(self) -> str:
        return self.pattern.replace(" ", "")[::-1]

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        """Where each operand's bits lie, lowest first. Those written in upper case are its highest."""
        return {
            name: [
                place
                for letter in (name, name.upper())
                for place, bit in enumerate(self._bits)
                if bit == letter
            ]
            for name in self.operands
        }

    def anchor(self, address: int) -> int:
        return address if self.word_anchor is None else address + self.word_anchor & ~3

    def encode(self, values: Sequence[int]) -> bytes:
        word = self.match
        for (name, operand), value in zip(self.operands.items(), values, strict=True):
            if value not in operand.values:
                raise ValueError(f"{self.name} can't take {value} as operand {name}")
            bits = operand.encode(value)
            word |= sum((bits >> index & 1) << place for index, place in enumerate(self._places[name]))
        return word.to_bytes(self.size, "little")

    def decode(self, word: int) -> "Instruction":
        values = {
            name: operand.decode(
                sum((word >> place & 1) << at for at, place in enumerate(self._places[name]))
            )
            for name, operand in self.operands.items()
        }
        return Instruction(self, values)


class Instruction:
    """A row of the table with its operands' values."""

    def __init__(self, op: Op, values: dict[str, int]) -> None:
        self.op = op
        self.values = values
        self.reads = self._registers(op.reads)
        self.late = self._registers(op.late)

    def _registers(self, names: tuple[str, ...]) -> frozenset[str]:
        operands = self.op.operands
        return frozenset(
            f"{operands[name].file}{self.values[name]}" if name in operands else name for name in names
        )

    def target(self, address: int) -> int:
        """What the relative operand, always `i`, points at when the instruction stands at `address`."""
        return self.op.anchor(address) + self.values["i"]

    def stalls(self, following: "Instruction") -> bool:
        return not self.late.isdisjoint(following.reads)

    def __str__(self) -> str:
        operands = (f"{operand.file}{self.values[name]}" for name, operand in self.op.operands.items())
        return f"{self.op.name} {', '.join(operands)}".strip()
