"""Parts of the training windows to judge networks on, each with the windows that may be fitted beside it."""

from typing import NamedTuple

import numpy as np

from hil.data.dataset import Windows
from hil.graph.cnn import seeded

_PARTS, _MOST_FOLDS = 5, 3
_MOST_JUDGED = 2048
_MOST_FITTED_VALUES = 1 << 25


class Fold(NamedTuple):
    fitting: Windows
    judging: Windows


def validation_folds(train: Windows, seed: int) -> list[Fold]:
    """About a fifth each, and several where that is few windows. None if no window can be spared."""
    assert train.y is not None
    classes = train.y if train.y.ndim == 1 else np.zeros(len(train), np.intp)
    parts, folds = _parts(train, classes, seeded(seed)), list[Fold]()
    for part in range(_PARTS):
        held = parts == part
        held &= np.isin(classes, classes[~held & ~_overlapping(train, held)])
        if held.any():
            fitting = train.take(~held & ~_overlapping(train, held))
            folds.append(
                Fold(
                    fitting.spread(max(_MOST_FITTED_VALUES // train.x[0].size, classes.max() + 1)),
                    train.take(held).spread(_MOST_JUDGED),
                )
            )
        if len(folds) == _MOST_FOLDS or judged(folds) >= _MOST_JUDGED:
            break
    return folds


def judged(folds: list[Fold]) -> int:
    return sum(len(fold.judging) for fold in folds)


def _parts(train: Windows, classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each class's groups are dealt out in turn, and so are those of several classes."""
    groups = np.arange(len(train)) if train.groups is None else np.unique_inverse(train.groups)[1]
    pairs = np.unique(np.column_stack([groups, classes]), axis=0)
    kinds = np.full(groups.max() + 1, -1)
    pure = pairs[np.bincount(pairs[:, 0])[pairs[:, 0]] == 1]
    kinds[pure[:, 0]] = pure[:, 1]
    turns = np.empty_like(kinds)
    for kind in np.unique(kinds):
        turns[kinds == kind] = rng.permutation(np.count_nonzero(kinds == kind))
    parts = turns[groups] % _PARTS
    # A class of one group can only be divided in time, which takes knowing where its windows lie.
    for lone in np.flatnonzero(np.bincount(pairs[:, 1]) == 1):
        count = np.count_nonzero(classes == lone)
        parts[classes == lone] = -1 if train.origins is None else np.arange(count)[::-1] * _PARTS // count
    return parts


def _overlapping(train: Windows, held: np.ndarray) -> np.ndarray:
    """The windows that share samples of a recording with a held one."""
    if train.origins is None or not held.any():
        return np.zeros(len(train), bool)
    length, starts = train.x.shape[1], train.origins["sample"]
    # All recordings on one line, more than a window apart.
    at = np.unique_inverse(train.origins["place"].astype(str))[1] * (starts.max() + 2 * length) + starts
    taken = np.sort(at[held])
    near = np.searchsorted(taken, at + length) > np.searchsorted(taken, at - length, "right")
    return near & (starts >= 0)
