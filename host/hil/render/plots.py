"""The drawings of the HTML report. Each takes plain figures and returns SVG."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator

from hil.printable import printable
from hil.render.svg import ACCENT, BAD, FAINT, FONT_SIZE, GOOD, INK, LINE, MUTED, WIDTH, canvas, drawing

_ROW = 22
_LETTER = 0.6 * FONT_SIZE
_LONGEST_NAME = 18
_STEPS = 1, 2, 5, 10
_MOST_POINTS = 1500
_MOST_NUMBERED_CLASSES = 12


class Bar(NamedTuple):
    name: str
    value: float
    label: str
    colour: str = ACCENT


def short(name: str) -> str:
    """Cut from the middle, since long names tend to differ at their ends."""
    name, half = printable(name).replace("\n", " "), _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}\N{HORIZONTAL ELLIPSIS}{name[1 - half :]}"


def room_for(texts: Sequence[str]) -> float:
    return max(map(len, texts)) * _LETTER + 10


def _boxes(left: np.ndarray, right: np.ndarray, low: np.ndarray, high: np.ndarray) -> list[np.ndarray]:
    left, right, low, high = np.broadcast_arrays(left, right, low, high)
    return list(np.stack([left, low, right, low, right, high, left, high], axis=1).reshape(-1, 4, 2))


def _few_ticks(axes: Axes, *, whole_y: bool = False) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=_STEPS))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=_STEPS, integer=whole_y))


@drawing
def bars(rows: Sequence[Bar], full: float | None = None) -> Axes:
    """Named bars, each with its figure at the right. `full` draws a track of that length behind each."""
    names, values = [short(row.name) for row in rows], np.array([row.value for row in rows])
    right = room_for([row.label for row in rows])
    axes = canvas(_ROW * len(rows), left=room_for(names), bottom=0, right=right, top=0)
    places, zeros = np.arange(len(rows)), np.zeros(len(rows))
    low, high = min(values.min(), 0), full or max(values.max(), 0)
    axes.set(xlim=(low, high if high > low else 1), ylim=(len(rows) - 0.5, -0.5))
    axes.set_axis_off()
    edges = places - 0.3, places + 0.3
    if full:
        axes.add_collection(PolyCollection(_boxes(zeros, zeros + full, *edges), facecolors=LINE))
    else:
        axes.axvline(0, color=LINE, linewidth=1, clip_on=False, zorder=0)
    axes.add_collection(
        PolyCollection(_boxes(zeros, values, *edges), facecolors=[row.colour for row in rows])
    )
    for place, (name, row) in enumerate(zip(names, rows, strict=True)):
        height = 1 - (place + 0.5) / len(rows)
        axes.figure.text(0, height, name, va="center")
        axes.figure.text(1, height, row.label, va="center", ha="right", color=MUTED)
    return axes


@drawing
def distribution(microseconds: Sequence[float], median: float, p95: float) -> Axes:
    scale, unit = (1e3, "ms") if median >= 1e3 else (1, "\N{MICRO SIGN}s")
    times = np.array(microseconds) / scale
    margin = 0.02 * median / scale or 1
    low, high = max(times.min() - margin, 0), times.max() + margin
    # A few stalls would otherwise squeeze all the rest into one bar.
    logarithmic = 0 < 10 * low < high
    counts, edges = np.histogram(times, (np.geomspace if logarithmic else np.linspace)(low, high, 42))
    axes = canvas(170, top=22)
    axes.add_collection(PolyCollection(_boxes(edges[:-1], edges[1:], np.zeros(1), counts), facecolors=ACCENT))
    axes.set(
        xlim=edges[[0, -1]], ylim=(0, counts.max() * 1.08), xlabel=f"{unit} an inference", ylabel="vectors"
    )
    for name, value, dashes in ("median", median, "-"), ("p95", p95, "--"):
        axes.axvline(value / scale, color=INK, linewidth=1, linestyle=dashes, label=name)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderpad=0, borderaxespad=0.4)
    _few_ticks(axes, whole_y=True)
    if logarithmic:
        axes.set_xscale("log")
        ticks = LogLocator(subs=(1, 3) if high < 1000 * low else (1,))
        axes.xaxis.set(major_locator=ticks, major_formatter="{x:g}", minor_locator=NullLocator())
    return axes


@drawing
def confusion(counts: np.ndarray, labels: Sequence[str]) -> Axes:
    """`counts[true, predicted]`. A cell's shade is its share of the true class."""
    names, classes = [short(label) for label in labels], len(labels)
    room = room_for(names)
    left, width = room + 16, WIDTH - room - 22
    slanted = room > width / classes + 14
    bottom = (0.72 * room + 6 if slanted else 20) + 16
    axes = canvas(min(36 * classes, max(width, 13 * classes)) + bottom, left, bottom, right=6, top=0)
    true, predicted = np.nonzero(counts)
    shares = counts[true, predicted] / counts.sum(axis=1)[true]
    colours = [
        to_rgba(GOOD if right else BAD, 0.14 + 0.46 * share)
        for right, share in zip(true == predicted, shares, strict=True)
    ]
    cells = _boxes(predicted - 0.47, predicted + 0.47, true - 0.47, true + 0.47)
    axes.add_collection(PolyCollection(cells, facecolors=colours))
    if classes <= _MOST_NUMBERED_CLASSES:
        size = min(FONT_SIZE, width / classes / 0.65 / len(f"{counts.max():,}"))
        for row, column in zip(true.tolist(), predicted.tolist(), strict=True):
            axes.text(column, row, f"{counts[row, column]:,}", ha="center", va="center", size=size)
    axes.set(xlim=(-0.5, classes - 0.5), ylim=(classes - 0.5, -0.5), xlabel="predicted", ylabel="true")
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    axes.set_xticks(range(classes), names, minor=False, **slant)
    axes.set_yticks(range(classes), names)
    axes.tick_params(length=0, labelcolor=INK)
    return axes


