"""What the HTML report shows below its verdict, in order: a card for each drawing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hil.formats.replay_records import Replay, Trace
from hil.formats.report import Change, Latency, Mismatch, Outputs, Report
from hil.render import change_tables, plots, replay_plot, replay_text, tables
from hil.render.plots import Bar
from hil.render.svg import ACCENT, BAD, GOOD, MUTED
from hil.render.text import Table, duration, size

_MOST_BARS, _MOST_CLASSES, _MOST_CHANNELS = 24, 20, 10
_MEANINGS = {
    "measured on the board": "Measured on the board's own clock, without the link.",
    "timed on this PC": "Timed on this PC. It says nothing of a board, and is never gated.",
    "modelled": "Modelled for the ESP32-S3, not measured on a board.",
}


class Card(NamedTuple):
    title: str
    caption: str
    svg: str
    tables: Sequence[Table | None] = ()
    basis: str = ""
    notes: Sequence[str] = ()
    wide: bool = False


def cards(report: Report) -> list[Card]:
    found = []
    if (replay := report.replay) and replay.trace:
        found.append(_replay(report, replay, replay.trace))
    if (outputs := report.outputs) and outputs.truth:
        found.append((_classes if report.model.labels else _regression)(report, outputs))
    if latency := report.latency_us:
        found += [_layers(report, latency), _latency(report, latency)]
    if report.esp32s3:
        found.append(_engines(report))
    if report.baseline:
        found.append(_change(report.baseline))
    if report.engine in report.fits:
        found.append(_memory(report))
    if outputs and outputs.device_scores:
        found.append(_scores(outputs))
    if report.first_kernels:
        found.append(_kernels(report))
    if mismatch := report.vectors.first_mismatch:
        found.append(_signal(mismatch))
    return found


def _largest(bars: list[Bar]) -> tuple[list[Bar], str]:
    """The bars that fit in a drawing, in their order, and a sentence to say so if some don't."""
    kept = sorted(np.argsort([-abs(bar.value) for bar in bars], kind="stable")[:_MOST_BARS])
    return [bars[index] for index in kept], f" The largest {_MOST_BARS} are drawn." * (len(bars) > _MOST_BARS)


def _replay(report: Report, replay: Replay, trace: Trace) -> Card:
    model, window = report.model, replay_text.elapsed(report.model.length / replay.rate)
    caption = (
        f"{replay_text.recording_line(report, replay)}. A prediction is drawn where the device gives it, "
        f"at the end of its window of {window}. Each channel has its own scale."
    )
    if model.channels > len(trace.channels):
        caption += f" These are the first {len(trace.channels)} of {model.channels:,} channels."
    if model.labels and len(replay_plot.lanes(replay, trace, model.labels)) > replay_plot.MOST_LANES:
        caption += f" The commonest {replay_plot.MOST_LANES} classes are drawn."
    if not model.labels and model.outputs > 1:
        caption += " The lines are the first output."
    svg = replay_plot.timeline(replay, trace, model.labels)
    return Card("Along the recording", caption, svg, replay_text.tables(report), wide=True)


def _latency(report: Report, latency: Latency) -> Card:
    caption = f"{_MEANINGS[latency.basis]} One time for each of {len(latency.samples):,} vectors."
    svg = plots.distribution(latency.samples or [latency.median], latency.median, latency.p95)
    return Card("The network alone", caption, svg, [tables.latency_table(report)], latency.basis)


def _layers(report: Report, latency: Latency) -> Card:
    basis, cost = latency.basis, report.esp32s3.get(report.engine)
    times = {layer.name: layer.time_us for layer in report.layers}
    if cost and not report.target.measures:
        basis, times = "modelled", {layer.name: layer.cycles / report.clock_mhz for layer in cost.layers}
    total = sum(times.values()) or 1
    bars, cut = _largest(
        [Bar(name, time, f"{duration(time)}, {time / total:.0%}") for name, time in times.items()]
    )
    clock = f" At {report.clock_mhz} MHz." if basis == "modelled" else ""
    svg = plots.bars(bars) if bars else ""
    return Card("Time per layer", _MEANINGS[basis] + clock + cut, svg, [tables.layers_table(report)], basis)


