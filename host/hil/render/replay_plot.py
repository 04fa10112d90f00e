"""A replay along its time: the signal, and below it what is true and what the device said."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from hil.formats.replay_records import Occurrence, Replay, Trace
from hil.render.plots import room_for, short
from hil.render.svg import ACCENT, BAD, GOOD, INK, LINE, MUTED, canvas, drawing

MOST_LANES = 12
_WIDTH, _TOP, _BOTTOM = 820, 26, 36
_SIGNAL, _CHANNEL, _LANE, _VALUES, _GAP = 90, 30, 26, 130, 10
"""Heights in points. The drawing's own y is in points too, downwards."""
_UNITS = (3600, "hours"), (60, "minutes")
_TRUE: dict = {"facecolor": MUTED, "alpha": 0.28, "linewidth": 0}
_MARKS: dict[str | None, dict] = {
    None: {"marker": "v", "color": INK, "label": "event"},
    "found": {"marker": "v", "color": GOOD, "label": "found"},
    "repeated": {"marker": "v", "color": MUTED, "label": "repeated"},
    "false alarm": {
        "marker": "X",
        "color": BAD,
        "label": "false alarm",
        "markeredgewidth": 0,
        "markersize": 8,
    },
    "missed": {"marker": "o", "color": BAD, "label": "missed", "markerfacecolor": "none"},
}


def lanes(replay: Replay, trace: Trace, labels: Sequence[str]) -> list[int]:
    """The classes that occur, the commonest first."""
    indices = {name: index for index, name in enumerate(labels)}
    events = [indices[event.label] for event in replay.detection.events] if replay.detection else []
    columns = [int(each) for each in (*trace.truth, *trace.predicted) if each is not None]
    return [index for index, _ in Counter(columns + events).most_common()]


@drawing
def timeline(replay: Replay, trace: Trace, labels: Sequence[str]) -> Axes:
    classes = sorted(lanes(replay, trace, labels)[:MOST_LANES]) if labels else []
    band = max(_SIGNAL / len(trace.channels), _CHANNEL)
    below = band * len(trace.channels) + _GAP
    ticks = {band * (index + 0.5): name for index, name in enumerate(trace.channels)}
    height = below + (_LANE * len(classes) if labels else _VALUES)
    room = room_for([*map(short, (*trace.channels, *(labels[index] for index in classes))), "-0.0001"])
    axes = canvas(height + _TOP + _BOTTOM, room, _BOTTOM, top=_TOP, width=_WIDTH)

    unit, name = next((each for each in _UNITS if replay.seconds > 6 * each[0]), (1, "seconds"))
    edges = np.linspace(0, replay.seconds / unit, len(trace.predicted) + 1)
    middles = (edges[:-1] + edges[1:]) / 2
    for index, (lows, highs) in enumerate(zip(trace.lows, trace.highs, strict=True)):
        ends = (band * (index + 0.94 - 0.88 * np.array(each)) for each in (lows, highs))
        axes.fill_between(middles, *ends, color=MUTED, linewidth=0.5)

    truth, predicted = np.array(trace.truth, float), np.array(trace.predicted, float)
    keys: list = []
    if labels:
        rows = {labels[label]: below + _LANE * place for place, label in enumerate(classes)}
        for label, top in zip(classes, rows.values(), strict=True):
            axes.axhline(top, color=LINE, linewidth=0.5)
            axes.broken_barh(_runs(truth == label, edges), (top + 1, _LANE - 2), **_TRUE)
            axes.broken_barh(_runs(predicted == label, edges), (top + 15, 7), facecolor=ACCENT, linewidth=0)
            ticks[top + _LANE / 2] = labels[label]
        keys += [Patch(label="true", **_TRUE)] * bool(len(truth)) + [Patch(color=ACCENT, label="predicted")]
        keys += _mark(axes, replay.detection.events if replay.detection else [], rows, edges[1] * unit, unit)
    else:
        low, high = (float(extreme(np.append(truth, predicted))) for extreme in (np.nanmin, np.nanmax))
        scale, floor = (_VALUES - 2 * _GAP) / (high - low or 1), height - _GAP
        for values, colour, title in (truth, INK, "true"), (predicted, ACCENT, "predicted"):
            if len(values):
                keys += axes.plot(middles, floor - (values - low) * scale, color=colour, lw=1.1, label=title)
        ticks |= {floor - (value - low) * scale: f"{value:.4g}" for value in (low, (low + high) / 2, high)}

    axes.set(xlim=(0, edges[-1]), ylim=(height, 0), xlabel=name)
    axes.set_yticks(list(ticks), list(map(short, ticks.values())))
    axes.tick_params(axis="y", length=0, labelcolor=INK)
    axes.xaxis.set_major_locator(MaxNLocator(12, steps=(1, 2, 5, 10)))
    axes.spines["left"].set_visible(False)
    axes.legend(handles=keys, loc="lower left", bbox_to_anchor=(0, 1), ncols=len(keys), borderpad=0)
    return axes


def _runs(chosen: np.ndarray, edges: np.ndarray) -> list[tuple[float, float]]:
    """The start and the width of each run of columns."""
    starts, stops = edges[np.flatnonzero(np.diff(chosen, prepend=False, append=False))].reshape(-1, 2).T
    return list(zip(starts, stops - starts, strict=True))


def _mark(
    axes: Axes, events: Sequence[Occurrence], rows: dict[str, float], column: float, unit: int
) -> list[Line2D]:
    """At most one mark of a kind in a column, which is that many seconds."""
    keys = []
    for outcome, style in _MARKS.items():
        points = {
            (event.seconds // column, event.label): (event.seconds / unit, rows[event.label] + 8)
            for event in events
            if event.outcome == outcome and event.label in rows
        }
        if points:
            keys += axes.plot(*zip(*points.values(), strict=True), linestyle="", clip_on=False, **style)
    return keys
