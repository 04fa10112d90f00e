"""Any function of one value. In integers it is a table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from hil.graph.operators import Example, FloatOperator, IntOperator, Sample
from hil.graph.pieces import Piece
from hil.graph.summing import peaks, reach
from hil.graph.task import activate
from hil.graph.tensor import HIGHEST, LOWEST, Shape, Tensor, levels

Formula: TypeAlias = str | float | tuple
"""`X`, a number, or the name of a function followed by the formulas of its arguments."""
X = "x"


def _erf(x: np.ndarray) -> np.ndarray:
    from scipy.special import erf

    return erf(x)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("add", "subtract", "multiply", "divide", "power", "maximum")},
    **{name: getattr(np, name) for name in ("minimum", "abs", "sqrt", "exp", "log", "tanh", "logaddexp")},
    "erf": _erf,
    "sigmoid": lambda x: activate(x, "sigmoid"),
    "by_sign": lambda x, positive, negative: np.where(x > 0, positive, negative),
}


def evaluate(formula: Formula, x: np.ndarray) -> np.ndarray:
    if not isinstance(formula, tuple):
        return x if formula == X else np.asarray(formula, x.dtype)
    name, *arguments = formula
    with np.errstate(all="ignore"):
        return _FUNCTIONS[name](*(evaluate(argument, x) for argument in arguments))


def clip(formula: Formula, low: float, high: float) -> Formula:
    return "minimum", ("maximum", formula, low), high


@dataclass(frozen=True, eq=False)
class IntLookup(IntOperator):
    """`table` is int8: a row for each channel, or one for all, of the results for the levels -128 to 127."""

    kind = "int_lookup"
    table: np.ndarray
    scale: np.ndarray

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        return [levels(inputs[0].shape, self.scale, unsigned=self.table.min() >= 0)]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return [self.table[np.arange(len(self.table)), inputs[0].astype(np.intp) - LOWEST]]

    def pieces(self, *inputs: Tensor) -> list[Piece]:
        length, channels = inputs[0].shape
        return [Piece(0, range(length), range(channels), table=self.table)]

    @property
    def weight_bytes(self) -> int:
        return self.table.nbytes


@dataclass(frozen=True, eq=False)
class Lookup(FloatOperator):
    kind = "lookup"
    formula: Formula

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        return [Tensor(inputs[0].shape)]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return [np.broadcast_to(evaluate(self.formula, inputs[0]), inputs[0].shape)]

    def quantize(self, *inputs: Sample) -> IntLookup:
        (source,) = inputs
        given = np.arange(LOWEST, HIGHEST + 1).clip(source.tensor.floor) * source.tensor.step[:, None]
        real = np.nan_to_num(self.apply(given)[0], posinf=1e30, neginf=-1e30)
        whole = np.maximum(np.abs(real).max(axis=1), 1e-30)
        # A function such as LeakyReLU looks the same at every scale, so one row serves all channels.
        if np.ptp(real / whole[:, None], axis=0).max() < 1e-6:
            return IntLookup(np.rint(real[:1] / whole[0] * HIGHEST).astype(np.int8), whole / HIGHEST)
        (seen,) = self.apply(source.exact)
        scale = np.minimum(reach(peaks(seen, relu=False), seen[..., 0].size), whole) / HIGHEST
        return IntLookup(np.rint(real / scale[:, None]).clip(LOWEST, HIGHEST).astype(np.int8), scale)

    def title(self, *inputs: Tensor) -> str:
        return "activation"

    @classmethod
    def example(cls, rng: np.random.Generator, shape: Shape) -> Example:
        leaky, silu = ("by_sign", X, X, ("multiply", X, 0.1)), ("multiply", X, ("sigmoid", X))
        formulas = leaky, silu, ("tanh", X), ("sigmoid", X), clip(X, 0.0, 1.5)
        return Example(cls(formulas[rng.integers(len(formulas))]))
