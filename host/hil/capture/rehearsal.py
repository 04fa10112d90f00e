"""Tries a sampler for a moment, and refuses a take that it, the line or the RAM could not keep up with."""

import math

from hil.capture.intake import Intake
from hil.capture.records import Layout
from hil.capture.sampler import Outcome, Sampler
from hil.capture.stretches import other_rate
from hil.device.chunks import MOST_CHUNKS
from hil.errors import DeviceError, InputError

_LINE_BYTES = 8_000
"""Of records a second. The rest of the UART's 11,520 goes to frames, escapes, repeats and idle moments."""
_SECONDS = 0.5
_RING_BYTES = 16_384
_TRIES = 3
"""One hiccup is no reason to refuse."""
_REPEAT_SECONDS = 4
"""For so long, a chunk that the line has damaged can be sent again."""
_MOST_BUSY = 0.9


def prepare(sampler: Sampler, seconds: float) -> Outcome:
    """Give the sampler a ring for takes of that length, and return how its rehearsal went."""
    layout = sampler.layout
    if layout.chunks(seconds) > MOST_CHUNKS:
        most = _round_down(seconds * MOST_CHUNKS / layout.chunks(seconds))
        raise InputError(f"At this rate a take can last {most} s. Give --seconds {most}, and more --takes.")
    room = sampler.most_chunks()
    for _ in range(_TRIES - 1):
        try:
            return _rehearse(sampler, seconds, room)
        except _TooFast:
            pass
    return _rehearse(sampler, seconds, room)


class _TooFast(InputError):
    pass


def _rehearse(sampler: Sampler, seconds: float, room: int) -> Outcome:
    layout = sampler.layout
    sampler.reserve(min(layout.chunks(_SECONDS) + 1, _RING_BYTES // layout.chunk_bytes, room))
    if sampler.capacity < 2:
        raise DeviceError("The device's RAM is full. Have boot.py and the sampler allocate less.")
    outcome = sampler.sample(layout.slots(_SECONDS), Intake(layout, sampler.capacity), lambda: None, _SECONDS)
    sampler.check_ending(outcome)
    if layout.in_blocks:
        check_own_rate(sampler, other_rate(layout, outcome.records, outcome.clock_us))
    elif outcome.busy_us * 1000 > _MOST_BUSY * layout.period_ns:
        raise _TooFast(
            f"A sample takes {outcome.busy_us / 1000:.3g} ms, and at {layout.rate:g} Hz one is due every "
            f"{1000 / layout.rate:.3g} ms. Give --rate {_round_down(0.7e6 / outcome.busy_us)} or less, "
            f"or make `read` in {sampler.file.name} quicker."
        )

    carried, whole = _carried(layout, outcome), layout.chunks(seconds)
    needed = min(math.ceil(max(layout.flow - carried, 0) * seconds / layout.chunk_bytes) + 2, whole)
    spare = _REPEAT_SECONDS * min(layout.flow, _LINE_BYTES) / layout.chunk_bytes
    sampler.reserve(min(math.ceil(1.25 * needed + spare), whole + 1, room))
    if sampler.capacity < needed:
        raise _no_room(layout, seconds, carried, sampler.capacity * layout.chunk_bytes)
    return outcome


def check_own_rate(sampler: Sampler, rate: float | None) -> None:
    """On a PC, a sampler that makes up its signal need not take its time."""
    wanted = sampler.layout.rate
    if rate and not (sampler.forgiving and rate > 2 * wanted):
        raise _TooFast(
            f"`read_block` in {sampler.file.name} gives about {float(f'{rate:.2g}'):,.0f} samples a second, "
            f"not {wanted:,g}. Give the microphone and --rate the same rate."
        )


def _carried(layout: Layout, outcome: Outcome) -> float:
    """Bytes a second that leave during a take. Sampling may leave too little time to fill the line."""
    if outcome.records // layout.chunk_records - outcome.sent <= 2:
        return _LINE_BYTES
    return min(0.9 * layout.flow * outcome.sent * layout.chunk_records / outcome.records, _LINE_BYTES)


def _no_room(layout: Layout, seconds: float, carried: float, held: int) -> InputError:
    rate = _round_down(0.9 * layout.rate * (carried + held / seconds) / layout.flow)
    shorter = _round_down(0.9 * held / (layout.flow - carried))
    return _TooFast(
        f"{layout.rate:,g} Hz makes {layout.flow / 1000:.1f} kB a second. The link carries "
        f"{carried / 1000:.1f} of them and the device's RAM holds {held / 1000:,.0f} kB, too little for "
        f"{seconds:g} s. Give --rate {rate}, or --seconds {shorter} with more --takes."
    )


def _round_down(value: float) -> str:
    """To two digits."""
    unit = 10 ** (math.floor(math.log10(max(value, 1e-3))) - 1)
    return f"{value // unit * unit:g}"
