"""An LSTM or a GRU under training, with both directions in one sweep.

Its own arrays are `(T, ..., directions, units, N)`, each direction's steps in its own order. So each gate
of a step is one block of memory, and one product gives all the sums that `graph.cells` lays out.
"""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from hil.graph.cells import CELLS, SUMS
from hil.graph.ops.recurrent import Recurrent
from hil.train.stages import Parameter, Stage


class Recurrence(Stage, ABC):
    """`ops` are the directions, which give their outputs side by side."""

    sigmoids: tuple[int, ...]
    """The sums that go through one. They are halved first, since a sigmoid is a tanh in other units."""
    keeping_gate: int

    def __init__(self, ops: list[Recurrent]) -> None:
        self.ops, self.units = ops, ops[0].units
        self._rows = CELLS[ops[0].cell].input_rows(self.units)
        self.input_weight = Parameter(np.stack([op.input_weight[self._rows] for op in ops]), decays=True)
        self.state_weight = Parameter(np.stack([op.state_weight for op in ops]), decays=True)
        self.bias = Parameter(np.zeros((len(ops), SUMS * self.units), np.float32))
        # Starting with the memory mostly kept lets the gradient reach the early steps.
        self.bias.value.reshape(len(ops), SUMS, -1)[:, self.keeping_gate] = 1
        super().__init__(self.input_weight, self.state_weight, self.bias)

    @abstractmethod
    def _sweep(self, weight: np.ndarray, operands: np.ndarray, sums: np.ndarray, outputs: np.ndarray) -> None:
        """Fill `sums` with the gates, and `outputs[1:]`. Those are part of the next step's operands."""

    @abstractmethod
    def _sweep_back(self, weight: np.ndarray, gradients: np.ndarray, slopes: np.ndarray) -> None:
        """From the outputs' gradients, which may be overwritten, to the sums' in `slopes`."""

    def trained(self) -> list[Recurrent]:
        gates, order = len(self._rows), np.argsort(self._rows)
        weights = zip(
            self.ops, self.input_weight.value, self.state_weight.value, self.bias.value, strict=True
        )
        return [
            replace(
                op,
                input_weight=input_weight[order],
                state_weight=state_weight.copy(),
                input_bias=bias[:gates][order],
                state_bias=np.pad(bias[gates:], (2 * gates - len(bias), 0)),
            ).in_float32()
            for op, input_weight, state_weight, bias in weights
        ]

    def forward(self, x: np.ndarray) -> np.ndarray:
        (count, length, channels), units, directions = x.shape, self.units, len(self.ops)
        # A step's operands are the input, the last output, and a 1 for the bias.
        self.operands = self.buffer(
            "operands", (length + 1, directions, channels + units + 1, count), x.dtype
        )
        for direction in range(directions):
            self._in_time(self.operands[:-1], direction)[:, :channels] = x.transpose(1, 2, 0)
        self.operands[:, :, -1] = 1
        self.outputs = self.operands[:, :, channels:-1]
        self.weight = self.buffer("weight", (directions, SUMS * units, channels + units + 1), x.dtype)
        for part, parameter in zip(self._parts(self.weight), self.parameters, strict=True):
            part[:] = parameter.value
        by_sum = self.weight.reshape(directions, SUMS, units, -1).swapaxes(0, 1).copy()
        by_sum[list(self.sigmoids)] *= 0.5
        self.gates = self.buffer("gates", (length, SUMS, directions, units, count), x.dtype)
        self._sweep(by_sum, self.operands, self.gates, self.outputs)

        kept = self._given_out(self.outputs[1:])
        y = self.buffer("y", (count, len(kept), directions, units), x.dtype)
        for direction in range(directions):
            y[:, :, direction] = self._in_time(kept, direction).transpose(2, 0, 1)
        return y.reshape(count, len(kept), -1)

    def backward(self, gradient: np.ndarray) -> np.ndarray:
        length, _, directions, units, count = self.gates.shape
        gradients = self.buffer("gradients", (length, directions, units, count), gradient.dtype)
        gradients.fill(0)
        for direction, part in enumerate(np.split(gradient, directions, axis=2)):
            self._in_time(self._given_out(gradients), direction)[:] = part.transpose(1, 2, 0)
        slopes = self.buffer("slopes", (length, directions, SUMS, units, count), gradient.dtype)
        channels = self.input_weight.value.shape[2]
        self._sweep_back(self.weight[:, :, channels:-1].mT.copy(), gradients, slopes)

        slopes = slopes.reshape(length, directions, -1, count)
        shares = self.buffer("shares", (length, *self.weight.shape), gradient.dtype)
        total = np.matmul(slopes, self.operands[:-1].mT, out=shares).sum(axis=0)
        for part, parameter in zip(self._parts(total), self.parameters, strict=True):
            parameter.gradient[:] = part
        each = self.buffer("each", (length, directions, count, channels), gradient.dtype)
        np.matmul(slopes.mT, self.weight[:, :, :channels], out=each)
        result = self.buffer("result", (count, length, channels), gradient.dtype)
        result[:] = each[:, 0].swapaxes(0, 1)
        for direction in range(1, directions):
            result += self._in_time(each, direction).swapaxes(0, 1)
        return result

    def _parts(self, weight: np.ndarray) -> tuple[np.ndarray, ...]:
        """Where the parameters lie in the one matrix."""
        gates, channels = self.input_weight.value.shape[1:]
        return weight[:, :gates, :channels], weight[:, -gates:, channels:-1], weight[:, :, -1]

    def _in_time(self, values: np.ndarray, direction: int) -> np.ndarray:
        return values[:: -1 if self.ops[direction].reverse else 1, direction]

    def _given_out(self, values: np.ndarray) -> np.ndarray:
        return values if self.ops[0].every_step else values[-1:]


