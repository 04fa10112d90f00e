"""Cuts a layer into strips, each up to sixteen of its outputs, and says which lane computes which."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import count, pairwise, product
from typing import NamedTuple

import numpy as np

from hil.engines.simd.sums import LANES, Sums, row_pitch

_BYTES = np.arange(2 * LANES)
_SHUFFLES = {
    "ee.vunzip.8": _BYTES.reshape(-1, 2).T.ravel(),
    "ee.vunzip.16": _BYTES.reshape(-1, 2, 2).swapaxes(0, 1).ravel(),
    "ee.vzip.16": _BYTES.reshape(2, -1, 2).swapaxes(0, 1).ravel(),
}
"""Where each byte of the two registers comes from."""


class Join(NamedTuple):
    """How a strip that starts inside an output vector finishes it.

    The strip before left its bytes at the top of that vector, and a funnel of `skew` bytes appends these.
    """

    skew: int = 0
    spills: bool = False
    """Whether the rest of its lanes go into the next vector."""
    last: bool = False


_NO_JOIN = Join()


@dataclass(frozen=True, eq=False)
class Strip:
    channels: np.ndarray
    """For each lane, with -1 for an idle one."""
    starts: np.ndarray
    """Where in the arena each lane's first window starts."""
    windows: list[list[int]]
    """The offsets of the windows that are pooled. Two such lists make one vector through `shuffles`."""
    target: int = 0
    """The offset of its output vector in a row."""
    shuffles: tuple[str, ...] = ()
    join: Join = _NO_JOIN

    def gather(self, values: np.ndarray) -> np.ndarray:
        """Index by channel, with zeros for idle lanes."""
        return np.where(self.channels >= 0, values[self.channels], 0)


def cuttings(sums: Sums) -> Iterator[list[Strip]]:
    """Each way that may be the best."""
    pitch = row_pitch(sums.channels)
    if pitch >= LANES:
        even = [*range(0, sums.channels, LANES), sums.channels]
        for cuts in dict.fromkeys(map(tuple, (even, _between_groups(sums)))):
            yield [_of_channels(sums, *ends) for ends in pairwise(cuts)]
        return
    rows, channels = np.divmod(np.arange(LANES), pitch)
    channels[channels >= sums.channels] = -1
    starts = sums.starts[channels] + rows * sums.step
    if sums.pool % 2:
        yield [Strip(channels, starts, [_phases(sums, 1)])]
        return
    # Neighbouring windows share most of their inputs, so they go side by side, and are pooled afterwards.
    for kept in dict.fromkeys((1, pitch)):
        shuffles, order = _parting(kept)
        phases, places = np.divmod(np.argsort(order)[:LANES], LANES)
        first, second = _phases(sums, 2), LANES // pitch // 2 * sums.step
        windows = [first, [offset + second for offset in first]]
        yield [Strip(channels[places], starts[places] + phases * sums.phase, windows, shuffles=shuffles)]


def _phases(sums: Sums, at_a_time: int) -> list[int]:
    return [phase * sums.phase for phase in range(0, sums.pool, at_a_time)]


def _between_groups(sums: Sums) -> list[int]:
    """Cuts that keep together the channels that read the same inputs."""
    borders = np.r_[np.flatnonzero(np.diff(sums.starts)) + 1, sums.channels]
    cuts = [0]
    while cuts[-1] < sums.channels:
        within = borders[(borders > cuts[-1]) & (borders <= cuts[-1] + LANES)]
        cuts.append(int(within[-1]) if len(within) else cuts[-1] + LANES)
    return cuts


def _of_channels(sums: Sums, start: int, stop: int) -> Strip:
    """Bytes that leave their vector unfinished lie at its top, where the next strip's funnel takes them."""
    width, last = stop - start, stop == sums.channels
    room = -start % LANES
    lanes = np.arange(width)
    if not last:
        lanes[room:] += LANES - width
    channels = np.full(LANES, -1)
    channels[lanes] = np.arange(start, stop)
    join = Join(room if last else min(room, width), width > room, last) if room else _NO_JOIN
    return Strip(channels, sums.starts[channels], [_phases(sums, 1)], start & -LANES, join=join)


@cache
def _parting(kept: int) -> tuple[tuple[str, ...], np.ndarray]:
    """The fewest shuffles that put half of each register into each, with runs of `kept` bytes left whole.

    Also where each byte then comes from.
    """
    for shuffles in (each for length in count(1) for each in product(_SHUFFLES, repeat=length)):
        order = _BYTES
        for name in shuffles:
            order = order[_SHUFFLES[name]]
        if (order // LANES == _BYTES % LANES // (LANES // 2)).all() and (order % kept == _BYTES % kept).all():
            return shuffles, order
    raise AssertionError
