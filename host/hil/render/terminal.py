"""A run, a summary and a benchmark on the terminal."""

from collections.abc import Callable, Mapping

from hil.choices import DEFAULT_MHZ
from hil.formats.report import Check, Estimate, Fit, Quality, Report
from hil.formats.results import Bench, Summary, Timing
from hil.gate.speed import speed
from hil.render import replay_text, tables, text
from hil.render.console import facts, paragraph, say, table
from hil.render.hop_table import show_hop
from hil.render.text import duration, per_mac, size


def show_run(report: Report) -> None:
    vectors = report.vectors
    rows = [
        ("Model", text.model_line(report.model)),
        ("Target", text.target_line(report.target)),
        ("Engine", report.engine),
    ]
    if replay := report.replay:
        rows.append(("Replay", replay_text.recording_line(report, replay)))
        rows += [(topic, f"{value}, {basis}") for topic, value, basis in replay_text.headlines(report)]
        rows += [("Counted by", replay_text.events_call(replay.detection))] if replay.detection else []
    elif vectors.count:
        rows.append(("Vectors", f"{tables.streamed(report)}, {vectors.predict_calls} predict() calls"))
    if gated := speed(report):
        rows.append(("Latency", f"{duration(gated.microseconds)}, {gated.basis}: {gated.method}"))
    if needed := report.memory_bytes:
        rows.append(("Memory", f"{size(needed)} of code and data"))
    if report.placement:
        rows.append(("Placed", text.placement_line(report.placement)))
    if report.retries:
        rows.append(("Link", f"{report.retries:,} retries"))
    rows += [("Event", event) for event, _ in tables.events(report)]
    facts(rows)

    for shown in replay_text.tables(report):
        table(*shown)
    if report.quality:
        show_quality(report.quality)
    if not report.replay:
        for shown in filter(None, (tables.latency_table(report), tables.layers_table(report))):
            table(*shown)
        _show_estimates(report)

    say()
    for check in report.checks:
        if not (report.error and check.detail == report.error):
            show_check(check)
    word, comma, proviso = tables.verdict(report).partition(",")
    say(word.upper() + comma + proviso, "bold green" if report.passed else "bold red")


def show_quality(quality: Quality) -> None:
    if classes := tables.recall_table(quality):
        table(*classes)
    say()
    paragraph(tables.quality_sentence(quality))


def show_check(check: Check) -> None:
    if check.passed:
        paragraph(f"ok   {check.name}: {check.detail}", indent=5)
    else:
        say(f"FAIL {check.name}: {check.detail}", "red")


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
            row("predict() on floats", lambda cost: f"{cost.predict_cycles:,}"),
            row("predict() on int16", lambda cost: f"{cost.predict_int16_cycles or cost.predict_cycles:,}"),
            row(
                "Typical, 160 / 240 MHz",
                lambda cost: " / ".join(duration(cost.predict_cycles / mhz) for mhz in (160, 240)),
            ),
            row("More on a PSRAM board", lambda cost: f"+{cost.psram_penalty_cycles:,} cycles"),
            ("Memory", *(size(fit.needed_bytes) for fit in fits.values())),
            ("Fits the board", *(_fits(fit.without_psram, fit.with_psram) for fit in fits.values())),
            ("With Wi-Fi on", *(_fits(fit.with_wifi, fit.with_psram_and_wifi) for fit in fits.values())),
        ],
    )
    for engine, fit in fits.items():
        if fit.shortage:
            say(f"{engine}: {fit.shortage}")
    if any(cost.counted for cost in costs.values()):
        say("It is too large to run in the cycle model, so these are rough counts from its code.")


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
    if summary.hop:
        show_hop(summary.hop, summary.esp32s3)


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
                f"Modelled {DEFAULT_MHZ} MHz",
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
            duration(cost.microseconds(DEFAULT_MHZ)),
        )
    return engine, *timed, *modelled
