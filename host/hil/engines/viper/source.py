"""Builds the body of one viper function, and keeps count of its size and cost."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike

from hil.engines.viper import cost
from hil.graph.tensor import SUM_LIMIT

MAX_INDEX = 255
"""Above this, mpy-cross 1.29 miscompiles a constant index for Xtensa: in any store, and in a load through a
pointer that is not in a register."""
WORD_OFFSET = SUM_LIMIT
"""Added to signed words in a table, because a 64-bit machine loads words unsigned."""

_FILL_UNROLL = 16


def words(values: ArrayLike) -> bytes:
    return (np.asarray(values, np.int64) + WORD_OFFSET).astype("<u4").tobytes()


def plus(expression: str, number: int) -> str:
    return f"{expression} {'-' if number < 0 else '+'} {abs(number)}" if number else expression


def element(address: str, index: int, size: int = 1) -> str:
    """An element of `size` bytes that is safe to read or write at any index."""
    if index > MAX_INDEX:
        address, index = plus(address, index * size), 0
    return f"ptr{8 * size}({address})[{index}]"


def address_at(offset: int) -> str:
    """The address at that offset in the directory, while `p` points there. Its upper half is 0 in 32 bits."""
    low, high = (word_at(offset + 4 * half) for half in (0, 1))
    return f"((({high} << 16) << 16) | {low})"


def word_at(offset: int) -> str:
    return element("uint(p)", offset // 4, size=4)


class Source:
    """`p` is a pointer of type `pointer` and `a` an integer, both in registers. Addresses are integers."""

    def __init__(self, pointer: str = "ptr8") -> None:
        self.pointer = pointer
        self.lines: list[str] = []
        self.executed = 0.0
        self.rows_a_pass = 0
        """0 unless it computes only the rows asked for."""
        self._instructions = 0
        self._depth = 1
        self._runs = 1.0

    @property
    def code_bytes(self) -> int:
        return round(self._instructions * cost.BYTES_PER_INSTRUCTION)

    def add(self, *statements: str) -> None:
        for statement in statements:
            count = cost.instructions(statement)
            self._instructions += count
            self.executed += count * self._runs
            self.lines.append("    " * self._depth + statement)

    @contextmanager
    def block(self, header: str, runs: float = 1) -> Iterator[None]:
        """An indented block that is expected to run `runs` times each time it is reached."""
        self.add(header)
        outer = self._runs
        self._depth, self._runs = self._depth + 1, outer * runs
        if header.startswith("while"):
            self.executed += cost.instructions(header) * self._runs
        yield
        self._depth, self._runs = self._depth - 1, outer

    @contextmanager
    def rows(self, length: int, width: int = 1, **steps: int) -> Iterator[None]:
        """A loop over the rows asked for, of `length`. `source` and `target` then stand at the first."""
        self.rows_a_pass = width * (length > width)
        with self.loop("rows", length, width, "asked", **steps):
            yield

    @contextmanager
    def loop(
        self, counter: str, count: int, width: int = 1, given: str = "", /, **steps: int
    ) -> Iterator[None]:
        """Cover `count` items, `width` a pass, moving each variable in `steps` by its amount for each item.

        Where `width` does not divide `count`, the last pass steps back and does some items again.
        `given` names the real count, which is a multiple of `width` or leaves the same remainder as `count`.
        """
        if count == width:
            yield
            return
        self.add(f"{counter} = {given or count}")
        with self.block(f"while {counter}:", -(-count // width)):
            yield
            self.add(f"{counter} -= {width}")
            for name, step in steps.items():
                self.advance(name, step * width)
            if remainder := count % width:
                with self.block(f"if {counter} == {remainder}:", width / count):
                    self.add(f"{counter} = {width}")
                    for name, step in steps.items():
                        self.advance(name, step * (remainder - width))

    def advance(self, name: str, amount: int) -> None:
        if amount and name == "p":
            self.point(plus("uint(p)", amount))
        elif amount:
            self.add(f"{name} = {plus(name, amount)}")

    def point(self, address: str) -> None:
        self.add(f"p = {self.pointer}({address})")

    def at(self, kind: str, index: int) -> str:
        """An element at `p`, read or written as `kind`."""
        return f"p[{index}]" if kind == self.pointer else f"{kind}(p)[{index}]"

    def store(self, address: str, index: int, value: str, size: int = 1) -> None:
        self.add(f"{element(address, index, size)} = {value}")

    def clamp(self, top: int, share: float) -> None:
        """Bring `a` within 0 to `top`, one below a power of 2. About `share` of the values are not."""
        with self.block(f"if a & {~top}:", share):
            self.add(f"a = ((a >> 31) ^ -1) & {top}")

    def fill(self, address: str, count: int, byte: int) -> None:
        """Set `count` bytes. Overwrites both registers."""
        if not count:
            return
        width = min(count, _FILL_UNROLL)
        self.point(address)
        self.add(f"a = {byte}")
        with self.loop("unfilled", count, width, p=1):
            self.add(*(f"{self.at('ptr8', index)} = a" for index in range(width)))
