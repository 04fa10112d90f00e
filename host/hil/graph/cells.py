"""What one step of an LSTM or a GRU does with its sums, in floats and in integers.

Either has four sums a unit. An LSTM's are its gates i, f, g and o, each over the input and the state. A GRU's
are the input's share of n, then r and z, then the state's share of n. So in both, the input's weights feed
the first sums and the state's weights the last.

Each function takes `(N, 4, units)` sums and the memory, and gives the new memory and the output. A GRU's
memory is its output.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

CellName = Literal["lstm", "gru"]
Step = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

SUMS = 4
GATE_BITS, STATE_BITS = 15, 14
"""The bits after the point: of a sigmoid; and of a tanh, the memory and the output."""
GATE_HALF = 1 << GATE_BITS - 1
INDEX_BITS = 11
"""Of a signed index into `SIGMOID`. Beyond its ends, the entries would not change."""
SIGMOID_BITS, TANH_BITS = 6, 7
"""The bits after the point in an index. One table serves both, as tanh(x) is 2 * sigmoid(2 * x) - 1."""
MIDDLE = 1 << INDEX_BITS - 1


def sigmoid(x: np.ndarray) -> np.ndarray:
    return np.tanh(x / 2) / 2 + 0.5


SIGMOID = np.rint(np.ldexp(sigmoid(np.arange(-MIDDLE, MIDDLE) / 2**SIGMOID_BITS), GATE_BITS)).astype("<u2")


def _lstm(sums: np.ndarray, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    i, f, g, o = sums.swapaxes(0, 1)
    memory = sigmoid(f) * memory + sigmoid(i) * np.tanh(g)
    return memory, sigmoid(o) * np.tanh(memory)


def _gru(sums: np.ndarray, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    given, r, z, fed_back = sums.swapaxes(0, 1)
    new = np.tanh(given + sigmoid(r) * fed_back)
    memory = new + sigmoid(z) * (memory - new)
    return memory, memory


def _gate(index: np.ndarray) -> np.ndarray:
    return SIGMOID.take(index + MIDDLE, mode="clip").astype(np.int64)


def _tanh(index: np.ndarray) -> np.ndarray:
    return _gate(index) - GATE_HALF


def rounded(values: np.ndarray, shift: int) -> np.ndarray:
    return values + (1 << shift >> 1) >> shift


def _int_lstm(sums: np.ndarray, memory: np.ndarray, shift: int) -> tuple[np.ndarray, np.ndarray]:
    i, f, g, o = sums.swapaxes(0, 1) >> shift
    memory = rounded(_gate(f) * memory + _gate(i) * _tanh(g), GATE_BITS)
    return memory, _gate(o) * _tanh(rounded(memory, STATE_BITS - TANH_BITS)) >> GATE_BITS


def _int_gru(sums: np.ndarray, memory: np.ndarray, shift: int) -> tuple[np.ndarray, np.ndarray]:
    r, z, fed_back = sums.swapaxes(0, 1)[1:] >> shift
    new = _tanh(sums[:, 0] + (_gate(r) * fed_back >> GATE_BITS - shift) >> shift)
    memory = new + rounded(_gate(z) * (memory - new), GATE_BITS)
    return memory, memory


class Cell(NamedTuple):
    input_gates: tuple[int, ...]
    """Which of PyTorch's gates feed the first sums from the input."""
    index_bits: tuple[int, ...]
    """For each sum."""
    step: Step
    int_step: Callable[[np.ndarray, np.ndarray, int], tuple[np.ndarray, np.ndarray]]
    """Its sums are indices with `shift` more bits."""

    @property
    def gates(self) -> int:
        return len(self.input_gates)

    def input_rows(self, units: int) -> np.ndarray:
        """The order that takes PyTorch's rows to the sums'."""
        return np.add.outer(np.multiply(self.input_gates, units), np.arange(units)).ravel()


CELLS: dict[CellName, Cell] = {
    "lstm": Cell((0, 1, 2, 3), (SIGMOID_BITS, SIGMOID_BITS, TANH_BITS, SIGMOID_BITS), _lstm, _int_lstm),
    "gru": Cell((2, 0, 1), (TANH_BITS, SIGMOID_BITS, SIGMOID_BITS, TANH_BITS), _gru, _int_gru),
}


def all_sums(from_input: np.ndarray, from_state: np.ndarray, units: int) -> np.ndarray:
    """Add the two sides, whose last axes are the first sums and the last."""
    sums = np.zeros((*from_input.shape[:-1], SUMS * units), np.result_type(from_input, from_state))
    sums[..., : from_input.shape[-1]] = from_input
    sums[..., -from_state.shape[-1] :] += from_state
    return sums
