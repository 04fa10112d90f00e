"""A model as a program, and the calls that run it."""

from dataclasses import dataclass

import numpy as np

from hil.engines.kernels import Kernels, Scaling
from hil.graph.model import Model
from hil.graph.ops.to_levels import as_int16
from hil.passes.timeline import Stage, stages
from hil.program import DIRECTORY, Call, Program, Span

ARENA, SCORES = "_arena", "scores"
"""The module's globals."""


def conversion_of(kind: str) -> Call:
    """The first stage alone, on an input of the kind that `Note.KIND` names."""
    return Call("_load", (None, ord(kind), 1), "the input's conversion")


LOAD_LEVELS = conversion_of("b")
PREDICT = Call("predict", (None,), "predict", timed=True)


def native_scaling(model: Model, kernels: Kernels) -> Scaling | None:
    """What the kernels do themselves to a regression's score. Otherwise Python scales it."""
    graph, activation = model.quantized, model.task.activation
    if model.labels or graph.outputs > 1 or activation == "sigmoid" or not kernels.machine_code:
        return None
    return Scaling(graph.tensors[graph.output].step.item(), activation == "relu")


def answers_natively(model: Model, kernels: Kernels) -> bool:
    return bool(model.labels or native_scaling(model, kernels))


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelProgram(Program):
    model: Model
    engine: str
    kernels: Kernels
    source: str

    def run(self, first: int = 0, last: int | None = None) -> Call:
        """The layers from `first` to `last - 1`; by default all."""
        layers = self.model.quantized.layers
        last = len(layers) if last is None else last
        title = f"layer {layers[first].name}" if last == first + 1 else "the call of the network"
        return Call("_run", (DIRECTORY, first + 1, last + 1), title, timed=True)

    @property
    def native_predict(self) -> Call:
        """All of `predict`, if the program `answers_natively`."""
        return Call(self.kernels.predicts, (None,), "predict")

    def as_given(self, windows: np.ndarray) -> np.ndarray:
        """Raw windows in the widest type that the program has room for."""
        return windows if self.input_bytes >= 4 * self.model.graph.input_shape.size else as_int16(windows)

    @property
    def stages(self) -> tuple[Stage, ...]:
        return stages(self.model.quantized, self.kernels.plan, self.kernels.granules)

    @property
    def layer_calls(self) -> list[Call]:
        return [self.run(index, index + 1) for index in range(len(self.model.quantized.layers))]

    @property
    def scores(self) -> Span:
        return Span(SCORES, 0, 4 * self.model.quantized.outputs)

    @property
    def results(self) -> tuple[Span, ...]:
        """The scores, and any novelty's int32."""
        novelty = self.model.quantized.novelty
        return (self.scores, self.span(novelty.tensor)._replace(size=4)) if novelty else (self.scores,)

    def span(self, tensor: str) -> Span:
        place = self.kernels.plan.tensors.get(tensor)
        return Span(ARENA, place.offset, place.size) if place else self.scores

    def decode(self, tensor: str, stored: bytes) -> np.ndarray:
        """The `(T, C)` levels in the bytes of its `span`."""
        place = self.kernels.plan.tensors.get(tensor)
        return place.levels(stored) if place else np.frombuffer(stored, "<i4").reshape(1, -1)
