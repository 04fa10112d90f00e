"""The change between two reports: its tables, and how the terminal shows them."""

from hil.formats.report import Change, Check, Pair, Report
from hil.gate.change import most_slowed
from hil.render import text
from hil.render.console import facts, say, table
from hil.render.terminal import show_check
from hil.render.text import Table


def figure(pair: Pair, value: float | None) -> str:
    if value is None:
        return "-"
    match pair.unit:
        case "us":
            return text.duration(value)
        case "bytes":
            return text.size(round(value))
        case "accuracy" | "rmse":
            return text.score(pair.unit, value)
    return f"{value:,.0f}"


def difference(pair: Pair) -> str:
    if pair.old is None or pair.new is None:
        return ""
    if not pair.growth:
        return "same"
    if pair.unit == "accuracy":
        return f"{pair.growth * 100:+.1f} points"
    return f"{pair.growth / pair.old:+.1%}" if pair.old else f"+{figure(pair, pair.growth)}"


def _row(pair: Pair) -> tuple[str, ...]:
    changed = ", ".join(part for part in (difference(pair), pair.note) if part)
    return pair.name, figure(pair, pair.old), figure(pair, pair.new), changed


def totals_table(change: Change) -> Table:
    rows = [_row(pair) for pair in (change.latency, *change.figures)]
    return Table("The whole model", ("", "Old", "New", "Change"), rows)


def layers_table(change: Change) -> Table:
    unit = "time" if change.latency.unit == "us" else f"ESP32-S3 {change.latency.unit}"
    rows = [_row(pair) for pair in change.layers]
    return Table(f"Layers: {unit}, {change.basis}", ("Layer", "Old", "New", "Change"), rows)


def show_change(old: Report, new: Report, change: Change, checks: list[Check]) -> None:
    facts(
        (topic, f"{report.model.name}, {report.engine}, {text.target_line(report.target)}")
        for topic, report in (("Old", old), ("New", new))
    )
    for shown in totals_table(change), layers_table(change):
        table(*shown)
    say()
    for note in change.notes:
        say(note)
    if change.conflicts:
        say(f"The setups differ, which changes the latency too. {' '.join(change.conflicts)}", "yellow")
    for check in checks:
        show_check(check)
    if checks:
        return
    noise = f" +/- {change.noise:.1%}" if change.noise else ""
    verdict = f"{change.slowdown:+.1%}{noise}" if change.slowdown else "unchanged"
    layer = most_slowed(change) if change.slowdown > change.noise else None
    culprit = f" {layer.name} grew the most." if layer else ""
    say(f"Latency, {change.basis}: {verdict}.{culprit}", "bold")
