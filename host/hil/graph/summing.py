"""The arithmetic that most integer operators share.

They sum `weight * level` onto a bias, which holds the rounding, shift right by one amount for all channels,
and clamp.
"""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from hil.graph.operators import IntOperator
from hil.graph.tensor import HIGHEST, LOWEST, Shape, Tensor, levels

# Unseen windows go a little beyond the calibrated ones, and may wake a channel that slept through them.
_HEADROOM = 1.15
QUIETEST_CHANNEL = 1 / 8


@dataclass(frozen=True, eq=False, kw_only=True)
class Summing(IntOperator):
    scale: np.ndarray
    """The real value of one level of the output, for each channel."""
    bias: np.ndarray
    shift: int = 0
    relu: bool = False
    """Whether the output is clamped to 0..127 and not to -128..127."""

    @abstractmethod
    def products(self, *inputs: np.ndarray) -> np.ndarray:
        """The int32 sums without the bias."""

    @abstractmethod
    def weight_rows(self) -> np.ndarray:
        """For each channel, the factors of the levels in its sum: any number, or one for each input."""

    @property
    def floor(self) -> int:
        return 0 if self.relu else LOWEST

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        length = self.along_time.output_length(inputs[0].shape.length) // self.pooled
        return [levels(Shape(length, len(self.scale)), self.scale, unsigned=self.relu)]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        sums = self.products(*inputs) + self.bias
        return [np.clip(sums >> self.shift, self.floor, HIGHEST).astype(np.int8)]

    def sum_range(self, *inputs: Tensor) -> tuple[np.ndarray, np.ndarray]:
        floors = np.array([each.floor for each in inputs])
        low, high = product_range(self.weight_rows().astype(np.int64), floors)
        return self.bias + low, self.bias + high


def product_range(weights: np.ndarray, floor: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
    """The bounds of `weights @ levels` for each row, over all levels from `floor` to 127."""
    ends = weights * floor, weights * HIGHEST
    return np.minimum(*ends).sum(axis=-1), np.maximum(*ends).sum(axis=-1)


def peaks(values: np.ndarray, relu: bool) -> np.ndarray:
    return (values if relu else np.abs(values)).max(axis=(0, 1))


def reach(peaks: np.ndarray, samples: int) -> np.ndarray:
    """What each channel has to span. The fewer samples its peak was taken from, the further beyond that."""
    awake, headroom = peaks[peaks > 0], max(_HEADROOM, 1 + 8 / samples**0.5)
    return np.maximum(peaks * headroom, np.median(awake) * QUIETEST_CHANNEL if len(awake) else 1.0)
