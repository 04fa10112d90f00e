"""The sum of two tensors of one shape."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hil.graph.operators import Example, FloatOperator, Sample, Scale
from hil.graph.rounding import RealLayer, round_to_levels
from hil.graph.summing import Summing, peaks, reach
from hil.graph.tensor import Shape, Tensor


@dataclass(frozen=True, eq=False, kw_only=True)
class IntAdd(Summing):
    """Each input times its row of `gains`, int8 `(2, C)`, from 0 to 127."""

    kind = "int_add"
    gains: np.ndarray

    def products(self, *inputs: np.ndarray) -> np.ndarray:
        first, second = (levels.astype(np.int32) for levels in inputs)
        return first * self.gains[0] + second * self.gains[1]

    def weight_rows(self) -> np.ndarray:
        return self.gains.T


@dataclass(frozen=True, eq=False)
class Add(FloatOperator):
    kind = "add"
    relu: bool = False

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        return [Tensor(inputs[0].shape)]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        y = inputs[0] + inputs[1]
        return [np.maximum(y, 0) if self.relu else y]

    def quantize(self, *inputs: Sample) -> IntAdd:
        levels = np.stack([each.levels for each in inputs], axis=-1)
        gains = np.stack([each.tensor.step for each in inputs], axis=-1)
        floors = np.array([each.tensor.floor for each in inputs])
        real = RealLayer(
            gains, np.zeros(len(gains)), floors, levels.mean(axis=(0, 1)), levels.var(axis=(0, 1))
        )
        relu = self.relu or not floors.any()
        total = (levels * gains).sum(axis=-1)
        weights, bias, shift, scale = round_to_levels(real, reach(peaks(total, relu), total[..., 0].size))
        return IntAdd(gains=weights.T.copy(), bias=bias, shift=shift, scale=scale, relu=relu)

    def title(self, *inputs: Tensor) -> str:
        return "add"

    @classmethod
    def example(cls, rng: np.random.Generator, shape: Shape) -> Example:
        return Example(cls(relu=bool(rng.integers(2))), inputs=2)

    def followed_by(self, scale: Scale) -> Self | None:
        return replace(self, relu=self.relu or scale.relu) if scale.only_clamps else None

    def without_relu(self) -> Self | None:
        return replace(self, relu=False) if self.relu else None
