"""The first node of every graph: from raw sensor values to what the layers read."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hil.graph.glitches import usual_range
from hil.graph.operators import FloatOperator, IntOperator, Sample, Scale
from hil.graph.tensor import HIGHEST, Shape, Tensor, levels

INPUT_SHIFT = 22
_HEADROOM = 1.2


@dataclass(frozen=True, eq=False)
class ToLevels(IntOperator):
    """In integers alone. Each field but `std` is int32 `(C,)`.

    With `fixed = floor(raw * 2**fraction_bits)`, the level is
    `(clamp(fixed - center, -limit, limit) * multiplier + 2**(INPUT_SHIFT - 1)) >> INPUT_SHIFT`.
    `abs(center) + limit` is below 2**23, so any larger `fixed` may be saturated early.
    Levels span -127 to 127.
    """

    kind = "to_levels"
    fraction_bits: np.ndarray
    center: np.ndarray
    limit: np.ndarray
    multiplier: np.ndarray
    std: np.ndarray
    """The raw value of one unit of the float network's input."""

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        step = np.ldexp(2.0**INPUT_SHIFT / self.multiplier, -self.fraction_bits) / self.std
        return [levels(inputs[0].shape, step, unsigned=False)]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return [self.to_levels(*inputs)]

    def to_levels(self, raw: np.ndarray) -> np.ndarray:
        """Convert `(..., C)` sensor values from their float32 bits, as a device does.

        Infinities and NaNs saturate by their sign. An int16 converts as the float of the same value.
        """
        bits = np.ascontiguousarray(raw, np.float32).view(np.int32)
        mantissa = bits & 0x7FFFFF | 0x800000
        shift = np.clip(150 - self.fraction_bits - (bits >> 23 & 0xFF), 0, 31)
        fixed = np.where(bits < 0, -mantissa, mantissa) >> shift
        centered = np.clip(fixed - self.center, -self.limit, self.limit)
        return ((centered * self.multiplier + (1 << INPUT_SHIFT - 1)) >> INPUT_SHIFT).astype(np.int8)

    def to_raw(self, levels: np.ndarray) -> np.ndarray:
        """The float32 sensor values that `(..., C)` levels stand for."""
        fixed = self.center + levels * (2.0**INPUT_SHIFT / self.multiplier)
        return np.ldexp(fixed, -self.fraction_bits).astype(np.float32)

    def fault(self) -> str | None:
        limit = self.limit.astype(np.int64)
        wide = (np.abs(self.center) + limit >= 1 << 23) | (limit * self.multiplier > HIGHEST << INPUT_SHIFT)
        return "has a range that can't be held in 32 bits; scale the data nearer to 1" if wide.any() else None


@dataclass(frozen=True, eq=False)
class Normalise(FloatOperator):
    kind = "normalise"
    mean: np.ndarray
    std: np.ndarray
    centred: bool = False
    """Whether level 0 may stand for the middle of the range, and not for `mean`."""

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        return [Tensor(inputs[0].shape)]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return [((inputs[0] - self.mean) / self.std).astype(np.float32)]

    def quantize(self, *inputs: Sample) -> ToLevels:
        low, high = (end.astype(np.float64) for end in usual_range(inputs[0].exact))
        center = (low + high) / 2 if self.centred else np.broadcast_to(self.mean, low.shape)
        reach = np.maximum(high - center, center - low) * _HEADROOM
        reach = np.where(reach > 0, reach, self.std)

        # 15 bits across the range, unless the values sit so far from zero that a float32 has fewer to give.
        finest = np.minimum(15 - np.log2(reach), 22.9 - np.log2(np.abs(center) + reach))
        fraction_bits = np.clip(np.floor(finest), -100, 100).astype(np.int32)
        limit = np.clip(np.ldexp(reach, fraction_bits), HIGHEST, 1 << 15).astype(np.int32)
        fixed_center = np.rint(np.ldexp(center, fraction_bits)).astype(np.int32)
        return ToLevels(fraction_bits, fixed_center, limit, (HIGHEST << INPUT_SHIFT) // limit, self.std)

    def title(self, *inputs: Tensor) -> str:
        return "normalisation"

    @classmethod
    def example(cls, rng: np.random.Generator, shape: Shape) -> None:
        return None

    def followed_by(self, scale: Scale) -> Self | None:
        if scale.relu or (scale.factors <= 0).any():
            return None
        std = self.std * (1 / scale.factors)
        return replace(self, mean=self.mean - scale.offsets * std, std=std)

    def in_float32(self) -> Self:
        return replace(self, mean=self.mean.astype(np.float32), std=self.std.astype(np.float32))
