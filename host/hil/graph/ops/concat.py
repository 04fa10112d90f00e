"""Tensors joined end to end, in time or across channels."""

from dataclasses import dataclass

import numpy as np

from hil.graph.operators import FloatOperator, IntOperator, Sample
from hil.graph.tensor import AXES, Axis, Shape, Tensor


@dataclass(frozen=True, eq=False)
class Concat(FloatOperator):
    kind = "concat"
    axis: Axis

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        total = sum(each.shape.along(self.axis) for each in inputs)
        return [Tensor(inputs[0].shape.resized(self.axis, total))]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return [np.concatenate(inputs, AXES[self.axis])]

    def quantize(self, *inputs: Sample) -> IntOperator:
        raise NotImplementedError

    def title(self, *inputs: Tensor) -> str:
        return "concat"

    @classmethod
    def example(cls, rng: np.random.Generator, shape: Shape) -> None:
        return None
