"""What a model's scores mean: how they become answers, and how good those are."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np

Activation = Literal["none", "softmax", "sigmoid", "relu"]
Metric = Literal["accuracy", "rmse"]


class Alarms(NamedTuple):
    """Each is None where the task raises none, or the windows lack a class that it needs."""

    auc: float | None = None
    detected: float | None = None
    false_alarms: float | None = None


@dataclass(frozen=True)
class Task(ABC):
    kind: ClassVar[str]
    metric: ClassVar[Metric]
    labels: tuple[str, ...] = ()
    activation: Activation = "none"
    """What the float network applies to its scores."""

    @abstractmethod
    def answers(self, scores: np.ndarray) -> np.ndarray:
        """For real `(N, outputs)` scores."""

    @abstractmethod
    def quality(self, scores: np.ndarray, targets: np.ndarray) -> float: ...

    def alarms(self, scores: np.ndarray, targets: np.ndarray) -> Alarms:
        return Alarms()


class Classes(Task):
    """With two labels and one score, a positive score means the second."""

    kind, metric = "classes", "accuracy"

    def answers(self, scores: np.ndarray) -> np.ndarray:
        return (scores[:, 0] > 0).astype(np.int64) if scores.shape[1] == 1 else scores.argmax(axis=1)

    def quality(self, scores: np.ndarray, targets: np.ndarray) -> float:
        return float(np.mean(self.answers(scores) == targets))


class Anomaly(Classes):
    """The one score is a distance from healthy data, less the limit beyond which it is an anomaly."""

    kind = "anomaly"

    def alarms(self, scores: np.ndarray, targets: np.ndarray) -> Alarms:
        normal, anomalous = np.sort(scores[targets == 0, 0]), scores[targets == 1, 0]
        below = np.searchsorted(normal, anomalous, "left") + np.searchsorted(normal, anomalous, "right")
        auc = float(below.mean() / 2 / len(normal)) if len(normal) and len(anomalous) else None
        return Alarms(auc, *(float(np.mean(each > 0)) if len(each) else None for each in (anomalous, normal)))


class Regression(Task):
    """The scores are in the targets' own units."""

    kind, metric = "regression", "rmse"

    def answers(self, scores: np.ndarray) -> np.ndarray:
        return activate(scores, self.activation)

    def quality(self, scores: np.ndarray, targets: np.ndarray) -> float:
        return float(np.sqrt(np.mean(np.square(self.answers(scores) - targets, dtype=np.float64))))


def task_for(labels: tuple[str, ...], activation: Activation = "none") -> Task:
    """The task that data with these classes, or with none, sets."""
    return (Classes if labels else Regression)(labels, activation)


def spread_of_targets(targets: np.ndarray) -> float:
    """The RMSE of always answering their mean."""
    return float(np.sqrt(targets.var(axis=0, dtype=np.float64).mean()))


def mean_of_classes(values: np.ndarray, classes: np.ndarray) -> float:
    """The mean in which each class counts alike, however many windows it has."""
    return float(np.average(values, weights=1 / np.bincount(classes)[classes]))


def probabilities(scores: np.ndarray) -> np.ndarray:
    """For each class, from a classifier's real scores."""
    return activate(np.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores, "softmax")


def activate(values: np.ndarray, activation: Activation) -> np.ndarray:
    match activation:
        case "softmax":
            powers = np.exp(values - values.max(axis=-1, keepdims=True))
            return powers / powers.sum(axis=-1, keepdims=True)
        case "sigmoid":
            return np.exp(-np.logaddexp(0, -values))
        case "relu":
            return np.maximum(values, 0)
    return values
