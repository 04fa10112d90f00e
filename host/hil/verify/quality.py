"""How good a model is on labelled windows, and where it is wrong."""

import numpy as np

from hil.data.dataset import Windows
from hil.formats.report import Z_95, Confusion, Quality
from hil.formats.results import Miss
from hil.graph.model import Model
from hil.graph.task import probabilities, spread_of_targets
from hil.printable import printable

_NARROW_TARGETS = 0.25
_MOST_CONFUSIONS, _MOST_MISSES = 10, 5


def quality_of(model: Model, y: np.ndarray, exact: np.ndarray, scores: np.ndarray) -> Quality:
    """`exact` are the float network's scores, and `scores` the integer one's."""
    task, real = model.task, model.real(scores)
    value, answers = task.quality(real, y), task.answers(real)
    quality = Quality(metric=task.metric, count=len(y), float=task.quality(exact, y), quantized=value)
    if not model.labels:
        squares = np.square(answers - y, dtype=np.float64).mean(axis=1)
        margin = Z_95 * squares.std() / len(y) ** 0.5
        quality.interval = float(max(value**2 - margin, 0) ** 0.5), float((value**2 + margin) ** 0.5)
        # For windows from one operating point, to know their mean would be no guess.
        if (spread := spread_of_targets(y)) > _NARROW_TARGETS * model.target_spread:
            quality.guess = spread
        return quality
    quality.auc, quality.detected, quality.false_alarms = task.alarms(real, y)
    counts, right = np.bincount(y), np.bincount(y, answers == y)
    quality.interval, quality.guess = wilson(value, len(y)), float(counts.max() / len(y))
    quality.class_counts = {model.labels[index]: int(counts[index]) for index in np.flatnonzero(counts)}
    quality.recall = {
        model.labels[index]: float(right[index] / counts[index]) for index in np.flatnonzero(counts)
    }
    pairs, times = np.unique(np.column_stack([y, answers])[answers != y], axis=0, return_counts=True)
    quality.confusions = [
        Confusion(truth=model.labels[pairs[at, 0]], answer=model.labels[pairs[at, 1]], count=int(times[at]))
        for at in np.argsort(-times, kind="stable")[:_MOST_CONFUSIONS]
    ]
    return quality


def wilson(share: float, count: int) -> tuple[float, float]:
    """Unlike the usual interval, it is not empty for a perfect score."""
    middle, width = (
        share + Z_95**2 / (2 * count),
        Z_95 * (share * (1 - share) / count + (Z_95 / count) ** 2 / 4) ** 0.5,
    )
    return max((middle - width) / (1 + Z_95**2 / count), 0), min((middle + width) / (1 + Z_95**2 / count), 1)


def worst_misses(model: Model, windows: Windows, scores: np.ndarray) -> list[Miss]:
    """The window that is most wrong, from each of the few recordings that have the worst."""
    real, y = model.real(scores), windows.y
    assert y is not None
    answers = model.task.answers(real)
    if model.labels:
        errors = (1 - probabilities(real)[np.arange(len(y)), y]) * (answers != y)
    else:
        errors = np.abs(answers - y).max(axis=1)

    def spelled(value: np.ndarray) -> str:
        return model.labels[value] if model.labels else ", ".join(f"{each:.4g}" for each in value[:4])

    misses: dict[str, Miss] = {}
    for index in np.argsort(-errors, kind="stable")[: np.count_nonzero(errors)]:
        recording, when = _origin(model, windows, index)
        if recording not in misses:
            misses[recording] = Miss(
                place=recording + when, truth=spelled(y[index]), answer=spelled(answers[index])
            )
        if len(misses) == _MOST_MISSES:
            break
    return list(misses.values())


def _origin(model: Model, windows: Windows, index: int) -> tuple[str, str]:
    if windows.origins is None:
        return f"window {index}", ""
    (place, sample), rate = windows.origins[index], model.reading and model.reading.rate
    when = "" if sample < 0 else f", {sample / rate:,.2f} s in" if rate else f", {sample:,} samples in"
    return printable(place), when
