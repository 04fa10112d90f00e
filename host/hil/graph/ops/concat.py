"""Tensors joined end to end, in time or across channels."""

from dataclasses import dataclass

import numpy as np

from hil.graph.operators import Example, FloatOperator, IntOperator, Sample
from hil.graph.pieces import Piece
from hil.graph.tensor import AXES, HIGHEST, LOWEST, Axis, Shape, Tensor, levels

_GAIN_BITS = 15
_UNCHANGED = 1 << _GAIN_BITS


def _joined(axis: Axis, inputs: tuple[Tensor, ...]) -> Shape:
    return inputs[0].shape.resized(axis, sum(each.shape.along(axis) for each in inputs))


def _rescaled(values: np.ndarray, gains: np.ndarray) -> np.ndarray:
    return (values * gains + _UNCHANGED // 2 >> _GAIN_BITS).astype(np.int8)


@dataclass(frozen=True, eq=False)
class IntConcat(IntOperator):
    """A channel has one scale for all its steps, so joining in time brings the inputs to the coarsest."""

    kind = "int_concat"
    axis: Axis
    scale: np.ndarray
    gains: np.ndarray
    """For each channel of each input in turn, int32 from 0 to 2**15, which stands for 1."""

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        return [levels(_joined(self.axis, inputs), self.scale, unsigned=not any(x.floor for x in inputs))]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        gains = self._by_input([each.shape[2] for each in inputs])
        parts = [_rescaled(*pair) for pair in zip(inputs, gains, strict=True)]
        return [np.concatenate(parts, AXES[self.axis])]

    def pieces(self, *inputs: Tensor) -> list[Piece]:
        pieces, start = [], 0
        by_input = self._by_input([each.shape.channels for each in inputs])
        for index, (each, gains) in enumerate(zip(inputs, by_input, strict=True)):
            changes = (gains != _UNCHANGED).any()
            table = _rescaled(np.arange(LOWEST, HIGHEST + 1), gains[:, None]) if changes else None
            corner = Shape(0, 0).resized(self.axis, start)
            pieces.append(Piece(index, range(each.shape.length), range(each.shape.channels), *corner, table))
            start += each.shape.along(self.axis)
        return pieces

    def fault(self) -> str | None:
        return "has a gain outside 0 to 1" if self.gains.min() < 0 or self.gains.max() > _UNCHANGED else None

    def _by_input(self, channels: list[int]) -> list[np.ndarray]:
        return np.split(self.gains, np.cumsum(channels)[:-1])


@dataclass(frozen=True, eq=False)
class Concat(FloatOperator):
    kind = "concat"
    axis: Axis

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        return [Tensor(_joined(self.axis, inputs))]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return [np.concatenate(inputs, AXES[self.axis])]

    def quantize(self, *inputs: Sample) -> IntConcat:
        steps = [each.tensor.step for each in inputs]
        if self.axis == "channels":
            scale = np.concatenate(steps)
            return IntConcat(self.axis, scale, np.full(len(scale), _UNCHANGED, np.int32))
        scale = np.max(steps, axis=0)
        return IntConcat(self.axis, scale, np.rint(steps / scale * _UNCHANGED).astype(np.int32).ravel())

    def title(self, *inputs: Tensor) -> str:
        return "concat"

    @classmethod
    def example(cls, rng: np.random.Generator, shape: Shape) -> Example:
        return Example(cls("time" if rng.integers(2) else "channels"), inputs=int(rng.integers(2, 4)))

    def stands_alone_at(self, steps: range, source: Tensor) -> bool:
        return self.axis == "channels"
