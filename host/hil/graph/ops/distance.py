"""How far a whole tensor is from the nearest of some centres, beyond a limit. Above 0, it is unlike them."""

from dataclasses import dataclass

import numpy as np

from hil.graph.operators import FloatOperator, IntOperator, Operator, Sample
from hil.graph.sliding import Sliding
from hil.graph.tensor import HIGHEST, LOWEST, Shape, Tensor

_SCORE_AT_0 = -4.0
"""The real score at a centre. As a logit, it gives a window at twice the limit a probability of 98%."""


def nearest(x: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """For each of `x`, the least sum of squared differences from any of `centres`. Exact for levels."""
    x, centres = (each.reshape(len(each), -1).astype(np.float64) for each in (x, centres))
    return np.square(x).sum(axis=1) + (np.square(centres).sum(axis=1) - 2 * x @ centres.T).min(axis=1)


class _ToCentres(Operator):
    """`centres` is `(K, T, C)`."""

    centres: np.ndarray
    limit: int

    @property
    def along_time(self) -> Sliding:
        return Sliding(self.centres.shape[1])

    def macs(self, *inputs: Tensor) -> int:
        return self.centres.size


@dataclass(frozen=True, eq=False)
class IntDistance(_ToCentres, IntOperator):
    """The int32 `nearest(levels, centres) - limit`. `centres` is int8."""

    kind = "int_distance"
    centres: np.ndarray
    limit: int

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        return [Tensor(Shape(1, 1), "int32", np.array([-_SCORE_AT_0 / self.limit]), floor=0)]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return [(nearest(inputs[0], self.centres) - self.limit).astype(np.int32).reshape(-1, 1, 1)]

    def sum_range(self, *inputs: Tensor) -> tuple[np.ndarray, np.ndarray]:
        return np.array([-self.limit]), np.array([self.centres[0].size * (HIGHEST - LOWEST) ** 2])

    def fault(self) -> str | None:
        return (
            None if self.centres.dtype == np.int8 and self.limit > 0 else "has no limit, or no int8 centres"
        )

    @property
    def novelty_limit(self) -> int:
        return self.limit

    @property
    def weight_bytes(self) -> int:
        return self.centres.nbytes


@dataclass(frozen=True, eq=False)
class Distance(_ToCentres, FloatOperator):
    """It is fitted to levels, so `unit`, for each channel, is the real value of one."""

    kind = "distance"
    centres: np.ndarray
    limit: int
    unit: np.ndarray

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        return [Tensor(Shape(1, 1))]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        share = nearest(inputs[0] / self.unit, self.centres) / self.limit
        return [(_SCORE_AT_0 * (1 - share)).astype(np.float32).reshape(-1, 1, 1)]

    def quantize(self, *inputs: Sample) -> IntDistance:
        return IntDistance(np.rint(self.centres).astype(np.int8), self.limit)

    def title(self, *inputs: Tensor) -> str:
        return "distance"

    @classmethod
    def example(cls, rng: np.random.Generator, shape: Shape) -> None:
        """No layer can read it, so it has property tests of its own."""
        return None

    @property
    def parameters(self) -> int:
        return self.centres.size

    def as_scores(self, source: Tensor, *, one_scale: bool) -> "Distance":
        return self
