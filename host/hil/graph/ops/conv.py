"""Convolution. A dense layer is one whose kernel covers its whole input, and it can give the scores."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hil.graph.operators import Example, FloatOperator, Operator, Sample, Scale
from hil.graph.refit import refit
from hil.graph.rounding import RealLayer, round_to_levels, round_to_sums
from hil.graph.sliding import Sliding, random_sliding
from hil.graph.summing import Summing, peaks, reach
from hil.graph.tensor import HIGHEST, Shape, Tensor


def correlate(x: np.ndarray, weight: np.ndarray, sliding: Sliding, groups: int) -> np.ndarray:
    """Slide `(C_out, K, C_in / groups)` weights over `(N, T, C_in)`."""
    patches = sliding.slide(x)
    count, length, size, channels = patches.shape
    if groups == 1:
        flat = patches.reshape(count * length, size * channels) @ weight.reshape(len(weight), -1).T
        return flat.reshape(count, length, len(weight))
    grouped = patches.reshape(count, length, size, groups, channels // groups)
    kernels = weight.reshape(groups, -1, *weight.shape[1:])
    return np.einsum("ntkgc,gokc->ntgo", grouped, kernels, optimize=True).reshape(count, length, len(weight))


class _Correlation(Operator):
    """`weight` is `(C_out, K, C_in / groups)`.

    Each run of `pool` sums gives its maximum, and steps left over at the end are dropped.
    """

    weight: np.ndarray
    sliding: Sliding
    groups: int
    pool: int

    @property
    def along_time(self) -> Sliding:
        return self.sliding

    @property
    def pooled(self) -> int:
        return self.pool

    def macs(self, *inputs: Tensor) -> int:
        return self.weight.size * self.sliding.output_length(inputs[0].shape.length)

    def _maxima(self, sums: np.ndarray) -> np.ndarray:
        if self.pool == 1:
            return sums
        count, length, channels = sums.shape
        return sums[:, : length - length % self.pool].reshape(count, -1, self.pool, channels).max(axis=2)


@dataclass(frozen=True, eq=False, kw_only=True)
class IntConv(_Correlation, Summing):
    """`weight` is int8, from -127 to 127."""

    kind = "int_conv"
    weight: np.ndarray
    sliding: Sliding
    groups: int = 1
    pool: int = 1

    def products(self, *inputs: np.ndarray) -> np.ndarray:
        # Doubles hold these sums exactly, and BLAS multiplies them far faster than NumPy does integers.
        x, weight = inputs[0].astype(np.float64), self.weight.astype(np.float64)
        return self._maxima(correlate(x, weight, self.sliding, self.groups).astype(np.int32))

    def weight_rows(self) -> np.ndarray:
        return self.weight.reshape(len(self.weight), -1)

    def fault(self) -> str | None:
        return f"has a weight below {-HIGHEST}" if self.weight.min() < -HIGHEST else None

    @property
    def weight_bytes(self) -> int:
        return self.weight.nbytes + self.bias.nbytes


@dataclass(frozen=True, eq=False, kw_only=True)
class IntScores(IntConv):
    """A dense layer that keeps its int32 sums."""

    kind = "int_scores"

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        return [Tensor(super().outputs(*inputs)[0].shape, "int32", self.scale)]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return [self.products(*inputs) + self.bias]


@dataclass(frozen=True, eq=False)
class Conv(_Correlation, FloatOperator):
    kind = "conv"
    weight: np.ndarray
    bias: np.ndarray
    sliding: Sliding
    groups: int = 1
    relu: bool = False
    pool: int = 1

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        length = self.sliding.output_length(inputs[0].shape.length) // self.pool
        return [Tensor(Shape(length, len(self.weight)))]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        y = self._maxima(correlate(inputs[0], self.weight, self.sliding, self.groups) + self.bias)
        return [np.maximum(y, 0) if self.relu else y]

    def quantize(self, *inputs: Sample) -> IntConv:
        (source,) = inputs
        real = self._refitted(source)
        kernel = real.weights.reshape(self.weight.shape).astype(np.float32)
        highest = [
            peaks(
                correlate(part.astype(np.float32), kernel, self.sliding, self.groups) + real.bias, self.relu
            )
            for part in source.batches()
        ]
        samples = len(source.levels) * self.sliding.output_length(source.tensor.shape.length)
        weights, bias, shift, scale = round_to_levels(real, reach(np.max(highest, axis=0), samples))
        return IntConv(
            weight=weights.reshape(self.weight.shape),
            bias=bias,
            shift=shift,
            scale=scale,
            relu=self.relu,
            sliding=self.sliding,
            groups=self.groups,
            pool=self.pool,
        )

    def _refitted(self, source: Sample) -> RealLayer:
        return refit(self.weight, self.bias, self.sliding, self.groups, source)

    def title(self, *inputs: Tensor) -> str:
        length, channels = inputs[0].shape
        if self.groups == 1:
            return "dense" if self.sliding.covers(length) else "conv"
        return "depthwise conv" if self.groups == channels else "grouped conv"

    @classmethod
    def example(cls, rng: np.random.Generator, shape: Shape) -> Example | None:
        divisors = [count for count in range(1, shape.channels + 1) if shape.channels % count == 0]
        groups = int(rng.choice([1, 1, 1, shape.channels, rng.choice(divisors)]))
        filters = groups * int(
            rng.choice([1, 1, 2, 3] if groups > 4 else [1, 2, 3, 5, 8, 16, 17, 33 // groups])
        )
        sliding = random_sliding(rng, shape.length)
        return Example(cls.random(rng, (filters, sliding.size, shape.channels // groups), sliding, groups))

    @classmethod
    def random(
        cls, rng: np.random.Generator, shape: tuple[int, int, int], sliding: Sliding, groups: int = 1
    ) -> Self:
        weight = rng.standard_normal(shape, np.float32) / np.float32((shape[1] * shape[2]) ** 0.5)
        bias = rng.normal(0, 0.2, shape[0]).astype(np.float32)
        return cls(weight, bias, sliding, groups, relu=bool(rng.integers(2)))

    @property
    def taps(self) -> int:
        return self.weight[0].size

    @property
    def parameters(self) -> int:
        return self.weight.size + self.bias.size

    @property
    def kernels(self) -> np.ndarray:
        return self.weight

    def with_kernels(self, kernels: np.ndarray) -> Self:
        return replace(self, weight=kernels)

    def in_float32(self) -> Self:
        weight, bias = (np.ascontiguousarray(values, np.float32) for values in (self.weight, self.bias))
        return replace(self, weight=weight, bias=bias)

    @property
    def absorbs_offset(self) -> bool:
        """Padding stands for a normalised 0, so where there is any, level 0 has to stand for it too."""
        return not self.sliding.padding

    def with_input_twice(self) -> Self | None:
        return replace(self, weight=np.tile(self.weight, 2)) if self.groups == 1 else None

    @classmethod
    def scaling(cls, scale: Scale) -> Self:
        """A depthwise convolution with a kernel of 1."""
        return cls(scale.factors[:, None, None], scale.offsets, Sliding(1), len(scale.factors), scale.relu)

    def as_scale(self) -> Scale | None:
        scales = self.sliding == Sliding(1) and self.weight.shape[::2] == (self.groups, 1) and self.pool == 1
        return Scale(self.weight.ravel(), self.bias, self.relu) if scales else None

    def followed_by(self, scale: Scale) -> Self | None:
        if scale.only_clamps:
            return replace(self, relu=self.relu or scale.relu)
        if self.relu or self.pool > 1:
            return None
        weight, bias = self.weight * scale.factors[:, None, None], self.bias * scale.factors + scale.offsets
        return replace(self, weight=weight, bias=bias, relu=scale.relu)

    def preceded_by(self, scale: Scale) -> Self | None:
        # Padding would miss the offset.
        if scale.relu or (scale.offsets.any() and self.sliding.padding):
            return None
        factors, offsets = (
            values.reshape(self.groups, 1, -1).repeat(len(self.weight) // self.groups, axis=0)
            for values in (scale.factors, scale.offsets)
        )
        bias = self.bias + (self.weight * offsets).sum(axis=(1, 2))
        return replace(self, weight=self.weight * factors, bias=bias)

    def without_relu(self) -> Self | None:
        return replace(self, relu=False) if self.relu else None

    def with_pool(self, size: int) -> Self:
        return replace(self, pool=self.pool * size)

    def keeping(self, steps: range, source: Tensor) -> Self | None:
        sliding = self.sliding.keeping(steps, source.shape.length)
        return replace(self, sliding=sliding) if sliding and self.pool == 1 else None

    def as_scores(self, source: Tensor, *, one_scale: bool) -> "Scores | None":
        dense = self.sliding.output_length(source.shape.length) == 1 and self.groups == 1 and not self.relu
        return Scores(self.weight, self.bias, self.sliding, one_scale=one_scale) if dense else None


@dataclass(frozen=True, eq=False)
class Scores(Conv):
    kind = "scores"
    one_scale: bool = False
    """Class scores need one scale, so that they can be compared."""

    def quantize(self, *inputs: Sample) -> IntScores:
        weights, bias, _, scale = round_to_sums(self._refitted(*inputs), one_scale=self.one_scale)
        return IntScores(
            weight=weights.reshape(self.weight.shape), bias=bias, scale=scale, sliding=self.sliding
        )

    @classmethod
    def example(cls, rng: np.random.Generator, shape: Shape) -> None:
        return None

    @classmethod
    def copying(cls, shape: Shape, *, one_scale: bool) -> Self:
        identity = np.eye(shape.size).reshape(shape.size, *shape)
        return cls(identity, np.zeros(shape.size), Sliding(shape.length), one_scale=one_scale)
