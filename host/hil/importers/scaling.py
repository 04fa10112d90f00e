"""The scaling that an imported network was trained with."""

import logging
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from hil.data.dataset import Windows
from hil.errors import InputError
from hil.graph.axes import real_array
from hil.graph.network import FloatGraph
from hil.graph.task import spread_of_targets

_WINDOWS, _FEWEST_WINDOWS = 256, 20
_NEAR_CHANCE = 0.3
"""The share of the way from a guess to a perfect score."""


class Scaling:
    """`(raw - mean) / std`."""

    def __init__(self, mean: ArrayLike, std: ArrayLike, channels: int) -> None:
        self.mean, self.std = np.ravel(real_array("--mean", mean)), np.ravel(real_array("--std", std))
        for flag, values in ("--mean", self.mean), ("--std", self.std):
            if len(values) not in (1, channels) or not np.isfinite(values).all():
                raise InputError(
                    f"{flag} takes one finite number, or one for each of the {channels} channels."
                )
        if (self.std <= 0).any():
            raise InputError("--std is what the values were divided by, so it has to be above 0.")

    def of(self, windows: np.ndarray) -> np.ndarray:
        return ((windows - self.mean) / self.std).astype(np.float32)

    def before(self, graph: FloatGraph) -> FloatGraph:
        first = graph.normalisation
        both = replace(first, mean=self.mean + first.mean * self.std, std=first.std * self.std)
        return graph.with_normalisation(both.in_float32())


def warn_if_guessing(graph: FloatGraph, train: Windows) -> None:
    windows = train.spread(_WINDOWS)
    if (y := windows.y) is None or len(y) < _FEWEST_WINDOWS:
        return
    score = graph.task.quality(graph.scores(windows.x), y)
    if graph.task.labels:
        guess = np.bincount(y).max() / len(y)
        poor = score - guess < _NEAR_CHANCE * (1 - guess)
    else:
        poor = score > (1 - _NEAR_CHANCE / 3) * spread_of_targets(y)
    if poor:
        x = windows.x.astype(np.float64)
        mean, std = (",".join(f"{value:.6g}" for value in each) for each in (x.mean((0, 1)), x.std((0, 1))))
        logging.getLogger("hil").warning(
            "The network does little better than a guess, so the data is probably not scaled as it was in "
            "training. Give that scaling with --mean and --std. If it was this data's own, that is: %s",
            f"--mean={mean} --std={std}",
        )
