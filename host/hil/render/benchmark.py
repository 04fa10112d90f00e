"""A report in github-action-benchmark's `customSmallerIsBetter` form."""

from hil.formats.report import Report
from hil.gate.speed import speed
from hil.render.text import target_line


def benchmark_entries(report: Report) -> list[dict[str, object]]:
    """The PC's time is left out: on a shared runner it would raise false alerts."""
    entries: list[dict[str, object]] = []

    def add(name: str, unit: str, value: float, **more: str) -> None:
        entries.append(
            {"name": f"{report.model.name} {report.engine}: {name}", "unit": unit, "value": value} | more
        )

    if gated := speed(report):
        name, value = (
            f"{'predict' if report.predict_us else 'latency'}, {gated.basis}",
            round(gated.microseconds, 2),
        )
        if report.target.measures:
            add(name, "us", value, range=f"± {gated.spread:.2f}", extra=target_line(report.target))
        else:
            add(f"{name} at {report.clock_mhz} MHz", "us", value, extra=gated.method)
    if (replay := report.replay) and (hop := replay.hop_us):
        add(f"a hop of {replay.hop}, {hop.basis} at {hop.mhz} MHz", "us", round(hop.mean, 2))
    if replay and replay.detection and (total := replay.detection.total):
        add("missed events", "events", total.missed)
        add("false alarms", "an hour", round(total.false_alarms_an_hour, 2))
    if cost := report.esp32s3.get(report.engine):
        add("ESP32-S3 cycles, modelled", "cycles", cost.cycles)
    if needed := report.memory_bytes:
        add("memory", "bytes", needed)
    if (quality := report.quality) and quality.device is not None:
        windows = f"{quality.count:,} windows"
        if quality.metric == "accuracy":
            add("error rate", "%", round(100 * (1 - quality.device), 4), extra=windows)
        else:
            add("RMSE", "target units", quality.device, extra=windows)
    return entries
