"""A run that sends a recording through the module's `Stream`, in place of windows through `predict`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hil.costs.hop import check_hop, default_hop
from hil.data.continuous import Signal
from hil.data.dataset import Windows
from hil.data.wording import counted
from hil.engines.model_program import ModelProgram
from hil.errors import InputError
from hil.formats.replay_records import Replay
from hil.formats.report import Mismatch
from hil.graph.model import Model
from hil.graph.operators import in_batches
from hil.graph.ops.to_levels import as_int16
from hil.targets.base import Fed
from hil.verify import deadline, pace
from hil.verify.detections import Detector, judge, stretches
from hil.verify.driver import Driver
from hil.verify.expected import Expected
from hil.verify.overview import trace
from hil.verify.proof import Difference, difference, first_difference
from hil.verify.pushes import Pushes, reference_words
from hil.verify.verification import Findings, Run

_TIMED_WINDOWS = 8


class ReplayRun(Run):
    """Its `windows`, which quality and the latency of `predict` are from, are some that don't overlap."""

    hop: int

    def __init__(
        self,
        model: Model,
        signal: Signal,
        *,
        hop: int | None = None,
        events: Mapping[str, Any] | None = None,
        count: int | None = None,
        seed: int = 0,
        source: str = "given",
        **settings: Any,
    ) -> None:
        """`events` are arguments of `Events`. `count` stops the replay after that many predictions."""
        length, channels = model.graph.input_shape
        self.hop = default_hop(model) if hop is None else hop
        check_hop(self.hop, channels)
        _check_signal(model, signal, source)
        if events and not model.labels:
            raise InputError(f"A regression has no events, so leave out {' and '.join(events)}.")
        self._detector = Detector(model, **events or {}) if model.labels else None
        self.signal = signal = (
            signal.first(length + (count - 1) * self.hop) if count and count > 0 else signal
        )
        whole = as_int16(np.nan_to_num(signal.values))
        samples = whole if np.array_equal(whole, signal.values) else signal.values
        self.pushes = Pushes(samples, length, self.hop, seed)
        self._chosen, y = self._scorable(model)
        windows = Windows(self.pushes.windows[self._chosen], y)
        super().__init__(model, windows, count=count, seed=seed, source=source, **settings)

    def _scorable(self, model: Model) -> tuple[np.ndarray, np.ndarray | None]:
        """The predictions whose windows have one label and were not trained on, or else any, unlabelled."""
        signal, due, length = self.signal, self.pushes.due, self.pushes.window
        truth = np.full((len(due), 1), np.nan) if signal.targets is None else signal.targets[due - 1]
        for start, stop, label in stretches(signal):
            truth[np.searchsorted(due, start + length) : np.searchsorted(due, stop, "right")] = label
        usable = ~np.isnan(truth).any(axis=1)
        if signal.trained_on is not None:
            seen = np.flatnonzero(signal.trained_on)
            usable &= np.searchsorted(seen, due - length) == np.searchsorted(seen, due)
        chosen: list[int] = []
        for index in np.flatnonzero(usable if usable.any() else ~usable).tolist():
            if not chosen or (index - chosen[-1]) * self.hop >= length:
                chosen.append(index)
        return np.array(chosen), truth[chosen] if usable.any() else None

    def _describe(self) -> None:
        signal, pushes = self.signal, self.pushes
        self.report.vectors.available = len(pushes.due)
        self.report.replay = self._replay = Replay(
            samples=len(signal.values),
            rate=signal.rate or 0,
            typecode="h" if pushes.samples.dtype == np.int16 else "f",
            hop=self.hop,
            pieces=len(pushes.ends),
            labelled=signal.classes is not None or signal.targets is not None,
            windows=len(self.windows),
            trained_on=0 if signal.trained_on is None else float(signal.trained_on.mean()),
        )

    def _compare(self, driver: Driver, expected: Expected) -> Findings:
        pushes, counts, wanted = self.pushes, self.report.vectors, self._reference()
        given, times = np.zeros_like(wanted), np.zeros(len(pushes.ends))
        answers = self.model.task.answers(self.model.real(wanted[:, : self.model.graph.outputs]))
        differing: dict[int, Difference] = {}
        for piece, fed in enumerate(pushes.on(driver.target, driver.program)):
            times[piece], due = fed.microseconds, bool(pushes.completes[piece])
            index = min(max(int(pushes.hops[piece]), 0), len(wanted) - 1)
            if due and fed.content:
                given[index] = np.frombuffer(fed.content, "<i4")
            if found := _difference(fed, wanted[index], answers[index] if due else None):
                differing.setdefault(index, found)
            counts.count += due
            counts.mismatches = min(len(differing), counts.count)
            if due:
                self.progress("Replaying", index + 1, len(wanted))
        first = self._mismatch(driver, *min(differing.items())) if differing else None
        self._add_equality(first, "predictions")
        self._hop_times = pushes.hop_times(times)
        self._add_answers(given)
        given, wanted = (words[:, : self.model.graph.outputs] for words in (given, wanted))

        timed = self.windows.spread_indices(_TIMED_WINDOWS)
        samples = [each.time_us for each in driver.infer(expected.levels[timed])]
        by_window = dict(zip(timed.tolist(), samples, strict=True))
        return Findings(given, wanted, list(differing), given[self._chosen], samples, by_window)

    def _reference(self) -> np.ndarray:
        """Only a batch of the overlapping windows is ever copied."""
        batches, words = in_batches(self.pushes.windows, self.model.quantized.batch), []
        for batch in batches:
            words.append(reference_words(self.model, batch))
            self.progress("Computing the reference", len(words), len(batches))
        return np.concatenate(words)

    def _mismatch(self, driver: Driver, index: int, found: Difference) -> Mismatch:
        window, seconds = self.pushes.windows[index], self.pushes.due[index] / self._replay.rate
        in_a_layer = first_difference(driver, self.model.levels(window[None])[0])
        mismatch = Mismatch(
            vector=index,
            name=f"{self.report.vectors.source}, {seconds:,.2f} s in",
            signal=window.T.tolist(),
            **(in_a_layer or found)._asdict(),
        )
        # The window alone would not show a fault of the stream's.
        if in_a_layer:
            self._save(mismatch, window.astype(np.float32))
        return mismatch

    def _add_answers(self, words: np.ndarray) -> None:
        model, pushes, replay = self.model, self.pushes, self._replay
        scores, novelty = words[:, : model.graph.outputs], model.quantized.novelty
        replay.trace = trace(model, self.signal, pushes.due, model.task.answers(model.real(scores)))
        if self._detector:
            found = self._detector.events(
                scores, 1 + words[:, -1] / novelty.limit if novelty else np.zeros(len(words))
            )
            replay.detection = detection = self._detector.describe()
            events = [(int(pushes.due[index]), label) for index, label in found]
            judge(
                detection, events, self.signal, model.labels, pushes.window + (detection.hold - 1) * self.hop
            )

    def _conclude(self, for_board: ModelProgram, expected: Expected) -> None:
        report = self.report
        assert report.predict_us
        report.predict_us.slowest_vector = int(self._chosen[report.predict_us.slowest_vector])
        busiest = self._chosen[deadline.likeliest_slow(for_board, report.esp32s3[report.engine], expected)[0]]
        self._replay.hop_us = pace.hop_time(report, for_board, self.pushes, self._hop_times, int(busiest))
        report.add_check(pace.keeps_up(self._replay.hop_us))
        # A recording in which nothing happens is how false alarms are counted, and rightly gets one answer.
        if self.windows.y is not None and np.ptp(self.windows.y):
            super()._conclude(for_board, expected)


