"""The product of two tensors. One that has a single step multiplies every step of the other."""

from dataclasses import dataclass

import numpy as np

from hil.graph.operators import Example, FloatOperator, IntOperator, Sample
from hil.graph.summing import peaks, reach
from hil.graph.tensor import HIGHEST, LOWEST, Shape, Tensor, levels

_LONGEST_SHIFT = 7
"""It brings any product within a level of int8."""
_MOST_GAIN = 4
"""The vector unit adds a product that many times. More gains nothing beside the inputs' own rounding."""


@dataclass(frozen=True, eq=False)
class IntMultiply(IntOperator):
    """The product of the levels and `gain`, int8 `(C,)`, shifted right to the nearest and clamped."""

    kind = "int_multiply"
    gain: np.ndarray
    shift: int

    @property
    def rounding(self) -> int:
        return 1 << self.shift >> 1

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        first, second = inputs
        scale = first.step * second.step * 2.0**self.shift / self.gain
        return [levels(max(first.shape, second.shape), scale, unsigned=not (first.floor or second.floor))]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        products = inputs[0].astype(np.int32) * inputs[1] * self.gain
        return [np.clip(products + self.rounding >> self.shift, LOWEST, HIGHEST).astype(np.int8)]

    def fault(self) -> str | None:
        if self.gain.min() < 1 or self.gain.max() > _MOST_GAIN:
            return f"has a gain outside 1 to {_MOST_GAIN}"
        return None if 0 <= self.shift <= _LONGEST_SHIFT else f"has a shift outside 0 to {_LONGEST_SHIFT}"


@dataclass(frozen=True, eq=False)
class Multiply(FloatOperator):
    kind = "multiply"

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        return [Tensor(max(each.shape for each in inputs))]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return [inputs[0] * inputs[1]]

    def quantize(self, *inputs: Sample) -> IntMultiply:
        products = inputs[0].levels.astype(np.int32) * inputs[1].levels
        wanted = reach(peaks(products, relu=False), products[..., 0].size) / HIGHEST
        shift = int(np.clip(np.ceil(np.log2(wanted.max())), 0, _LONGEST_SHIFT))
        return IntMultiply(np.clip(2**shift // wanted, 1, _MOST_GAIN).astype(np.int8), shift)

    def title(self, *inputs: Tensor) -> str:
        return "multiply"

    @classmethod
    def example(cls, rng: np.random.Generator, shape: Shape) -> Example:
        return Example(cls(), inputs=2)
