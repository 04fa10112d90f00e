"""Some of a tensor's steps or channels."""

from dataclasses import dataclass, replace

import numpy as np

from hil.graph.operators import Example, FloatOperator, IntOperator, Operator, Sample, Scale
from hil.graph.pieces import Piece
from hil.graph.sliding import Sliding
from hil.graph.tensor import Axis, Shape, Tensor


@dataclass(frozen=True, eq=False)
class _Part(Operator):
    axis: Axis
    start: int
    stop: int
    step: int = 1

    @property
    def along_time(self) -> Sliding:
        return Sliding(1, self.step if self.axis == "time" else 1)

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        (source,), (steps, channels) = inputs, self._kept(inputs[0].shape)
        scale = None if source.scale is None else source.scale[channels]
        return [replace(source, shape=Shape(len(steps), len(channels)), scale=scale)]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        part = slice(self.start, self.stop, self.step)
        return [inputs[0][:, part] if self.axis == "time" else inputs[0][:, :, part]]

    def _kept(self, shape: Shape) -> tuple[range, range]:
        """The steps and the channels."""
        part = range(shape.along(self.axis))[self.start : self.stop : self.step]
        return (part, range(shape.channels)) if self.axis == "time" else (range(shape.length), part)


class IntSlice(_Part, IntOperator):
    kind = "int_slice"

    def pieces(self, *inputs: Tensor) -> list[Piece]:
        return [Piece(0, *self._kept(inputs[0].shape))]

    def fault(self) -> str | None:
        return None if 0 <= self.start < self.stop and self.step > 0 else "is not a forward slice"


class Slice(_Part, FloatOperator):
    kind = "slice"

    def quantize(self, *inputs: Sample) -> IntSlice:
        return IntSlice(self.axis, self.start, self.stop, self.step)

    def title(self, *inputs: Tensor) -> str:
        return "slice"

    @classmethod
    def example(cls, rng: np.random.Generator, shape: Shape) -> Example:
        axis: Axis = "time" if rng.integers(2) else "channels"
        start, stop = sorted(rng.choice(shape.along(axis) + 1, 2, replace=False).tolist())
        return Example(cls(axis, start, stop, int(rng.choice([1, 1, 2, 3]))))

    def commutes_with(self, scale: Scale) -> bool:
        return self.axis == "time"

    def as_steps(self, source: Tensor) -> range | None:
        return self._kept(source.shape)[0] if self.axis == "time" else None
