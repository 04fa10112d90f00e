"""What a reader makes of a file: steps in running order, and a table of what each kind does to a trace."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from hil.errors import InputError
from hil.files import read_within
from hil.graph.ops.lookup import Formula
from hil.importers.tracing.pointwise import applied, combined, exceeds
from hil.importers.tracing.selection import narrowed
from hil.importers.tracing.trace import Trace, UnsupportedError, Value, View

MAX_FILE_BYTES = 256 << 20
MAX_STEPS = 4_000
# NumPy and the formats' libraries raise these on shapes, indices or attributes that make no sense.
MALFORMED = (
    ValueError,
    LookupError,
    TypeError,
    ArithmeticError,
    RuntimeError,
    AssertionError,
    AttributeError,
)


class Step(ABC):
    """One operator of a file. An input or output that is left out has the name ""."""

    def __init__(self, kind: str, name: str, reads: Sequence[str], writes: Sequence[str]) -> None:
        self.kind, self.title = kind, f"{kind} {name!r}"
        self.reads, self.writes = reads, writes
        self.inputs: list[Value | None] = []
        """The values of `reads`, while it is being traced."""

    @abstractmethod
    def evaluate(self) -> list[np.ndarray]:
        """Its outputs, with positions in place of the signal."""

    def operand(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    @property
    def operands(self) -> list[Value]:
        return [value for value in self.inputs if value is not None]

    @property
    def arrays(self) -> list[Any]:
        return [value.positions if isinstance(value, View) else value for value in self.inputs]

    @property
    def data(self) -> View:
        if not isinstance(self.inputs[0], View):
            raise UnsupportedError("takes the signal in place of its weights")
        return self.inputs[0]

    def constant(self, index: int, default: Any = None) -> Any:
        """An input that is known before the model runs."""
        value = self.operand(index)
        if isinstance(value, View):
            raise UnsupportedError(
                f"needs a constant as its input {index + 1}, but that depends on the signal"
            )
        return default if value is None else value

    def weights(self, index: int, default: Any = None) -> np.ndarray:
        values = np.asarray(self.constant(index, default), np.float64)
        if not np.isfinite(values).all():
            raise UnsupportedError("has weights that are not finite")
        return values


Rule = Callable[[Trace, Any], Value | Sequence[Value | None]]
AnyStep = TypeVar("AnyStep", bound=Step)


@dataclass(frozen=True, eq=False)
class Table:
    on_signal: Mapping[str, Rule]
    on_constants: Collection[str]
    """What exporters use to work out shapes and prepare weights."""
    matrix_products: Collection[str]
    remedies: Mapping[str, str]
    """For some of the operators that are not supported."""


@dataclass(frozen=True, eq=False)
class Source:
    table: Table
    steps: Sequence[Step]
    constants: dict[str, np.ndarray]
    input: str
    dimensions: tuple[int | None, ...]
    """The input's, with None for a dynamic one."""
    output: str
    quantized: bool
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """The lowest and highest real value of each tensor that is quantized with no step that says so."""
    lacks_mean: bool = False
    """Whether a mean that it takes off its input is missing from the file. It then counts as zero."""


def read_bytes(path: Path) -> bytes:
    try:
        content = read_within(path, MAX_FILE_BYTES)
    except OSError as error:
        raise InputError(f"Can't read it: {error.strerror}. Check the path.") from error
    if content is None:
        raise InputError(f"It is over the limit of {MAX_FILE_BYTES >> 20} MB, and far too large for a board.")
    return content


def check_count(steps: int, limit: int = MAX_STEPS) -> None:
    if steps > limit:
        raise InputError(f"It has {steps:,} operators, and the limit is {limit:,}.")


def only_ends(inputs: Sequence[str], outputs: Sequence[str]) -> tuple[str, str]:
    """The one input and the one output."""
    if len(inputs) > 1 and len(outputs) > 1:
        raise InputError(
            f"It takes {list(inputs[:8])} and gives {list(outputs[:8])}, as a model does that keeps state "
            "between calls. Export one that takes a whole window, and gives only its scores."
        )
    for what, names in ("input", inputs), ("output", outputs):
        if len(names) != 1:
            raise InputError(
                f"It has {len(names)} {what}s {list(names[:8])}. Export a model with one {what}."
            )
    return inputs[0], outputs[0]


def leading_to(outputs: Collection[str], steps: Sequence[AnyStep]) -> list[AnyStep]:
    needed, kept = set(outputs), []
    for step in reversed(steps):
        if needed.intersection(step.writes):
            needed.update(name for name in step.reads if name)
            kept.append(step)
    return kept[::-1]


# Rules that read the same in every table.


def measure(trace: Trace, step: Step) -> list[np.ndarray]:
    """The outputs depend only on the signal's shape."""
    return step.evaluate()


def rearrange(trace: Trace, step: Step) -> list[View]:
    """The step only moves the values of its one input that is not a constant."""
    views = [value for value in step.inputs if isinstance(value, View)]
    if len(views) > 1:
        raise UnsupportedError("takes a shape or an index from the signal")
    results = [step.data.at(positions) for positions in step.evaluate()]
    if not all(view.positions.size for view in results):
        raise UnsupportedError("keeps nothing of the signal")
    return results


def select(trace: Trace, step: Step) -> list[View]:
    """It may also leave some out."""
    return [narrowed(trace, view) for view in rearrange(trace, step)]


def function(formula: "Formula | Callable[[Any], Formula]") -> Rule:
    """Of one value. The formula may depend on the step's options."""
    return lambda trace, step: applied(trace, step.data, formula(step) if callable(formula) else formula)


def arithmetic(name: str) -> Rule:
    def rule(trace: Trace, step: Step) -> Value:
        result, *others = step.operands
        for other in others:
            result = (
                combined(trace, name, (result, other), step.title)
                if isinstance(result, View) or isinstance(other, View)
                else getattr(np, name)(result, other)
            )
        return result

    return rule


def comparison(*, less: bool, or_equals: bool) -> Rule:
    def rule(trace: Trace, step: Step) -> View:
        first, second = step.operands[:: -1 if less else 1]
        return exceeds(trace, first, second, step.title, or_equals=or_equals)

    return rule


def choice(trace: Trace, step: Step) -> View:
    """The second input where the first is true, and the third elsewhere."""
    condition, if_true, if_false = step.operands
    return combined(trace, "by_sign", (condition, if_true, if_false), step.title)
