"""One direction of one LSTM or GRU layer, from a state of zeros."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hil.graph.cells import CELLS, GATE_BITS, STATE_BITS, SUMS, CellName, all_sums, rounded
from hil.graph.operators import Example, FloatOperator, IntOperator, Operator, Sample, Scale, in_batches
from hil.graph.refit import refit
from hil.graph.rounding import RealLayer, round_at
from hil.graph.sliding import Sliding
from hil.graph.summing import peaks, product_range, reach
from hil.graph.tensor import HIGHEST, LOWEST, SUM_LIMIT, Shape, Tensor, levels

_LONGEST_LEVEL_SHIFT = STATE_BITS - 7
"""It brings an output of 1 within a level of int8."""
_INDEX_LIMIT = 1 << 15
"""A GRU multiplies the state's share of n, as an index, by a gate."""


class _Recurrence(Operator):
    cell: CellName
    input_weight: np.ndarray
    state_weight: np.ndarray
    reverse: bool
    every_step: bool

    @property
    def units(self) -> int:
        return self.state_weight.shape[1]

    @property
    def remembers(self) -> bool:
        return True

    def macs(self, *inputs: Tensor) -> int:
        return (self.input_weight.size + self.state_weight.size) * inputs[0].shape.length

    def _shape(self, source: Tensor) -> Shape:
        return Shape(source.shape.length if self.every_step else 1, self.units)

    def _order(self, length: int) -> range:
        return range(length)[:: -1 if self.reverse else 1]

    def _given_out(self, states: np.ndarray) -> np.ndarray:
        return states if self.every_step else states[:, [self._order(states.shape[1])[-1]]]


