"""How the network sees raw values. Where the data leaves a doubt, short trials settle it."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hil.data.dataset import Windows
from hil.graph.glitches import usual_range
from hil.graph.network import FloatGraph
from hil.graph.ops.to_levels import Normalise
from hil.graph.task import Task, mean_of_classes, probabilities
from hil.graph.tensor import HIGHEST_SAMPLE

_DRIFT_RATIO = 4
"""A channel drifts if its level differs between windows this many times more than their shapes do."""
_TELLING = 0.1
_QUIET_SPANS = 4
_GLITCH_RATIO = 256
_UNBOUNDED = np.array([[-np.inf], [np.inf]], np.float32)
_SHORTEST_WINDOW = 8
_SAMPLED_WINDOWS = 2048
_BLOCKS, _HELD_BLOCKS = 10, (2, 7)
_GAIN = 0.9
"""What share of the loss a view may leave, to be preferred to an earlier one."""


def plain_view(windows: np.ndarray) -> Normalise:
    ones = np.ones(windows.shape[2], np.float32)
    return Normalise(0 * ones, ones)


def choose_view(train: Windows, trial: Callable[[Windows, Normalise], FloatGraph]) -> Normalise:
    """`trial` trains briefly. It is judged on a part of `train` that it was not given."""
    views, held = candidates(train), _held_out(train)
    best = next(view for view in views if not view.relative)
    if len(views) > 1 and held.any():
        fitting, judging = train.take(~held), train.take(held).spread(_SAMPLED_WINDOWS)
        least = np.inf
        for view in views:
            graph = trial(fitting, view)
            if (loss := loss_of(graph.task, graph.scores(judging.x), np.asarray(judging.y))) < _GAIN * least:
                best, least = view, loss
    log = logging.getLogger("hil")
    if best.relative:
        log.info(
            "The level of %s drifts and tells little, so each window is taken less its first sample.",
            ", ".join(f"channel {index + 1}" for index in best.relative),
        )
    if best.limits is not None:
        log.info("A few values lie far beyond all others. The network does better with them clipped.")
    return best


def view_for_spectra(windows: np.ndarray) -> Normalise:
    """Frames lose their mean and 16 bits go far, so only a glitch that would take most of them is clipped."""
    view = plain_view(windows)
    whole = view.extremes(windows)
    if np.abs(whole).max() <= HIGHEST_SAMPLE + 1 and np.array_equal(windows[0], np.rint(windows[0])):
        return view
    usual = np.stack(usual_range(windows))
    swamped = (np.ptp(whole, axis=0) > _GLITCH_RATIO * np.ptp(usual, axis=0)) & (usual[1] > usual[0])
    if not swamped.any():
        return view
    logging.getLogger("hil").info("A few values lie far beyond all others, and are clipped.")
    return replace(view, limits=np.where(swamped, usual, _UNBOUNDED))


def candidates(train: Windows) -> list[Normalise]:
    """The likeliest first. Without its level, a channel's few bits go further."""
    plain, sample = plain_view(train.x), train.spread(_SAMPLED_WINDOWS)
    x = sample.x.clip(*usual_range(sample.x)).astype(np.float64)
    levels = x.mean(axis=1)
    shapes = np.sqrt((x - levels[:, None]).var(axis=0).mean(axis=0))
    drifts = (levels.std(axis=0) > _DRIFT_RATIO * shapes) & (shapes > 0) & (x.shape[1] >= _SHORTEST_WINDOW)
    assert sample.y is not None
    idle = drifts & (explained(levels, sample.y) < _TELLING)
    choices = [tuple(np.flatnonzero(chosen).tolist()) for chosen in (idle, drifts) if chosen.any()]
    views = (replace(plain, relative=relative) for relative in dict.fromkeys([*choices, ()]))
    return [each for view in views for each in _with_and_without_glitches(view, train.x)]


def explained(levels: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each channel, the share of its level's variance that goes with the class or the targets."""
    known = np.eye(y.max() + 1)[y] if y.ndim == 1 else np.column_stack([y, np.ones(len(y))])
    centred = levels - levels.mean(axis=0)
    return (known @ np.linalg.lstsq(known, centred)[0]).var(axis=0) / np.maximum(centred.var(axis=0), 1e-300)


def quiet_view(view: Normalise, train: Windows) -> Normalise | None:
    """With the range brought in to suit the quietest class, if that is far quieter than the whole."""
    assert train.y is not None
    prepared = view.prepared(train.x)
    spans, middle = np.ptp(prepared, axis=1), np.median(prepared[:, 0], axis=0)
    typical = np.sort([np.median(spans[train.y == each], axis=0) for each in np.unique(train.y)], axis=0)
    # The very quietest needs no levels: it is told by having none.
    reach, whole = _QUIET_SPANS * typical[min(1, len(typical) - 1)], view.extremes(train.x)
    narrow = (reach > 0) & (4 * reach < np.ptp(whole, axis=0))
    limits = np.where(narrow, [middle - reach, middle + reach], _UNBOUNDED).astype(np.float32)
    return replace(view, limits=limits) if narrow.any() else None


def _with_and_without_glitches(view: Normalise, windows: np.ndarray) -> list[Normalise]:
    usual, whole = np.stack(usual_range(view.prepared(windows))), view.extremes(windows)
    if np.array_equal(usual, whole):
        return [view]
    # Other channels are left to go beyond what was seen.
    return [view, replace(view, limits=np.where((usual == whole).all(axis=0), _UNBOUNDED, usual))]


def _held_out(train: Windows) -> np.ndarray:
    """Two stretches of each class, since neighbours may overlap."""
    assert train.y is not None
    classes, held = train.y if train.y.ndim == 1 else np.zeros(len(train)), np.zeros(len(train), bool)
    for each in np.unique(classes):
        members = np.flatnonzero(classes == each)
        held[members] = np.isin(np.arange(len(members)) * _BLOCKS // len(members), _HELD_BLOCKS)
    return held


def loss_of(task: Task, scores: np.ndarray, y: np.ndarray) -> float:
    """The RMSE, or the probability that the right class did not get, with each class counting alike."""
    if not task.labels:
        return task.quality(scores, y)
    missed = 1 - probabilities(scores)[np.arange(len(y)), y]
    return mean_of_classes(missed, y)
