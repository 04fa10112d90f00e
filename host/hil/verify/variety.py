"""The check that a trained model's output depends on the vectors."""

import numpy as np

from hil.formats.report import Check
from hil.graph.model import Model
from hil.verify.expected import Expected

_FEWEST_VECTORS = 10
_FEWEST_LEVELS, _MOST_SATURATED = 4, 0.9


def outputs_vary(model: Model, expected: Expected, y: np.ndarray | None) -> Check | None:
    """None where there is too little to tell, or where one answer for all is right."""
    windows, levels = expected.windows, expected.levels[..., : expected.windows.shape[2]].astype(np.int32)
    if len(windows) < _FEWEST_VECTORS or (windows == windows[0]).all():
        return None
    answers = model.task.answers(model.real(expected.scores))
    if y is not None and np.array_equal(answers, y) and not np.ptp(y):
        return None
    blind = (
        np.ptp(levels, axis=(0, 1)).max() < _FEWEST_LEVELS
        or np.mean(np.abs(levels) == model.quantized.conversion.highest) > _MOST_SATURATED
    )
    if np.ptp(expected.scores, axis=0).any() and not (blind and not np.ptp(answers, axis=0).any()):
        return Check(name="outputs vary", passed=True, detail="The scores follow the input.")
    (low, high), given = model.quantized.conversion.ends, windows[..., 0]
    name = model.graph.channel_names[0] if model.graph.channel_names else "the first channel"
    detail = (
        f"All {len(windows):,} vectors get the same answer. In {name} they range from {given.min():.4g} to "
        f"{given.max():.4g}, and the model's input from {low[0]:.4g} to {high[0]:.4g}. "
        "Are they in the units that it was trained in?"
    )
    return Check(name="outputs vary", passed=False, detail=detail)
