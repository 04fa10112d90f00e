"""The optimisers, and their learning-rate schedule."""

import math

import numpy as np

from hil.train.trainable import Network

BETAS = 0.9, 0.99
EPSILON = 1e-8
_WARM_UP = 0.15
_FLUSH_STEPS = 100
_NEGLIGIBLE = 1e-30
_MOMENTUM = 0.9
_ADAM_SIZE = 0.2
"""The usual RMS of AdamW's step, as a share of the rate."""
_MOST_ROWS = 64
"""Beyond this, making a step orthogonal takes longer than it saves."""


class AdamW:
    def __init__(self, network: Network, weight_decay: float) -> None:
        self._network = network
        self._weight_decay = weight_decay
        self._mean, self._square, self._work = np.zeros((3, len(network.values)), network.values.dtype)
        self._steps = 0

    def step(self, rate: float) -> None:
        network, work = self._network, self._work
        self._steps += 1
        first, second = BETAS
        # Both averages are kept without their factor of (1 - beta), which joins the bias corrections below.
        self._mean *= first
        self._mean += network.gradients
        self._square *= second
        self._square += np.square(network.gradients, out=work)
        mean_factor = (1 - first) / (1 - first**self._steps)
        root_factor = math.sqrt((1 - second) / (1 - second**self._steps))
        np.sqrt(self._square, out=work)
        work += EPSILON / root_factor
        np.divide(self._mean, work, out=work)
        work *= rate * mean_factor / root_factor
        network.decaying *= 1 - rate * self._weight_decay
        network.values -= work
        if self._steps % _FLUSH_STEPS == 0:
            # A dead unit's averages would decay into denormal numbers, which many processors handle slowly.
            for average in (self._mean, self._square):
                average[np.abs(average) < _NEGLIGIBLE] = 0


class Muon:
    """AdamW, but each block's kernels take an orthogonal step (Jordan et al., 2024).

    Smooth signals give gradients with a few strong directions. This learns the weak ones as fast.
    """

    def __init__(self, network: Network, weight_decay: float) -> None:
        self._others = AdamW(network, weight_decay)
        rows = [(each.value.reshape(len(each.value), -1), each.gradient) for each in network.kernels]
        self._kernels = [
            (value, gradient.reshape(value.shape), np.zeros_like(value))
            for value, gradient in rows
            if min(value.shape) <= _MOST_ROWS
        ]

    def step(self, rate: float) -> None:
        for value, gradient, momentum in self._kernels:
            momentum *= _MOMENTUM
            momentum += gradient
            momentum[np.abs(momentum) < _NEGLIGIBLE] = 0
            size = rate * _ADAM_SIZE * math.sqrt(max(value.shape))
            value -= size * orthogonal(gradient + _MOMENTUM * momentum)
            # That leaves AdamW only their decay.
            gradient.fill(0)
        self._others.step(rate)


def orthogonal(matrix: np.ndarray) -> np.ndarray:
    """With its singular values brought near 1, by five Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return orthogonal(matrix.T).T
    x = matrix / (np.linalg.norm(matrix) + EPSILON)
    for _ in range(5):
        gram = x @ x.T
        factor = gram @ gram
        factor *= 2.0315
        factor -= 4.775 * gram
        factor.ravel()[:: len(x) + 1] += 3.4445
        x = factor @ x
    return x


def one_cycle(step: int, steps: int) -> float:
    """The share of the peak rate: a straight rise, then half a cosine down."""
    done = (step + 0.5) / steps
    if done < _WARM_UP:
        return done / _WARM_UP
    return (1 + math.cos(math.pi * (done - _WARM_UP) / (1 - _WARM_UP))) / 2
