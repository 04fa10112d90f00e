"""The gated latency: a board's repeated measurements, or else modelled cycles. Never the PC's time."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from hil.formats.report import Report, Wait
from hil.targets.info import Basis

# For normal noise, this many median absolute deviations are two standard deviations.
_SPREAD_IN_DEVIATIONS = 2 * 1.4826


class Speed(NamedTuple):
    basis: Basis
    microseconds: float
    spread: float
    """Microseconds either side. One stray repeat does not widen it."""
    method: str

    def __str__(self) -> str:
        spread = "" if self.basis == "modelled" else f" +/- {exact_time(self.spread)}"
        return f"{exact_time(self.microseconds)}{spread}, {self.basis} ({self.method})"


def exact_time(microseconds: float) -> str:
    """With digits enough to tell a time from a limit that is close to it."""
    if microseconds >= 1000:
        return f"{microseconds / 1000:.6g} ms"
    return f"{round(microseconds, 2):g} us"


def spread_of(repeats: Sequence[float]) -> float:
    middle = median(repeats)
    return _SPREAD_IN_DEVIATIONS * median(abs(repeat - middle) for repeat in repeats)


def measured(repeats: Sequence[float]) -> Speed:
    method = f"the network alone, median of {len(repeats)} repeats"
    return Speed("measured on the board", median(repeats), spread_of(repeats), method)


def slowest(wait: Wait, vectors: int) -> Speed:
    which = f"the slowest of {vectors:,} vectors" if wait.timed else "counted from the code"
    clock = f" at {wait.mhz} MHz" if wait.mhz else ""
    return Speed(wait.basis, wait.slowest, wait.spread, f"predict(){clock}, {which}")


def speed(report: Report) -> Speed | None:
    """None where the run did not get that far. A report of 0.1.0 has only the network's time."""
    if report.predict_us:
        return slowest(
            report.predict_us, report.replay.windows if report.replay else report.vectors.available
        )
    if report.target.measures:
        repeats = report.latency_us.repeats if report.latency_us else []
        return measured(repeats) if repeats else None
    cost, mhz = report.esp32s3.get(report.engine), report.clock_mhz
    return Speed("modelled", cost.cycles / mhz, 0, f"the network alone at {mhz} MHz") if cost else None
