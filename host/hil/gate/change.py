"""What changed between two reports."""

import math
from operator import attrgetter
from typing import Literal

from hil.engines.catalogue import engine_named
from hil.errors import InputError
from hil.files import PathLike
from hil.formats.report import Change, Pair, Report
from hil.formats.report_file import read_report
from hil.gate.speed import measured, speed
from hil.graph.task import Metric
from hil.link.ports import esp32_serial_number
from hil.targets.info import TargetInfo

_METRICS: dict[str, Metric] = {"Accuracy": "accuracy", "RMSE": "rmse"}
_CALL = "the call"
RETRAINING_NOISE = 0.2
"""How far another seed can move the time of one network. Up to 13% has been seen."""

_Unit = Literal["us", "cycles", "instructions"]
_Facts = dict[str, tuple[object, object]]
"""The old and the new value, by what they are values of."""


def compare(old: Report | PathLike, new: Report | PathLike) -> Change:
    """Compare two boards' measurements, or else the modelled cycles that every report holds."""
    old, new = finished(old, "The old report"), finished(new, "The new report")
    on_boards = old.target.measures and new.target.measures
    count = _count(old, new)
    modelled = _modelled(old, new, count)
    timed = _measured(old, new) if on_boards else []
    # A network that got slower can hide behind a long conversion, and the reverse.
    slower = [(pair, noise) for pair, noise in timed or modelled if _share(pair) > noise]
    latency, noise = max(slower or timed or modelled, key=lambda each: abs(_share(each[0])) - each[1])
    others = [pair for pair, _ in (*timed, *modelled) if pair is not latency]
    retrained = _is_retrained(old, new)
    return Change(
        basis="measured on the board" if timed else "modelled",
        latency=latency,
        slowdown=_share(latency),
        noise=noise + RETRAINING_NOISE * retrained,
        retrained=retrained,
        layers=_layers(old, new, "us" if timed else count),
        figures=others + _figures(old, new),
        conflicts=conflicts(old, new.engine, new.target),
        notes=_notes(old, new),
    )


def _share(pair: Pair) -> float:
    return pair.growth / (pair.old or 1)


def _modelled(old: Report, new: Report, count: Literal["cycles", "instructions"]) -> list[tuple[Pair, float]]:
    before, after = old.esp32s3[old.engine], new.esp32s3[new.engine]
    pairs = [
        Pair(
            name=f"{count.title()}, modelled",
            unit=count,
            old=getattr(before, count),
            new=getattr(after, count),
        )
    ]
    if count == "cycles":
        name = "Cycles of predict(), modelled"
        pairs.append(Pair(name=name, unit=count, old=before.predict_cycles, new=after.predict_cycles))
        if (
            old.replay
            and new.replay
            and old.replay.hop == new.replay.hop
            and before.stream_cycles
            and after.stream_cycles
        ):
            name = "Cycles of a hop, modelled"
            pairs.append(Pair(name=name, unit=count, old=before.stream_cycles, new=after.stream_cycles))
    return [(pair, 0) for pair in pairs]


def _measured(old: Report, new: Report) -> list[tuple[Pair, float]]:
    """Each time that both reports have, with the slowdown that its repeats' spread could explain."""
    found = []
    for name, was, now in (
        ("Time, measured", old.latency_us, new.latency_us),
        ("Time of predict(), measured", old.predict_us, new.predict_us),
    ):
        if was and now and was.repeats and now.repeats:
            before, after = measured(was.repeats), measured(now.repeats)
            pair = Pair(name=name, unit="us", old=before.microseconds, new=after.microseconds)
            found.append((pair, math.hypot(before.spread, after.spread) / (before.microseconds or 1)))
    return found


def _is_retrained(old: Report, new: Report) -> bool:
    """Whether it is the same network with other weights or kernels, and its time depends on those."""
    before, after = (
        (
            each.engine,
            each.model.macs,
            each.model.parameters,
            [layer.name for layer in each.esp32s3[each.engine].layers],
        )
        for each in (old, new)
    )
    return (
        before == after
        and (old.model.sha256 != new.model.sha256 or _count(old, new) != "cycles")
        and engine_named(new.engine).data_dependent
    )


def finished(source: Report | PathLike, role: str) -> Report:
    """The report, if it has a latency to compare. `role` names one that is not a file in the error."""
    report, name = (source, role) if isinstance(source, Report) else (read_report(source), source)
    if report.error is not None:
        raise InputError(
            f"{name} is from a run that did not finish, so it has no latency. Use the report of one "
            f"that did. That run ended with: {report.error}"
        )
    cost, found = report.esp32s3.get(report.engine), speed(report)
    repeats = report.latency_us.repeats if report.latency_us else []
    timed = 0 < sum(repeats) < math.inf or not report.target.measures
    if not (cost and cost.cycles > 0 and timed and found and 0 < found.microseconds < math.inf):
        raise InputError(f"{name} is damaged: it has no latency for {report.engine}. Write it again.")
    return report


