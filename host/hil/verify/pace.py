"""Whether a stream keeps up with its sensor: on a board's clock, or else in the cycle model."""

import numpy as np

from hil.engines.model_program import ModelProgram
from hil.formats.replay_records import HopTime
from hil.formats.report import Check, Report
from hil.gate.speed import exact_time
from hil.verify.pushes import Pushes

_MODELLED_CYCLES, _FEWEST_HOPS = 30_000_000, 4


def hop_time(
    report: Report, program: ModelProgram, pushes: Pushes, times: np.ndarray, busiest: int
) -> HopTime:
    """`times` are the target's own for each hop. Prediction `busiest` is likeliest to be slow."""
    assert report.replay
    target, cost, mhz = report.target, report.esp32s3[report.engine], report.clock_mhz
    timed = len(times)
    if not (target.measures or target.models_time):
        cycles = cost.stream_cycles or cost.predict_cycles
        timed = min(max(_MODELLED_CYCLES // cycles, _FEWEST_HOPS), timed)
        # A stream that keeps little takes a whole window's time for each hop until it is full.
        if cost.counted or pushes.window // pushes.hop * cycles > 2 * max(_MODELLED_CYCLES, 4 * cost.cycles):
            times, timed = np.array([cycles / mhz]), 0
        else:
            part = pushes.part(int(np.clip(busiest - timed // 2, 0, len(times) - timed)), timed)
            times = part.hop_times(np.array([fed.microseconds for fed in part.modelled(program, mhz)]))
    if not target.measures:
        times = times + cost.psram_penalty_cycles * report.needs_psram / mhz
    lasts = 1e6 * pushes.hop / report.replay.rate
    overrun = np.append(0, np.cumsum(times - lasts))
    return HopTime(
        basis=target.basis if target.measures else "modelled",
        mhz=mhz,
        lasts=lasts,
        mean=float(times.mean()),
        slowest=float(times.max()),
        lag=float((overrun - np.minimum.accumulate(overrun)).max()),
        timed=timed,
    )


def keeps_up(time: HopTime) -> Check:
    """A slow hop does no harm if the next ones make up for it before a whole hop is waiting."""
    passed = time.mean <= time.lasts and time.lag <= time.lasts
    detail = (
        f"A hop lasts {exact_time(time.lasts)}, and takes {exact_time(time.mean)} on average and "
        f"{exact_time(time.slowest)} at most, {time.basis} at {time.mhz} MHz."
    )
    if not passed:
        detail += (
            " The device falls behind. Use a longer --hop, a faster --engine or --freq, or a smaller model."
        )
    elif time.lag:
        detail += f" It is up to {exact_time(time.lag)} late, and catches up."
    return Check(name="keeps up", passed=passed, detail=detail)
