"""Tries a sampler for a moment, and refuses a take that it, the line or the RAM could not keep up with."""

import math
from dataclasses import replace
from typing import NamedTuple

from hil.capture.intake import Intake
from hil.capture.records import Layout
from hil.capture.sampler import RAM_FULL, Outcome, Sampler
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
    room = sampler.most_bytes()
    for _ in range(_TRIES):
        trial = _rehearse(sampler, seconds, room)
        if not trial.refusal:
            return trial.outcome
    if trial.rate is None:
        raise InputError(trial.refusal)
    raise InputError(
        f"{trial.refusal} Give --rate {_working_rate(sampler, seconds, room, trial.rate)}{trial.other}."
    )


class _Trial(NamedTuple):
    outcome: Outcome
    refusal: str = ""
    rate: float | None = None
    """No higher one is worth trying."""
    other: str = ""
    """A remedy that keeps the rate."""


def _rehearse(sampler: Sampler, seconds: float, room: int) -> _Trial:
    layout = sampler.layout
    sampler.reserve(min(layout.chunks(_SECONDS) + 1, _RING_BYTES // layout.chunk_bytes))
    if sampler.capacity < 2 or room < 1024:
        raise DeviceError(RAM_FULL)
    outcome = sampler.sample(layout.slots(_SECONDS), Intake(layout, sampler.capacity), lambda: None, _SECONDS)
    sampler.check_ending(outcome)
    if layout.in_blocks:
        if not sampler.forgiving and (rate := other_rate(layout, outcome.records, outcome.clock_us)):
            return _Trial(outcome, str(wrong_rate(sampler, rate)))
    elif outcome.busy_us * 1000 > _MOST_BUSY * layout.period_ns:
        refusal = (
            f"A sample takes {outcome.busy_us / 1000:.3g} ms, and at {layout.rate:,g} Hz one is due every "
            f"{1000 / layout.rate:.3g} ms."
        )
        return _Trial(outcome, refusal, 0.7e6 / outcome.busy_us, f", or make {sampler.file.name} quicker")

    backlog, whole = max(layout.flow - _carried(layout, outcome), 0), layout.chunks(seconds)
    needed = min(math.ceil(backlog * seconds / layout.chunk_bytes) + 2, whole)
    spare = _REPEAT_SECONDS * min(layout.flow, _LINE_BYTES) / layout.chunk_bytes
    sampler.reserve(min(math.ceil(1.25 * needed + spare), whole + 1, room // layout.chunk_bytes))
    if sampler.capacity >= needed:
        return _Trial(outcome)
    held = 0.9 * sampler.capacity * layout.chunk_bytes
    refusal = (
        f"At {layout.rate:,g} Hz the samples come {backlog / 1000:.1f} kB a second faster than the link "
        f"carries them, and the device's RAM can hold that for {held / backlog:.3g} s, not {seconds:g}."
    )
    # A microphone can't be tried at another rate. The share that leaves in time is much the same at any.
    bearable = held / seconds / backlog if layout.in_blocks else (_LINE_BYTES + held / seconds) / layout.flow
    shorter = f", or --seconds {_round_down(held / backlog)} with more --takes"
    return _Trial(outcome, refusal, layout.rate * min(bearable, 0.8), shorter)


def _working_rate(sampler: Sampler, seconds: float, room: int, rate: float) -> str:
    """The first from `rate` down that passes its own rehearsal."""
    while not sampler.layout.in_blocks and rate > 1:
        sampler.layout = replace(sampler.layout, rate=float(_round_down(rate)))
        trial = _rehearse(sampler, seconds, room)
        if trial.rate is None:
            break
        rate = trial.rate
    return _round_down(rate)


def wrong_rate(sampler: Sampler, rate: float) -> InputError:
    return InputError(
        f"`read_block` in {sampler.file.name} gives about {float(f'{rate:.3g}'):,.0f} samples a second, "
        f"not {sampler.layout.rate:,g}. Give the microphone and --rate the same rate."
    )


def _carried(layout: Layout, outcome: Outcome) -> float:
    """Bytes a second that leave during a take. Sampling may leave too little time to fill the line."""
    if outcome.records // layout.chunk_records - outcome.sent <= 2:
        return _LINE_BYTES
    return min(0.9 * layout.flow * outcome.sent * layout.chunk_records / outcome.records, _LINE_BYTES)


def _round_down(value: float) -> str:
    """To two digits."""
    unit = 10 ** (math.floor(math.log10(max(value, 1e-3))) - 1)
    return f"{value // unit * unit:g}"
