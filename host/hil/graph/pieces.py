"""How an operator that takes its levels one by one says which go where."""

from typing import NamedTuple

import numpy as np


class Piece(NamedTuple):
    """Some steps and channels of the input numbered `source`. In the output they lie side by side."""

    source: int
    steps: range
    channels: range
    first_step: int = 0
    first_channel: int = 0
    table: np.ndarray | None = None
    """If the levels change on the way: for each channel or for all, what the levels -128 to 127 become."""
