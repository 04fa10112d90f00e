"""Which axis of an array is time, and whether a row is a sample or a window."""

import numpy as np

from hil.data.options import DataOptions, Expect
from hil.data.sources import Source
from hil.errors import InputError

SHORTEST_WINDOW = 10
MOST_CHANNELS = 256
USUAL_CHANNELS = 32
SHORT_RUN, LONG_RUN = 16, 200


def mean_run(labels: np.ndarray) -> float:
    """For how many rows a label stays the same: long in a log of samples, short in a table of windows."""
    changes = (labels[1:] != labels[:-1]).reshape(len(labels) - 1, -1).any(axis=1) if len(labels) > 1 else []
    return len(labels) / (1 + int(np.count_nonzero(changes)))


def window_layout(
    source: Source, shape: tuple[int, ...], names: tuple[str, ...], options: DataOptions, expect: Expect
) -> str:
    if options.layout:
        return options.layout
    readings = {"ntc": (shape[1], shape[2]), "nct": (shape[2], shape[1])}
    wanted_length = None if options.window else expect.length
    wanted_channels = len(names) or (None if options.channels else expect.channels)
    if wanted_length or wanted_channels:
        fitting = [
            layout
            for layout, (length, channels) in readings.items()
            if wanted_length in (None, length) and wanted_channels in (None, channels)
        ]
        if not fitting:
            raise InputError(
                f"{source.name} holds an array of shape {shape}, which is not windows of "
                f"{wanted_length or 'any number of'} samples by {wanted_channels or 'any number of'} "
                "channels in either order. Check that the data and the model belong together."
            )
    else:
        # Without a model, an order is ruled out only where no 1-D CNN could use it.
        fitting = [
            layout
            for layout, (length, channels) in readings.items()
            if channels <= MOST_CHANNELS and (length >= SHORTEST_WINDOW or channels < 3 * length)
        ]
    if len(fitting) == 1 or shape[1:] == (1, 1):
        return fitting[0]
    raise InputError(
        f"{source.name} holds an array of shape {shape}, and either of its last axes could be time. Give "
        "--layout ntc for (windows, time, channels) or --layout nct for (windows, channels, time)."
    )


def as_recording(
    source: Source, x: np.ndarray, y: np.ndarray | None, options: DataOptions, expect: Expect
) -> np.ndarray | None:
    """`x` as (time, channels), unless its rows are windows of one channel."""
    if x.ndim == 1:
        return x[:, None]
    if options.rows:
        return x if options.rows == "samples" else None
    rows, columns = x.shape
    if expect.channels == 1 and columns == expect.length:
        return None
    if columns == expect.channels or options.channels:
        return x
    channels_first = rows == expect.channels if expect.channels else rows < min(SHORTEST_WINDOW, columns)
    if channels_first and (y is None or y.size == columns != rows):
        return x.T
    run = rows if y is None else mean_run(y.ravel() if y.size == rows else np.atleast_1d(y))
    if columns < SHORTEST_WINDOW:
        is_quantity = y is not None and y.dtype.kind == "f" and rows >= LONG_RUN
        return x if y is None or run >= SHORT_RUN or is_quantity else None
    if columns <= USUAL_CHANNELS and run >= LONG_RUN:
        raise InputError(
            f"{source.name} holds an array of shape {x.shape}. Give --rows samples if it is a recording of "
            f"{columns} channels, or --rows series if each row is a window of {columns} samples."
        )
    return None
