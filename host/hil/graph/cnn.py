"""From a config to a float graph."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hil.errors import InputError
from hil.graph.axes import Layout, channels_last, real_array
from hil.graph.config import CNN1DConfig
from hil.graph.layer_rows import summary_text
from hil.graph.network import FloatGraph
from hil.graph.operators import FloatOperator
from hil.graph.ops.conv import Conv
from hil.graph.ops.recurrent import Recurrent
from hil.graph.task import activate

_BIAS_SPREAD = 0.05


class CNN1D:
    """The network of a config, with seeded random weights."""

    def __init__(self, config: CNN1DConfig, seed: int = 0) -> None:
        self.config = config
        rng = seeded(seed)
        self.convolutions = {name: _random(conv, rng) for name, conv in config.convolutions.items()}
        self.recurrents = [
            {name: _random_recurrent(op, rng) for name, op in directions.items()}
            for directions in config.recurrents
        ]
        self.graph = self.with_ops(ChainMap[str, Any](self.convolutions, *self.recurrents))

    def with_ops(self, ops: Mapping[str, FloatOperator]) -> FloatGraph:
        skeleton = self.config.skeleton
        return skeleton.with_layers(
            [replace(node, op=ops.get(node.name, node.op)) for node in skeleton.layers]
        )

    def flat_features(self) -> int:
        """How many values the first dense layer reads."""
        return self.config.features.size

    def summary(self) -> str:
        return summary_text(self.graph)

    def forward(self, x: ArrayLike, layout: Layout | None = None) -> np.ndarray:
        """`(N, outputs)` for `(N, C, T)` or `(N, T, C)` windows. `layout` is needed only where C equals T."""
        windows = channels_last(real_array("x", x), self.graph.input_shape, layout)
        return activate(self.graph.scores(windows), self.graph.task.activation)

    __call__ = forward


def seeded(seed: int) -> np.random.Generator:
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"The seed must be a whole number from 0 up, not {seed!r}.")
    return np.random.default_rng(seed)


def _random(conv: Conv, rng: np.random.Generator) -> Conv:
    spread = ((2 if conv.relu else 1) / conv.taps) ** 0.5
    weight = rng.standard_normal(conv.weight.shape, np.float32) * spread
    return replace(conv, weight=weight, bias=rng.standard_normal(len(weight), np.float32) * _BIAS_SPREAD)


def _random_recurrent(op: Recurrent, rng: np.random.Generator) -> Recurrent:
    drawn = Recurrent.random(rng, op.cell, op.input_weight.shape[1], op.units)
    return replace(drawn, reverse=op.reverse, every_step=op.every_step)
