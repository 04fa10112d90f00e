"""Turns the steps of a loop's body into code: where each vector is loaded, and which register holds it.

A load costs nothing when a multiplication carries it, or when it fills the cycle that a read-out has to wait.
The body is a circle: its last instructions load what its first ones need.
"""

from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise, product, takewhile
from typing import NamedTuple

import numpy as np

from hil.engines.simd.products import advancing
from hil.engines.simd.registers import SCRATCH, SOURCE, STREAM, TARGET
from hil.engines.simd.sums import LANES
from hil.xtensa.assembler import Assembler, Line, cycles

BROADCAST, LANEWISE = "ee.vsmulas.s8.qacc.ld.incp", "ee.vmulas.s8.qacc"
CLEAR, READ_OUT, FUNNEL = "ee.zero.qacc", "ee.srcmb.s8.qacc", "ee.src.q.qup"
LOAD, STORE = "ee.vld.128.ip", "ee.vst.128.ip"

_REGISTERS, _MOST_HELD = 8, 6
_TICKS = 3
"""For each step: the plain loads before it, its reading, and its writing."""


class Value(NamedTuple):
    """A vector that is loaded through `pointer`, or computed if that is None."""

    pointer: int | None
    place: int
    """Its offset from the pointer. Through `STREAM`, its number among the constants."""
    use: int = 0
    """Tells apart the times that it is loaded."""


ZEROS = Value(STREAM, 0)
"""The first constant."""


class Step(NamedTuple):
    name: str
    result: Value | None = None
    sources: tuple[Value, ...] = ()
    others: tuple = ()
    """The remaining operands. A store has its offset from `TARGET`."""


class Schedule(NamedTuple):
    held: dict[int, int]
    """The constant that each of these registers keeps throughout."""
    streamed: list[int]
    """The other constants, in the order in which they have to lie."""
    early: list[tuple[int, int, int]]
    """The register, pointer and offset of each load that has to come before the first pass."""
    starts: dict[int, int]
    """The offset at which each pointer has to start."""
    furthest: int
    """The last offset that it reads through `SOURCE`, which may be for a pass that never comes."""
    lines: list[Line]


class _Access(NamedTuple):
    line: Line
    """None stands for the pointer's increment."""
    pointer: int | None = None
    place: int = 0


class _Opening(Enum):
    """What the last two broadcasts of a window load for the next."""

    IN_ORDER = auto()
    CROSSED = auto()
    """The second weights before the first, so that an odd number of them fits two registers."""
    INPUTS = auto()
    """The first inputs for the first weights, whose own load can then move the pointer back."""


@lru_cache(maxsize=64)
def schedule(steps: tuple[Step, ...], source_step: int, target_step: int) -> Schedule | None:
    """The fastest of a few tries, if any finds the registers. A pass moves the pointers by these steps."""
    onward = {SOURCE: source_step, TARGET: target_step, STREAM: 0}
    broadcasts = any(step.name == BROADCAST for step in steps)
    tries = (
        _Circle(variant, held, *tactics).schedule(onward)
        for variant in dict.fromkeys([steps, _with_fresh_zeros(steps)])
        for held in _holdings(variant)
        for tactics in (
            product(_Opening, [False]) if broadcasts else product([_Opening.IN_ORDER], [False, True])
        )
    )
    return min(filter(None, tries), key=lambda each: cycles(each.lines), default=None)


def _holdings(steps: tuple[Step, ...]) -> list[list[int]]:
    """Which constants might stay in registers: the zeros first, then the biases, then any weights.

    Broadcasts have to load something, so their weights never stay.
    """
    users = sorted((step for step in steps if step.name != BROADCAST), key=lambda step: step.name == LANEWISE)
    places = [*dict.fromkeys(each.place for step in users for each in step.sources if each.pointer == STREAM)]
    return [places[:count] for count in range(min(len(places), _MOST_HELD), -1, -1)]