def conflicts(old: Report, engine: str, target: TargetInfo) -> list[str]:
    """How a run's setup differs from that of `old`, in the ways that change the gated latency."""
    facts: _Facts = {"engine": (old.engine, engine)}
    if old.target.measures and target.measures:
        facts |= {
            "chip": (old.target.chip, target.chip),
            "clock": (f"{old.target.clock_mhz} MHz", f"{target.clock_mhz} MHz"),
            "firmware": (old.target.firmware, target.firmware),
            "heap": (_heap(old.target), _heap(target)),
        }
    elif old.target.measures or target.measures:
        facts["target"] = old.target.title, target.title
    return _differences(facts)


def most_slowed(change: Change) -> Pair | None:
    """The layer that gained the most time, if any gained."""
    return max((pair for pair in change.layers if pair.growth > 0), key=attrgetter("growth"), default=None)


def _count(old: Report, new: Report) -> Literal["cycles", "instructions"]:
    """What the two reports' cycle models count alike."""
    same = old.esp32s3[old.engine].revision == new.esp32s3[new.engine].revision
    return "cycles" if same else "instructions"


def _heap(target: TargetInfo) -> str:
    return "in PSRAM" if target.psram_bytes else "in internal RAM"


def _differences(facts: _Facts) -> list[str]:
    return [f"The {what} was {old} and is now {new}." for what, (old, new) in facts.items() if old != new]


def _serial_number(report: Report) -> str | None:
    """A report of 0.1.0 holds it as the board gave it, with the digits that change."""
    number = report.target.serial_number
    return esp32_serial_number(number) if (report.target.chip or "").startswith("ESP32") else number


def _notes(old: Report, new: Report) -> list[str]:
    was, now = (f"{report.model.name} ({report.model.sha256[:8]})" for report in (old, new))
    facts: _Facts = {"model": (was, now)}
    for package in ("hil", "mpy-cross"):
        facts[f"version of {package}"] = old.versions.get(package), new.versions.get(package)
    if old.quality and new.quality:
        facts["number of labelled windows"] = old.quality.count, new.quality.count
    if old.target.measures and new.target.measures:
        facts["board's serial number"] = _serial_number(old), _serial_number(new)
    if old.target.measures or new.target.measures:
        return _differences(facts)

    setup: _Facts = {
        "target": (old.target.title, new.target.title),
        "clock": (f"{old.clock_mhz} MHz", f"{new.clock_mhz} MHz"),
    }
    if old.target.runs_python and new.target.runs_python:
        setup["firmware"] = old.target.firmware, new.target.firmware
    harmless = [f"{difference} Modelled cycles don't depend on it." for difference in _differences(setup)]
    if _count(old, new) != "cycles":
        harmless.append(
            "The cycle model's costs have changed, so instructions are compared. Renew the baseline."
        )
    return _differences(facts) + harmless


def memory(old: Report, new: Report) -> Pair:
    """A report of 0.1.0 counts code, weights and the arena alone, so then both do."""
    if old.fits and new.fits:
        return Pair(name="Memory", unit="bytes", old=old.memory_bytes, new=new.memory_bytes)
    was, now = (
        cost.code_bytes + cost.ram_bytes for cost in (old.esp32s3[old.engine], new.esp32s3[new.engine])
    )
    return Pair(name="Code, weights and arena", unit="bytes", old=was, new=now)


def _figures(old: Report, new: Report) -> list[Pair]:
    figures = [
        memory(old, new),
        Pair(name="Parameters", unit="count", old=old.model.parameters, new=new.model.parameters),
        Pair(name="MACs", unit="count", old=old.model.macs, new=new.model.macs),
        Pair(name="Mismatches", unit="count", old=old.vectors.mismatches, new=new.vectors.mismatches),
    ]
    for name, metric in _METRICS.items():
        was, now = (
            quality.device if quality and quality.metric == metric else None
            for quality in (old.quality, new.quality)
        )
        if was is not None or now is not None:
            figures.insert(0, Pair(name=name, unit=metric, old=was, new=now))
    return figures


def _layers(old: Report, new: Report, unit: _Unit) -> list[Pair]:
    before, after = _layer_costs(old, unit), _layer_costs(new, unit)
    pairs = []
    for name in sorted(after | before, key=lambda name: name == _CALL):
        (was, old_form), (now, form) = before.get(name, (None, "")), after.get(name, (None, ""))
        note = "added" if was is None else "removed" if now is None else ""
        if not note and form != old_form:
            note = f"{old_form} -> {form}"
        pairs.append(Pair(name=name, unit=unit, old=was, new=now, note=note))
    return pairs


def _layer_costs(report: Report, unit: _Unit) -> dict[str, tuple[float, str]]:
    """Each layer's cost, and its form."""
    if unit == "us":
        return {layer.name: (layer.time_us, layer.form) for layer in report.layers}
    cost = report.esp32s3[report.engine]
    layers = {layer.name: (getattr(layer, unit), layer.form) for layer in cost.layers}
    return layers | {_CALL: (getattr(cost, unit) - sum(count for count, _ in layers.values()), "")}
