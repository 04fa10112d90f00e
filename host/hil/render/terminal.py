"""A run, a summary and a benchmark on the terminal."""

from collections.abc import Callable, Mapping

from hil.formats.report import Check, Estimate, Fit, Report
from hil.formats.results import Bench, Summary, Timing
from hil.render import tables, text
from hil.render.console import facts, say, table
from hil.render.text import duration, per_mac, score, size


def show_run(report: Report) -> None:
    vectors = report.vectors
    rows = [
        ("Model", text.model_line(report.model)),
        ("Target", text.target_line(report.target)),
        ("Engine", report.engine),
    ]
    if vectors.count:
        streamed = f"{vectors.count - vectors.edge_cases:,} ({vectors.source})"
        rows.append(
            (
                "Vectors",
                f"{streamed}, {vectors.edge_cases} edge cases, {vectors.predict_calls} predict() calls",
            )
        )
    if report.placement:
        rows.append(("Memory", text.placement_line(report.placement)))
    if report.retries:
        rows.append(("Link", f"{report.retries:,} retries"))
    rows += [("Event", event) for event, _ in tables.events(report)]
    facts(rows)

    if quality := report.quality:
        values = (
            score(quality.metric, value) for value in (quality.float, quality.quantized, quality.device)
        )
        title = f"{text.metric_name(quality.metric)} on {quality.count:,} windows"
        table(title, ("Float", "Quantized", "Device"), [list(values)], left=0)
    for shown in tables.latency_table(report), tables.layers_table(report):
        if shown:
            table(*shown)
    _show_estimates(report)

    say()
    for check in report.checks:
        if not (report.error and check.detail == report.error):
            show_check(check)
    say("PASSED" if report.passed else "FAILED", "bold green" if report.passed else "bold red")


def show_check(check: Check) -> None:
    say(f"{'ok  ' if check.passed else 'FAIL'} {check.name}: {check.detail}", "" if check.passed else "red")


def _show_estimates(found: Report | Summary) -> None:
    if found.esp32s3:
        _show_costs(found.esp32s3, found.fits, found.model.macs)
    for engine, why in found.refusals.items():
        say(f"{engine} can't run this model. {why}")


def _show_costs(costs: Mapping[str, Estimate], fits: Mapping[str, Fit], macs: int) -> None:
    def row(name: str, cell: Callable[[Estimate], str]) -> tuple[str, ...]:
        return name, *(cell(cost) for cost in costs.values())

    table(
        "ESP32-S3, modelled: not measured on a board",
        ("", *costs),
        [
            row(
                "Instructions", lambda cost: f"{cost.instructions:,} ({per_mac(cost.instructions, macs)}/MAC)"
            ),
            row("Cycles", lambda cost: f"{cost.cycles:,} ({per_mac(cost.cycles, macs)}/MAC)"),
            row(
                "At 160 / 240 MHz",
                lambda cost: " / ".join(duration(cost.microseconds(f)) for f in (160, 240)),
            ),
            row("More on a PSRAM board", lambda cost: f"+{cost.psram_penalty_cycles:,} cycles"),
            row("Code / RAM", lambda cost: f"{size(cost.code_bytes)} / {size(cost.ram_bytes)}"),
            ("Fits the board", *(_fits(fit.without_psram, fit.with_psram) for fit in fits.values())),
            ("With Wi-Fi on", *(_fits(fit.with_wifi, fit.with_psram_and_wifi) for fit in fits.values())),
        ],
    )
    for engine, fit in fits.items():
        if fit.shortage:
            say(f"{engine} takes {size(fit.needed_bytes)} in all. {fit.shortage}")


def _fits(without_psram: bool, with_psram: bool) -> str:
    return "yes" if without_psram else "only with PSRAM" if with_psram else "no"


def show_summary(summary: Summary) -> None:
    model = summary.model
    answer = (
        f"classes: {', '.join(model.labels)}" if model.labels else f"regression, outputs: {model.outputs}"
    )
    facts(
        [
            ("Model", text.model_line(model)),
            ("Input", f"length {model.length:,}, channels: {model.channels}"),
            ("Output", answer),
        ]
    )
    table(
        "Layers",
        ("Layer", "Kind", "Output CxT", "Parameters", "MACs", "Receptive field"),
        (
            (
                row.name,
                row.kind,
                f"{row.shape.channels}x{row.shape.length}",
                f"{row.parameters:,}",
                f"{row.macs:,}",
                f"{row.receptive_field:,}",
            )
            for row in summary.layers
        ),
        left=2,
    )
    by_layer = zip(*(cost.layers for cost in summary.esp32s3.values()), strict=True)
    table(
        "Modelled cycles, with pooling fused",
        ("Layer", *summary.esp32s3),
        [
            *((layers[0].name, *(f"{layer.cycles:,}" for layer in layers)) for layers in by_layer),
            ("the call", *(f"{cost.call_cycles:,}" for cost in summary.esp32s3.values())),
        ],
    )
    _show_estimates(summary)


def show_bench(bench: Bench) -> None:
    facts([("Target", text.target_line(bench.target)), ("Time", bench.basis)])
    for result in bench.models:
        table(
            text.model_line(result.model),
            (
                "Engine",
                "Time",
                "ns/MAC",
                "vs textbook",
                "Modelled instr./MAC",
                "Modelled cycles/MAC",
                "Modelled 240 MHz",
            ),
            (_bench_row(engine, timing, result.model.macs) for engine, timing in result.engines.items()),
        )
        for engine, timing in result.engines.items():
            if timing.refusal:
                say(f"{engine} can't run this model. {timing.refusal}")


def _bench_row(engine: str, timing: Timing, macs: int) -> tuple[str, ...]:
    timed = modelled = ("-", "-", "-")
    if timing.time_us and timing.speedup:
        timed = duration(timing.time_us), per_mac(timing.time_us * 1e3, macs), f"{timing.speedup:.3g}x"
    if cost := timing.esp32s3:
        modelled = (
            per_mac(cost.instructions, macs),
            per_mac(cost.cycles, macs),
            duration(cost.microseconds(240)),
        )
    return engine, *timed, *modelled
