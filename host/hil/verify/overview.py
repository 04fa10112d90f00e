"""A replay of any length in a fixed number of columns, for the page to draw."""

import numpy as np

from hil.data.continuous import NO_CLASS, Signal
from hil.formats.replay_records import Trace
from hil.graph.model import Model

_COLUMNS, _CHANNELS = 900, 6


def trace(model: Model, signal: Signal, due: np.ndarray, answers: np.ndarray) -> Trace:
    """Each of the `answers` stands from the sample at which it is `due` until the next."""
    values = signal.values[:, :_CHANNELS]
    edges = np.linspace(0, len(values), min(_COLUMNS, len(values)) + 1).astype(int)
    lows, highs = (
        np.nan_to_num(extreme.reduceat(values, edges[:-1])).astype(np.float64)
        for extreme in (np.fmin, np.fmax)
    )
    floor, span = lows.min(axis=0), highs.max(axis=0) - lows.min(axis=0)
    lows, highs = (np.where(span, (each - floor) / np.where(span, span, 1), 0.5) for each in (lows, highs))

    def columns(starts: np.ndarray, levels: np.ndarray) -> list[float | None]:
        firsts, stops = np.searchsorted(starts, edges[:-1], "right") - 1, np.searchsorted(starts, edges[1:])
        parts = (levels[max(first, 0) : stop] for first, stop in zip(firsts, stops, strict=True))
        return [(_commonest if model.labels else _mean)(part) for part in parts]

    truth = []
    if signal.classes is not None:
        middles = (edges[:-1] + edges[1:]) // 2
        truth = columns(edges[:-1], signal.classes[np.searchsorted(signal.ends, middles, "right")])
    elif signal.targets is not None:
        truth = [_mean(part) for part in np.split(signal.targets[:, 0], edges[1:-1])]
    names = model.graph.channel_names or [f"channel {index + 1}" for index in range(values.shape[1])]
    return Trace(
        channels=list(map(str, names[:_CHANNELS])),
        lows=lows.T.round(3).tolist(),
        highs=highs.T.round(3).tolist(),
        truth=truth,
        predicted=columns(due - 1, answers if model.labels else answers[:, 0]),
    )


def _commonest(classes: np.ndarray) -> int | None:
    known = classes[classes != NO_CLASS]
    return int(np.bincount(known).argmax()) if len(known) else None


def _mean(values: np.ndarray) -> float | None:
    known = values[np.isfinite(values)]
    return float(f"{known.mean(dtype=np.float64):.5g}") if len(known) else None