@dataclass(frozen=True, eq=False)
class IntRecurrent(_Recurrence, IntOperator):
    """The weights are int8, and their rows feed the sums as `cells` lays them out.

    Each sum is `(bias + weights @ levels) * multiplier`, over the levels of the input and the last output.
    The memory is not rounded to levels, but kept in 32 bits.
    """

    kind = "int_recurrent"
    cell: CellName
    input_weight: np.ndarray
    state_weight: np.ndarray
    bias: np.ndarray
    multiplier: np.ndarray
    shift: int
    """From a sum to an index of the sigmoid's table."""
    level_shift: int
    """From the cell's output to its level."""
    reverse: bool = False
    every_step: bool = True

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        scale = np.full(self.units, 2.0 ** (self.level_shift - STATE_BITS))
        return [levels(self._shape(inputs[0]), scale, unsigned=False)]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        (x,), step = inputs, CELLS[self.cell].int_step
        # Doubles hold these sums exactly, and BLAS multiplies them far faster than NumPy does integers.
        input_weight, state_weight = (w.T.astype(np.float64) for w in (self.input_weight, self.state_weight))
        states = np.zeros((*x.shape[:2], self.units), np.int8)
        state = memory = np.zeros((len(x), self.units), np.int64)
        for time in self._order(x.shape[1]):
            sums = all_sums(x[:, time] @ input_weight, state @ state_weight, self.units).astype(np.int64)
            scaled = ((sums + self.bias) * self.multiplier).reshape(len(x), SUMS, self.units)
            memory, output = step(scaled, memory, self.shift)
            states[:, time] = state = rounded(output, self.level_shift).clip(LOWEST, HIGHEST)
        return [self._given_out(states)]

    def sum_range(self, *inputs: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """The scaled sums, and last the memory, which grows by at most 1 a step."""
        low, high = self._scaled_range(inputs[0].floor)
        memory = inputs[0].shape.length << STATE_BITS
        return np.append(low, -memory), np.append(high, memory)

    def fault(self) -> str | None:
        if min(self.input_weight.min(), self.state_weight.min()) < -HIGHEST:
            return f"has a weight below {-HIGHEST}"
        if not (0 <= self.shift <= GATE_BITS and 0 <= self.level_shift <= _LONGEST_LEVEL_SHIFT):
            return "has a shift that is out of range"
        if self.multiplier.min() < 1:
            return "has a multiplier below 1"
        of_state_alone = np.abs(self._scaled_range(LOWEST))[:, len(self.input_weight) :] >> self.shift
        return "has state weights too large for 32 bits" if (of_state_alone >= _INDEX_LIMIT).any() else None

    @property
    def weight_bytes(self) -> int:
        return sum(each.nbytes for each in (self.input_weight, self.state_weight, self.bias, self.multiplier))

    def _scaled_range(self, floor: int) -> np.ndarray:
        from_input = np.array(product_range(self.input_weight.astype(np.int64), floor))
        from_state = np.array(product_range(self.state_weight.astype(np.int64), LOWEST))
        return (all_sums(from_input, from_state, self.units) + self.bias) * self.multiplier


@dataclass(frozen=True, eq=False)
class Recurrent(_Recurrence, FloatOperator):
    """As in PyTorch. The weights' rows are the gates i, f, g, o of an LSTM, or r, z, n of a GRU."""

    kind = "recurrent"
    cell: CellName
    input_weight: np.ndarray
    state_weight: np.ndarray
    input_bias: np.ndarray
    state_bias: np.ndarray
    reverse: bool = False
    every_step: bool = True
    """Or only the final state."""

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        return [Tensor(self._shape(inputs[0]))]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return [self._given_out(self._states(*inputs))]

    def _states(self, x: np.ndarray) -> np.ndarray:
        cell = CELLS[self.cell]
        rows = cell.input_rows(self.units)
        weight, bias = self.input_weight[rows].T, self.input_bias[rows]
        states = np.zeros((*x.shape[:2], self.units), np.result_type(x, weight))
        state = memory = np.zeros_like(states[:, 0])
        for time in self._order(x.shape[1]):
            from_state = state @ self.state_weight.T + self.state_bias
            sums = all_sums(x[:, time] @ weight + bias, from_state, self.units)
            memory, state = cell.step(sums.reshape(len(x), SUMS, self.units), memory)
            states[:, time] = state
        return states

    def quantize(self, *inputs: Sample) -> IntRecurrent:
        (source,), cell, units = inputs, CELLS[self.cell], self.units
        level_shift, states = self._state_sample(source)
        rows = cell.input_rows(units)
        first, last = slice(len(rows)), slice(-len(rows), None)
        to_index = np.repeat(np.exp2(cell.index_bits), units)

        def in_indices(weight: np.ndarray, bias: np.ndarray, part: slice, sample: Sample) -> RealLayer:
            factor = to_index[part]
            return refit((weight * factor[:, None])[:, None], bias * factor, Sliding(1), 1, sample)

        sides = (
            in_indices(self.input_weight[rows], self.input_bias[rows], first, source),
            in_indices(self.state_weight, self.state_bias, last, states),
        )
        from_input, from_state = (np.abs(x.weights).sum(axis=1) * -LOWEST + np.abs(x.bias) for x in sides)
        widest = max(all_sums(from_input, from_state, units).max(), 1)
        shift = int(np.clip(np.floor(np.log2(SUM_LIMIT / 2 / widest)), 0, GATE_BITS))
        # The weights' step follows from a whole multiplier, which therefore adds no error of its own.
        largest = np.zeros(SUMS * units)
        for side, part in zip(sides, (first, last), strict=True):
            largest[part] = np.maximum(largest[part], np.abs(side.weights).max(axis=1))
        multiplier = np.ceil(np.ldexp(largest / HIGHEST, shift)).clip(1, SUM_LIMIT)
        step = np.ldexp(multiplier, -shift)
        given, fed_back = round_at(sides[0], step[first]), round_at(sides[1], step[last])
        # Half an index makes the shift round to nearest.
        bias = all_sums(given.bias, fed_back.bias, units) + np.rint(0.5 / step)
        return IntRecurrent(
            self.cell,
            given.weights,
            fed_back.weights,
            bias.astype(np.int32),
            multiplier.astype(np.int32),
            shift,
            level_shift,
            self.reverse,
            self.every_step,
        )

    def _state_sample(self, source: Sample) -> tuple[int, Sample]:
        """The shift that makes levels of the float outputs, and those as an input of the state's weights."""
        exact = np.concatenate([self._states(part) for part in in_batches(source.exact, source.batch)])
        widest = reach(peaks(exact, relu=False), exact[..., 0].size).max()
        shift = int(np.clip(np.ceil(np.log2(widest / HIGHEST)) + STATE_BITS, 0, _LONGEST_LEVEL_SHIFT))
        step = 2.0 ** (shift - STATE_BITS)
        tensor = levels(Shape(*exact.shape[1:]), np.full(self.units, step), unsigned=False)
        as_levels = np.rint(exact / step).clip(LOWEST, HIGHEST).astype(np.int8)
        return shift, Sample(tensor, as_levels, exact, source.batch)

    def title(self, *inputs: Tensor) -> str:
        return f"backward {self.cell}" if self.reverse else self.cell

    @classmethod
    def example(cls, rng: np.random.Generator, shape: Shape) -> Example:
        cell: CellName = "lstm" if rng.integers(2) else "gru"
        op = cls.random(rng, cell, shape.channels, int(rng.choice([1, 3, 8, 16, 21])))
        return Example(replace(op, reverse=bool(rng.integers(2)), every_step=bool(rng.integers(3))))

    @classmethod
    def random(cls, rng: np.random.Generator, cell: CellName, inputs: int, units: int) -> Self:
        rows = CELLS[cell].gates * units
        weights = [rng.standard_normal((rows, count), np.float32) / count**0.5 for count in (inputs, units)]
        biases = rng.normal(0, 0.2, (2, rows)).astype(np.float32)
        return cls(cell, weights[0], weights[1], biases[0], biases[1])

    @property
    def taps(self) -> int:
        return self.input_weight.shape[1] + self.units

    @property
    def parameters(self) -> int:
        return self.input_weight.size + self.state_weight.size + self.input_bias.size + self.state_bias.size

    @property
    def kernels(self) -> np.ndarray:
        return np.hstack([self.input_weight, self.state_weight])[:, None]

    def with_kernels(self, kernels: np.ndarray) -> Self:
        input_weight, state_weight = np.hsplit(kernels[:, 0], [-self.units])
        return replace(self, input_weight=input_weight, state_weight=state_weight)

    def in_float32(self) -> Self:
        return replace(
            self,
            input_weight=np.ascontiguousarray(self.input_weight, np.float32),
            state_weight=np.ascontiguousarray(self.state_weight, np.float32),
            input_bias=np.ascontiguousarray(self.input_bias, np.float32),
            state_bias=np.ascontiguousarray(self.state_bias, np.float32),
        )

    @property
    def absorbs_offset(self) -> bool:
        return True

    def with_input_twice(self) -> Self:
        return replace(self, input_weight=np.tile(self.input_weight, 2))

    def preceded_by(self, scale: Scale) -> Self | None:
        if scale.relu:
            return None
        bias = self.input_bias + self.input_weight @ scale.offsets
        return replace(self, input_weight=self.input_weight * scale.factors, input_bias=bias)

    def keeping(self, steps: range, source: Tensor) -> Self | None:
        final = self._order(source.shape.length)[-1]
        return replace(self, every_step=False) if self.every_step and list(steps) == [final] else None

    def stands_alone_at(self, steps: range, source: Tensor) -> bool:
        return self.every_step and list(steps) == [self._order(source.shape.length)[0]]
