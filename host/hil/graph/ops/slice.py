"""Some of a tensor's steps or channels."""

from dataclasses import dataclass

import numpy as np

from hil.graph.operators import FloatOperator, IntOperator, Sample
from hil.graph.tensor import Axis, Shape, Tensor


@dataclass(frozen=True, eq=False)
class Slice(FloatOperator):
    kind = "slice"
    axis: Axis
    start: int
    stop: int
    step: int = 1

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        shape = inputs[0].shape
        kept = range(shape.along(self.axis))[self.start : self.stop : self.step]
        return [Tensor(shape.resized(self.axis, len(kept)))]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        part = slice(self.start, self.stop, self.step)
        return [inputs[0][:, part] if self.axis == "time" else inputs[0][:, :, part]]

    def quantize(self, *inputs: Sample) -> IntOperator:
        raise NotImplementedError

    def title(self, *inputs: Tensor) -> str:
        return "slice"

    @classmethod
    def example(cls, rng: np.random.Generator, shape: Shape) -> None:
        return None
