"""Arithmetic and functions, value by value."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hil.graph.ops.add import Add
from hil.graph.ops.lookup import Formula, X, evaluate
from hil.graph.ops.multiply import Multiply
from hil.graph.size_limits import check_size
from hil.importers.tracing.formulas import (
    LIMITED,
    MAX_TERMS,
    NEGATIVE,
    RELU,
    composed,
    leaky_relu,
    spelled_out,
    terms,
)
from hil.importers.tracing.selection import laid_out
from hil.importers.tracing.trace import PADDING, Trace, UnsupportedError, Value, View


def applied(trace: Trace, view: View, function: Formula) -> View:
    """`function`, a formula of `X`, of each value."""
    if len(terms(formula := composed(function, view.formula))) > MAX_TERMS:
        view, formula = trace.settled(view), function
    return _with_formula(view, formula)


def combined(trace: Trace, name: str, operands: Sequence[Value], origin: str) -> View:
    """The function that a formula calls `name`, of tensors and constants that broadcast together."""
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    check_size(0, 0, math.prod(shape))
    operands = [_broadcast(operand, shape) for operand in operands]
    if name == "divide" and not isinstance(operands[1], View) and not operands[1].all():
        raise UnsupportedError("gives values that are not finite")
    views = [operand for operand in operands if isinstance(operand, View)]
    for view in views:
        view.require_plain()
    arguments = [_argument(operand, views[0]) for operand in operands]
    if None not in arguments:
        if len(terms((name, *arguments))) <= MAX_TERMS:
            return _with_formula(views[0], (name, *arguments))
        shorter = [trace.settled(each) if isinstance(each, View) else each for each in operands]
        return combined(trace, name, shorter, origin)
    match name, *operands:
        case "add" | "subtract" | "multiply", View() as first, View() as second:
            second = applied(trace, second, NEGATIVE) if name == "subtract" else second
            return _two_tensors(trace, first, second, product=name == "multiply")
        case ("add", View() as view, np.ndarray() as fixed) | ("add", np.ndarray() as fixed, View() as view):
            return trace.with_affine(view, 1, fixed, origin)
        case "multiply", View() as view, np.ndarray() as fixed:
            return trace.with_affine(view, fixed, 0, origin)
        case "multiply", np.ndarray() as fixed, View() as view:
            return trace.with_affine(view, fixed, 0, origin)
        case "subtract", View() as view, np.ndarray() as fixed:
            return trace.with_affine(view, 1, -1.0 * fixed, origin)
        case "subtract", np.ndarray() as fixed, View() as view:
            return trace.with_affine(view, -1, fixed, origin)
        case "divide", View() as view, np.ndarray() as fixed:
            return trace.with_affine(view, 1 / fixed.astype(np.float64), 0, origin)
    raise UnsupportedError(
        "combines two tensors that both depend on the signal; only a sum, difference or product can"
        if len(views) > 1
        else "has a constant that is not the same for every value"
    )


def exceeds(trace: Trace, first: Value, second: Value, origin: str, *, or_equals: bool = False) -> View:
    """1 where the comparison holds, and 0 elsewhere."""
    difference = combined(trace, "subtract", (second, first) if or_equals else (first, second), origin)
    return applied(trace, difference, ("by_sign", X, float(not or_equals), float(or_equals)))


def parametric_relu(trace: Trace, view: View, slopes: np.ndarray, origin: str) -> View:
    if np.ptp(slopes) == 0:
        return applied(trace, view, leaky_relu(float(slopes.flat[0])))
    below = trace.with_affine(applied(trace, applied(trace, view, NEGATIVE), RELU), -slopes, 0, origin)
    return combined(trace, "add", (applied(trace, view, RELU), below), origin)


def saturated(trace: Trace, view: View, low: float, high: float) -> View:
    """Kept to the range of a quantized tensor. Converters let that range do the work of a ReLU or ReLU6."""
    if not (low <= 0 <= high and math.isfinite(high - low) and low < high):
        raise UnsupportedError("has a scale or zero point that makes no sense")
    if view.softmax or (isinstance(view.formula, tuple) and view.formula[0] == "sigmoid"):
        return view
    return applied(trace, view, (LIMITED, X, low, high))


def softmax(trace: Trace, view: View, axes: Sequence[int]) -> View:
    view.require_plain()
    spanned = math.prod(view.shape[axis] for axis in axes)
    if spanned * trace.batch != view.positions.size:
        raise UnsupportedError(
            f"does not span the scores of one window in {view.shape}; attention is not supported"
        )
    trace.one_window(
        view.source, np.moveaxis(view.positions, axes, range(-len(axes), 0)).reshape(-1, spanned)
    )
    return replace(view, softmax=True)


def _with_formula(view: View, formula: Formula) -> View:
    view.require_plain()
    if not all(abs(term) <= np.finfo(np.float32).max for term in terms(formula) if isinstance(term, float)):
        raise UnsupportedError("has a constant that is not finite")
    if (view.positions == PADDING).any() and evaluate(spelled_out(formula), np.zeros(1)).any():
        raise UnsupportedError("acts on padding")
    return replace(view, formula=formula)


def _broadcast(operand: Value, shape: tuple[int, ...]) -> Value:
    return operand.at(np.broadcast_to(operand.positions, shape)) if isinstance(operand, View) else operand


def _argument(operand: Value, base: View) -> "Formula | None":
    """The operand as a formula of what `base` is a formula of, if it is one."""
    if not isinstance(operand, View):
        return float(operand.flat[0]) if (operand == operand.flat[0]).all() else None
    alike = (operand.source, operand.affine) == (base.source, base.affine)
    return operand.formula if alike and np.array_equal(operand.positions, base.positions) else None


def _two_tensors(trace: Trace, first: View, second: View, *, product: bool) -> View:
    first, second = trace.settled(first), trace.settled(second)
    for lead, other in (first, second), (second, first):
        own = trace.positions(lead.source)
        if np.array_equal(np.sort(lead.positions, axis=None), own.ravel()):
            beside = other.positions.ravel()[np.argsort(lead.positions, axis=None)].reshape(own.shape)
            if product and (beside == beside[:, :1]).all():
                beside = beside[:, :1]
            inputs = lead.source, laid_out(trace, other.source, beside)
            return View(trace.add(Multiply() if product else Add(), *inputs), lead.positions)
    raise UnsupportedError("repeats or pads both of its inputs")
