"""AdamW and its learning-rate schedule."""

import math

import numpy as np

from hil.train.trainable import Network

BETAS = 0.9, 0.99
EPSILON = 1e-8
_WARM_UP = 0.15
_FLUSH_STEPS = 100
_NEGLIGIBLE = 1e-30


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


def one_cycle(step: int, steps: int) -> float:
    """The share of the peak rate: a straight rise, then half a cosine down."""
    done = (step + 0.5) / steps
    if done < _WARM_UP:
        return done / _WARM_UP
    return (1 + math.cos(math.pi * (done - _WARM_UP) / (1 - _WARM_UP))) / 2
