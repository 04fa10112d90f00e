"""How an operator reads along time."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Sliding:
    """How a kernel slides along time."""

    size: int
    stride: int = 1
    dilation: int = 1
    pad_left: int = 0
    pad_right: int = 0

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def padding(self) -> int:
        return self.pad_left + self.pad_right

    def covers(self, length: int) -> bool:
        """Whether it takes all of that many steps at once, as a dense layer or a global pool does."""
        return self.size == length and not self.padding

    def output_length(self, length: int) -> int:
        return (length + self.padding - self.span) // self.stride + 1

    def keeping(self, steps: range, length: int) -> "Sliding | None":
        """The sliding that gives only those of its steps, if less padding and a longer stride can."""
        left = self.pad_left - steps[0] * self.stride
        right = steps[-1] * self.stride + self.span - self.pad_left - length
        kept = Sliding(self.size, self.stride * steps.step, self.dilation, left, max(right, 0))
        return kept if left >= 0 and kept.output_length(length) == len(steps) else None

    def slide(self, x: np.ndarray, fill: float = 0) -> np.ndarray:
        """View `(N, T, C)` as the `(N, T_out, size, C)` samples under the kernel at each step."""
        if self.padding:
            x = np.pad(x, ((0, 0), (self.pad_left, self.pad_right), (0, 0)), constant_values=fill)
        spans = np.lib.stride_tricks.sliding_window_view(x, self.span, axis=1)
        return spans[:, :: self.stride, :, :: self.dilation].swapaxes(2, 3)


def random_sliding(rng: np.random.Generator, length: int) -> Sliding:
    """For the operators' examples."""
    size = min(int(rng.choice([1, 2, 3, 5, 18])), length)
    left, right = rng.integers(0, min(size, 3), 2).tolist()
    return Sliding(size, int(rng.choice([1, 2, size])), 1, left, right)