def _to_sigmoid(tanh: np.ndarray) -> None:
    tanh *= 0.5
    tanh += 0.5


class Lstm(Recurrence):
    sigmoids = 0, 1, 3
    keeping_gate = 1

    def _sweep(self, weight: np.ndarray, operands: np.ndarray, sums: np.ndarray, outputs: np.ndarray) -> None:
        self.memory = memory = self.buffer("memory", outputs.shape, sums.dtype)
        self.squashed = self.buffer("squashed", outputs[1:].shape, sums.dtype)
        for time, (gates, squashed) in enumerate(zip(sums, self.squashed, strict=True)):
            i, f, g, o = np.tanh(np.matmul(weight, operands[time], out=gates), out=gates)
            _to_sigmoid(gates[:2])
            _to_sigmoid(o)
            kept = np.multiply(f, memory[time], out=memory[time + 1])
            kept += np.multiply(i, g, out=squashed)
            np.multiply(o, np.tanh(kept, out=squashed), out=outputs[time + 1])

    def _sweep_back(self, weight: np.ndarray, gradients: np.ndarray, slopes: np.ndarray) -> None:
        from_state, to_memory = np.zeros((2, *gradients.shape[1:]), gradients.dtype)
        for time in reversed(range(len(gradients))):
            gates, squashed, to_output = self.gates[time], self.squashed[time], gradients[time]
            (i, f, g, o), (di, df, dg, do) = gates, slopes[time].swapaxes(0, 1)
            to_output += from_state
            to_output *= o
            through = to_output * squashed
            np.multiply(through, 1 - o, out=do)
            to_memory += to_output
            to_memory -= through * squashed
            to_added = to_memory * i
            through = to_added * g
            np.multiply(through, 1 - i, out=di)
            np.subtract(to_added, through * g, out=dg)
            to_memory *= f
            np.multiply(to_memory * self.memory[time], 1 - f, out=df)
            np.matmul(weight, slopes[time].reshape(len(weight), -1, g.shape[-1]), out=from_state)


class Gru(Recurrence):
    sigmoids = 1, 2
    keeping_gate = 2

    def _sweep(self, weight: np.ndarray, operands: np.ndarray, sums: np.ndarray, outputs: np.ndarray) -> None:
        for time, gates in enumerate(sums):
            new, r, z, fed_back = np.matmul(weight, operands[time], out=gates)
            _to_sigmoid(np.tanh(gates[1:3], out=gates[1:3]))
            fed_back *= r
            new += fed_back
            np.tanh(new, out=new)
            np.add(z * (outputs[time] - new), new, out=outputs[time + 1])

    def _sweep_back(self, weight: np.ndarray, gradients: np.ndarray, slopes: np.ndarray) -> None:
        from_state = np.zeros(gradients.shape[1:], gradients.dtype)
        for time in reversed(range(len(gradients))):
            (new, r, z, fed_back), to_output = self.gates[time], gradients[time]
            d_new, dr, dz, d_fed_back = slopes[time].swapaxes(0, 1)
            to_output += from_state
            kept = to_output * z
            to_output -= kept
            np.multiply(to_output, self.outputs[time + 1] - new, out=dz)
            to_output *= 1 - new * new
            d_new[:] = to_output
            np.multiply(to_output, r, out=d_fed_back)
            np.multiply(to_output - d_fed_back, fed_back, out=dr)
            np.matmul(weight, slopes[time].reshape(len(weight), -1, z.shape[-1]), out=from_state)
            from_state += kept


RECURRENCES: dict[str, type[Recurrence]] = {"lstm": Lstm, "gru": Gru}
