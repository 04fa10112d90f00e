"""Keras writes an LSTM or GRU as a loop, in many spellings.

None is parsed. The loop is run on random input, and becomes the cell that gives the same with its constants.
"""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hil.graph.ops.recurrent import Recurrent
from hil.graph.size_limits import MAX_MACS
from hil.importers.tracing.lstm_gru import recurrent
from hil.importers.tracing.selection import laid_out, narrowed
from hil.importers.tracing.steps import Step
from hil.importers.tracing.trace import Trace, UnsupportedError, View

MAX_BODY_STEPS = 200
MAX_TURNS = 4096
_MOST_CONSTANTS, _MOST_CANDIDATES = 16, 64
_TOLERANCE = 1e-4
_NOT_A_CELL = "is a loop other than an LSTM or GRU with Keras's default activations, and without masking"


@dataclass(eq=False)
class Body:
    steps: Sequence[Step]
    constants: Mapping[str, np.ndarray]
    inputs: Sequence[str]
    outputs: Sequence[str]
    _made: int = 0

    def require(self, kinds: Collection[str]) -> None:
        """Only smooth operators may touch the signal, or a cell could differ where no probe looks."""
        if others := dict.fromkeys(step.kind for step in self.steps if step.kind not in kinds):
            raise UnsupportedError(f"{_NOT_A_CELL}: it holds {', '.join(others)}")
        if len(self.steps) > MAX_BODY_STEPS:
            raise UnsupportedError(_NOT_A_CELL)

    def run(self, given: Sequence[np.ndarray], outer: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        values = {**outer, **self.constants, **dict(zip(self.inputs, given, strict=True))}
        for step in self.steps:
            step.inputs = [values[name] if name else None for name in step.reads]
            results = step.evaluate()
            values |= dict(zip(step.writes, results, strict=True))
            self._made += sum(result.size for result in results)
            if self._made > MAX_MACS:
                raise UnsupportedError(f"makes more than {MAX_MACS:,} values")
        return [values[name] for name in self.outputs]


def keras_loop(
    trace: Trace, step: Step, body: Body, run: Callable[[list, int], list[np.ndarray]]
) -> list[View | None]:
    """`run(inputs, turns)` gives the step's outputs after at most that many turns, or [] if it needs more."""
    views = [value for value in step.inputs if isinstance(value, View)]
    if len(views) != 1 or len(views[0].shape) != 3:
        raise UnsupportedError(_NOT_A_CELL)
    (view,), turns = views, views[0].shape[0]
    if turns > MAX_TURNS:
        raise UnsupportedError(f"runs for {turns:,} steps, and the limit is {MAX_TURNS:,}")
    # A wrong reading of the input ends here, before the slow part.
    laid_out(trace, view.source, np.sort(view.positions.swapaxes(0, 1), axis=1))
    probe = np.random.default_rng(0).standard_normal(view.shape, np.float32)
    outputs = run([probe if value is view else value for value in step.inputs], turns)
    constants = [value for value in (*step.inputs, *body.constants.values()) if isinstance(value, np.ndarray)]
    for op in itertools.islice(_cells(constants, view.shape[2]), _MOST_CANDIDATES):
        expected = op.apply(probe.swapaxes(0, 1))[0].swapaxes(0, 1)
        if any(_same(output, expected) or _same(output, expected[-1]) for output in outputs):
            break
    else:
        raise UnsupportedError(_NOT_A_CELL)
    initial = [value for value in step.operands if value.shape == (view.shape[1], op.units)]
    states = recurrent(trace, view.at(view.positions.swapaxes(0, 1)), op, *initial)
    every = states.positions.swapaxes(0, 1)

    def traced(output: np.ndarray) -> View | None:
        for values, positions in (expected, every), (expected[-1], every[-1]):
            if _same(output, values):
                return narrowed(trace, states.at(positions.reshape(output.shape)))
        return None

    return [traced(output) for output in outputs]


def _same(output: np.ndarray, expected: np.ndarray) -> bool:
    alike = output.size == expected.size and output.dtype.kind == "f" and expected.any()
    return bool(alike and np.allclose(output.ravel(), expected.ravel(), 0, _TOLERANCE))


def _cells(constants: list[np.ndarray], channels: int) -> Iterator[Recurrent]:
    """Each way to take weights and biases from the constants."""
    real = [each for each in constants if each.dtype.kind == "f" and each.size > 2 and each.any()]
    real = [each.astype(np.float64) for each in real[:_MOST_CONSTANTS]]
    matrices = [turned for each in real if each.ndim == 2 for turned in (each, each.T)]
    for w, r in itertools.permutations(matrices, 2):
        rows, units = r.shape
        if w.shape != (rows, channels):
            continue
        stored = [each.reshape(-1, rows) for each in real if each.shape[-1] == rows and each.size <= 2 * rows]
        biases = [*(row for each in stored for row in each), np.zeros(rows)]
        if rows == 4 * units:
            yield from (Recurrent("lstm", w, r, bias, biases[-1]) for bias in biases)
        elif rows == 3 * units:
            # Keras has the update gate before the reset gate.
            order = np.arange(rows).reshape(3, units)[[1, 0, 2]].ravel()
            for first, second in itertools.product(biases, repeat=2):
                yield Recurrent("gru", w[order], r[order], first[order], second[order])
