"""One direction of an LSTM or GRU."""

from dataclasses import replace

from hil.graph.ops.recurrent import Recurrent
from hil.importers.tracing.selection import laid_out
from hil.importers.tracing.trace import Trace, UnsupportedError, Value, View


def recurrent(trace: Trace, view: View, op: Recurrent, *initial_state: Value | None) -> View:
    """From `(N, T, C)` to the `(N, T, units)` state at every step."""
    if any(isinstance(state, View) or state.any() for state in initial_state if state is not None):
        raise UnsupportedError("starts from a state other than zeros")
    rows = {"lstm": 4, "gru": 3}[op.cell] * op.units
    shapes = [each.shape for each in (op.input_weight, op.state_weight, op.input_bias, op.state_bias)]
    if len(view.shape) != 3 or shapes != [(rows, view.shape[2]), (rows, op.units), (rows,), (rows,)]:
        raise UnsupportedError(f"has weights {shapes} that don't fit its input {view.shape}")
    view = trace.settled(view)
    # Keras runs backwards by turning the steps round first.
    direction = -1 if view.positions[0, 0, 0] > view.positions[0, -1, 0] >= 0 else 1
    op = replace(op, reverse=op.reverse != (direction < 0))
    name = trace.add(op, laid_out(trace, view.source, view.positions[:, ::direction]))
    return View(name, trace.positions(name)[:, ::direction])
