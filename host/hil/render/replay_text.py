"""A replay's figures as plain text, which every rendering lays out in its own way."""

from hil.formats.replay_records import Detection, HopTime, Replay, Tally
from hil.formats.report import Report
from hil.render.text import Headline, Table, duration

_MOST_CLASSES, _MOST_EVENTS = 20, 12
_UNITS = (7200, 3600, "h"), (120, 60, "min"), (1, 1, "s"), (1e-3, 1e-3, "ms")


def elapsed(seconds: float) -> str:
    unit, name = next(((unit, name) for least, unit, name in _UNITS if seconds >= least), (1e-6, "us"))
    return f"{_figure(seconds / unit)} {name}"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def recording_line(report: Report, replay: Replay) -> str:
    vectors, kind = report.vectors, "int16" if replay.typecode == "h" else "floats"
    sample = f" of {vectors.available:,}" if vectors.available > vectors.count else ""
    return (
        f"{vectors.source}: {elapsed(replay.seconds)} of {kind} at {replay.rate:g} Hz in {replay.pieces:,} "
        f"pieces; {vectors.count:,}{sample} predictions at a hop of {replay.hop:,}"
    )


def events_call(detection: Detection) -> str:
    """What gives these events on the device."""
    return (
        f"Events(background={tuple(detection.background)!r}, confidence={detection.confidence:g}, "
        f"hold={detection.hold}, release={detection.release})"
    )


def _hop_headline(time: HopTime, predictions: int) -> Headline:
    which = "" if time.timed >= predictions else f" for {time.timed:,} hops" if time.timed else " on probes"
    return Headline(
        f"A hop of {elapsed(time.lasts / 1e6)}",
        duration(time.mean),
        f"{time.basis} at {time.mhz} MHz{which}; {_figure(100 * time.mean / time.lasts)}% of a core, "
        f"{duration(time.slowest)} at most",
    )


def headlines(report: Report) -> list[Headline]:
    if not (replay := report.replay):
        return []
    found = [_hop_headline(replay.hop_us, report.vectors.count)] if replay.hop_us else []
    if not (detection := replay.detection):
        return found
    if not (total := detection.total):
        count = len(detection.events)
        basis = f"or {_figure(3600 * count / replay.seconds)} an hour, with no labels to judge them by"
        return [*found, Headline("Events", f"{count:,}", basis)]
    seen = f"; flattered, as {replay.trained_on:.0%} of the recording was trained on" * bool(
        replay.trained_on
    )
    if labelled := total.found + total.missed:
        repeats = f", {total.repeated:,} repeated" * bool(total.repeated)
        found.append(
            Headline(
                "Events found",
                f"{total.found:,} of {labelled:,}",
                f"with {total.missed:,} missed{repeats}{seen}",
            )
        )
    if total.median_delay is not None and total.max_delay is not None:
        basis = f"the median from the labelled start; {elapsed(total.max_delay)} at most"
        found.append(Headline("Delay", elapsed(total.median_delay), basis))
    basis = f"from {total.false_alarms:,} in {elapsed(replay.seconds)}{'' if labelled else seen}"
    return [*found, Headline("False alarms", f"{_figure(total.false_alarms_an_hour)} an hour", basis)]


def tables(report: Report) -> list[Table]:
    """Each class's events, the worst first, and then the events that a reader would look up."""
    if not (report.replay and (detection := report.replay.detection)):
        return []
    found, classes = [], detection.classes
    if names := sorted(classes, key=lambda name: -classes[name].missed - classes[name].false_alarms):
        title = "Events" + f" of the worst {_MOST_CLASSES} classes" * (len(names) > _MOST_CLASSES)
        header = "Class", "Found", "Missed", "Repeated", "False", "An hour", "Delay"
        found.append(Table(title, header, [(name, *_cells(classes[name])) for name in names[:_MOST_CLASSES]]))
    if listed := [event for event in detection.events if event.outcome != "found"]:
        title = "Mistakes" if detection.total else "Events"
        title += f": the first {_MOST_EVENTS} of {len(listed):,}" * (len(listed) > _MOST_EVENTS)
        rows = [
            (event.label + f", {event.outcome}" * bool(event.outcome), f"{event.seconds:,.2f}")
            for event in listed[:_MOST_EVENTS]
        ]
        found.append(Table(title, ("Class", "Seconds"), rows))
    return found


def _cells(tally: Tally) -> tuple[str, ...]:
    counts = tally.found, tally.missed, tally.repeated, tally.false_alarms
    delay = "-" if tally.median_delay is None else elapsed(tally.median_delay)
    return *(f"{count:,}" for count in counts), _figure(tally.false_alarms_an_hour), delay
