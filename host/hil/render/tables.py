"""A report's figures as plain text, for the terminal and the Markdown, JUnit and HTML files to lay out."""

from functools import partial
from typing import NamedTuple

from hil.data.spec import ANOMALY_LABELS
from hil.formats.report import Latency, Quality, Report
from hil.gate.speed import speed
from hil.render import replay_text, text
from hil.render.text import Headline, Table, duration, per_mac, score, size
from hil.xtensa import stock

_MOST_CLASSES = 20


class Room(NamedTuple):
    """Bytes of one kind of memory that the model needs, and that there are."""

    name: str
    needed: int
    free: int
    fits: bool


def verdict(report: Report) -> str:
    if not report.passed:
        return "Failed"
    return "Passed, but only with PSRAM" if report.needs_psram else "Passed"


def subject(report: Report) -> str:
    return f"{report.model.name} with {report.engine} on {report.target.title}"


def time_basis(report: Report, latency: Latency) -> str:
    return latency.basis + (f" at {report.target.clock_mhz} MHz" if report.target.models_time else "")


def headlines(report: Report) -> list[Headline]:
    found, vectors = replay_text.headlines(report), report.vectors
    if gated := speed(report):
        found.append(Headline("Latency", duration(gated.microseconds), f"{gated.basis}: {gated.method}"))
    if vectors.count:
        equal = f"{vectors.count - vectors.mismatches:,} of {vectors.count:,}"
        topic = "Predictions" if report.replay else "Vectors"
        found.append(Headline(topic, equal, "equal the host reference, bit for bit"))
    if change := report.baseline:
        value = f"{change.slowdown:+.1%}" if change.slowdown else "Same"
        found.append(Headline("Against the baseline", value, f"latency, {change.basis}"))
    if (quality := report.quality) and quality.device is not None:
        basis = f"on {quality.count:,} windows; {score(quality.metric, quality.float)} in float"
        headline = Headline(text.metric_name(quality.metric), score(quality.metric, quality.device), basis)
        if quality.auc is not None:
            basis = f"{quality.detected:.1%} detected, {quality.false_alarms:.1%} false alarms"
            headline = Headline("AUC", f"{quality.auc:.3f}", basis)
        found.append(headline)
    if needed := report.memory_bytes:
        found.append(Headline("Memory", size(needed), "of code and data"))
    return found


def streamed(report: Report) -> str:
    vectors = report.vectors
    count = vectors.count - vectors.edge_cases
    sample = f" of {vectors.available:,}" if vectors.available > count else ""
    return f"{count:,}{sample} ({vectors.source}), {vectors.edge_cases} edge cases"


def quality_sentence(quality: Quality) -> str:
    if quality.raises_alarms:
        return _alarm_sentence(quality)
    spell = partial(score, quality.metric)
    value = quality.quantized if quality.device is None else quality.device
    likely = (
        f", likely {spell(quality.interval[0])} to {spell(quality.interval[1])}" if quality.interval else ""
    )
    plain = "the commonest class" if quality.metric == "accuracy" else "the mean"
    guess = "" if quality.guess is None else f" Always answering {plain} gives {spell(quality.guess)}."
    return (
        f"{text.metric_name(quality.metric)} {spell(value)} on {quality.count:,} windows{likely}; "
        f"{spell(quality.float)} in float.{guess}"
    )


def _alarm_sentence(quality: Quality) -> str:
    normal, anomalous = (quality.class_counts.get(name, 0) for name in ANOMALY_LABELS)
    sentences = [
        "" if quality.auc is None else f"AUC {quality.auc:.3f}.",
        f"It detects {quality.detected:.1%} of {anomalous:,} anomalous windows." if anomalous else "",
        f"False alarms on {quality.false_alarms:.1%} of {normal:,} normal windows." if normal else "",
        "" if anomalous else "With no anomalies among them, nothing shows what it would detect.",
    ]
    return " ".join(filter(None, sentences))


def recall_table(quality: Quality | None) -> Table | None:
    """The worst classes first."""
    if not (quality and quality.recall):
        return None
    names = sorted(quality.recall, key=quality.recall.__getitem__)
    rows = [
        (
            name,
            ", ".join(f"{each.answer} ({each.count:,})" for each in quality.confusions if each.truth == name),
            f"{quality.class_counts[name]:,}",
            f"{quality.recall[name]:.1%}",
        )
        for name in names[:_MOST_CLASSES]
    ]
    title = "Classes" if len(rows) == len(names) else f"The worst {len(rows)} of {len(names):,} classes"
    return Table(title, ("Class", "Taken for", "Windows", "Recall"), rows, left=2)


def setup(report: Report) -> list[tuple[str, str]]:
    """What it takes to do the run again."""
    model, vectors, target, replay = report.model, report.vectors, report.target, report.replay
    rows = {
        "Model": text.model_line(model) if model.sha256 else model.name,
        "SHA-256": model.sha256,
        # A simulator or cycle model that never started has told nothing of itself.
        "Target": text.target_line(target) if target.arch or target.firmware or target.port else "",
        "Engine": report.engine,
        "Module's SHA-256": report.module_sha256 or "",
        "Placed": text.placement_line(report.placement) if report.placement else "",
        **{f"Refused by {engine}": why for engine, why in report.refusals.items()},
        "Vectors": streamed(report) if vectors.count and not replay else "",
        "Replay": replay_text.recording_line(report, replay) if replay else "",
        "Counted by": replay_text.events_call(replay.detection) if replay and replay.detection else "",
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
    """The network alone, which is less than `predict`."""
    if not (latency := report.latency_us):
        return None
    basis, figures = time_basis(report, latency), map(duration, (latency.median, latency.p95, latency.max))
    rows = [
        (f"{report.target.title.split(' ', 1)[1].capitalize()}, {basis}", *figures),
        ("NumPy reference, timed on this PC", duration(latency.host_reference), "", ""),
    ]
    if not report.target.models_time and (cost := report.esp32s3.get(report.engine)):
        modelled = duration(cost.microseconds(report.clock_mhz))
        rows.insert(
            0 + report.target.measures, (f"ESP32-S3, modelled at {report.clock_mhz} MHz", modelled, "", "")
        )
    return Table("The network alone", ("", "Median", "p95", "Max"), rows)


def layers_table(report: Report) -> Table | None:
    if not (report.layers and report.latency_us):
        return None
    cost = report.esp32s3.get(report.engine)
    basis = time_basis(report, report.latency_us)
    modelled = {each.name: f"{each.cycles:,}" for each in cost.layers} if cost else {}
    header = (
        "Layer",
        "Form",
        "MACs",
        "Quant. error",
        "Modelled cycles",
        basis[0].upper() + basis[1:],
    )
    rows = [
        (
            layer.name,
            layer.form,
            f"{layer.macs:,}",
            f"{layer.quantization_error:.1%}",
            modelled.get(layer.name, ""),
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
            duration(cost.predict_cycles / mhz),
            f"{cost.cycles:,}",
            per_mac(cost.cycles, report.model.macs),
            size(report.fits[engine].needed_bytes if report.fits else cost.code_bytes + cost.ram_bytes),
        )
        for engine, cost in report.esp32s3.items()
    ]
    return Table(
        "Engines, modelled",
        ("Engine", f"predict(), {mhz} MHz", "Network's cycles", "Per MAC", "Memory"),
        rows,
    )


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
