"""The maximum over a sliding window of steps. Padding never wins it."""

from dataclasses import dataclass, replace

import numpy as np

from hil.graph.operators import Example, FloatOperator, IntOperator, Operator, Sample, Scale
from hil.graph.sliding import Sliding, random_sliding
from hil.graph.tensor import LOWEST, Shape, Tensor


@dataclass(frozen=True, eq=False)
class _Maximum(Operator):
    sliding: Sliding

    @property
    def along_time(self) -> Sliding:
        return self.sliding

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        length, channels = inputs[0].shape
        return [replace(inputs[0], shape=Shape(self.sliding.output_length(length), channels))]


@dataclass(frozen=True, eq=False)
class IntMaxPool(_Maximum, IntOperator):
    kind = "int_max_pool"
    floor: int = LOWEST
    """That of its input, which is what padding reads as."""

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return [self.sliding.slide(inputs[0], self.floor).max(axis=2)]

    @property
    def padding_level(self) -> int:
        return self.floor


class MaxPool(_Maximum, FloatOperator):
    kind = "max_pool"

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return [self.sliding.slide(inputs[0], -np.inf).max(axis=2)]

    def quantize(self, *inputs: Sample) -> IntMaxPool:
        return IntMaxPool(self.sliding, inputs[0].tensor.floor)

    def title(self, *inputs: Tensor) -> str:
        return "global max pool" if self.sliding.covers(inputs[0].shape.length) else "max pool"

    @classmethod
    def example(cls, rng: np.random.Generator, shape: Shape) -> Example:
        return Example(cls(random_sliding(rng, shape.length)))

    def commutes_with(self, scale: Scale) -> bool:
        return bool((scale.factors >= 0).all())

    def as_pool(self, source: Tensor) -> int | None:
        sliding, length = self.sliding, source.shape.length
        steps = sliding.output_length(length)
        tiles = (sliding.stride == sliding.size or steps == 1) and steps == length // sliding.size
        return sliding.size if tiles and sliding == Sliding(sliding.size, sliding.stride) else None
