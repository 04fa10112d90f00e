"""Chooses the input's range and precision by what the network loses with each."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hil.data.dataset import Windows
from hil.graph.glitches import usual_range
from hil.graph.model import Model
from hil.graph.network import FloatGraph
from hil.graph.tensor import HIGHEST
from hil.passes.fidelity import Fidelity
from hil.passes.fuse import with_fine_input
from hil.passes.quantize import quantize

_HALVINGS = 10
_NARROWING_GAIN, _FINE_GAIN = 0.8, 0.6
"""What share of the loss may be left. Fine bits double the first layer's work, so they have to do more."""


class Choice(NamedTuple):
    model: Model
    loss: float
    limits: np.ndarray | None
    fidelity: Fidelity


def best_quantized(graph: FloatGraph, train: Windows) -> Choice:
    """Eight bits over the whole range, unless that loses too much and another way loses clearly less."""
    windows, fidelity = train.x, Fidelity(graph, train)

    def attempt(limits: np.ndarray | None, fine: bool = False) -> Choice:
        model = quantize(graph, windows, limits=limits, fine=fine)
        return Choice(model, fidelity.model_loss(model), limits, fidelity)

    best = attempt(None)
    if graph.has_front_end:
        # Its input has 16 bits already.
        return best
    if best.loss > 1:
        limits = min(narrower_limits(graph, windows), key=lambda each: _rounded_loss(graph, each, fidelity))
        if (narrowed := attempt(limits)).loss < _NARROWING_GAIN * best.loss:
            best = narrowed
    if best.loss > 1 and with_fine_input(graph):
        choices = [attempt(None, fine=True)]
        if best.limits is not None:
            choices.append(attempt(best.limits, fine=True))
        if (finer := min(choices, key=lambda choice: choice.loss)).loss < _FINE_GAIN * best.loss:
            best = finer
    return best


def announce(choice: Choice) -> None:
    log = logging.getLogger("hil")
    if choice.limits is not None:
        log.info(
            "The largest values are clipped, since that keeps the answers closer to the float network's."
        )
    if choice.model.quantized.conversion.fine:
        log.info("The input gets 12 bits, since 8 lose too much. That doubles the first layer's work.")


def narrower_limits(graph: FloatGraph, windows: np.ndarray) -> list[np.ndarray]:
    """The range without its glitches, and then ever smaller ones about the median."""
    prepared = graph.normalisation.prepared(windows)
    usual = np.stack(usual_range(prepared))
    middle = np.median(prepared[:: len(prepared) // 512 + 1], axis=(0, 1))
    return [(middle + (usual - middle) / 2**times).astype(np.float32) for times in range(_HALVINGS)]


def _rounded_loss(graph: FloatGraph, limits: np.ndarray, fidelity: Fidelity) -> float:
    """With the input alone in 8 bits, which is far quicker to try than all layers."""
    first = graph.normalisation
    step = np.maximum(np.ptp(limits, axis=0) / (2 * HIGHEST), 1e-30)
    rounded = np.rint((first.prepared(fidelity.x).clip(*limits) - first.mean) / step) * step + first.mean
    return fidelity.loss(graph.with_normalisation(replace(first, relative=(), limits=None)).scores(rounded))
