"""The training loop."""

import numpy as np

from hil.graph.config import CNN1DConfig
from hil.progress import Progress
from hil.train.batches import Examples
from hil.train.losses import cross_entropy_gradient, squared_error_gradient
from hil.train.optimiser import AdamW, Muon, one_cycle
from hil.train.trainable import Network

WEIGHT_DECAY, SCARCE_WEIGHT_DECAY = 0.1, 0.4
PEAK_RATE = 1.5e-2
PEAK_RATE_WITHOUT_BATCH_NORM = 5e-3

# Augmentation can erase what tells the classes apart. So it grows only while the network fits its batches
# better than this, shrinks while it does not, and stops before the end.
ACCURACY_TO_KEEP = 0.8
EXPLAINED_VARIANCE_TO_KEEP = 0.7
AUGMENTED_SHARE = 0.9
_STRENGTH_PACE = 0.2
_LONG_WINDOW, _FEW_WINDOWS = 128, 500


def scarcity_of(config: CNN1DConfig, windows: int) -> float:
    """How much help the network gets against learning its windows by heart, from 0 to 1."""
    return min(_FEW_WINDOWS / windows, 1) if _classifies_long_windows(config) else 0


def _classifies_long_windows(config: CNN1DConfig) -> bool:
    """These gain from Muon and mixup. On short gestures both blunt the novelty score."""
    return bool(config.num_classes) and not config.front_end and config.signal_length >= _LONG_WINDOW


class Trainer:
    def __init__(self, config: CNN1DConfig, seed: int, scarcity: float = 0) -> None:
        self.network = Network(config, seed)
        self._classifies = config.num_classes is not None
        self._optimiser: AdamW | Muon = AdamW(self.network, WEIGHT_DECAY)
        if _classifies_long_windows(config):
            self._optimiser = Muon(
                self.network, WEIGHT_DECAY + scarcity * (SCARCE_WEIGHT_DECAY - WEIGHT_DECAY)
            )
        self._peak_rate = PEAK_RATE if config.batch_norm else PEAK_RATE_WITHOUT_BATCH_NORM

    def run(self, batches: Examples, steps: int, progress: Progress) -> None:
        strength = 0.0
        for step in range(steps):
            x, targets = batches.draw(strength if step < AUGMENTED_SHARE * steps else 0)
            scores = self.step(x, targets, self._peak_rate * one_cycle(step, steps))
            strength = min(max(strength + _STRENGTH_PACE * self._spare_fit(scores, targets), 0), 1)
            progress("Training", step + 1, steps)

    def step(self, x: np.ndarray, targets: np.ndarray, rate: float) -> np.ndarray:
        """Learn from one batch, and return the scores that it got before that."""
        scores = self.network.forward(x)
        loss_gradient = cross_entropy_gradient if self._classifies else squared_error_gradient
        self.network.backward(loss_gradient(scores, targets))
        self._optimiser.step(rate)
        return scores

    def _spare_fit(self, scores: np.ndarray, targets: np.ndarray) -> float:
        if self._classifies:
            return float((scores.argmax(axis=1) == targets.argmax(axis=1)).mean()) - ACCURACY_TO_KEEP
        # The targets are normalised to a variance of 1.
        return 1 - float(np.square(scores - targets).mean()) - EXPLAINED_VARIANCE_TO_KEEP
