"""The product of two tensors. One that has a single step multiplies every step of the other."""

from dataclasses import dataclass

import numpy as np

from hil.graph.operators import FloatOperator, IntOperator, Sample
from hil.graph.tensor import Shape, Tensor


@dataclass(frozen=True, eq=False)
class Multiply(FloatOperator):
    kind = "multiply"

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        return [Tensor(max(each.shape for each in inputs))]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return [inputs[0] * inputs[1]]

    def quantize(self, *inputs: Sample) -> IntOperator:
        raise NotImplementedError

    def title(self, *inputs: Tensor) -> str:
        return "multiply"

    @classmethod
    def example(cls, rng: np.random.Generator, shape: Shape) -> None:
        return None
