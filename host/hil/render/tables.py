"""A report's figures as plain text, for the terminal and the Markdown, JUnit and HTML files to lay out."""

from collections.abc import Sequence
from typing import NamedTuple

from hil.formats.report import Latency, Report
from hil.gate.speed import speed
from hil.render import text
from hil.render.text import duration, per_mac, score, size
from hil.xtensa import stock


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


class Room(NamedTuple):
    """Bytes of one kind of memory that the model needs, and that there are."""

    name: str
    needed: int
    free: int
    fits: bool


def verdict(report: Report) -> str:
    return "Passed" if report.passed else "Failed"


def subject(report: Report) -> str:
    return f"{report.model.name} with {report.engine} on {report.target.title}"


def time_basis(report: Report, latency: Latency) -> str:
    """The cycle model keeps its own clock, whatever `--freq` asks for."""
    return latency.basis + (f" at {report.target.clock_mhz} MHz" if report.target.models_time else "")


def headlines(report: Report) -> list[Headline]:
    found, vectors = [], report.vectors
    if vectors.count:
        equal = f"{vectors.count - vectors.mismatches:,} of {vectors.count:,}"
        found.append(Headline("Vectors", equal, "equal the host reference, bit for bit"))
    if gated := speed(report):
        found.append(Headline("Latency", duration(gated.microseconds), f"{gated.basis}: {gated.method}"))
    if change := report.baseline:
        value = f"{change.slowdown:+.1%}" if change.slowdown else "Same"
        found.append(Headline("Against the baseline", value, f"latency, {change.basis}"))
    if (quality := report.quality) and quality.device is not None:
        basis = f"on {quality.count:,} windows; {score(quality.metric, quality.float)} in float"
        found.append(Headline(text.metric_name(quality.metric), score(quality.metric, quality.device), basis))
    if cost := report.esp32s3.get(report.engine):
        found.append(Headline("RAM", size(cost.ram_bytes), f"and {size(cost.code_bytes)} of code"))
    return found


def setup(report: Report) -> list[tuple[str, str]]:
    """What it takes to do the run again."""
    model, vectors, target = report.model, report.vectors, report.target
    streamed = f"{vectors.count - vectors.edge_cases:,} ({vectors.source}), {vectors.edge_cases} edge cases"
    rows = {
        "Model": text.model_line(model) if model.sha256 else model.name,
        "SHA-256": model.sha256,
        # A simulator or cycle model that never started has told nothing of itself.
        "Target": text.target_line(target) if target.arch or target.firmware or target.port else "",
        "Engine": report.engine,
        "Module's SHA-256": report.module_sha256 or "",
        "Memory": text.placement_line(report.placement) if report.placement else "",
        **{f"Refused by {engine}": why for engine, why in report.refusals.items()},
        "Vectors": streamed if vectors.count else "",
        "Seed": str(report.seed),
        "Link retries": f"{report.retries:,}" if report.retries else "",
        "Versions": ", ".join(f"{package} {version}" for package, version in report.versions.items()),
    }
    return [(topic, value) for topic, value in rows.items() if value]


def events(report: Report) -> list[tuple[str, str]]:
    """What happened to the device, each with its crash dump, if any."""
    return [
        (
            f"{event.kind}{'' if event.vector is None else f' at vector {event.vector}'}: {event.cause}",
            event.dump,
        )
        for event in report.events
    ]


def latency_table(report: Report) -> Table | None:
    if not (latency := report.latency_us):
        return None
    rows = [
        (
            f"Device, {time_basis(report, latency)}",
            *map(duration, (latency.median, latency.p95, latency.max)),
        ),
        ("NumPy reference, timed on this PC", duration(latency.host_reference), "", ""),
    ]
    if report.target.measures and (cost := report.esp32s3.get(report.engine)):
        modelled = duration(cost.microseconds(report.clock_mhz))
        rows.insert(1, (f"ESP32-S3, modelled at {report.clock_mhz} MHz", modelled, "", ""))
    return Table("Latency", ("", "Median", "p95", "Max"), rows)


def layers_table(report: Report) -> Table | None:
    if not (report.layers and report.latency_us):
        return None
    cost = report.esp32s3.get(report.engine)
    basis = time_basis(report, report.latency_us)
    modelled = (
        {each.name: (f"{each.instructions:,}", f"{each.cycles:,}") for each in cost.layers} if cost else {}
    )
    header = (
        "Layer",
        "Form",
        "MACs",
        "Quant. error",
        "Modelled instr.",
        "Modelled cycles",
        basis[0].upper() + basis[1:],
    )
    rows = [
        (
            layer.name,
            layer.form,
            f"{layer.macs:,}",
            f"{layer.quantization_error:.1%}",
            *modelled.get(layer.name, ("", "")),
            duration(layer.time_us) if layer.time_us else "<1 us",
        )
        for layer in report.layers
    ]
    return Table("Layers", header, rows, left=2)


def engines_table(report: Report) -> Table | None:
    if not report.esp32s3:
        return None
    mhz = report.clock_mhz
    rows = [
        (
            engine,
            duration(cost.microseconds(mhz)),
            f"{cost.cycles:,}",
            per_mac(cost.cycles, report.model.macs),
            size(cost.code_bytes),
            size(cost.ram_bytes),
        )
        for engine, cost in report.esp32s3.items()
    ]
    return Table("Engines, modelled", ("Engine", f"{mhz} MHz", "Cycles", "Per MAC", "Code", "RAM"), rows)


def memory(report: Report) -> tuple[str, list[Room]]:
    """How the module's needs are judged, and the room on each kind of board."""
    fit = report.fits[report.engine]
    rooms = [
        Room(name, fit.needed_bytes, min(ram.free for ram in boards.values()), fits)
        for name, boards, fits in (
            ("No PSRAM", stock.BARE, fit.without_psram),
            ("No PSRAM, Wi-Fi on", stock.WIFI, fit.with_wifi),
            ("With PSRAM", stock.PSRAM, fit.with_psram),
        )
    ]
    sentences = [
        "Code, data and room to work in, against what stock firmware leaves free. That is in several pieces, "
        "so not all of it can be used.",
        fit.shortage,
        f"On this board: {text.placement_line(report.placement)}." if report.placement else None,
    ]
    return " ".join(filter(None, sentences)), rooms
