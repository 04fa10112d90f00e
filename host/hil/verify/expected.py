"""What the integer reference gives for a run's windows, computed once."""

from typing import NamedTuple, Self

import numpy as np

from hil.graph.model import Model
from hil.graph.operators import in_batches
from hil.graph.tensor import INPUT


class Expected(NamedTuple):
    windows: np.ndarray
    levels: np.ndarray
    scores: np.ndarray
    busy: np.ndarray
    """`(N, layers)`: the share of each layer's input that is not 0."""

    @classmethod
    def of(cls, model: Model, windows: np.ndarray) -> Self:
        graph, levels = model.quantized, model.levels(windows)
        scores, busy = [], []
        for batch in in_batches(levels, graph.batch):
            tensors = graph.activations(batch, INPUT)
            scores.append(tensors[graph.output].reshape(len(batch), -1))
            busy.append(
                np.stack([(tensors[n.inputs[0]] != 0).mean(axis=(1, 2)) for n in graph.layers], axis=1)
            )
        return cls(windows, levels, np.concatenate(scores), np.concatenate(busy))

    def take(self, which: np.ndarray | slice) -> "Expected":
        return Expected(*(part[which] for part in self))

    def followed_by(self, other: "Expected") -> "Expected":
        return Expected(*map(np.concatenate, zip(self, other, strict=True)))
