"""The mean over a sliding window of steps. Padding counts as zeros."""

from dataclasses import dataclass

import numpy as np

from hil.graph.operators import Example, FloatOperator, Sample, Scale
from hil.graph.sliding import Sliding, random_sliding
from hil.graph.summing import QUIETEST_CHANNEL, Summing
from hil.graph.tensor import HIGHEST, LANE_LIMIT, LOWEST, Shape, Tensor

# An average has no peaks of its own to leave room, and a new recording can shift all of it.
_HEADROOM = 3.0


@dataclass(frozen=True, eq=False, kw_only=True)
class IntAverage(Summing):
    """The window's sum times `gain`, int8 `(C,)`, from 1 to 127."""

    kind = "int_average"
    sliding: Sliding
    gain: np.ndarray

    @property
    def along_time(self) -> Sliding:
        return self.sliding

    def products(self, *inputs: np.ndarray) -> np.ndarray:
        return self.sliding.slide(inputs[0]).sum(axis=2, dtype=np.int32) * self.gain

    def weight_rows(self) -> np.ndarray:
        return self.gain.astype(np.int64)[:, None] * self.sliding.size


@dataclass(frozen=True, eq=False)
class Average(FloatOperator):
    kind = "average"
    sliding: Sliding

    @property
    def along_time(self) -> Sliding:
        return self.sliding

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        length, channels = inputs[0].shape
        return [Tensor(Shape(self.sliding.output_length(length), channels))]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return [self.sliding.slide(inputs[0]).mean(axis=2)]

    def quantize(self, *inputs: Sample) -> IntAverage:
        (source,), size = inputs, self.sliding.size
        peaks = np.abs(self.sliding.slide(source.levels).sum(axis=2, dtype=np.int32)).max(axis=(0, 1))
        # An average is smaller than its largest sample, and a gain wins those levels back.
        full = size * HIGHEST
        wanted = HIGHEST / np.clip(peaks * _HEADROOM, full * QUIETEST_CHANNEL, full)
        most = int(np.clip(LANE_LIMIT // (-LOWEST * size) - 1, 1, HIGHEST))
        shift = int(max(np.floor(np.log2(most / wanted.max())), np.ceil(-np.log2(wanted.min())), 0))
        gain = np.clip(np.floor(np.ldexp(wanted, shift)), 1, most).astype(np.int8)
        return IntAverage(
            sliding=self.sliding,
            gain=gain,
            bias=np.full(len(gain), 1 << shift >> 1, np.int32),
            shift=shift,
            scale=source.tensor.step * 2.0**shift / size / gain,
            relu=source.tensor.floor == 0,
        )

    def title(self, *inputs: Tensor) -> str:
        return "global avg pool" if self.sliding.covers(inputs[0].shape.length) else "avg pool"

    @classmethod
    def example(cls, rng: np.random.Generator, shape: Shape) -> Example:
        return Example(cls(random_sliding(rng, shape.length)))

    def commutes_with(self, scale: Scale) -> bool:
        return not (scale.relu or self.sliding.padding)
