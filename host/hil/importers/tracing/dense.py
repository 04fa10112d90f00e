"""A matrix on the last axis: a dense layer on a whole window, or the same one on each step."""

import math

import numpy as np

from hil.graph.ops.conv import Conv
from hil.graph.size_limits import check_size
from hil.graph.sliding import Sliding
from hil.importers.tracing.selection import laid_out
from hil.importers.tracing.trace import PADDING, Trace, UnsupportedError, View


def dense(trace: Trace, view: View, weight: np.ndarray, bias: np.ndarray, origin: str) -> View:
    """`weight` is `(outputs, inputs)`."""
    if weight.ndim != 2:
        raise UnsupportedError(f"multiplies by a tensor of shape {weight.shape}, not a matrix")
    *rows, features = view.shape
    if weight.shape[1] != features:
        raise UnsupportedError(f"takes {weight.shape[1]} values but is given {features}")
    if math.prod(rows) == trace.batch:
        view = trace.linear(view)
        name = trace.add(_covering_conv(trace, view, weight), view.source)
        positions = trace.positions(name)
    else:
        view = trace.settled(view)
        # The rows may come in any order, such as time before batch.
        steps = view.positions.reshape(-1, features)
        order = np.argsort(steps[:, 0], kind="stable")
        source = laid_out(trace, view.source, steps[order].reshape(trace.batch, -1, features))
        name = trace.add(Conv(weight[:, None], np.zeros(len(weight)), Sliding(1)), source)
        positions = trace.positions(name).reshape(len(steps), -1)[np.argsort(order)]
    return trace.with_affine(View(name, positions.reshape(*rows, len(weight))), 1, bias, origin)


def _covering_conv(trace: Trace, view: View, weight: np.ndarray) -> Conv:
    """Its weights are moved from the view's order to the source's."""
    shape = trace.shapes[view.source]
    check_size(len(weight) * shape.size, 0, 0)
    order = trace.one_window(view.source, view.positions.reshape(trace.batch, -1))
    placed = np.zeros((len(weight), shape.size))
    np.add.at(placed.T, order[order != PADDING], weight.T[order != PADDING])
    bias = np.zeros(len(weight))
    if view.affine:
        bias, placed = placed @ view.affine.offset.ravel(), placed * view.affine.scale.ravel()
    return Conv(placed.reshape(len(weight), *shape), bias, Sliding(shape.length))
