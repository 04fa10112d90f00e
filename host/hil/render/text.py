"""Words and figures that every rendering spells the same way."""

from collections.abc import Sequence
from typing import NamedTuple

from hil.formats.report import ModelFacts
from hil.targets.info import Placed, TargetInfo


class Table(NamedTuple):
    """The first `left` columns are words, and the rest figures."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: int = 1


class Headline(NamedTuple):
    topic: str
    value: str
    basis: str


def duration(microseconds: float) -> str:
    if microseconds >= 1e6:
        return f"{microseconds / 1e6:.2f} s"
    return f"{microseconds / 1e3:.2f} ms" if microseconds >= 1e3 else f"{microseconds:.1f} us"


def size(count: int) -> str:
    if count >= 1e6:
        return f"{count / 1e6:.1f} MB"
    return f"{count / 1e3:.1f} kB" if count >= 1e3 else f"{count} B"


def score(metric: str, value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.1%}" if metric == "accuracy" else f"{value:.4g}"


def metric_name(metric: str) -> str:
    return "Accuracy" if metric == "accuracy" else "RMSE"


def per_mac(count: float, macs: int) -> str:
    return f"{count / macs:.3g}" if 0 < count < 1000 * macs else f"{count / max(macs, 1):,.0f}"


def model_line(model: ModelFacts) -> str:
    weights = "" if model.trained else ", random weights"
    return f"{model.name}: {model.parameters:,} parameters, {model.macs:,} MACs{weights}"


def placement_line(placement: list[Placed]) -> str:
    outside = [buffer for buffer in placement if buffer.memory == "PSRAM"]
    inside = size(sum(buffer.bytes for buffer in placement if buffer not in outside))
    if not outside:
        return f"the weights and the arena, {inside}, are in internal RAM"
    names = ", ".join(buffer.name for buffer in outside)
    return f"{inside} in internal RAM; {size(sum(buffer.bytes for buffer in outside))} in PSRAM ({names})"


def target_line(info: TargetInfo) -> str:
    if info.models_time:
        return f"ESP32-S3 cycle model at {info.clock_mhz} MHz"
    if not info.measures:
        return f"simulator: MicroPython {info.firmware} on this PC, {info.arch or 'as bytecode'}"
    psram = (
        None
        if info.psram_bytes is None
        else f"{size(info.psram_bytes)} PSRAM"
        if info.psram_bytes
        else "no PSRAM"
    )
    parts = (
        info.chip or "board",
        info.port,
        info.firmware and f"MicroPython {info.firmware}",
        info.clock_mhz and f"{info.clock_mhz} MHz",
        psram,
    )
    return ", ".join(str(part) for part in parts if part)
