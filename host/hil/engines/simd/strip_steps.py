"""What one pass over a strip computes, as steps on vectors that have no registers yet."""

from functools import reduce
from itertools import chain, count

import numpy as np

from hil.engines.simd.biases import load_lanes
from hil.engines.simd.registers import BEST_SUM, SHIFT, SOURCE, STREAM, SUM, TARGET
from hil.engines.simd.scheduling import (
    BROADCAST,
    CLEAR,
    FUNNEL,
    LANEWISE,
    READ_OUT,
    STORE,
    ZEROS,
    Step,
    Value,
)
from hil.engines.simd.strips import Strip
from hil.engines.simd.sums import LANES, Sums

IMAGE, ROWS_LEFT = SUM, BEST_SUM
LEAVE = ("bltz", ROWS_LEFT)
"""Ends a pass that has only some of its rows. The kernel adds where to."""


_CLAMP = -2


class Pass:
    """Every load is aligned. Inputs that are not where a lane needs them are broadcast, or rotated there."""

    def __init__(
        self, sums: Sums, strip: Strip, biases: list[np.ndarray] | None, lanewise: bool, step: int
    ) -> None:
        """`step` is the bytes from the inputs of one output vector to those of the next."""
        self.sums, self.strip, self.biases, self.lanewise = sums, strip, biases, lanewise
        self.steps: list[Step] = []
        self.constants: dict[tuple[bytes, int], int] = {(bytes(LANES), _CLAMP): ZEROS.place}
        self._numbers = count()
        self._lanes = np.flatnonzero(strip.channels >= 0)
        offsets = strip.starts[self._lanes, None] + sums.taps
        self.origin = int(offsets.min()) & -LANES
        self._offsets = offsets - self.origin
        self.turn = int(np.gcd.reduce([LANES, step, *np.unique(self._turns(0)), *np.ravel(strip.windows)]))
        """The bytes by which inputs have to be rotated at a time, to be multiplied lane by lane."""

    @property
    def skew(self) -> int:
        """What the funnel has to be set to."""
        return self.turn % LANES if self.lanewise else self.strip.join.skew

    def suits(self, most: int) -> bool:
        """Whether this way to multiply may pay, and takes at most so many times for an output vector."""
        if self.lanewise and (self.turn == 1 or self.strip.join.skew):
            return False
        return len(np.unique(self._keys(0))) * np.size(self.strip.windows) <= most

    def add_vector(self, source: int, target: int) -> None:
        """Compute an output vector, at these offsets from the pass's first."""
        floor = [ZEROS] if self.sums.floor == 0 else []
        if self.strip.shuffles:
            halves = tuple(self._largest([], source, windows) for windows in self.strip.windows)
            self.steps += [Step(name, None, halves) for name in self.strip.shuffles]
            result = reduce(self._maximum, [*halves, *floor])
        else:
            result = self._largest(floor, source, self.strip.windows[0])
        self._store(result, target)

    def add_exit(self, rows_a_pass: int) -> None:
        self.steps += [
            Step("addi", others=(ROWS_LEFT, ROWS_LEFT, -rows_a_pass)),
            Step(LEAVE[0], others=LEAVE[1:]),
        ]

    def _largest(self, floor: list[Value], source: int, windows: list[int]) -> Value:
        return reduce(self._maximum, chain(floor, (self._window(source + offset) for offset in windows)))

    def _maximum(self, one: Value, other: Value) -> Value:
        return self._compute("ee.vmax.s8", one, other)

    def _store(self, result: Value, target: int) -> None:
        skew, spills, last = self.strip.join
        joined = self._compute(FUNNEL, Value(TARGET, target), result) if skew else result
        self.steps.append(Step(STORE, None, (joined,), (target,)))
        if spills:
            rest = self._compute(FUNNEL, result, result) if last else result
            self.steps.append(Step(STORE, None, (rest,), (target + LANES,)))

    def _window(self, start: int) -> Value:
        use = next(self._numbers)
        if self.biases is None:
            self.steps += [Step(name, others=tuple(others)) for name, *others in load_lanes(IMAGE, 0)]
        else:
            self.steps.append(Step(CLEAR))
            for pair in self.biases:
                both = (self._constant(self.strip.gather(factor), use) for factor in pair)
                self.steps.append(Step(LANEWISE, None, tuple(both)))
        keys, places = np.unique(self._keys(start), return_inverse=True)
        weights = np.zeros((len(keys), LANES), np.int8)
        channels = self.strip.channels[self._lanes]
        weights[places.reshape(self._offsets.shape), self._lanes[:, None]] = self.sums.weights[channels]
        inputs = rotated = Value(None, -1)
        turned = 0
        for index, key in enumerate(keys.tolist()):
            within = key % LANES
            if inputs[:2] != (SOURCE, key - within):
                inputs = rotated = Value(SOURCE, key - within, use)
                turned = 0
            if self.lanewise:
                for _ in range(turned, within, self.turn):
                    rotated = self._compute(FUNNEL, rotated, rotated)
                turned, factors = within, self._constant(weights[index], next(self._numbers))
                self.steps.append(Step(LANEWISE, None, (rotated, factors)))
            else:
                factors = self._constant(weights[index], use, index)
                self.steps.append(Step(BROADCAST, None, (factors, inputs), (within,)))
        self.steps.append(Step(READ_OUT, result := Value(None, use), (), (SHIFT, 0)))
        return result

    def _turns(self, start: int) -> np.ndarray:
        return (self._offsets + start - self._lanes[:, None]) % LANES

    def _keys(self, start: int) -> np.ndarray:
        """For each weight, the offset of its input's vector plus the byte to broadcast or to rotate by."""
        offsets = self._offsets + start
        return (offsets & -LANES) + self._turns(start) if self.lanewise else offsets

    def _constant(self, levels: np.ndarray, use: int = 0, tap: int = -1) -> Value:
        """Equal vectors are stored once, except those of different taps, which are read in order."""
        key = levels.astype(np.int8).tobytes(), tap
        return Value(STREAM, self.constants.setdefault(key, len(self.constants)), use)

    def _compute(self, name: str, *sources: Value) -> Value:
        self.steps.append(Step(name, result := Value(None, next(self._numbers)), sources))
        return result
