"""One direction of one LSTM or GRU layer, from a state of zeros."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from hil.graph.operators import FloatOperator, IntOperator, Sample
from hil.graph.tensor import Shape, Tensor


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return np.tanh(x / 2) / 2 + 0.5


@dataclass(frozen=True, eq=False)
class Recurrent(FloatOperator):
    """As in PyTorch. The weights' rows are the gates i, f, g, o of an LSTM, or r, z, n of a GRU."""

    kind = "recurrent"
    cell: Literal["lstm", "gru"]
    input_weight: np.ndarray
    state_weight: np.ndarray
    input_bias: np.ndarray
    state_bias: np.ndarray
    reverse: bool = False
    every_step: bool = True
    """Or only the final state."""

    @property
    def units(self) -> int:
        return self.state_weight.shape[1]

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        return [Tensor(Shape(inputs[0].shape.length if self.every_step else 1, self.units))]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        given = inputs[0] @ self.input_weight.T + self.input_bias
        states = np.zeros((*given.shape[:2], self.units), given.dtype)
        state = memory = states[:, 0]
        for step in range(given.shape[1])[:: -1 if self.reverse else 1]:
            fed_back = state @ self.state_weight.T + self.state_bias
            if self.cell == "lstm":
                i, f, g, o = np.split(given[:, step] + fed_back, 4, axis=1)
                memory = _sigmoid(f) * memory + _sigmoid(i) * np.tanh(g)
                state = _sigmoid(o) * np.tanh(memory)
            else:
                r, z, _ = np.split(_sigmoid(given[:, step] + fed_back), 3, axis=1)
                new = np.tanh(given[:, step, -self.units :] + r * fed_back[:, -self.units :])
                state = new + z * (state - new)
            states[:, step] = state
        return [states if self.every_step else state[:, None]]

    def macs(self, *inputs: Tensor) -> int:
        return (self.input_weight.size + self.state_weight.size) * inputs[0].shape.length

    def quantize(self, *inputs: Sample) -> IntOperator:
        raise NotImplementedError

    def title(self, *inputs: Tensor) -> str:
        return f"backward {self.cell}" if self.reverse else self.cell

    @classmethod
    def example(cls, rng: np.random.Generator, shape: Shape) -> None:
        return None

    @property
    def parameters(self) -> int:
        return self.input_weight.size + self.state_weight.size + self.input_bias.size + self.state_bias.size

    def in_float32(self) -> Self:
        names = "input_weight", "state_weight", "input_bias", "state_bias"
        return replace(
            self, **{name: np.ascontiguousarray(getattr(self, name), np.float32) for name in names}
        )  # type: ignore[arg-type]
