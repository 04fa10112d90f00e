"""Refuses an integer network that no longer gives the float network's answers."""

import numpy as np

from hil.data.dataset import Windows
from hil.errors import InputError
from hil.graph.glitches import usual_range
from hil.graph.model import Model

_WINDOWS = 128
# The scores' error, as a share of how much they vary from window to window; and the classes that change.
_MOST_ERROR, _MOST_CHANGED = 0.3, 0.1
_FEWEST_LEVELS = 16


def check_fidelity(model: Model, train: Windows) -> None:
    graph = model.graph
    windows = train.sample(_WINDOWS)
    x = windows.x.clip(*usual_range(windows.x))
    exact, rounded = graph.scores(x), model.real(model.scores(x))
    spread = exact.var(axis=0).mean()
    if not model.labels and windows.y is not None:
        spread = max(spread, windows.y.var(axis=0).mean())
    if len(x) < 8 or np.square(rounded - exact).mean() <= _MOST_ERROR**2 * spread:
        return
    changed = np.mean(model.task.answers(exact) != model.task.answers(rounded))
    if model.labels and changed <= _MOST_CHANGED:
        return

    low, high = np.quantile(model.levels(x), [0.01, 0.99], axis=(0, 1))
    channel = int(np.argmin(np.where(np.ptp(x, axis=(0, 1)) > 0, high - low, np.inf)))
    cause = (
        "The network depends on details finer than int8 holds. Take differences, or subtract the baseline."
    )
    if (used := int(high[channel] - low[channel]) + 1) < _FEWEST_LEVELS:
        name = graph.channel_names[channel] if graph.channel_names else channel + 1
        cause = (
            f"Channel {name} mostly uses {used} of its 255 levels: it has rare large values, or sits "
            "far from the zeros that the first convolution pads with. Remove those values, or subtract "
            "the mean before the network."
        )
    effect = f"changes the class of {changed:.0%} of the windows" if model.labels else "swamps the outputs"
    raise InputError(f"Quantization to int8 {effect}, so no model was written. {cause}")