def _check_signal(model: Model, signal: Signal, source: str) -> None:
    (samples, given), (length, channels) = signal.values.shape, model.graph.input_shape
    if given != channels:
        raise InputError(
            f"The recording ({source}) has {counted(given, 'channel')}, and the model takes {channels}. "
            "Choose them with --channels."
        )
    if samples < length:
        at = f" at {signal.rate:g} Hz" if signal.rate else ""
        raise InputError(
            f"The recording ({source}) has {samples:,} samples{at}, which is shorter than the model's "
            f"window of {length:,}, so the stream would never predict. Replay a longer one."
        )
    if not signal.rate:
        raise InputError(
            f"Neither the recording ({source}) nor the model states a sample rate, so how long a hop lasts "
            "is unknown. Give it, as in --rate 100."
        )


def _difference(fed: Fed, words: np.ndarray, answer: np.ndarray | None) -> Difference | None:
    """`answer` is None where no prediction is due."""
    if fed.value is None and answer is None:
        return None
    if fed.value is None or answer is None:
        extra = int(answer is None)
        return Difference("the count of predictions from Stream.push", 0, 0, extra, 1 - extra)
    given = np.frombuffer(fed.content, "<i4")
    if found := difference("the scores and novelty from Stream.push", given[None], words[None]):
        return found
    # A board scales a regression's scores in single precision.
    if np.allclose(fed.value.ravel(), answer, rtol=1e-5, atol=1e-30):
        return None
    return difference("the answer from Stream.push", fed.value.reshape(1, -1), answer.reshape(1, -1))
