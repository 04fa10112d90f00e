"""How far the integer network is from the float one, on windows that nothing has clipped."""

import numpy as np

from hil.data.dataset import Windows
from hil.errors import InputError
from hil.graph.model import Model
from hil.graph.network import FloatGraph
from hil.graph.task import probabilities

_WINDOWS, _MACS, _FEWEST_WINDOWS = 512, 1_000_000_000, 32
_FEWEST_OF_A_CLASS = 8
_TOLERABLE_PROBABILITY, _TOLERABLE_CHANGES = 0.02, 0.03
"""In any one class: the mean change in the probabilities, and the share of the answers that change."""
_TOLERABLE_ERROR = 0.25
"""As a share of the float network's own error. It adds 3% to the RMSE."""
_ASSUMED_ERROR = 0.1
"""The float network's, as a share of its outputs' spread, where no targets tell."""
_MOST_CHANGED, _MOST_CHANGED_IN_A_CLASS, _MOST_ERROR = 0.2, 0.5, 0.3
_FEWEST_LEVELS = 16


class Fidelity:
    """What the float network gives for a sample of the windows, in which every class has its share."""

    def __init__(self, graph: FloatGraph, train: Windows) -> None:
        windows = train.spread(int(np.clip(_MACS // max(graph.macs, 1), _FEWEST_WINDOWS, _WINDOWS)))
        self.task, self.x, self.exact = graph.task, windows.x, graph.scores(windows.x)
        self.answers = self.task.answers(self.exact)
        # Medians, since the float network may answer a glitch with anything.
        self.spread = _typical_size(self.answers - np.median(self.answers, axis=0))
        self.error = _ASSUMED_ERROR * self.spread
        if not self.task.labels and windows.y is not None:
            self.error = _typical_size(self.answers - windows.y)
            self.spread = max(self.spread, float(windows.y.std(axis=0).mean()))

    def loss(self, scores: np.ndarray) -> float:
        """Of real scores for `x`. Up to 1 is tolerable."""
        if not self.task.labels:
            return self._distance(scores) / (_TOLERABLE_ERROR * self.error or 1e-30)
        moved = np.abs(probabilities(scores) - probabilities(self.exact)).sum(axis=1) / 2
        changed = self.task.answers(scores) != self.answers
        losses = moved / _TOLERABLE_PROBABILITY, changed / _TOLERABLE_CHANGES
        return max(max(self._by_class(each).values(), default=each.mean()) for each in losses)

    def model_loss(self, model: Model) -> float:
        return self.loss(model.real(model.scores(self.x)))

    def damage(self, model: Model) -> str | None:
        """What quantization does, if that makes the model useless."""
        scores = model.real(model.scores(self.x))
        if len(scores) < _FEWEST_OF_A_CLASS:
            return None
        if not self.task.labels:
            return "swamps the outputs" if self._distance(scores) > _MOST_ERROR * self.spread else None
        # A window that the float network is itself torn about may go either way.
        given = self.task.answers(scores)
        chances = probabilities(self.exact)
        changed = chances.max(axis=1) > 1.2 * chances[np.arange(len(given)), given]
        for index, share in self._by_class(changed).items():
            if share > _MOST_CHANGED_IN_A_CLASS:
                return f"loses {share:.0%} of the windows that are {self.task.labels[index]!r} in float"
        share = changed.mean()
        return f"changes the class of {share:.0%} of the windows" if share > _MOST_CHANGED else None

    def check(self, model: Model) -> None:
        if damage := self.damage(model):
            raise InputError(f"Quantization to int8 {damage}, so no model was written. {self._cause(model)}")

    def _distance(self, scores: np.ndarray) -> float:
        # No one window counts for more than an answer that is wholly wrong.
        errors = np.minimum(np.abs(self.task.answers(scores) - self.answers), 3 * self.spread or np.inf)
        return float(np.sqrt(np.mean(np.square(errors, dtype=np.float64))))

    def _by_class(self, values: np.ndarray) -> dict[int, float]:
        counts, totals = np.bincount(self.answers), np.bincount(self.answers, values)
        return {
            int(index): totals[index] / counts[index]
            for index in np.flatnonzero(counts >= _FEWEST_OF_A_CLASS)
        }

    def _cause(self, model: Model) -> str:
        if model.graph.has_front_end:
            return "The network depends on details finer than the front end's 0.4 dB. Train without frontend."
        names, levels = model.graph.channel_names, model.levels(self.x)[..., : self.x.shape[2]]
        used = np.median(np.ptp(levels.astype(int), axis=1), axis=0) + 1
        channel = int(np.argmin(np.where(np.ptp(self.x, axis=(0, 1)) > 0, used, np.inf)))
        if used[channel] >= _FEWEST_LEVELS:
            return (
                "The network depends on details finer than int8 holds. Take differences or logarithms first."
            )
        return (
            f"Channel {names[channel] if names else channel + 1} mostly uses {used[channel]:.0f} of its 255 "
            "levels: its values differ too much in size, or sit far from the zeros that the first "
            "convolution pads with. Take logarithms, or subtract the mean before the network."
        )


def _typical_size(values: np.ndarray) -> float:
    """The standard deviation of normal values, from the size that nine in ten stay within."""
    return float(np.quantile(np.abs(values), 0.9, axis=0).mean() / 1.645)