@drawing
def agreement(x: np.ndarray, y: np.ndarray, names: tuple[str, str], *, exact: bool) -> Axes:
    """Points against the line y = x. `exact` is for integers, where any point off the line is wrong."""
    axes = canvas(230, left=54)
    wrong = (x != y) & exact
    dots = {"marker": "o", "color": ACCENT, "alpha": 0.55, "markersize": 5, "markeredgewidth": 0}
    crosses = {"marker": "x", "color": BAD, "markersize": 9, "markeredgewidth": 2}
    for chosen, style in (~wrong, dots), (wrong, crosses):
        points = np.unique(np.stack([x[chosen], y[chosen]], axis=1), axis=0)
        shown = points[:: len(points) // _MOST_POINTS + 1]
        axes.plot(*shown.T, linestyle="")[0].update(style)
    start = float(x[0])
    axes.axline((start, start), slope=1, color=MUTED, linewidth=0.8, zorder=1)
    axes.set(xlabel=names[0], ylabel=names[1])
    if exact:
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_formatter(EngFormatter(sep=""))
    axes.grid()
    _few_ticks(axes)
    return axes


@drawing
def kernels(weights: np.ndarray) -> Axes:
    """A small chart for each of the `(filters, channels, taps)`, all on one scale and one pair of axes."""
    filters, channels, taps = weights.shape
    if taps == 1:
        weights, channels, taps = weights.swapaxes(1, 2), 1, channels
    columns = min(filters, 4)
    rows = -(-filters // columns)
    axes = canvas(52 * rows, left=0, bottom=0, right=0, top=0)
    axes.set(xlim=(0, columns), ylim=(-rows, 0))
    axes.set_axis_off()
    row, column = np.divmod(np.arange(filters), columns)
    middle = -row - 0.5
    axes.add_collection(
        PolyCollection(_boxes(column + 0.03, column + 0.97, middle - 0.46, middle + 0.46), facecolors=FAINT)
    )
    axes.hlines(middle, column + 0.03, column + 0.97, color=LINE, linewidth=0.8)
    x = column[:, None, None] + 0.06 + 0.88 * (np.arange(taps) + 0.5) / taps
    y = middle[:, None, None] + 0.4 * weights / (np.abs(weights).max() or 1)
    lines = np.stack(np.broadcast_arrays(x, y), axis=-1).reshape(-1, taps, 2)
    alone = channels == 1
    axes.add_collection(LineCollection(list(lines), colors=ACCENT, linewidths=1.2, alpha=1 if alone else 0.5))
    if alone and taps < 10:
        axes.plot(*lines.reshape(-1, 2).T, "o", color=ACCENT, markersize=3.5, markeredgewidth=0)
    return axes


@drawing
def signal(channels: np.ndarray) -> Axes:
    """Raw `(C, T)` values. Matplotlib leaves a gap at NaN."""
    axes = canvas(170, left=56, top=14)
    colours = ACCENT, BAD, GOOD, INK, MUTED
    for index, values in enumerate(channels):
        axes.plot(
            values, color=colours[index % len(colours)], linewidth=1.1, marker="o" if len(values) < 2 else ""
        )
    axes.set(xlabel="sample", ylabel="raw value")
    axes.grid(axis="y")
    _few_ticks(axes)
    return axes