def _engines(report: Report) -> Card:
    times = {engine: cost.predict_cycles / report.clock_mhz for engine, cost in report.esp32s3.items()}
    bars = [
        Bar(engine, time, duration(time), ACCENT if engine == report.engine else MUTED)
        for engine, time in times.items()
    ]
    typical = f"A typical predict() at {report.clock_mhz} MHz."
    caption = f"{_MEANINGS['modelled']} {typical} This run used {report.engine}."
    return Card("Engines", caption, plots.bars(bars), [tables.engines_table(report)], "modelled")


def _change(found: Change) -> Card:
    total = found.latency.old or 1
    bars, cut = _largest(
        [
            Bar(pair.name, pair.growth, f"{pair.growth / total:+.1%}", BAD if pair.growth > 0 else GOOD)
            for pair in found.layers
            if pair.growth
        ]
    )
    summary = (
        "What each layer adds to the old latency, or takes off it." if bars else "No layer's time changed."
    )
    svg, notes = plots.bars(bars) if bars else "", [*found.conflicts, *found.notes]
    shown = [change_tables.totals_table(found), change_tables.layers_table(found) if bars else None]
    return Card("Change from the baseline", summary + cut, svg, shown, found.basis, notes)


def _memory(report: Report) -> Card:
    caption, rooms = tables.memory(report)
    bars = [
        Bar(name, needed / free, f"{size(needed)} of {size(free)}", ACCENT if fits else BAD)
        for name, needed, free, fits in rooms
    ]
    return Card("Memory", caption, plots.bars(bars, full=1))


def _quality(report: Report) -> str:
    return tables.quality_sentence(report.quality) if report.quality else ""


def _classes(report: Report, outputs: Outputs) -> Card:
    labels = report.model.labels
    truth, predicted = np.array([outputs.truth, outputs.predicted], int)
    wrong = truth != predicted
    errors = np.bincount(np.concatenate([truth[wrong], predicted[wrong]]), minlength=len(labels))
    shown = np.sort(np.argsort(-errors, kind="stable")[:_MOST_CLASSES])
    counts = np.array([np.bincount(predicted[truth == row], minlength=len(labels))[shown] for row in shown])
    caption = f"{wrong.sum():,} of {len(truth):,} are wrong. {_quality(report)}"
    if len(labels) > _MOST_CLASSES:
        caption += f" These are the {_MOST_CLASSES} most confused of {len(labels):,} classes."
    svg = plots.confusion(counts, [labels[index] for index in shown])
    return Card("Confusion matrix", caption, svg, [tables.recall_table(report.quality)])


def _regression(report: Report, outputs: Outputs) -> Card:
    which = "first output" if report.model.outputs > 1 else "answers"
    caption = f"The model's {which}. The line marks a perfect answer. {_quality(report)}"
    svg = plots.agreement(
        np.array(outputs.truth), np.array(outputs.predicted), ("true", "predicted"), exact=False
    )
    return Card("Predicted against true", caption, svg)


def _scores(outputs: Outputs) -> Card:
    host, device = np.ravel(outputs.reference_scores), np.ravel(outputs.device_scores)
    wrong = np.count_nonzero(host != device)
    found = f"Crosses mark the {wrong:,} unequal" if wrong else "All are equal"
    caption = f"{host.size:,} integer scores from {len(outputs.device_scores):,} vectors. {found}."
    svg = plots.agreement(host, device, ("host reference", "device"), exact=True)
    return Card("Device against host", caption, svg)


def _kernels(report: Report) -> Card:
    weights = np.array(report.first_kernels)
    filters, channels, taps = weights.shape
    shape = f"{taps} taps" if taps > 1 else f"one tap, drawn across {channels} input channels"
    lines = f", with a line for each of {channels} input channels" if taps > 1 and channels > 1 else ""
    origin = "" if report.model.trained else " They are random: the model is not trained."
    caption = f"Float weights of the first {filters} filters: {shape}{lines}.{origin}"
    return Card("First layer's kernels", caption, plots.kernels(weights))


def _signal(mismatch: Mismatch) -> Card:
    cut = f" These are its first {_MOST_CHANNELS} channels." * (len(mismatch.signal) > _MOST_CHANNELS)
    return Card(
        "The failing vector",
        f"{mismatch}{cut}",
        plots.signal(np.array(mismatch.signal[:_MOST_CHANNELS], float)),
    )
