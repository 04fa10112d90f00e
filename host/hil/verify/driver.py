"""Runs a model's program on any target, in the model's own terms: windows, layers and scores."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hil.engines.model_program import LOAD_LEVELS, PREDICT, ModelProgram, answers_natively, conversion_of
from hil.errors import InputError
from hil.graph.model import Model
from hil.graph.tensor import INPUT, RAW
from hil.program import Call
from hil.targets.base import Stopped, Target


class Inference(NamedTuple):
    scores: np.ndarray
    time_us: float
    """From input levels in place to scores."""


class Prediction(NamedTuple):
    scores: np.ndarray
    answer: np.ndarray | None
    """What `predict` returned; None where the target can't run the Python that scales a regression."""
    novelty: float


@dataclass(frozen=True)
class Driver:
    """`target` has `program` loaded."""

    target: Target
    program: ModelProgram

    @property
    def model(self) -> Model:
        return self.program.model

    def infer(self, levels: np.ndarray) -> Iterator[Inference]:
        """Run the network on each of the `(N, T, C)` windows of levels, in order."""
        self._check(levels, INPUT, self.model.probes.dtype.type)
        done = 0
        try:
            for (time_us,), scores in self.target.stream(
                levels, [LOAD_LEVELS, self.program.run()], self.program.scores
            ):
                yield Inference(np.frombuffer(scores, "<i4"), time_us)
                done += 1
        except Stopped:
            # Going through the layers one at a time names the one at fault.
            list(self.trace(levels[done]))
            raise

    def predict(self, window: np.ndarray) -> Prediction:
        """Call the module's public `predict` on one raw float32 or int16 `(T, C)` window, or on a take."""
        length = self.model.graph.input_shape.length if len(window) in self.model.lengths else len(window)
        self._check(np.empty((1, length, *window.shape[1:]), window.dtype), RAW, np.float32, np.int16)
        whole = self.target.info.runs_python
        step = PREDICT if whole else self.program.native_predict, self.program.results
        ((answer, (scores, *excess)),) = self.target.walk(window, [step])
        found = self.model.quantized.novelty
        novelty = 1 + int(np.frombuffer(excess[0], "<i4")[0]) / found.limit if found else 0.0
        answered = whole or answers_natively(self.model, self.program.kernels)
        return Prediction(np.frombuffer(scores, "<i4"), answer if answered else None, novelty)

    def convert(self, window: np.ndarray) -> np.ndarray:
        """The levels that the device makes of one raw window."""
        self._check(window[None], RAW, np.float32, np.int16)
        step = conversion_of(window.dtype.char), [self.program.span(INPUT)]
        ((_, (stored,)),) = self.target.walk(window, [step])
        return self.program.decode(INPUT, stored)

    def trace(self, levels: np.ndarray) -> Iterator[dict[str, np.ndarray]]:
        """Run one `(T, C)` window a layer at a time, yielding its outputs before the next layer starts."""
        self._check(levels[None], INPUT, self.model.probes.dtype.type)
        program, layers = self.program, self.model.quantized.layers
        spans = [list(map(program.span, node.outputs)) for node in layers]
        results = self.target.walk(levels, [(LOAD_LEVELS, []), *zip(program.layer_calls, spans, strict=True)])
        next(results)
        for node, (_, contents) in zip(layers, results, strict=True):
            yield {
                name: program.decode(name, each) for name, each in zip(node.outputs, contents, strict=True)
            }

    def time_layers(self, levels: np.ndarray) -> np.ndarray:
        """For each of the `(N, T, C)` windows, the microseconds that each layer takes."""
        self._check(levels, INPUT, self.model.probes.dtype.type)
        program = self.program
        # On a clock that varies, taking one time from another would leave mostly noise.
        if not self.target.info.models_time:
            return self._times(levels, program.layer_calls)
        idle = [program.run(index, index) for index in range(len(program.layer_calls))]
        busy_times, idle_times = np.hsplit(self._times(levels, [*program.layer_calls, *idle]), 2)
        return busy_times - idle_times

    def time_predict(self, windows: np.ndarray, rounds: int) -> np.ndarray:
        """For each raw float32 window, the microseconds of that many calls of `predict`."""
        self._check(windows, RAW, np.float32)
        results = self.target.stream(self.program.as_given(windows), [PREDICT] * rounds, self.program.scores)
        return np.array([result.microseconds for result in results])

    def _times(self, levels: np.ndarray, calls: list[Call]) -> np.ndarray:
        results = self.target.stream(levels, [LOAD_LEVELS, *calls], self.program.scores)
        return np.array([result.microseconds for result in results])

    def _check(self, windows: np.ndarray, tensor: str, *types: type) -> None:
        """Kernels check no bounds, so no other size may reach them."""
        if self.target.program is not self.program:
            raise InputError("This model is not the one that the target has loaded. Load it again.")
        shape = tuple(self.model.quantized.tensors[tensor].shape)
        if windows.shape[1:] != shape or windows.dtype not in types:
            raise InputError(
                f"The model takes {' or '.join(kind.__name__ for kind in types)} windows of shape {shape}, "
                f"not {windows.dtype} of shape {windows.shape[1:]}."
            )
