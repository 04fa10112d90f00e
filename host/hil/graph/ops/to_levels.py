"""The first node of every graph: from raw sensor values to what the layers read."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hil.graph.operators import FloatOperator, IntOperator, Sample, Scale, in_batches
from hil.graph.tensor import HIGHEST, HIGHEST_SAMPLE, Shape, Tensor, levels

INPUT_SHIFT = 22
FINE_BITS = 4
"""The first layer's weights for these are a sixteenth of the others. With more, they would round to 0."""
FIXED_LIMIT = 1 << 23
_HEADROOM = 1.2
_DRIFT_HEADROOM = 2
_WIDE_HEADROOM = 4


@dataclass(frozen=True, eq=False)
class ToLevels(IntOperator):
    """In integers alone. Each array but `std` is int32 `(C,)`.

    With `fixed = floor(raw * 2**fraction_bits)`, the level is
    `(clamp(fixed - center, -limit, limit) * multiplier + 2**shift // 2) >> shift`.
    `abs(center) + limit` is below `FIXED_LIMIT`, so any larger `fixed` may be saturated early.
    """

    kind = "to_levels"
    fraction_bits: np.ndarray
    center: np.ndarray
    limit: np.ndarray
    multiplier: np.ndarray
    std: np.ndarray
    """The raw value of one unit of the float network's input."""
    relative: tuple[int, ...] = ()
    """In these channels the window's first `fixed`, clamped to `drift`, is added to `center`."""
    fine: bool = False
    """Whether `C` more channels follow, with the next `FINE_BITS` bits of each level, from -8 to 7."""
    wide: bool = False
    """Whether the levels are int16, for a front end. `multiplier` is then 1, and `limit` is `highest`."""

    @property
    def shift(self) -> int:
        return 0 if self.wide else INPUT_SHIFT

    @property
    def highest(self) -> int:
        """Levels span minus this to this."""
        return HIGHEST_SAMPLE if self.wide else HIGHEST

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.int16 if self.wide else np.int8)

    @property
    def passes_counts(self) -> bool:
        """Whether an int16 is its own level, but for -32768."""
        return self.wide and not (self.relative or self.fraction_bits.any() or self.center.any())

    @property
    def remembers(self) -> bool:
        return bool(self.relative)

    @property
    def drift(self) -> np.ndarray:
        """How far each channel's center may follow the window."""
        room = FIXED_LIMIT - 1 - self.limit - np.abs(self.center)
        return room * np.isin(np.arange(len(room)), self.relative).astype(np.int32)

    @property
    def ends(self) -> np.ndarray:
        """`(2, C)`: the raw values at which each channel saturates."""
        return self.to_raw(np.array([[-self.highest], [self.highest]]))

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        step = np.ldexp(2.0**self.shift / self.multiplier, -self.fraction_bits) / self.std
        if self.wide:
            return [Tensor(inputs[0].shape, "int16", step, ~HIGHEST_SAMPLE)]
        step = np.concatenate([step, step / (1 << FINE_BITS)]) if self.fine else step
        return [levels(Shape(inputs[0].shape.length, len(step)), step, unsigned=False)]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return [self.to_levels(*inputs)]

    def to_levels(self, raw: np.ndarray) -> np.ndarray:
        """Convert `(..., T, C)` sensor values from their float32 bits, as a device does.

        Infinities and NaNs saturate by their sign. An int16 converts as the float of the same value.
        """
        bits = np.ascontiguousarray(raw, np.float32).view(np.int32)
        mantissa = bits & 0x7FFFFF | 0x800000
        shift = np.clip(150 - self.fraction_bits - (bits >> 23 & 0xFF), 0, 31)
        fixed = np.where(bits < 0, -mantissa, mantissa) >> shift
        center = self.center + np.clip(fixed[..., :1, :], -self.drift, self.drift)
        scaled = np.clip(fixed - center, -self.limit, self.limit) * self.multiplier + (1 << self.shift >> 1)
        planes = [scaled >> self.shift]
        if self.fine:
            planes.append((scaled >> INPUT_SHIFT - FINE_BITS) % (1 << FINE_BITS) - (1 << FINE_BITS - 1))
        return np.concatenate(planes, axis=-1, dtype=self.dtype, casting="unsafe")

    def to_raw(self, levels: np.ndarray) -> np.ndarray:
        """The float32 sensor values that `(..., C)` levels stand for. Any fine bits are left out."""
        fixed = self.center + levels[..., : len(self.center)] * (2.0**self.shift / self.multiplier)
        return np.ldexp(fixed, -self.fraction_bits).astype(np.float32)

    def fault(self) -> str | None:
        limit = self.limit.astype(np.int64)
        if self.wide and (self.fine or (self.multiplier != 1).any() or (limit != self.highest).any()):
            return "scales its 16-bit samples"
        far = np.abs(self.center) + limit >= FIXED_LIMIT
        far |= limit * self.multiplier > self.highest << self.shift
        return "has a range that can't be held in 32 bits; scale the data nearer to 1" if far.any() else None