def _with_fresh_zeros(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """Make `ZEROS` where a read-out has to wait anyway, which frees their register in between."""
    result: list[Step] = []
    for index, step in enumerate(steps):
        if ZEROS in step.sources:
            zeros = Value(None, -1, index)
            place = max(at for at, each in enumerate(result) if each.name == READ_OUT)
            result.insert(place, Step("ee.zero.q", zeros))
            step = step._replace(sources=tuple(zeros if each == ZEROS else each for each in step.sources))
        result.append(step)
    return tuple(result)


class _Circle:
    def __init__(
        self, steps: tuple[Step, ...], held: list[int], opening: _Opening, weights_first: bool
    ) -> None:
        self.steps, self.held = steps, held
        self.period = _TICKS * len(steps)
        self.lives: dict[Value, list[int]] = {}
        """The first and last tick of each value. One that the pass before loads has a negative first."""
        for index, step in enumerate(steps):
            for value in step.sources:
                if not self._is_held(value):
                    self.lives.setdefault(value, [self._just_before(index), 0])[1] = _TICKS * index + 1
            if step.result:
                self.lives[step.result] = [_TICKS * index + 1 + (step.name != FUNNEL)] * 2
        self.carried: dict[int, Value] = {}
        self._load_by_broadcasts(opening)
        self._load_for_free(weights_first)

    def _is_held(self, value: Value) -> bool:
        return value.pointer == STREAM and value.place in self.held

    def _just_before(self, index: int) -> int:
        """The last tick for a load that this step won't wait for. The image's loads stay in a row."""
        index -= 1
        while self.steps[index].name.startswith("ee.ld.qacc"):
            index -= 1
        return _TICKS * index

    def _load_by_broadcasts(self, opening: _Opening) -> None:
        """Each loads the weights of the next but one."""
        slots = [index for index, step in enumerate(self.steps) if step.name == BROADCAST]
        values = [self.steps[index].sources[0] for index in slots]
        for place, index in enumerate(slots[:-1]):
            if index - 1 != slots[place - 1] and index + 1 == slots[place + 1]:
                inputs = self.steps[index].sources[1]
                if opening is _Opening.CROSSED:
                    values[place : place + 2] = values[place + 1], values[place]
                elif opening is _Opening.INPUTS and self.lives[inputs][0] == self._just_before(index):
                    values[place] = inputs
        for place, value in enumerate(values):
            laps, slot = divmod(place - min(2, len(slots)), len(slots))
            self.carried[slots[slot]] = value
            self.lives[value][0] = _TICKS * slots[slot] + 2 + laps * self.period

    def _load_for_free(self, weights_first: bool) -> None:
        """Move each other load back to the nearest free ride, if there is a register for that long."""
        busy = np.full(self.period, len(self.held))
        for first, last in self.lives.values():
            busy[np.arange(first, last + 1) % self.period] += 1
        rides = {_TICKS * index + 1 for index, step in enumerate(self.steps) if step.name == LANEWISE}
        rides |= {_TICKS * index for index in _idle_before([step.name for step in self.steps])}
        carried = set(self.carried.values())
        waiting = [value for value in self.lives if value.pointer and value not in carried]
        if weights_first:
            waiting.sort(key=lambda value: value.pointer != STREAM)
        while waiting:
            life = self.lives[value := waiting.pop(0)]
            # What the pass before stores can't be loaded there.
            earliest = 0 if value.pointer == TARGET else life[1] - self.period + 1
            ticks = takewhile(lambda tick: busy[tick] < _REGISTERS, range(life[0] - 1, earliest - 1, -1))
            ride = next((tick for tick in (life[0], *ticks) if tick % self.period in rides), None)
            if ride is None and life[0] + 1 in rides:
                # The step just before can carry it, if another load stays between the two.
                spacer = next((each for each in waiting if self.lives[each][0] == life[0] + _TICKS), None)
                if spacer:
                    waiting.remove(spacer)
                    busy[life[0]] -= 1
                    ride = life[0] + 1
            if ride is not None:
                busy[np.arange(ride, life[0])] += 1
                life[0] = ride
                rides.remove(ride % self.period)
                if ride % _TICKS:
                    self.carried[ride % self.period // _TICKS] = value

    def _registers(self) -> dict[Value, int] | None:
        """In order of birth, each value takes the free register that is needed again the soonest."""
        used = [0] * (_REGISTERS - len(self.held))
        chosen = {}
        for value, (first, last) in sorted(self.lives.items(), key=lambda item: item[1]):
            if last - first >= self.period:
                return None
            ticks = (1 << last - first + 1) - 1 << first % self.period
            ticks = (ticks | ticks >> self.period) & (1 << self.period) - 1
            free = [register for register, others in enumerate(used) if not others & ticks]
            if not free:
                return None
            ahead = [others >> last | 1 << self.period for others in used]
            _, chosen[value] = min((ahead[register] & -ahead[register], register) for register in free)
            used[chosen[value]] |= ticks
        return chosen

    def schedule(self, onward: dict[int, int]) -> Schedule | None:
        if (registers := self._registers()) is None:
            return None
        accesses = list(self._accesses(registers, onward))
        streamed = _laid_out([each for each in accesses if each.pointer == STREAM])
        offsets = {place: LANES * index for index, place in enumerate(streamed)}
        accesses = [
            each._replace(place=offsets[each.place]) if each.pointer == STREAM else each for each in accesses
        ]
        early = [
            (
                registers[value],
                value.pointer,
                offsets[value.place] if value.pointer == STREAM else value.place,
            )
            for value, (first, _) in self.lives.items()
            if first < 0 and value.pointer
        ]
        starts = {each.pointer: each.place for each in reversed(accesses) if each.pointer}
        lines = _with_moves(accesses, {pointer: place + onward[pointer] for pointer, place in starts.items()})
        held = {_REGISTERS - 1 - index: place for index, place in enumerate(self.held)}
        furthest = max(each.place for each in accesses if each.pointer == SOURCE)
        return Schedule(held, streamed, early, starts, furthest, lines)

    def _accesses(self, registers: dict[Value, int], onward: dict[int, int]) -> Iterator[_Access]:
        def register(value: Value) -> int:
            return _REGISTERS - 1 - self.held.index(value.place) if self._is_held(value) else registers[value]

        def load(name: str, value: Value, *operands: int | None) -> _Access:
            assert value.pointer
            place = value.place + onward[value.pointer] * (self.lives[value][0] < 0)
            return _Access((name, register(value), value.pointer, *operands), value.pointer, place)

        plain: dict[int, list[Value]] = {}
        for value, (first, _) in self.lives.items():
            if value.pointer and not first % _TICKS:
                plain.setdefault(first % self.period // _TICKS, []).append(value)
        for index, step in enumerate(self.steps):
            yield from (load(LOAD, value, None) for value in plain.get(index, ()))
            vectors = [register(value) for value in (step.result, *step.sources) if value]
            if step.name == STORE:
                yield _Access((STORE, *vectors, TARGET, None), TARGET, *step.others)
            elif step.name == BROADCAST:
                yield load(BROADCAST, self.carried[index], *vectors, *step.others)
            elif index in self.carried:
                yield load(f"{LANEWISE}.ld.ip", self.carried[index], None, *vectors)
            else:
                yield _Access((step.name, *vectors, *step.others))


def _idle_before(names: list[str]) -> set[int]:
    """Where something has to come between two instructions on the lanes, as in Espressif's kernels."""
    return {
        index
        for index, (one, following) in enumerate(pairwise(names), 1)
        if ("mulas" in one and following == READ_OUT) or (one, following) == (READ_OUT, CLEAR)
    }


def _laid_out(loads: list[_Access]) -> list[int]:
    """In the order of their loading. If a load can move the pointer back by itself, it is the last."""
    order = list(dict.fromkeys(each.place for each in loads))
    plain = [each.place for each in loads if each.line[0] == LOAD]
    able = plain or [each.place for each in loads if None in each.line]
    cut = order.index(able[-1]) + 1 if able else 0
    return order[cut:] + order[:cut]


def _with_moves(accesses: list[_Access], ends: dict[int, int]) -> list[Line]:
    """Take each pointer from one access to the next. A move of its own waits for a cycle that is idle."""
    asm, following, moves = Assembler(SCRATCH, ()), dict(ends), {}
    for index, (_, pointer, place) in reversed(list(enumerate(accesses))):
        if pointer:
            moves[index], following[pointer] = following[pointer] - place, place
    lines: list[Line] = []
    waiting: dict[int, list[Line]] = {}
    idle = _idle_before([each.line[0] for each in accesses])
    for index, (line, pointer, _) in enumerate(accesses):
        if index in idle:
            lines += waiting.pop(next(iter(waiting))) if waiting else [("nop",)]
        if not pointer:
            lines.append(line)
            continue
        lines += waiting.pop(pointer, [])
        if None in line:
            line, *rest = advancing(asm, line, moves[index])
        else:
            rest = asm.addition(pointer, pointer, moves[index] - LANES)
        lines.append(line)
        if rest:
            waiting[pointer] = rest
    return lines + [line for rest in waiting.values() for line in rest]
