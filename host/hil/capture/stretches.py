"""Finds, from the device's clock, where a take has gaps, and cuts it there."""

from typing import NamedTuple

import numpy as np

from hil.capture.records import Layout
from hil.device.chunks import CLOCK_MASK

_DMA_SAMPLES = 256
"""An ESP32's I2S driver delivers, and drops, this many at a time."""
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


def cut_at_gaps(
    layout: Layout, numbers: np.ndarray, records: np.ndarray, due: int, made_up: bool = False
) -> Cut:
    """`due` is the samples up to the take's end, or 0 if that is unknown. `made_up` blocks keep no time."""
    if not len(records):
        return Cut([], 0, due)
    times = np.cumsum(np.diff(records["stamp"], prepend=0).astype(np.int64) & CLOCK_MASK)
    each = layout.record_samples
    if layout.in_blocks:
        times = numbers * layout.period_ns // 1000 if made_up else times
        dropped, sound = _dropped_by_driver(layout, numbers, times)
        slots, late = numbers, np.zeros(len(records), bool)
    else:
        slots, dropped = (times * 1000 + 999) // layout.period_ns, 0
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
    return Cut(
        stretches,
        late=sum(int(late[run].sum()) for run in runs),
        lost=(due or int(slots[-1] + 1) * each) + dropped - sum(len(stretch.values) for stretch in stretches),
        rate=_own_rate(layout, times[longest]) if layout.in_blocks else None,
    )


def _dropped_by_driver(layout: Layout, numbers: np.ndarray, times: np.ndarray) -> tuple[int, np.ndarray]:
    """About how many samples never reached the sampler, and which blocks are sure to be clear of such a gap.

    A driver drops samples in silence. After a pause that lost none, the reads catch up with the clock again;
    after one that lost some, they never do. The gap then lies somewhere in what they caught up on.
    """
    dma_us, dma_blocks = 1e6 * _DMA_SAMPLES / layout.rate, _DMA_SAMPLES // layout.record_samples + 1
    lag = times - numbers * layout.period_ns / 1000
    floor = np.minimum.accumulate(lag[::-1])[::-1]
    rises, clear = np.diff(floor, prepend=floor[0]), np.ones(len(numbers), bool)
    # The take may end before the reads have used up the driver's latest delivery.
    unfinished = (times > times[-1] - dma_us) & (np.diff(lag, prepend=lag[0]) < 1.25 * dma_us)
    for at in np.flatnonzero((rises > dma_us / 2) & ~unfinished):
        caught_up = at + int(np.argmax(lag[at:] <= floor[at] + dma_us))
        clear[max(at - dma_blocks, 0) : caught_up + 2 * dma_blocks] = False
    return round(rises[~clear].sum() * layout.rate / 1e6), clear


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
    if abs(given - expected) <= 0.01 * expected + _DMA_SAMPLES + layout.record_samples:
        return None
    return 1e6 * given / max(microseconds, 1)
