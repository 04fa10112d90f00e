"""Finds, from the device's clock, where a take has gaps, and cuts it there."""

from typing import NamedTuple

import numpy as np

from hil.capture.records import Layout
from hil.device.chunks import CLOCK_MASK

DMA_SAMPLES = 256
"""An ESP32's I2S driver delivers, and drops, this many at a time. It holds at least twice as many."""
_SHORTEST = 8
_SHORTEST_BESIDE_A_LONGER = 64
"""In fewer, one late sample would put the rate that training reads from the clock over 2% out."""


class Stretch(NamedTuple):
    times_us: np.ndarray
    values: np.ndarray


class Cut(NamedTuple):
    stretches: list[Stretch]
    late: int
    """Kept samples that were read over half a period after they were due."""
    lost: int
    """Samples that were due, up to the take's end, and are in no stretch."""
    rate: float | None = None
    """The one that a sampler which paces itself kept, if that is not the one that was asked for."""


def cut_at_gaps(layout: Layout, numbers: np.ndarray, records: np.ndarray, due: int) -> Cut:
    """`due` is the samples up to the take's end, or 0 if that is unknown."""
    if not len(records):
        return Cut([], 0, due)
    times = np.cumsum(np.diff(records["stamp"].astype(np.int64), prepend=0) & CLOCK_MASK)
    each = layout.record_samples
    if layout.in_blocks:
        slots, sound = _block_slots(layout, numbers, times)
        late = np.zeros(len(records), bool)
    else:
        slots = (times * 1000 + 999) // layout.period_ns
        sound = np.isfinite(records["values"]).all(axis=(1, 2))
        late = times * 1000 - slots * layout.period_ns > layout.period_ns / 2
    kept = np.flatnonzero(sound)
    runs = np.split(kept, np.flatnonzero(np.diff(slots[kept]) != 1) + 1)
    longest = max(runs, key=len)
    least = min(_SHORTEST, due or _SHORTEST)
    runs = [
        run for run in runs if len(run) * each >= (least if run is longest else _SHORTEST_BESIDE_A_LONGER)
    ]

    stretches = []
    for run in runs:
        values = records["values"][run].reshape(-1, len(layout.channels))
        # The last block may reach past the take's end.
        spare = max((numbers[run[-1]] + 1) * each - due, 0) if due else 0
        stretches.append(Stretch(times[run], values[: len(values) - spare]))
    span = due + (slots[-1] - numbers[-1]) * each * layout.in_blocks if due else (slots[-1] + 1) * each
    return Cut(
        stretches,
        late=sum(int(late[run].sum()) for run in runs),
        lost=int(span) - sum(len(stretch.values) for stretch in stretches),
        rate=_own_rate(layout, times[longest]) if layout.in_blocks else None,
    )


def _block_slots(layout: Layout, numbers: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each block's place in time, and whether that is certain.

    A driver drops samples in silence. After a pause that lost none, the reads catch up with the clock again;
    after one that lost some, they never do. The gap then lies somewhere in what they caught up on.
    """
    period, dma = layout.period_ns / 1000, 1e6 * DMA_SAMPLES / layout.rate
    lag = times - numbers * period
    floor = np.minimum.accumulate(lag[::-1])[::-1]
    slots, certain = numbers.copy(), np.ones(len(numbers), bool)
    for at in np.flatnonzero((np.diff(floor) > dma / 2) & (np.diff(lag) > 1.25 * dma)) + 1:
        slots[at:] += max(round((floor[at] - floor[at - 1]) / period), 1)
        caught_up = at + int(np.argmax(lag[at:] <= floor[at:] + dma))
        certain[at : caught_up + 2 * DMA_SAMPLES // layout.record_samples + 1] = False
    return slots, certain


def _own_rate(layout: Layout, times: np.ndarray) -> float | None:
    if len(times) < 2:
        return None
    # The stretch's ends are taken where the reads had caught up best.
    lag, half = times - np.arange(len(times)) * layout.period_ns / 1000, len(times) // 2
    first, last = int(lag[:half].argmin()), half + int(lag[half:].argmin())
    return other_rate(layout, last - first, int(times[last] - times[first]))


def other_rate(layout: Layout, records: int, microseconds: int) -> float | None:
    """The rate of a sampler that gave so many blocks in that time, unless it may be the right one."""
    given, expected = records * layout.record_samples, microseconds * layout.rate / 1e6
    if abs(given - expected) <= 0.01 * expected + DMA_SAMPLES + layout.record_samples:
        return None
    return 1e6 * given / max(microseconds, 1)
