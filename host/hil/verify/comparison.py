"""Streams vectors through a loaded program and compares every answer with the reference."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hil.formats.report import Mismatch
from hil.graph.ops.to_levels import as_int16
from hil.progress import Progress
from hil.verify.driver import Driver
from hil.verify.expected import Expected
from hil.verify.proof import Difference, difference, first_difference


def _takes(window: np.ndarray) -> list[np.ndarray]:
    """A shorter one and a longer one, neither with more bytes than the window."""
    length = len(window)
    return [window[: 2 * length // 3 + 1], as_int16(np.concatenate([window, window[length // 2 :]]))]


@dataclass
class Comparison:
    """Fills as the vectors come back, so that a run that breaks off still has what it got."""

    driver: Driver
    expected: Expected
    names: Sequence[str]
    """What each window is, or where it is from."""

    def __post_init__(self) -> None:
        self.windows, self.levels, self.wanted, _ = self.expected
        self.scores: list[np.ndarray] = []
        self.times: list[float] = []
        self.predict_calls = 0
        self.differences: dict[int, Difference] = {}

    def stream(self, progress: Progress) -> None:
        last = self.driver.model.quantized.layers[-1].name
        for index, (scores, time_us) in enumerate(self.driver.infer(self.levels)):
            self.scores.append(scores)
            self.times.append(time_us)
            if found := difference(last, scores[None], self.wanted[index][None]):
                self.differences[index] = found
            progress("Streaming vectors", index + 1, len(self.windows))

    def call_predict(self, indices: list[int], progress: Progress) -> None:
        """Check the public path, which also converts raw values and picks the answer, on some vectors."""
        for done, index in enumerate(indices):
            window = self.windows[index]
            takes = _takes(window) if self.driver.model.resampled and not done else []
            typed = {each.dtype: each for each in (self.driver.program.as_given(window), as_int16(window))}
            for raw in *typed.values(), *takes:
                self.predict_calls += 1
                if found := self._predict_difference(raw):
                    self.differences.setdefault(index, found)
            progress("Checking predict()", done + 1, len(indices))

    def first_mismatch(self) -> Mismatch | None:
        """The first vector that differed, and the first layer that differs when it is run again."""
        if not self.differences:
            return None
        index = min(self.differences)
        found = first_difference(self.driver, self.levels[index]) or self.differences[index]
        signal = self.windows[index].T.tolist()
        return Mismatch(vector=index, name=self.names[index], signal=signal, **found._asdict())

    def _predict_difference(self, raw: np.ndarray) -> Difference | None:
        model, (scores, answer, novelty) = self.driver.model, self.driver.predict(raw)
        place, wanted_scores = f"predict() of {raw.dtype}", model.scores(raw[None])
        if len(raw) != model.graph.input_shape.length:
            place += f" in a take of {len(raw)} samples"
        if found := difference(f"the scores from {place}", scores[None], wanted_scores):
            return found
        if found := difference(
            f"the novelty from {place}", np.array([[novelty]]), model.novelty(raw[None])[None]
        ):
            return found
        wanted = model.task.answers(model.real(wanted_scores)).reshape(1, -1)
        # A board scales a regression's scores in single precision.
        if answer is None or np.allclose(np.ravel(answer), wanted, rtol=1e-5, atol=1e-30):
            return None
        return difference(f"the answer from {place}", np.reshape(answer, (1, -1)), wanted)
