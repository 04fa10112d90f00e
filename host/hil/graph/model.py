"""A model: the float network and its integer twin."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hil.data.options import Expect
from hil.data.reading import Reading
from hil.errors import InputError
from hil.graph import canonical
from hil.graph.network import FloatGraph, IntGraph
from hil.graph.take import LONGEST_TAKE, resampled_as_on_device
from hil.graph.task import Task
from hil.graph.tensor import INPUT


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `hil train` writes and `hil run` verifies. Windows are raw sensor values, `(N, T, C)`."""

    graph: FloatGraph
    quantized: IntGraph
    probes: np.ndarray
    """A few made-up windows that resemble the data, as input levels, for self-checks and timing."""
    trained: bool = True
    """False for the random weights that a bare config gets."""
    resampled: bool = False
    """Whether each window is a whole recording, resampled to the model's length."""
    reading: Reading | None = None
    """How its data was read, and `Dataset.seen`. Models of format 1 have neither."""
    seen: np.ndarray | None = None
    target_spread: float = 0.0
    """Of a regression's training targets, where that is known."""
    first_digest: str = ""
    """The hash that a model from a file of format 1 had there, and keeps."""

    def __repr__(self) -> str:
        return f"<Model {self.digest[:8]}: {self.graph.parameters:,} parameters, {self.graph.macs:,} MACs>"

    @property
    def task(self) -> Task:
        return self.graph.task

    @property
    def labels(self) -> tuple[str, ...]:
        """The class names; empty for a regression."""
        return self.task.labels

    @property
    def expects(self) -> Expect:
        """What it needs of data."""
        graph, shape = self.graph, self.graph.input_shape
        if not self.trained:
            return Expect(*shape)
        names, outputs = graph.channel_names or None, None if self.labels else graph.outputs
        return Expect(*shape, names, self.labels or None, outputs, self.resampled, self.reading, self.seen)

    @property
    def lengths(self) -> range:
        """The counts of samples that a window may have. The device resamples it to the model's own."""
        length = self.graph.input_shape.length
        return range(1, max(LONGEST_TAKE, length) + 1) if self.resampled else range(length, length + 1)

    def levels(self, windows: np.ndarray) -> np.ndarray:
        """The levels that the device makes of raw windows: int8, or int16 for a front end."""
        (length, channels), shape = self.graph.input_shape, np.shape(windows)
        if len(shape) != 3 or not shape[0] or shape[1] not in self.lengths or shape[2] != channels:
            samples = f"1 to {LONGEST_TAKE:,}" if self.resampled else length
            raise InputError(
                f"The model takes windows shaped (N, {samples}, {channels}): count, samples, channels. "
                f"These are {shape}."
            )
        if shape[1] != length:
            windows = resampled_as_on_device(np.asarray(windows), length)
        return self.quantized.conversion.to_levels(windows)

    def scores(self, windows: np.ndarray) -> np.ndarray:
        """The int32 `(N, outputs)` scores that every device has to give."""
        return self.quantized.scores(self.levels(windows), INPUT)

    def real(self, scores: np.ndarray) -> np.ndarray:
        """Integer scores in the float network's units."""
        return scores * self.quantized.tensors[self.quantized.output].step

    def predict(self, windows: np.ndarray) -> np.ndarray:
        """Indices into `labels`, or a regression's `(N, outputs)` values, as the device computes them."""
        return self.task.answers(self.real(self.scores(windows)))

    def novelty(self, windows: np.ndarray) -> np.ndarray:
        """As on the device: above 1, a window is unlike anything in training. 0 if the model can't tell."""
        levels, found = self.levels(windows), self.quantized.novelty
        if found is None:
            return np.zeros(len(levels))
        return 1 + self.quantized.tensor(found.tensor, levels, INPUT).ravel() / found.limit

    @cached_property
    def digest(self) -> str:
        """SHA-256 of all that decides the device's scores."""
        return self.first_digest or canonical.digest(self.quantized)
