"""Raw values whose levels are known, on which a device proves the input's conversion."""

from typing import NamedTuple, Self

import numpy as np

from hil.engines.kernels import Kernels
from hil.graph.ops.to_levels import ToLevels, as_int16
from hil.graph.tensor import HIGHEST_SAMPLE, INPUT

_FEWEST_VALUES = 40
"""Enough for a loop to run, and its last pass."""
_FLOATS = np.array([-0.0, np.inf, -np.inf, np.nan, -np.nan, 1e-45, -3e38], np.float32)
_HALVES = np.array([0, -1, HIGHEST_SAMPLE, ~HIGHEST_SAMPLE], np.int16)


def trying_rows(scale: ToLevels, count: int) -> tuple[np.ndarray, np.ndarray]:
    """That many in int16 and in float32: across the range and beyond it, with extremes at some places."""
    rng = np.random.default_rng(0)
    floats = scale.to_raw(rng.uniform(-1.1, 1.1, (count, len(scale.center))) * scale.highest)
    halves = as_int16(floats)
    for rows, extremes in (halves, _HALVES), (floats, _FLOATS):
        places = rng.permutation(rows.size)[: min(len(extremes), rows.size // 2)]
        rows.flat[places] = extremes[: len(places)]
    return halves, floats


class KnownRows(NamedTuple):
    """For the module's self-check. It converts only a window's last rows, as for a stream, to save RAM."""

    first: int
    values: int
    offset: int
    size: int
    """Of their levels in the arena."""
    data: bytes
    """For each type, the raw values and then those bytes."""

    @classmethod
    def of(cls, scale: ToLevels, kernels: Kernels) -> Self:
        place, channels = kernels.plan.tensors[INPUT], len(scale.center)
        granule = kernels.granules[0] or place.length
        first = max(place.length - _FEWEST_VALUES // channels - 2, 0) // granule * granule
        count, data = place.length - first, b""
        for raw in trying_rows(scale, count):
            stored = np.zeros((count, place.pitch // place.item_bytes), f"<u{place.item_bytes}")
            stored[:, : place.channels] = scale.to_levels(raw).astype(int) + place.zero
            data += raw.tobytes() + stored.tobytes()
        return cls(first, count * channels, place.row(first), count * place.pitch, data)
