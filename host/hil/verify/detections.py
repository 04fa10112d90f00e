"""Counts a replay's events with the device's own `Events`, and scores them against the labels."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from hil.data.continuous import NO_CLASS, Signal
from hil.data.wording import listed
from hil.device.events import Events
from hil.errors import InputError
from hil.formats.replay_records import Detection, Occurrence, Tally
from hil.graph.model import Model
from hil.graph.task import activate, probabilities


class Stretch(NamedTuple):
    start: int
    stop: int
    label: int


class Detector:
    """`Events`, with the host standing in for the rest of the module."""

    def __init__(self, model: Model, **settings: Any) -> None:
        self._model, self._chances, self._novelty = model, np.zeros(0), 0.0
        module = {
            "labels": model.labels,
            "probabilities": lambda: self._chances,
            "novelty": lambda: self._novelty,
        }
        try:
            self._events = Events(**settings, model=module)
        except (TypeError, ValueError) as error:
            given = listed(f"{name}={value!r}" for name, value in settings.items())
            raise InputError(f"Events can't have {given}: {error}.") from None

    def describe(self) -> Detection:
        events = self._events
        return Detection(
            background=list(events.background),
            confidence=events.confidence,
            hold=events.hold,
            release=events.release,
        )

    def events(self, scores: np.ndarray, novelty: np.ndarray) -> Iterator[tuple[int, int]]:
        """Each one's prediction and class."""
        task, real = self._model.task, self._model.real(scores)
        if task.activation == "sigmoid" and real.shape[1] > 1:
            chances = activate(real, "sigmoid")
        else:
            chances = probabilities(activate(real, "relu") if task.activation == "relu" else real)
        self._events.reset()
        for index, answer in enumerate(task.answers(real).tolist()):
            self._chances, self._novelty = chances[index], novelty[index]
            if self._events.update(answer) is not None:
                yield index, answer


def stretches(signal: Signal) -> list[Stretch]:
    """Each is all of a run of one of the model's classes."""
    if signal.classes is None:
        return []
    last = np.flatnonzero(np.diff(signal.classes, append=NO_CLASS - 1))
    stops = signal.ends[last].tolist()
    found = map(Stretch, [0, *stops], stops, signal.classes[last].tolist())
    return [each for each in found if each.label != NO_CLASS]


def judge(
    detection: Detection, given: Sequence[tuple[int, int]], signal: Signal, labels: Sequence[str], reach: int
) -> None:
    """`given` has each event's sample and class. It finds a stretch of that class up to `reach` back."""
    rate = signal.rate or 1
    detection.events = [Occurrence(label=labels[label], seconds=at / rate) for at, label in given]
    if signal.classes is None:
        return
    wanted = [each for each in stretches(signal) if labels[each.label] not in detection.background]
    starts, stops = np.array([each[:2] for each in wanted]).reshape(-1, 2).T
    missed = dict.fromkeys(wanted)
    for event, (at, label) in zip(detection.events, given, strict=True):
        near = wanted[np.searchsorted(stops, at - reach, "right") : np.searchsorted(starts, at)]
        own = [each for each in near if each.label == label]
        event.outcome = "repeated" if own else "false alarm"
        if unfound := [each for each in own if each in missed]:
            seen = max(unfound, key=lambda each: min(each.stop, at) - max(each.start, at - reach))
            event.outcome, event.delay = "found", (at - seen.start) / rate
            del missed[seen]
    detection.events += [
        Occurrence(label=labels[each.label], seconds=each.start / rate, outcome="missed") for each in missed
    ]
    detection.events.sort(key=lambda event: event.seconds)

    hours, by_class = len(signal.values) / rate / 3600, defaultdict(list)
    for event in detection.events:
        by_class[event.label].append(event)
    detection.total = _tally(detection.events, hours)
    detection.classes = {name: _tally(by_class[name], hours) for name in labels if name in by_class}


def _tally(events: list[Occurrence], hours: float) -> Tally:
    outcomes = Counter(event.outcome for event in events)
    delays = [event.delay for event in events if event.delay is not None]
    return Tally(
        found=outcomes["found"],
        missed=outcomes["missed"],
        repeated=outcomes["repeated"],
        false_alarms=outcomes["false alarm"],
        false_alarms_an_hour=outcomes["false alarm"] / hours,
        median_delay=median(delays) if delays else None,
        max_delay=max(delays, default=None),
    )
