"""What an operator has to say of itself. No code outside `ops/` and the engines' tables asks which it has.

An operator is a frozen dataclass. Its `kind` and its fields' names are the model file's format: a new field
needs a default, and any other change needs a migration.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Self

import numpy as np

from hil.graph.pieces import Piece
from hil.graph.sliding import Sliding
from hil.graph.tensor import Shape, Tensor

KINDS: dict[str, type["Operator"]] = {}
"""Every operator, by its name in the model file."""


class Operator(ABC):
    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            KINDS[cls.kind] = cls

    @abstractmethod
    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        """The shapes and types that it gives."""

    @abstractmethod
    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        """Its meaning, on `(N, T, C)` arrays. For an integer operator this defines the right answer."""

    @property
    def along_time(self) -> Sliding:
        """The steps of its inputs that one step reads."""
        return Sliding(1)

    @property
    def pooled(self) -> int:
        """How many of those steps give one step of output, by their maximum."""
        return 1

    @property
    def remembers(self) -> bool:
        """Whether a step also depends on all the steps that were worked out before it."""
        return False

    def macs(self, *inputs: Tensor) -> int:
        """Nominal multiply-accumulates, whatever a kernel skips."""
        return 0


class IntOperator(Operator):
    def sum_range(self, *inputs: Tensor) -> tuple[np.ndarray, np.ndarray] | None:
        """If it adds anything up: each channel's lowest and highest partial sum, for any input."""
        return None

    def fault(self) -> str | None:
        """Why no engine could compute it exactly, beyond its sums, as words that follow its name."""
        return None

    def pieces(self, *inputs: Tensor) -> list[Piece]:
        """If each level of its output is one of an input, or a function of one: which."""
        return []

    @property
    def novelty_limit(self) -> int | None:
        """If it gives one int32, a distance less a limit beyond which a window is unknown: that limit."""
        return None

    @property
    def padding_level(self) -> int:
        return 0

    @property
    def weight_bytes(self) -> int:
        return 0


class Sample(NamedTuple):
    """One input of an operator that is being quantized, on the calibration windows."""

    tensor: Tensor
    levels: np.ndarray
    """What the integer operators before it give."""
    exact: np.ndarray
    """What the float ones give."""
    batch: int
    """How many windows to work on at once."""

    def batches(self) -> list[np.ndarray]:
        return in_batches(self.levels, self.batch)


def in_batches(windows: np.ndarray, size: int) -> list[np.ndarray]:
    return [windows[start : start + size] for start in range(0, max(1, len(windows)), size)]


class Scale(NamedTuple):
    """`x * factors + offsets` for each channel, and then perhaps a ReLU."""

    factors: np.ndarray
    offsets: np.ndarray
    relu: bool = False

    @property
    def only_clamps(self) -> bool:
        return bool((self.factors == 1).all() and not self.offsets.any())


class Example(NamedTuple):
    op: "FloatOperator"
    inputs: int = 1
    """How many tensors of the given shape it takes."""


class FloatOperator(Operator):
    @abstractmethod
    def quantize(self, *inputs: Sample) -> IntOperator:
        """Its integer twin."""

    @abstractmethod
    def title(self, *inputs: Tensor) -> str:
        """What `hil summary` calls it. An imported layer is named after the last word."""

    @classmethod
    @abstractmethod
    def example(cls, rng: np.random.Generator, shape: Shape) -> Example | None:
        """A random one for inputs of this shape, for the property tests. None if only a pass makes it."""

    @property
    def taps(self) -> int:
        """How many values of an input one output reads."""
        return self.along_time.size

    @property
    def parameters(self) -> int:
        return 0

    @property
    def kernels(self) -> np.ndarray | None:
        """Its weights, if it has any, as `(outputs, steps, inputs)`."""
        return None

    def with_kernels(self, kernels: np.ndarray) -> Self:
        return self

    def in_float32(self) -> Self:
        return self

    # What the passes may do with it. By default, nothing.

    @property
    def absorbs_offset(self) -> bool:
        """Whether its quantization makes up for a constant that was taken off its input."""
        return False

    @property
    def takes_samples(self) -> bool:
        """Whether its integer twin reads the graph's input in 16 bits. It is then the only one to read it."""
        return False

    def with_input_twice(self) -> Self | None:
        """Itself on twice the channels, of which it takes the sum of the two halves."""
        return None

    def as_scale(self) -> Scale | None:
        return None

    def commutes_with(self, scale: Scale) -> bool:
        return False

    def followed_by(self, scale: Scale) -> Self | None:
        """Itself with the scale after it folded in."""
        return None

    def preceded_by(self, scale: Scale) -> Self | None:
        return None

    def without_relu(self) -> Self | None:
        """None unless it ends in one."""
        return None

    def as_pool(self, source: Tensor) -> int | None:
        """Its size, if it is a maximum over steps that neither overlap nor leave gaps."""
        return None

    def with_pool(self, size: int) -> Self | None:
        """Itself with such a maximum after it fused in."""
        return None

    def as_steps(self, source: Tensor) -> range | None:
        """The steps that it keeps, if that is all it does."""
        return None

    def keeping(self, steps: range, source: Tensor) -> Self | None:
        """Itself, giving only those steps of its output."""
        return None

    def stands_alone_at(self, steps: range, source: Tensor) -> bool:
        """Whether those steps of its output follow from the same steps of its inputs, and no others."""
        return False

    def as_scores(self, source: Tensor, *, one_scale: bool) -> "FloatOperator | None":
        """The same operator, giving int32 once it is quantized."""
        return None
