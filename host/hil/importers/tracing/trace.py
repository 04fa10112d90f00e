"""Following another format's tensors onto the layers of a graph.

Exporters scatter transposes and reshapes about. None becomes a layer: each is run on an array of positions,
and the next real operator checks that those positions are in an order that it can use. Arithmetic with
constants and functions of one value wait in the same way, so that a chain of them becomes one layer or none.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from hil.errors import InputError
from hil.graph.network import Node, layer
from hil.graph.operators import FloatOperator, Scale
from hil.graph.ops.conv import Conv
from hil.graph.ops.lookup import Formula, Lookup, X, clip
from hil.graph.size_limits import check_size
from hil.graph.tensor import INPUT, Axis, Shape, Tensor
from hil.importers.tracing.formulas import last_limit, needs_table, peeled, rectified, spelled_out

PADDING = -1
MAX_LAYERS = 4_000


class UnsupportedError(Exception):
    """Why a step can't be imported, as words that follow its name."""


@dataclass(frozen=True, eq=False)
class Affine:
    """`x * scale + offset`, each `(T, C)`, waiting for a layer to absorb it."""

    scale: np.ndarray
    offset: np.ndarray
    origin: str

    @property
    def per_channel(self) -> bool:
        return bool((self.scale == self.scale[0]).all() and (self.offset == self.offset[0]).all())


