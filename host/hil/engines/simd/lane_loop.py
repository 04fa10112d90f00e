"""A loop that makes sixteen results of sixteen values at each pass, with constants that go by channel.

Its steps are written on named vectors. This gives them registers, hides their loads in other instructions or
in cycles that would be idle, and lays the constants out in the order in which they are read.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from hil.engines.simd.registers import PASSES_SLOT
from hil.engines.simd.sums import LANES
from hil.xtensa.assembler import Assembler, Label, Line
from hil.xtensa.instruction_table import OPS
from hil.xtensa.isa import STACK_POINTER, VECTOR_REGISTER

TARGET, TABLE, SOURCE, LAST_BYTE = 2, 3, 4, 5
"""The caller sets these, and the count of passes but the last in `PASSES_SLOT`."""
_COMMON, _FIRST_PHASE, _LAST_PHASE, _SPARE = 7, 9, 10, 11
_SHIFTS = (12, 13, 14)
HALF = LANES // 2
_MOST_AHEAD = 3
_START = "ee.ldqa.s16.128.ip"
_REGISTERS = len(VECTOR_REGISTER.values)


@dataclass(eq=False)
class Vector:
    pointer: int | None = None
    """The register through which it is loaded, unless a step makes it."""
    rows: np.ndarray | None = None
    """A constant's eight values, for each pass until the channels repeat."""
    successor_of: "Vector | None" = None
    """It is loaded ahead, to be that one in the next pass."""


Operand = Vector | ArrayLike
"""A number, or one for each channel, stands for the constant that has them."""


@dataclass(eq=False)
class _Step:
    name: str
    operands: tuple[Vector | int, ...]
    result: Vector | None = None
    before: list[Vector] = field(default_factory=list)
    """Loaded just before it."""
    meanwhile: Vector | None = None
    start: Vector | None = None
    """What the sums are loaded with. As in Espressif's kernels, nothing comes between that and a product."""

    @property
    def reads(self) -> list[Vector]:
        return [each for each in self.operands if isinstance(each, Vector) and each is not self.result]

    @property
    def fused(self) -> str | None:
        return next((name for name in (f"{self.name}.ld.ip", f"{self.name}.ld.incp") if name in OPS), None)

    def holds_up(self, following: "_Step") -> bool:
        if "srcmb" in following.name:
            return "mulas" in self.name
        if "srcmb" in self.name and following.name == "ee.zero.qacc":
            return True
        return bool(OPS[self.name].late) and self.result in following.reads and not following.start


def phases(channels: int) -> int:
    """The passes after which the channels lie in the same lanes again."""
    return channels // math.gcd(channels, LANES)