@dataclass(frozen=True, eq=False)
class Normalise(FloatOperator):
    kind = "normalise"
    mean: np.ndarray
    std: np.ndarray
    centred: bool = False
    """Whether level 0 may stand for the middle of the range, and not for `mean`."""
    relative: tuple[int, ...] = ()
    """The channels that are taken relative to the window's first sample."""
    limits: np.ndarray | None = None
    """`(2, C)`: what values are clipped to after that, in raw units."""
    fine: bool = False
    """Whether `C` channels of zeros follow, in which the integer twin gives what rounding took off."""

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        return [Tensor(Shape(inputs[0].shape.length, len(self.std) * (1 + self.fine)))]

    def prepared(self, raw: np.ndarray) -> np.ndarray:
        """Still in raw units."""
        if self.relative:
            raw = raw - raw[:, :1] * np.isin(np.arange(raw.shape[2]), self.relative)
        return raw if self.limits is None else raw.clip(*self.limits)

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        x = ((self.prepared(inputs[0]) - self.mean) / self.std).astype(np.float32)
        return [np.concatenate([x, np.zeros_like(x)], axis=2) if self.fine else x]

    def extremes(self, windows: np.ndarray) -> np.ndarray:
        """`(2, C)`: the lowest and the highest prepared value."""
        ends = self.prepared(np.stack([windows[:, 0], windows.min(axis=1), windows.max(axis=1)], axis=1))
        return np.stack([ends.min(axis=(0, 1)), ends.max(axis=(0, 1))])

    def quantize(self, *inputs: Sample) -> ToLevels:
        windows = inputs[0].exact
        low, high = self.extremes(windows).astype(np.float64)
        headroom = np.full_like(low, _HEADROOM)
        if self.limits is not None:
            # Where the float network clips, its twin has to clip at the same value.
            clips = np.isfinite(self.limits).all(axis=0)
            (low, high), headroom[clips] = np.where(clips, self.limits, [low, high]), 1
        center = (low + high) / 2 if self.centred else np.broadcast_to(self.mean, low.shape)
        reach = np.maximum(high - center, center - low) * headroom
        reach = np.where(reach > 0, reach, self.std)
        drift, relative = np.zeros_like(reach), list(self.relative)
        if relative:
            drift[relative] = _DRIFT_HEADROOM * np.quantile(np.abs(windows[:, 0, relative]), 0.99, axis=0)

        fraction_bits = _fraction_bits(np.abs(center) + drift, reach)
        limit = np.clip(np.ldexp(reach, fraction_bits), HIGHEST, 1 << 15).astype(np.int32)
        fixed_center = np.rint(np.ldexp(center, fraction_bits)).astype(np.int32)
        multiplier = (HIGHEST << INPUT_SHIFT) // limit
        return ToLevels(fraction_bits, fixed_center, limit, multiplier, self.std, self.relative, self.fine)

    def quantize_wide(self, windows: np.ndarray) -> ToLevels:
        """To int16, for a front end, which takes off each frame's mean. A driver's counts pass unchanged."""
        low, high = self.extremes(windows).astype(np.float64)
        center, reach = (low + high) / 2, np.where(high > low, (high - low) / 2, 1) * _WIDE_HEADROOM
        fraction_bits = _fraction_bits(center, reach)
        counts = (low >= ~HIGHEST_SAMPLE) & (high <= HIGHEST_SAMPLE)
        counts &= np.all(
            [(each == np.rint(each)).all(axis=(0, 1)) for each in in_batches(windows, 64)], axis=0
        )
        fraction_bits[counts] = center[counts] = 0
        ones, fixed_center = np.ones_like(fraction_bits), np.rint(np.ldexp(center, fraction_bits))
        return ToLevels(
            fraction_bits, fixed_center.astype(np.int32), HIGHEST_SAMPLE * ones, ones, self.std, wide=True
        )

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


def _fraction_bits(center: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """15 bits across the range, unless the values sit so far from zero that a float32 has fewer to give."""
    finest = np.minimum(15 - np.log2(reach), 22.9 - np.log2(np.abs(center) + reach))
    return np.clip(np.floor(finest), -100, 100).astype(np.int32)


def as_int16(raw: np.ndarray) -> np.ndarray:
    """The nearest that a driver's counts come to these values."""
    return np.clip(np.rint(raw), ~HIGHEST_SAMPLE, HIGHEST_SAMPLE).astype(np.int16)
