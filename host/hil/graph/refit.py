"""Restates a convolution on integer inputs, so that it undoes what it can of the errors before it."""

import numpy as np

from hil.graph.operators import Sample
from hil.graph.rounding import RealLayer
from hil.graph.sliding import Sliding

_SAMPLED_VALUES, _MOST_SAMPLES = 1 << 21, 4096
_MOST_COVARIANCES = 1 << 21
_ROUNDING_VARIANCE = 1 / 12
_LEAST_DAMPING = 1e-4


def refit(weight: np.ndarray, bias: np.ndarray, sliding: Sliding, groups: int, source: Sample) -> RealLayer:
    """Fit the source's levels to the sums that the float convolution makes of its exact values."""
    exact, levels, scale, floor = source.exact, source.levels, source.tensor.step, source.tensor.floor
    outputs, size, width = weight.shape
    taps = size * width
    steps = len(levels) * sliding.output_length(levels.shape[1])
    count = min(steps, _MOST_SAMPLES, max(_SAMPLED_VALUES // (groups * taps), 16))
    window, step = np.divmod(
        np.random.default_rng(0).choice(steps, count, replace=False), steps // len(levels)
    )

    def by_group(values: np.ndarray) -> np.ndarray:
        """`(rows, size, C_in)` to `(groups, rows, taps)`."""
        grouped = values.reshape(len(values), size, groups, width).transpose(2, 0, 1, 3)
        return grouped.reshape(groups, len(values), taps).astype(np.float64)

    inputs, float_inputs = (by_group(sliding.slide(x)[window, step]) for x in (levels, exact))
    float_weights = weight.reshape(groups, -1, taps).astype(np.float64)
    wanted = float_inputs @ float_weights.mT + bias.reshape(groups, 1, -1)
    weights = float_weights * by_group(np.tile(scale, (1, size, 1)))
    mean = inputs.mean(axis=1, keepdims=True)
    inputs -= mean

    covariance = None
    if groups * taps**2 <= _MOST_COVARIANCES:
        covariance = inputs.mT @ inputs / count
        # The fewer windows there are for each weight, the less the fit may trust them.
        trust = _LEAST_DAMPING + (taps / count) ** 2
        damping = np.trace(covariance, axis1=1, axis2=2) / taps * trust + _ROUNDING_VARIANCE
        covariance += damping[:, None, None] * np.eye(taps)
        weights += np.linalg.solve(covariance, inputs.mT @ (wanted - inputs @ weights.mT) / count).mT

    bias = (wanted.mean(axis=1, keepdims=True) - mean @ weights.mT).reshape(outputs)
    per_output = (
        np.repeat(part[:, 0], outputs // groups, axis=0) for part in (mean, inputs.var(axis=1)[:, None])
    )
    input_mean, input_variance = per_output
    return RealLayer(weights.reshape(outputs, taps), bias, floor, input_mean, input_variance, covariance)
