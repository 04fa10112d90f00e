"""Layers that pick, repeat, reorder and join steps and channels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hil.graph.ops.concat import Concat
from hil.graph.ops.conv import Conv
from hil.graph.ops.slice import Slice
from hil.graph.size_limits import check_size
from hil.graph.sliding import Sliding
from hil.graph.tensor import Axis
from hil.importers.tracing.trace import PADDING, Trace, UnsupportedError, Value, View

MAX_PIECES = 64
_REPEATS = 8


def narrowed(trace: Trace, view: View) -> View:
    """The view on a tensor with only the steps and channels that it uses, where those are evenly spaced."""
    shape = trace.shapes[view.source]
    window, step, channel = _coordinates(trace, view)
    real = view.positions != PADDING
    if not real.any():
        raise UnsupportedError("keeps nothing of the signal")
    steps = _progression(np.unique(step[real])) or range(shape.length)
    channels = _progression(np.unique(channel[real])) or range(shape.channels)
    if (len(steps), len(channels)) == shape:
        return view
    name = _sliced(trace, _sliced(trace, trace.settled(view).source, "time", steps), "channels", channels)
    step, channel = (step - steps.start) // steps.step, (channel - channels.start) // channels.step
    return _placed(trace, name, view, window, step, channel)


def _sliced(trace: Trace, source: str, axis: Axis, kept: range) -> str:
    if len(kept) == trace.shapes[source].along(axis):
        return source
    start = 0
    for part in trace.parts.get((source, axis), []):
        size = trace.shapes[part].along(axis)
        if start <= kept[0] and kept[-1] < start + size:
            return _sliced(trace, part, axis, range(kept.start - start, kept.stop - start, kept.step))
        start += size
    return trace.add(Slice(axis, kept.start, kept[-1] + 1, kept.step), source)


def arranged(trace: Trace, source: str, positions: np.ndarray) -> tuple[str, int, int]:
    """A tensor that holds these `(N, T, C)` positions in order, and the steps of zeros at each end of it."""
    width = trace.shapes[source].channels
    first = trace.one_window(source, positions)
    steps = (first // width).max(axis=1)
    channels = np.where(first == PADDING, PADDING, first % width).max(axis=0)
    real = (steps != PADDING)[:, None] & (channels != PADDING)
    if not real.any() or (first != np.where(real, steps[:, None] * width + channels, PADDING)).any():
        raise UnsupportedError("does not run along the time axis of its input")
    left, right = (int(np.argmax(end != PADDING)) for end in (steps, steps[::-1]))
    name = _with_steps(trace, source, steps[left : len(steps) - right])
    return _with_channels(trace, name, channels), left, right


def laid_out(trace: Trace, source: str, positions: np.ndarray) -> str:
    """`arranged`, with the zeros as part of the tensor."""
    name, left, right = arranged(trace, source, positions)
    if not (left or right):
        return name
    ones = np.ones(trace.shapes[name].channels)
    return trace.add(Conv(ones[:, None, None], 0 * ones, Sliding(1, 1, 1, left, right), len(ones)), name)


def padded(trace: Trace, view: View, widths: np.ndarray, mode: Any = "constant") -> View:
    """`widths` is `(rank, 2)`, and negative to crop. `mode` is that of `np.pad`."""
    check_size(0, 0, math.prod((np.abs(widths).sum(axis=1) + view.shape).tolist()))
    if (widths < 0).any():
        crops = zip(np.maximum(-widths, 0), view.shape, strict=True)
        view = narrowed(trace, view.at(view.positions[*(slice(a, size - b) for (a, b), size in crops)]))
    if (widths <= 0).all():
        return view
    if mode != "constant":
        return view.at(np.pad(view.positions, np.maximum(widths, 0), mode))
    return trace.settled(view).at(np.pad(view.positions, np.maximum(widths, 0), constant_values=PADDING))


def concatenated(trace: Trace, parts: Sequence[Value], axis: int) -> View:
    if len(parts) == 1 and isinstance(parts[0], View):
        return parts[0]
    if any(part.any() for part in parts if not isinstance(part, View)):
        raise UnsupportedError("joins the signal to a constant other than zero")
    check_size(0, 0, sum(math.prod(part.shape) for part in parts))
    views = [trace.settled(part) for part in parts if isinstance(part, View)]
    if len({view.source for view in views}) > 1:
        views = _on_one_tensor(trace, views, axis)
    moved = iter(views)
    pieces = [
        next(moved).positions if isinstance(part, View) else np.full(part.shape, PADDING, np.int32)
        for part in parts
    ]
    return View(views[0].source, np.concatenate(pieces, axis))


def _on_one_tensor(trace: Trace, views: list[View], axis: int) -> list[View]:
    lengths, widths = zip(*(trace.shapes[view.source] for view in views), strict=True)
    coordinates = [_coordinates(trace, view) for view in views]
    in_time = len(set(lengths)) > 1 or any(
        np.diff(step, axis=axis).any() and not np.diff(channel, axis=axis).any()
        for _, step, channel in coordinates
    )
    sources = [view.source for view in views]
    if in_time:
        # Flattened branches may differ in both sizes. Channels of zeros, which no view sees, even them out.
        wide = np.arange(max(widths))
        sources = [
            _with_channels(trace, source, np.where(wide < width, wide, PADDING))
            for source, width in zip(sources, widths, strict=True)
        ]
    name = _joined(trace, "time" if in_time else "channels", sources)
    starts = np.cumsum([0, *(lengths if in_time else widths)[:-1]])
    return [
        _placed(trace, name, view, window, step + start * in_time, channel + start * (not in_time))
        for view, (window, step, channel), start in zip(views, coordinates, starts, strict=True)
    ]


def _joined(trace: Trace, axis: Axis, sources: list[str]) -> str:
    name = trace.add(Concat(axis), *sources)
    trace.parts[name, axis] = sources
    return name


def _with_steps(trace: Trace, source: str, steps: np.ndarray) -> str:
    if (steps == PADDING).any():
        raise UnsupportedError("reads steps with zeros between them")
    if kept := _progression(steps):
        return _sliced(trace, source, "time", kept)
    if (steps == steps[0]).all():
        return _repeated(trace, _with_steps(trace, source, steps[:1]), len(steps))
    breaks = np.flatnonzero(np.diff(steps) != 1) + 1
    if len(breaks) >= MAX_PIECES:
        raise UnsupportedError(f"reads its input's steps in more than {MAX_PIECES} separate runs")
    return _joined(trace, "time", [_with_steps(trace, source, run) for run in np.split(steps, breaks)])


def _repeated(trace: Trace, source: str, count: int) -> str:
    blocks, rest = divmod(count, _REPEATS)
    pieces = ([_repeated(trace, source, blocks)] * _REPEATS if blocks else []) + [source] * rest
    return source if count == 1 else trace.add(Concat("time"), *pieces)


def _with_channels(trace: Trace, source: str, channels: np.ndarray) -> str:
    if kept := _progression(channels):
        return _sliced(trace, source, "channels", kept)
    width = trace.shapes[source].channels
    check_size(len(channels) * width, 0, 0)
    picks = (channels[:, None, None] == np.arange(width)).astype(np.float64)
    return trace.add(Conv(picks, np.zeros(len(picks)), Sliding(1)), source)


def _progression(indices: np.ndarray) -> range | None:
    step = int(indices[1] - indices[0]) if len(indices) > 1 else 1
    if step < 1 or indices[0] == PADDING or (np.diff(indices) != step).any():
        return None
    return range(int(indices[0]), int(indices[-1]) + 1, step)


def _coordinates(trace: Trace, view: View) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each position's window, step and channel."""
    length, width = trace.shapes[view.source]
    return view.positions // (length * width), view.positions // width % length, view.positions % width


def _placed(
    trace: Trace, source: str, view: View, window: np.ndarray, step: np.ndarray, channel: np.ndarray
) -> View:
    length, width = trace.shapes[source]
    positions = np.where(view.positions == PADDING, PADDING, (window * length + step) * width + channel)
    return View(source, positions.astype(np.int32))
