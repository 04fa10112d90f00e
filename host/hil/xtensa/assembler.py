"""A small assembler over the instruction table, for one function with the windowed calling convention."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from hil.xtensa.instruction_table import OPS
from hil.xtensa.isa import STACK_POINTER, TAKEN_BRANCH_CYCLES, WORD

_LOOP_BYTES = 256
BRANCH_BYTES = 2040
_NOP, _SHORT_NOP = ("nop",), ("mov.n", 2, 2)
_PADDING = {0: (), 1: (_NOP, _SHORT_NOP), 2: (_SHORT_NOP,), 3: (_NOP,)}
"""Instructions that move the address on by that much, modulo 4."""


class Label:
    """A place in the code, as the last operand of a branch."""


class Literal(NamedTuple):
    """A word in the function's pool, as the operand of `l32r`."""

    value: int


FUNCTION_TABLE = Literal(-1)
"""The first word of the pool, where MicroPython's loader puts the address of its function table."""

Line = tuple
"""An instruction: its name, then its operands in the order of the assembly language."""


@dataclass(frozen=True)
class Loop:
    count: int
    body: "tuple[Item, ...]"
    slot: int | None = None
    """The offset in the stack frame of the real count, from 1 up, of which `count` is then an estimate."""

    def counted_in(self, register: int) -> Line:
        return (
            constant(register, self.count)
            if self.slot is None
            else ("l32i", register, STACK_POINTER, self.slot)
        )


Item = Line | Label | Loop


def size(items: Sequence[Item]) -> int:
    """Bytes of code, or a few more where there are loops."""
    total = 0
    for item in items:
        if isinstance(item, Loop):
            total += size(item.body) + 14
        elif not isinstance(item, Label):
            total += OPS[item[0]].size
    return total


def cycles(items: Sequence[Item]) -> float:
    """The time that code without branches takes, stalls aside."""
    total = 0.0
    for item in items:
        if isinstance(item, Loop):
            each = 0 if _is_zero_overhead(item) else 2 + TAKEN_BRANCH_CYCLES
            total += (1 if each else 1 + OPS["loopnez"].cycles) + item.count * (cycles(item.body) + each)
        elif not isinstance(item, Label):
            total += OPS[item[0]].cycles
    return total


def _is_zero_overhead(loop: Loop) -> bool:
    """The hardware has one set of loop registers, and the end must lie within reach of the start."""
    simple = all(isinstance(item, tuple) and not isinstance(item[-1], Label) for item in loop.body)
    return simple and size(loop.body) <= _LOOP_BYTES


def _height(loop: Loop) -> int:
    """How many counters the loop needs, with those inside it."""
    inner = max((_height(item) for item in loop.body if isinstance(item, Loop)), default=0)
    return inner + (not _is_zero_overhead(loop))


def constant(register: int, value: int) -> Line:
    if value in OPS["movi"].operands["i"].values:
        return "movi", register, value
    return "l32r", register, Literal(value & WORD)


class Assembler:
    def __init__(self, scratch: int, counters: Sequence[int], unroll_bytes: int = 0) -> None:
        """Loops and `add` may overwrite `scratch`, and nested loops count in `counters`."""
        self.items: list[Item] = []
        self.unroll_bytes = unroll_bytes
        self._scratch = scratch
        self._counters = counters

    def __call__(self, name: str, *operands: int | Label | Literal) -> None:
        self.items.append((name, *operands))

    def place(self, label: Label) -> None:
        self.items.append(label)

    def constant(self, register: int, value: int) -> None:
        self.items.append(constant(register, value))

    def add(self, target: int, source: int, amount: int) -> None:
        self.items += self.addition(target, source, amount)

    def addition(self, target: int, source: int, amount: int) -> list[Line]:
        """The fewest instructions for `target = source + amount`."""
        low = (amount + 128 & 255) - 128
        high = amount - low
        if high not in OPS["addmi"].operands["i"].values:
            return [constant(self._scratch, amount), ("add.n", target, source, self._scratch)]
        lines: list[Line] = [("addmi", target, source, high)] if high else []
        if low or (not high and target != source):
            lines.append(("addi", target, target if high else source, low))
        return lines

    @contextmanager
    def repeat(self, count: int, slot: int | None = None) -> Iterator[None]:
        """Run the enclosed code `count` times: written out if that is short, and else in a loop."""
        outer, self.items = self.items, []
        yield
        body, self.items = self.items, outer
        if slot is None and (count <= 1 or count * size(body) <= self.unroll_bytes):
            outer += body * count
        else:
            outer.append(Loop(count, tuple(body), slot))

    def lowered(self) -> list[Item]:
        """The code with its loops written out, so that it keeps these counters inside another function."""
        return list(self._lower(self.items))

    def link(self) -> bytes:
        """Lay the function out as viper does: a jump, the literals, then the code."""
        lines = list(self._lower(self.items))
        used = (
            part for line in lines if isinstance(line, tuple) for part in line if isinstance(part, Literal)
        )
        pool = dict.fromkeys([FUNCTION_TABLE, *used])
        places: dict[object, int] = {literal: 4 + 4 * index for index, literal in enumerate(pool)}
        start = address = 4 + 4 * len(pool)
        placed = []
        for line in lines:
            if isinstance(line, Label):
                places[line] = address
                continue
            # A loop's first instruction must not straddle a word, and its own three bytes come before it.
            padding = _PADDING[-(address + 3) % 4] if line[0] == "loopnez" else ()
            for each in (*padding, line):
                placed.append((address, each))
                address += OPS[each[0]].size

        code = [_encode("j", start), b"\0", *(max(word.value, 0).to_bytes(4, "little") for word in pool)]
        for address, (name, *operands) in placed:
            if operands and isinstance(operands[-1], Label | Literal):
                operands[-1] = places[operands[-1]] - OPS[name].anchor(address)
            code.append(_encode(name, *operands))
        return b"".join(code)

    def _lower(self, items: Sequence[Item]) -> Iterator[Line | Label]:
        for item in items:
            if not isinstance(item, Loop):
                yield item
            elif _is_zero_overhead(item):
                end = Label()
                yield item.counted_in(self._scratch)
                yield "loopnez", self._scratch, end
                yield from self._lower(item.body)
                yield end
            else:
                counter, top, end = self._counters[_height(item) - 1], Label(), Label()
                yield from (item.counted_in(counter), top)
                yield from self._lower(item.body)
                yield "addi", counter, counter, -1
                if size(item.body) <= BRANCH_BYTES:
                    yield "bnez", counter, top
                else:
                    yield from (("beqz", counter, end), ("j", top), end)


@lru_cache(maxsize=1 << 12)
def _encode(name: str, *operands: int) -> bytes:
    return OPS[name].encode(operands)