@dataclass(frozen=True, eq=False)
class View:
    """A tensor of the file that depends on the input: `formula` of `affine` of the graph's tensor `source`.

    `positions` has the file's shape. It says where each value is in the flattened `(N, T, C)` of `source`,
    or holds `PADDING` for a zero.
    """

    source: str
    positions: np.ndarray
    affine: Affine | None = None
    formula: Formula = X
    softmax: bool = False
    grid: tuple[float, float] | None = None
    """The scale and zero point, while the file holds it as integers."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.positions.shape

    def at(self, positions: np.ndarray) -> "View":
        return replace(self, positions=positions)

    def require_plain(self) -> None:
        if self.softmax:
            raise UnsupportedError("follows a softmax, as in attention; one is supported only at the end")
        if self.grid:
            raise UnsupportedError("computes on integers; only the QDQ form of a quantized model can be read")


Value = View | np.ndarray


class Trace:
    """The layers so far, for the batch size that the model was exported with."""

    def __init__(self, batch: int, input_shape: Shape) -> None:
        self.batch = batch
        self.layers: list[Node[FloatOperator]] = []
        self.shapes = {INPUT: input_shape}
        self.parts: dict[tuple[str, Axis], list[str]] = {}
        """The tensors that one was joined from, along that axis."""
        self.ceilings: list[str] = []
        self.floors: list[str] = []
        """These two name the clips and ReLUs that stand for the ends of a quantized tensor's range."""
        self._weights = 0
        self._scaled: dict[Affine, str] = {}
        self._linear: dict[tuple[str, Affine | None, Formula], tuple[str, Affine | None]] = {}

    def positions(self, source: str) -> np.ndarray:
        """The `(N, T, C)` positions of one of the graph's tensors."""
        shape = self.batch, *self.shapes[source]
        check_size(0, 0, math.prod(shape))
        return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)

    def add(self, op: FloatOperator, *inputs: str) -> str:
        """Append a layer under a fresh name, and return that."""
        name = str(len(self.layers))
        if len(self.layers) == MAX_LAYERS:
            raise InputError(f"It needs more layers than the limit of {MAX_LAYERS:,}.")
        (result,) = op.outputs(*(Tensor(self.shapes[each]) for each in inputs))
        if result.shape.length < 1:
            raise UnsupportedError(
                f"has a kernel longer than its input of {self.shapes[inputs[0]].length} steps"
            )
        if result.shape.channels < 1:
            raise UnsupportedError("has no outputs")
        self._weights += op.parameters
        check_size(self._weights, 0, result.shape.size)
        self.layers.append(layer(name, op, *inputs))
        self.shapes[name] = result.shape
        return name

    def add_relu(self, source: str) -> str:
        ones = np.ones(self.shapes[source].channels)
        return self.add(Conv.scaling(Scale(ones, 0 * ones, relu=True)), source)

    def with_affine(
        self, view: View, scale: np.ndarray | float, offset: np.ndarray | float, origin: str
    ) -> View:
        """`view * scale + offset`, broadcast as NumPy does."""
        view = self.linear(view)
        check_size(0, 0, math.prod(np.broadcast_shapes(view.shape, np.shape(scale), np.shape(offset))))
        positions, *factors = np.broadcast_arrays(view.positions, scale, offset)
        if not np.isfinite(factors).all():
            raise UnsupportedError("gives values that are not finite")
        shape = self.shapes[view.source]
        placed = np.full((2, self.batch * shape.size), np.nan)
        placed[:, positions] = factors
        if (positions == PADDING).any() or (placed[:, positions] != factors).any():
            raise UnsupportedError("repeats its input or acts on padding")
        by_window = placed.reshape(2, self.batch, *shape)
        # A step that the view leaves out is treated like the rest of its channel.
        usual = np.nan_to_num(np.fmax.reduce(by_window, axis=(1, 2), keepdims=True))
        by_window = np.where(np.isnan(by_window), usual, by_window)
        if (by_window != by_window[:, :1]).any():
            raise UnsupportedError("treats the windows of a batch differently")
        affine = Affine(by_window[0, 0], by_window[1, 0], origin)
        return View(view.source, positions, _after(view.affine, affine))

    def linear(self, view: View) -> View:
        """The view with its waiting formula made layers, as far as an affine can't hold it."""
        view.require_plain()
        if view.formula == X:
            return view
        key = view.source, view.affine, view.formula
        if key not in self._linear:
            self._linear[key] = self._without_formula(view)
        source, affine = self._linear[key]
        return View(source, view.positions, affine)

    def _without_formula(self, view: View) -> tuple[str, Affine | None]:
        if needs_table(view.formula):
            source = self.settled(replace(view, formula=X)).source
            return self.add(Lookup(spelled_out(view.formula)), source), None
        after, limit = last_limit(view.formula)
        if limit:
            view = self.linear(replace(self._limited(view, *limit[1:]), formula=after))
            return view.source, view.affine
        inner, scale, offset = peeled(view.formula)
        source, affine = view.source, view.affine
        if (argument := rectified(inner)) is not None:
            source, affine = self.add_relu(self.settled(replace(view, formula=argument)).source), None
        if (scale, offset) == (1, 0):
            return source, affine
        ones = np.ones(self.shapes[source])
        return source, _after(affine, Affine(ones * scale, ones * offset, ""))

    def _limited(self, view: View, formula: Formula, low: float, high: float) -> View:
        view = self.linear(replace(view, formula=formula))
        if view.affine and not view.affine.per_channel:
            # Only a dense layer can follow, so the range stands for no activation.
            return view
        source = self.settled(view).source
        if low == 0:
            self.floors.append(source := self.add_relu(source))
        self.ceilings.append(source := self.add(Lookup(clip(X, low, high)), source))
        return View(source, view.positions)

    def settled(self, view: View) -> View:
        """The view with all that waits made layers."""
        view = self.linear(view)
        affine = view.affine
        if affine is None:
            return view
        if not affine.per_channel:
            raise UnsupportedError(
                f"follows {affine.origin}, which treats time steps differently; only a dense layer can"
            )
        if affine not in self._scaled:
            self._scaled[affine] = self.add(
                Conv.scaling(Scale(affine.scale[0], affine.offset[0])), view.source
            )
        return View(self._scaled[affine], view.positions)

    def one_window(self, source: str, positions: np.ndarray) -> np.ndarray:
        """The first row of `(N, ...)` positions, which must be alike for all windows."""
        size = self.shapes[source].size
        if len(positions) != self.batch:
            raise UnsupportedError("takes parts of a window as a batch, as TimeDistributed does")
        first = positions[0]
        starts = np.arange(self.batch).reshape(-1, *[1] * first.ndim) * size
        if (positions != np.where(first == PADDING, PADDING, first % size + starts)).any():
            raise UnsupportedError("mixes the windows of a batch")
        return first

    def leading_to(self, name: str) -> list[Node[FloatOperator]]:
        """Leave out the layers that only served to work out a shape, or an output that nothing reads."""
        needed, kept = {name}, []
        for node in reversed(self.layers):
            if node.name in needed:
                needed.update(node.inputs)
                kept.append(node)
        return kept[::-1]


def _after(earlier: Affine | None, later: Affine) -> Affine:
    if earlier is None:
        return later
    origin = later.origin if earlier.per_channel else earlier.origin
    return Affine(earlier.scale * later.scale, earlier.offset * later.scale + later.offset, origin)
