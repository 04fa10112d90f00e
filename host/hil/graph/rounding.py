"""Rounds one layer's weights so that a shift alone rescales its sums.

A channel's output scale is its weight scale times `2**shift`, and the next layer's weights absorb it.
"""

from typing import NamedTuple

import numpy as np

from hil.graph.summing import product_range
from hil.graph.tensor import HIGHEST, LANE_LIMIT, SUM_LIMIT

_SHIFTS = np.arange(23)
# Weights are made coarser to fit the vector unit's lanes only while their RMS stays this many steps.
_LEAST_RMS_STEPS = 12


class RealLayer(NamedTuple):
    """A layer as `weights @ levels + bias`, one row a channel, with what calibration saw."""

    weights: np.ndarray
    bias: np.ndarray
    input_floor: np.ndarray | int
    input_mean: np.ndarray
    input_variance: np.ndarray
    input_covariance: np.ndarray | None = None
    """`(groups, taps, taps)`, positive definite."""


class Rounded(NamedTuple):
    weights: np.ndarray
    bias: np.ndarray
    shift: int
    scale: np.ndarray


def round_to_levels(layer: RealLayer, reach: np.ndarray) -> Rounded:
    """Round a layer whose int8 outputs have to span `reach`."""
    finest, limit = _finest_step(layer, SUM_LIMIT // 2), SUM_LIMIT
    in_lanes = _finest_step(layer, LANE_LIMIT)
    if np.median(np.sqrt(np.mean(layer.weights**2, axis=1)) / in_lanes) >= _LEAST_RMS_STEPS:
        finest, limit = in_lanes, LANE_LIMIT

    # A longer shift gives the weights more steps and the outputs fewer: take the least noise of the two.
    factors = 2.0 ** _SHIFTS[:, None]
    steps = np.maximum(finest, reach / HIGHEST / factors)
    noise = (steps / reach) ** 2 * (layer.input_variance.sum(axis=1) + factors**2)
    shift = int(noise.sum(axis=1).argmin())
    return _round(layer, steps[shift], shift, limit)


def round_to_sums(layer: RealLayer, *, one_scale: bool) -> Rounded:
    """Round a layer that keeps its sums. Class scores need one scale, so that they can be compared."""
    step = _finest_step(layer, SUM_LIMIT // 2)
    return _round(layer, np.full_like(step, step.max()) if one_scale else step, 0, SUM_LIMIT)


def round_at(layer: RealLayer, step: np.ndarray) -> Rounded:
    """Round a layer at these steps, however large its sums get."""
    return _round(layer, step, 0, limit=1)


def _finest_step(layer: RealLayer, limit: int) -> np.ndarray:
    """The smallest weight step at which the weights fit int8 and the sums stay within `limit`."""
    low, high = product_range(layer.weights, layer.input_floor)
    extreme = np.maximum(layer.bias + high, -layer.bias - low)
    return np.maximum(np.maximum(np.abs(layer.weights).max(axis=1) / HIGHEST, extreme / limit), 1e-30)


def _round(layer: RealLayer, step: np.ndarray, shift: int, limit: int) -> Rounded:
    covariance = layer.input_covariance
    carry = None if covariance is None else np.linalg.cholesky(np.linalg.inv(covariance)).mT
    while True:
        exact = layer.weights / step[:, None]
        weights = np.rint(exact) if carry is None else _round_in_turn(exact, carry)
        # The bias takes up the mean of the rounding error, and makes the shift round to nearest.
        drift = ((exact - weights) * layer.input_mean).sum(axis=1)
        bias = np.rint(layer.bias / step + drift) + (1 << shift >> 1)
        low, high = product_range(weights, layer.input_floor)
        beyond = (bias + high >= limit) | (bias + low <= -limit)
        if not beyond.any() or 1 << shift >= limit:
            return Rounded(weights.astype(np.int8), bias.astype(np.int32), shift, step * 2.0**shift)
        step = np.where(beyond, step * 1.01, step)


def _round_in_turn(exact: np.ndarray, carry: np.ndarray) -> np.ndarray:
    """Round a tap at a time, and let the taps that move with it make up for its error (as GPTQ does)."""
    groups, taps, _ = carry.shape
    remaining = exact.reshape(groups, -1, taps).mT.copy()
    errors = np.zeros_like(remaining)
    for tap in range(taps):
        wanted = remaining[:, tap] - (carry[:, None, :tap, tap] @ errors[:, :tap])[:, 0]
        remaining[:, tap] = np.rint(wanted).clip(-HIGHEST, HIGHEST)
        errors[:, tap] = (wanted - remaining[:, tap]) / carry[:, tap, tap, None]
    return remaining.mT.reshape(exact.shape)
