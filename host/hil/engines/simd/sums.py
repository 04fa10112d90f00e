"""The form that most layers take: the largest of a few weighted sums of bytes of the arena."""

from dataclasses import dataclass

import numpy as np

from hil.passes.arena import aligned

LANES = 16


def row_pitch(channels: int) -> int:
    """Rows either fill whole vectors or share one evenly, so no tensor grows to twice its size."""
    return aligned(channels) if channels > LANES else 1 << (channels - 1).bit_length()


@dataclass(frozen=True, eq=False)
class Sums:
    """Output `(t, c)` is the largest, for `p` below `pool`, of

        bias[c] + sum over n of weights[c, n] * arena[starts[c] + t * step + p * phase + taps[n]]

    shifted right and clamped.
    """

    starts: np.ndarray
    taps: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    length: int
    step: int
    pool: int
    phase: int
    shift: int
    floor: int
    fits_lanes: bool
    """Whether every partial sum is proven to stay clear of the 20-bit lanes' saturation."""
    target: int | None
    """The output's offset in the arena, or None for the scores."""

    @property
    def channels(self) -> int:
        return len(self.starts)

    @property
    def copies(self) -> bool:
        """Whether each sum is just one input, as in a max pool."""
        return (
            len(self.taps) == 1 and not self.shift and not self.bias.any() and bool((self.weights == 1).all())
        )
