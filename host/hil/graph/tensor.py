"""What flows along a graph's edges. Every tensor is channels-last, `(N, T, C)`, as sensors deliver it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

RAW = "raw"
"""The tensor of sensor values that every graph starts from."""
INPUT = "input"
"""What the first node makes of them."""

LOWEST, HIGHEST = -128, 127
HIGHEST_SAMPLE = 32767
"""Of an int16 input, whose lowest is minus this."""
LANE_LIMIT = 1 << 19
"""The vector unit's int8 lanes hold sums that stay strictly between minus this and this."""
SUM_LIMIT = 1 << 29
"""No sum may reach this. It leaves 32-bit code room for offsets, and fits a viper literal."""

Axis = Literal["time", "channels"]
AXES = {"time": 1, "channels": 2}


class Shape(NamedTuple):
    length: int
    channels: int

    @property
    def size(self) -> int:
        return self.length * self.channels

    def along(self, axis: Axis) -> int:
        return self.length if axis == "time" else self.channels

    def resized(self, axis: Axis, count: int) -> "Shape":
        return Shape(count, self.channels) if axis == "time" else Shape(self.length, count)


@dataclass(frozen=True, eq=False)
class Tensor:
    """An integer tensor's values are called levels, and level 0 is the real value 0."""

    shape: Shape
    dtype: Literal["raw", "float32", "int8", "int16", "int32"] = "float32"
    scale: np.ndarray | None = None
    """The real value of one level, for each channel."""
    floor: int = LOWEST
    """The lowest level that an activation's type can hold: 0 after a ReLU."""
    role: Literal["input", "activation", "output"] = "activation"
    """The caller holds the input and the output. Activations live in the arena."""

    @property
    def item_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def step(self) -> np.ndarray:
        assert self.scale is not None
        return self.scale


def levels(shape: Shape, scale: np.ndarray, *, unsigned: bool) -> Tensor:
    return Tensor(shape, "int8", scale, 0 if unsigned else LOWEST)
