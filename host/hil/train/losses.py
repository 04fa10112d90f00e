"""The losses, as their gradients with respect to `(N, outputs)` scores."""

import numpy as np

from hil.graph.task import activate


def cross_entropy_gradient(scores: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    return (activate(scores, "softmax") - probabilities) / len(scores)


def squared_error_gradient(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return (scores - targets) * (2 / scores.size)