class LaneLoop:
    def __init__(self, channels: int, values: int, item_bytes: int, *, shares: bool) -> None:
        """If it `shares`, a constant that is the same in every phase is stored once. That takes a cycle."""
        self.half = 0
        """Whether the steps are now for a pass's first eight values or for its second."""
        self._phases = min(phases(channels), -(-values // LANES))
        self._channels, self._shares = channels, shares
        self._last_values = (values - 1) % LANES + 1
        self._looks_ahead = self._last_values * item_bytes > LANES
        self._steps: list[_Step] = []
        self._waiting: list[_Step] | None = None
        self._deferred: list[_Step] = []
        self._aside: dict[Vector, _Step] = {}
        self._start: Vector | None = None
        self._carried = Vector()
        self._kept: list[Vector] = []
        self._shifts: dict[int, int] = {}

    def kept(self, number: int) -> Vector:
        """A constant that stays in a register."""
        self._kept.append(Vector(rows=np.full((1, HALF), number)))
        return self._kept[-1]

    def read(self) -> Vector:
        """The source's next sixteen bytes."""
        result = Vector()
        self._add(_Step("ee.src.q.qup", (result, self._carried, Vector(SOURCE)), result))
        return result

    def write(self, vector: Vector) -> None:
        self._add(_Step("ee.vst.128.ip", (vector, TARGET, LANES)))

    def set_aside(self, vector: Vector) -> Vector:
        """Free its register until it is next needed. Meanwhile it lies where the next result will."""
        self._add(_Step("ee.vst.128.ip", (vector, TARGET, 0)))
        result = Vector()
        self._aside[result] = _Step("ee.vld.128.ip", (result, TARGET, 0), result)
        return result

    def __call__(self, name: str, x: Operand, y: Operand) -> Vector:
        result = Vector()
        self._add(_Step(f"ee.{name}", (result, self._vector(x), self._vector(y)), result))
        return result

    def unzip(self, bits: int, x: Vector, y: Vector) -> None:
        """Leave the even parts of both in `x`, and the odd ones in `y`."""
        self._add(_Step(f"ee.vunzip.{bits}", (x, y)))

    def start_sums(self, numbers: ArrayLike = 0) -> None:
        """A product must come next."""
        if np.any(numbers):
            self._start = self._vector(numbers)
        else:
            self._add(_Step("ee.zero.qacc", ()))

    def add_product(self, x: Operand, y: Operand) -> None:
        if isinstance(x, Vector) or np.any(x) or self._start:
            self._add(_Step("ee.vmulas.s16.qacc", (self._vector(x), self._vector(y)), start=self._start))
            self._start = None

    def shift_sums(self, bits: int) -> Vector:
        """The sums stay, shifted. The result has them saturated."""
        result, register = Vector(), self._shifts.setdefault(bits, _SHIFTS[len(self._shifts) % len(_SHIFTS)])
        if self._deferred:
            self._steps.append(self._deferred.pop(0))
        self._add(_Step("ee.srcmb.s16.qacc", (result, register, 0), result))
        return result

    @contextmanager
    def when_idle(self) -> Iterator[None]:
        """The enclosed steps wait for a cycle that would be lost, or until their result is needed."""
        self._waiting = self._deferred
        yield
        self._waiting = None

    def emit(self, asm: Assembler) -> bytes:
        """Returns the table, which the code expects at `TABLE`."""
        self._close_the_ring()
        loads = [each for step in self._steps for each in step.reads if each.pointer]
        constants = [each for each in loads if each.pointer != SOURCE]
        # The source can be read a pass ahead only if the last pass has more than a vector of it.
        sources = [[], *[[next(each for each in loads if each.pointer == SOURCE)]] * self._looks_ahead]
        choices = (source + constants[:count] for source in sources for count in range(_MOST_AHEAD + 1))
        plans = (_Plan(self._steps, [self._carried, *self._kept], early) for early in choices)
        plan = min((each for each in plans if each.registers), key=lambda each: len(each.lines))
        read = [each for step in plan.steps for each in (*step.before, step.start, step.meanwhile) if each]
        common, own = (
            [np.asarray(each.rows) for each in read if each.pointer == via] for via in (_COMMON, TABLE)
        )
        registers, lines = plan.registers, plan.lines
        if common:
            lines += asm.addition(_COMMON, _COMMON, -LANES * len(common))

        def numbered(line: Line) -> Line:
            return tuple(registers.get(part, part) for part in line)

        asm(*numbered(("ee.ld.128.usar.ip", self._carried, SOURCE, LANES)))
        for vector in plan.preloaded[1:]:
            asm("ee.vld.128.ip", registers[vector], SOURCE if vector.rows is None else TABLE, LANES)
        for bits, register in self._shifts.items():
            asm.constant(register, bits)
        asm("mov.n", _COMMON, TABLE)
        if own:
            asm.add(TABLE, TABLE, LANES * len(common))
            asm("mov.n", _FIRST_PHASE, TABLE)
            asm.add(_LAST_PHASE, TABLE, LANES * len(own) * (self._phases - 1))
        last = Label()
        asm("l32i", _SPARE, STACK_POINTER, PASSES_SLOT)
        asm("beqz", _SPARE, last)
        with asm.repeat(1, PASSES_SLOT):
            asm.items += map(numbered, lines)
        asm.place(last)
        writes = [index for index, line in enumerate(lines) if line[2:] == (TARGET, LANES)]
        # Of two vectors of results, the second may lie wholly beyond the target.
        if self._last_values <= HALF:
            lines = lines[: writes[0] + 1]
        for before, line in pairwise([("",), *lines]):
            # The last pass must touch no vector that lies wholly beyond the source.
            if isinstance(line[1:] and line[1], Vector) and line[1].pointer == SOURCE:
                asm.items.insert(len(asm.items) - (before[0] == _START), ("minu", SOURCE, SOURCE, LAST_BYTE))
            asm(*numbered(line))
        parts = [
            *(each.rows[0] for each in plan.preloaded if each.rows is not None),
            *common,
            *([np.stack(own, axis=1)] if own else []),
        ]
        return b"".join(part.astype("<i2").tobytes() for part in parts)

    def _vector(self, operand: Operand) -> Vector:
        if isinstance(operand, Vector):
            return operand
        by_value = np.resize(np.broadcast_to(operand, self._channels), (self._phases, 2, HALF))
        rows = by_value[:, self.half]
        return Vector(_COMMON, rows[:1]) if self._shares and (rows == rows[0]).all() else Vector(TABLE, rows)

    def _add(self, step: _Step) -> None:
        if self._waiting is not None:
            self._waiting.append(step)
            return
        for vector in step.reads:
            if vector in self._aside:
                self._steps.insert(-1, self._aside.pop(vector))
        while any(each.result in step.reads for each in self._deferred):
            self._steps.append(self._deferred.pop(0))
        self._steps.append(step)

    def _close_the_ring(self) -> None:
        """After the last phase, `TABLE` goes back to the first."""
        steps = self._steps
        users = [
            index
            for index, step in enumerate(steps)
            if any(each and each.pointer == TABLE for each in (*step.reads, step.start))
        ]
        if users:
            end = users[-1] + 1
            idle = [index for index in range(users[0] + 1, end) if steps[index - 1].holds_up(steps[index])]
            steps.insert(end, _Step("movltz", (TABLE, _FIRST_PHASE, _SPARE)))
            steps.insert(max(idle, default=end), _Step("sub", (_SPARE, _LAST_PHASE, TABLE)))


class _Plan:
    """Where each load goes, and each vector's register. `registers` is empty if they don't suffice."""

    def __init__(self, steps: list[_Step], lasting: list[Vector], early: list[Vector]) -> None:
        """Those that are `early` are loaded in the pass before, where there is room at its end."""
        self.steps, self._lasting = [replace(step, before=[]) for step in steps], lasting
        loads = [(at, each) for at, step in enumerate(steps) for each in step.reads if each.pointer]
        self.preloaded = [*lasting, *early]
        self._idle = [False, *(one.holds_up(following) for one, following in pairwise(steps))]
        self._busy = np.zeros(2 * len(steps) + 1, int)
        for life in self._lives().values():
            self._busy[life.start + 1 : life.stop + 1] += 1
        after_source = 0
        for use, vector in loads:
            if vector not in early:
                place = self._place(vector, use, use, after_source * (vector.pointer == SOURCE))
                after_source = place if vector.pointer == SOURCE else after_source
        names = [step.name for step in steps]
        for vector in early:
            rows = None if vector.rows is None else np.roll(vector.rows, -1, axis=0)
            before = names.index("movltz") + 1 if vector.pointer == TABLE else len(steps)
            self._place(
                Vector(vector.pointer, rows, vector), before, len(steps), after_source * (rows is None)
            )
        self.lines = list(self._lines())
        # The test for the last phase must follow the pass's first read of the table.
        first = next((line[0] for line in self.lines if self._moves_table(line) or line[0] == "sub"), None)
        self.registers = {} if first == "sub" else self._registers()

    @staticmethod
    def _moves_table(line: Line) -> bool:
        return line[:2] == (_START, TABLE) or ("ld." in line[0] and line[2] == TABLE)

    def _place(self, vector: Vector, before: int, use: int, earliest: int = 0) -> int:
        """An even place is in front of a step, and an odd one within it. A load's result is a cycle late."""
        steps, full = self.steps, np.flatnonzero(self._busy[: 2 * use] >= _REGISTERS)
        latest = (
            2 * before
            if before < len(steps) and steps[before].start and not vector.successor_of
            else 2 * before - 2
        )
        places = range(latest, max([earliest, *full + 1]) - 1, -1)
        free = (
            at
            for at in places
            if (steps[at // 2].fused and not steps[at // 2].meanwhile if at % 2 else self._idle[at // 2])
        )
        place = next(free, latest if places or vector.successor_of else 2 * before)
        self._busy[place : 2 * use + bool(vector.successor_of)] += 1
        if place % 2:
            steps[place // 2].meanwhile = vector
        else:
            steps[place // 2].before.append(vector)
            self._idle[place // 2] = False
        return place

    def _lives(self) -> dict[Vector, range]:
        """In half steps: a step reads at twice its index, and writes at the next."""
        starts, end = dict.fromkeys(self.preloaded, -1), 2 * len(self.steps)
        stops = dict.fromkeys(self._lasting, end)
        for index, step in enumerate(self.steps):
            starts |= dict.fromkeys(step.before, 2 * index - 1)
            if step.meanwhile:
                starts[step.meanwhile] = 2 * index
            if step.result:
                # A funnel's result must not take the place of what it moves down.
                starts[step.result] = 2 * index + ("src.q" not in step.name)
                stops[step.result] = 2 * index + 2
            for vector in step.reads:
                starts.setdefault(vector, 2 * index - 1)
                stops[vector] = max(stops.get(vector, 0), 2 * index + 1)
        return {vector: range(start, stops.get(vector, end)) for vector, start in starts.items()}

    def _registers(self) -> dict[Vector, int]:
        lives, given = self._lives(), {vector: index for index, vector in enumerate(self.preloaded)}
        given |= {vector: given[vector.successor_of] for vector in lives if vector.successor_of}
        taken = np.zeros((_REGISTERS, 2 * len(self.steps) + 1), bool)
        for vector in sorted(lives, key=lambda vector: (vector not in given, lives[vector].start)):
            times = slice(lives[vector].start + 1, lives[vector].stop + 1)
            free = np.flatnonzero(~taken[:, times].any(axis=1)).tolist()
            if not free or given.setdefault(vector, free[0]) not in free:
                return {}
            taken[given[vector], times] = True
        return given

    def _lines(self) -> Iterator[Line]:
        for previous, step in zip([None, *self.steps], self.steps, strict=False):
            yield from (("ee.vld.128.ip", vector, vector.pointer, LANES) for vector in step.before)
            # Espressif's kernels never read the sums straight after a product, nor clear them after that.
            if (
                previous
                and "qacc" in step.name
                and "mulas" not in step.name
                and previous.holds_up(step)
                and not step.before
            ):
                yield ("nop",)
            if step.start:
                yield _START, step.start.pointer, LANES
            if (vector := step.meanwhile) and (name := step.fused):
                yield name, vector, vector.pointer, *[LANES] * name.endswith(".ip"), *step.operands
            else:
                yield step.name, *step.operands
