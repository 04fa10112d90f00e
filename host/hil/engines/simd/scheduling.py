"""Turns the steps of a loop's body into code: where each vector is loaded, and which register holds it.

A load costs nothing when a multiplication carries it, or when it fills the cycle that a read-out has to wait.
The body is a circle: its last instructions load what its first ones need.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from hil.engines.simd.products import advancing
from hil.engines.simd.registers import SCRATCH, SOURCE, STREAM, TARGET
from hil.engines.simd.sums import LANES
from hil.xtensa.assembler import Assembler, Line, cycles

BROADCAST, LANEWISE = "ee.vsmulas.s8.qacc.ld.incp", "ee.vmulas.s8.qacc"
CLEAR, READ_OUT, FUNNEL = "ee.zero.qacc", "ee.srcmb.s8.qacc", "ee.src.q.qup"
LOAD, STORE = "ee.vld.128.ip", "ee.vst.128.ip"

_REGISTERS = 8
_TICKS = 3
"""For each step: the plain loads before it, its reading, and its writing."""


class Value(NamedTuple):
    """A vector that is loaded through `pointer`, or computed if that is None."""

    pointer: int | None
    place: int
    """Its offset from the pointer. Through `STREAM`, its number among the constants."""
    use: int = 0
    """Tells apart the times that it is loaded."""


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
    lines: list[Line]


class _Access(NamedTuple):
    line: Line
    """None stands for the pointer's increment."""
    pointer: int | None = None
    place: int = 0


@lru_cache(maxsize=64)
def schedule(steps: tuple[Step, ...], source_step: int, target_step: int) -> Schedule | None:
    """The fastest of a few, each of which keeps another number of constants in registers."""
    streaming = {step.sources[0].place for step in steps if step.name == BROADCAST}
    # What clamps comes first, and then the biases. Broadcasts have to load something, so they keep nothing.
    users = sorted((step for step in steps if step.name != BROADCAST), key=lambda step: step.name == LANEWISE)
    constants = dict.fromkeys(each.place for step in users for each in step.sources if each.pointer == STREAM)
    keepable = [place for place in constants if place not in streaming][: _REGISTERS - 2]
    onward = {SOURCE: source_step, TARGET: target_step, STREAM: 0}
    found = (
        _Circle(steps, keepable[:count], crossed).schedule(onward)
        for count in reversed(range(len(keepable) + 1)[-4:])
        for crossed in (False, True)[: 1 + bool(streaming)]
    )
    return min(filter(None, found), key=lambda each: cycles(each.lines), default=None)


class _Circle:
    def __init__(self, steps: tuple[Step, ...], held: list[int], crossed: bool) -> None:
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
        self._load_by_broadcasts(crossed)
        self._load_for_free()

    def _is_held(self, value: Value) -> bool:
        return value.pointer == STREAM and value.place in self.held

    def _just_before(self, index: int) -> int:
        """The last tick for a load that this step won't wait for, and that leaves the lanes' loads in a row."""
        index -= 1
        while self.steps[index].name.startswith("ee.ld.qacc"):
            index -= 1
        return _TICKS * index

    def _load_by_broadcasts(self, crossed: bool) -> None:
        """Each loads the weights of the next but one. An odd number fits two registers only if `crossed`."""
        slots = [index for index, step in enumerate(self.steps) if step.name == BROADCAST]
        takers = list(range(len(slots)))
        for place in range(len(slots) - 1 if crossed else 0):
            if slots[place] - 1 != slots[place - 1] and slots[place] + 1 == slots[place + 1]:
                takers[place : place + 2] = place + 1, place
        for place, taker in enumerate(takers):
            laps, slot = divmod(place - min(2, len(slots)), len(slots))
            value = self.carried[slots[slot]] = self.steps[slots[taker]].sources[0]
            self.lives[value][0] = _TICKS * slots[slot] + 2 + laps * self.period

    def _load_for_free(self) -> None:
        """Move each other load back to the nearest free ride, if there is a register for that long."""
        busy = [len(self.held)] * self.period
        for first, last in self.lives.values():
            for tick in range(first, last + 1):
                busy[tick] += 1
        taken, placed = set(), set(self.carried.values())
        for value, life in self.lives.items():
            if value.pointer not in (SOURCE, STREAM) or value in placed:
                continue
            for tick in range(life[0], life[1] - self.period, -1):
                if tick < life[0] and busy[tick] >= _REGISTERS:
                    break
                index, moment = divmod(tick % self.period, _TICKS)
                if index not in taken and (self.steps[index].name, moment) in ((LANEWISE, 1), (READ_OUT, 0)):
                    for earlier in range(tick, life[0]):
                        busy[earlier] += 1
                    life[0] = tick
                    taken.add(index)
                    if moment:
                        self.carried[index] = value
                    break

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
        return Schedule(held, streamed, early, starts, lines)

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
    for index, (line, pointer, _) in enumerate(accesses):
        last = lines[-1][0] if lines else ""
        if (line[0] == READ_OUT and "mulas" in last) or (line[0] == CLEAR and last == READ_OUT):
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
