"""The rounds of a search: each family's widest network within a budget, and short trainings to rank them."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hil.costs.budget import Budget, Price
from hil.data.dataset import Dataset
from hil.engines.kernels import Refusal
from hil.graph.cnn import CNN1D
from hil.graph.config import CNN1DConfig
from hil.graph.ops.to_levels import Normalise
from hil.graph.task import mean_of_classes
from hil.passes.quantize import quantize
from hil.passes.ranges import best_quantized
from hil.progress import Progress
from hil.train.families import Family
from hil.train.fit import default_steps, fit, view_for
from hil.train.folds import Fold, judged
from hil.train.views import loss_of
from hil.train.workers import on_all_cores

_FIRST_SHARE = 0.25
"""Of a whole training's steps, which the finalists get."""
_FINALISTS = 4
_ENOUGH_JUDGED, _QUICK_MACS = 200, 300_000
"""Trials take as many folds as give that many windows. Finalists that are quick to train take them all."""
_NOISE_WINDOWS, _TIMED_WINDOWS = 8, 3


class Candidate(NamedTuple):
    family: Family
    rung: int

    @property
    def config(self) -> CNN1DConfig:
        return self.family.configs[self.rung]

    @property
    def narrower(self) -> list["Candidate"]:
        return [Candidate(self.family, rung) for rung in reversed(range(self.rung))]


class Outcome(NamedTuple):
    candidate: Candidate
    steps: int
    windows: int
    quality: float
    error: tuple[float, float]
    """The lower the better. Its second part decides between equal accuracies."""
    price: Price


class _Judged(NamedTuple):
    scores: np.ndarray
    price: Price


def untrained_price(config: CNN1DConfig, budget: Budget) -> Price:
    noise = np.random.default_rng(0).standard_normal((_NOISE_WINDOWS, *config.input_shape), np.float32)
    return budget.price(quantize(CNN1D(config, seed=1).graph, noise, trained=False), noise[:1])


def widest_within(families: list[Family], budget: Budget, progress: Progress) -> list[Candidate]:
    """At most one of each family."""
    rungs = on_all_cores("Pricing", [partial(_widest, each.configs, budget) for each in families], progress)
    found: list[Candidate] = []
    for candidate in map(Candidate, families, rungs):
        if candidate.rung >= 0 and candidate.config not in (each.config for each in found):
            found.append(candidate)
    return found


def _widest(configs: list[CNN1DConfig], budget: Budget) -> int:
    try:
        return (
            bisect_left(configs, True, key=lambda each: not budget.affords(untrained_price(each, budget))) - 1
        )
    except Refusal:
        return -1


@dataclass(frozen=True)
class Trials:
    data: Dataset
    folds: list[Fold]
    budget: Budget
    seed: int
    steps: int | None
    progress: Progress

    def run(self, candidates: list[Candidate]) -> tuple[list[Outcome], list[Candidate]]:
        """All that was tried, and the finalists from the best down."""
        views = self._views(candidates)
        few = self.folds[: math.ceil(_ENOUGH_JUDGED / len(self.folds[0].judging))]
        first = self._round("Trying networks", candidates, few, views, _FIRST_SHARE)
        finalists = self._ranked(first)[:_FINALISTS]
        are_quick = all(each.config.macs < _QUICK_MACS for each in finalists)
        second = self._round("Trying the best", finalists, self.folds if are_quick else few, views, 1)
        # A network that was itself tried goes before one that would have to be narrowed.
        fitting = [each for each in second if self.budget.affords(each.price)]
        return first + second, self._ranked(fitting or second)

    def _ranked(self, outcomes: list[Outcome]) -> list[Candidate]:
        """The best first. One that training made too dear is narrowed, or else comes last."""
        within, beyond = [], []
        for each in sorted(outcomes, key=lambda each: each.error):
            if self.budget.affords(each.price):
                within.append(each.candidate)
            elif each.candidate.narrower:
                within.append(each.candidate.narrower[0])
            else:
                beyond.append(each.candidate)
        return within + beyond

    def _steps(self, config: CNN1DConfig, share: float) -> int:
        return math.ceil(share * (self.steps or default_steps(len(self.data.train), config)))

    def _views(self, candidates: list[Candidate]) -> dict[bool, Normalise]:
        """How raw values are seen is settled once for networks with a front end, and once for the others."""
        configs = {bool(each.config.front_end): each.config for each in reversed(candidates)}
        jobs = [
            partial(
                view_for, self.folds[0].fitting, self.data.labels, config, self.seed, self._steps(config, 1)
            )
            for config in configs.values()
        ]
        return dict(zip(configs, on_all_cores("Looking at the data", jobs, self.progress), strict=True))

    def _round(
        self,
        task: str,
        candidates: list[Candidate],
        folds: list[Fold],
        views: dict[bool, Normalise],
        share: float,
    ) -> list[Outcome]:
        labels, outcomes = self.data.labels, []
        trial = partial(_trial, labels=labels, budget=self.budget, seed=self.seed)
        jobs = [
            partial(trial, config, fold, views[bool(config.front_end)], self._steps(config, share))
            for config in (each.config for each in candidates)
            for fold in folds
        ]
        results = iter(on_all_cores(task, jobs, self.progress))
        y = np.concatenate([np.asarray(fold.judging.y) for fold in folds])
        for candidate in candidates:
            own = [next(results) for _ in folds]
            scores, prices = np.concatenate([each.scores for each in own]), [each.price for each in own]
            quality = loss = loss_of(candidate.config.skeleton.task, scores, y)
            if labels:
                quality = round(mean_of_classes(scores.argmax(axis=1) == y, y), 9)
            error, price = (
                (-quality if labels else quality, loss),
                Price(*map(max, zip(*prices, strict=True))),
            )
            outcomes.append(
                Outcome(candidate, self._steps(candidate.config, share), judged(folds), quality, error, price)
            )
        return outcomes


def _trial(
    config: CNN1DConfig,
    fold: Fold,
    view: Normalise,
    steps: int,
    *,
    labels: tuple[str, ...],
    budget: Budget,
    seed: int,
) -> _Judged:
    # Large arrays arrive as maps of a file, which are slower to index.
    fitting, judging = (replace(each, x=np.asarray(each.x)) for each in fold)
    model = best_quantized(fit(fitting, labels, (), config, seed=seed, steps=steps, view=view), fitting).model
    return _Judged(model.real(model.scores(judging.x)), budget.price(model, judging.spread(_TIMED_WINDOWS).x))
