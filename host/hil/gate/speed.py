"""The gated latency: a board's repeated measurements, or else modelled cycles. Never the PC's time."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from hil.formats.report import Report
from hil.targets.info import Basis

# For normal noise, this many median absolute deviations are two standard deviations.
_SPREAD_IN_DEVIATIONS = 2 * 1.4826


class Speed(NamedTuple):
    """One inference, from input levels in place to scores."""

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


def measured(repeats: Sequence[float]) -> Speed:
    middle = median(repeats)
    spread = _SPREAD_IN_DEVIATIONS * median(abs(repeat - middle) for repeat in repeats)
    return Speed("measured on the board", middle, spread, f"median of {len(repeats)} repeats")


def modelled(cycles: int, mhz: int) -> Speed:
    return Speed("modelled", cycles / mhz, 0, f"{cycles:,} ESP32-S3 cycles at {mhz} MHz")


def speed(report: Report) -> Speed | None:
    """None where the run did not get that far."""
    if report.target.measures:
        repeats = report.latency_us.repeats if report.latency_us else []
        return measured(repeats) if repeats else None
    cost = report.esp32s3.get(report.engine)
    return modelled(cost.cycles, report.clock_mhz) if cost else None
