"""A config's network as a chain of stages, and back to a float graph."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from hil.graph.cnn import CNN1D
from hil.graph.config import CNN1DConfig
from hil.graph.network import FloatGraph
from hil.graph.operators import FloatOperator
from hil.graph.ops.conv import Conv
from hil.train.convolution import Convolution
from hil.train.recurrence import RECURRENCES, Recurrence
from hil.train.stages import BatchNorm, Bias, GlobalAveragePool, GlobalMaxPool, MaxPool, Relu, Stage

# Adam moves every weight at the same pace, so smaller weights learn sooner.
_INITIAL_SCALE = 0.4


class Network:
    """Each block runs as convolution, max pool, bias or batch norm, ReLU.

    Pooling commutes with the last two, so doing it first leaves them less to do.
    All parameters are views into `values`, and their gradients into `gradients`.
    """

    def __init__(self, config: CNN1DConfig, seed: int, dtype: type = np.float32) -> None:
        self._template = CNN1D(config, seed)
        self._weighted: dict[str, tuple[Convolution, Bias | BatchNorm]] = {}
        self.stages: list[Stage] = []
        convs = list(self._template.convolutions.items())
        for (name, conv), block in zip(convs, config.blocks, strict=False):
            self._add(name, conv, block.pool, config.batch_norm)
        self.kernels = [convolution.weight for convolution, _ in self._weighted.values()]
        """The blocks'."""
        self._recurrences: dict[tuple[str, ...], Recurrence] = {}
        for directions in self._template.recurrents:
            ops = [op.with_kernels(op.kernels * _INITIAL_SCALE) for op in directions.values()]
            self._recurrences[*directions] = RECURRENCES[ops[0].cell](ops)
        self.stages += self._recurrences.values()
        if config.global_pool:
            self.stages.append(GlobalAveragePool() if config.global_pool == "avg" else GlobalMaxPool())
        for name, conv in convs[len(config.blocks) :]:
            self._add(name, conv)
        self._gather_parameters(dtype)

    def forward(self, x: np.ndarray) -> np.ndarray:
        """`(N, outputs)` scores for normalised windows. The next call overwrites them."""
        for stage in self.stages:
            x = stage.forward(x)
        return x[:, 0]

    def backward(self, gradient: np.ndarray) -> None:
        gradient = gradient[:, None]
        for stage in reversed(self.stages):
            gradient = stage.backward(gradient)

    def graph(self, batches: Iterable[np.ndarray]) -> FloatGraph:
        """The trained graph, with batch norm folded in at its statistics over `batches`."""
        statistics = self._statistics(batches)
        trained: dict[str, FloatOperator] = {}
        for name, conv in self._template.convolutions.items():
            convolution, offset = self._weighted[name]
            weight, bias = convolution.weight.value, offset.bias.value
            if isinstance(offset, BatchNorm):
                mean, variance = statistics[offset]
                scale = np.exp(offset.log_gain.value) / np.sqrt(variance)
                weight, bias = weight * scale[:, None, None], bias - mean * scale
            trained[name] = replace(conv, weight=weight.astype(np.float32), bias=bias.astype(np.float32))
        for names, recurrence in self._recurrences.items():
            trained.update(zip(names, recurrence.trained(), strict=True))
        return self._template.with_ops(trained)

    def _statistics(self, batches: Iterable[np.ndarray]) -> dict[Stage, tuple[np.ndarray, np.ndarray]]:
        seen: dict[BatchNorm, list] = {stage: [] for stage in self.stages if isinstance(stage, BatchNorm)}
        for batch in batches if seen else ():
            self.forward(batch)
            for stage, moments in seen.items():
                moments.append((stage.mean, stage.variance))
        statistics: dict[Stage, tuple[np.ndarray, np.ndarray]] = {}
        for stage, moments in seen.items():
            means, variances = np.array(moments, np.float64).swapaxes(0, 1)
            statistics[stage] = means.mean(axis=0), variances.mean(axis=0) + means.var(axis=0)
        return statistics

    def _add(self, name: str, conv: Conv, pool: int = 1, batch_norm: bool = False) -> None:
        convolution = Convolution(conv.weight * _INITIAL_SCALE, conv.sliding, conv.groups, not self.stages)
        offset = (BatchNorm if batch_norm else Bias)(np.zeros_like(conv.bias))
        self._weighted[name] = convolution, offset
        self.stages.append(convolution)
        if pool > 1:
            self.stages.append(MaxPool(pool))
        self.stages.append(offset)
        if conv.relu:
            self.stages.append(Relu())

    def _gather_parameters(self, dtype: type) -> None:
        """Lay the parameters end to end, those that decay first, so that the optimiser sees one array."""
        parameters = sorted(
            (p for stage in self.stages for p in stage.parameters), key=lambda p: not p.decays
        )
        self.values: np.ndarray = np.concatenate([p.value.ravel() for p in parameters], dtype=dtype)
        self.gradients = np.zeros_like(self.values)
        self.decaying = self.values[: sum(p.value.size for p in parameters if p.decays)]
        start = 0
        for parameter in parameters:
            part, shape = slice(start, start + parameter.value.size), parameter.value.shape
            parameter.value, parameter.gradient = (
                self.values[part].reshape(shape),
                self.gradients[part].reshape(shape),
            )
            start = part.stop
