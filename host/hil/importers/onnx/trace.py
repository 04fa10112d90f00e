"""Following ONNX tensors onto the layers of a graph.

Exporters scatter transposes and reshapes about. None becomes a layer: each is run on an array of positions,
and the next real operator checks that those positions are in an order that it can use.
"""

import math
from dataclasses import dataclass

import numpy as np

from hil.graph.network import Node
from hil.graph.operators import FloatOperator, Scale
from hil.graph.ops.conv import Conv
from hil.graph.size_limits import check_size
from hil.graph.task import Activation
from hil.graph.tensor import INPUT, Shape, Tensor

PADDING = -1


class UnsupportedError(Exception):
    """Why a node can't be imported, as words that follow its name."""


@dataclass(frozen=True, eq=False)
class Affine:
    """`x * scale + offset`, each `(T, C)`, waiting for a layer to absorb it."""

    scale: np.ndarray
    offset: np.ndarray
    origin: str


@dataclass(frozen=True, eq=False)
class View:
    """An ONNX tensor that depends on the input.

    `positions` has that tensor's shape. It says where each value is in the flattened `(N, T, C)` of the
    graph's tensor `source`, or holds `PADDING` for a zero.
    """

    source: str
    positions: np.ndarray
    affine: Affine | None = None
    activation: Activation = "none"


class Trace:
    """The layers so far, for the batch size that the ONNX model was exported with."""

    def __init__(self, batch: int, input_shape: Shape) -> None:
        self.batch = batch
        self.layers: list[Node[FloatOperator]] = []
        self.shapes = {INPUT: input_shape}
        self._weights = 0
        self._settled: dict[Affine, str] = {}

    def positions(self, source: str) -> np.ndarray:
        """The `(N, T, C)` positions of one of the graph's tensors."""
        shape = self.batch, *self.shapes[source]
        check_size(0, 0, math.prod(shape))
        return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)

    def add(self, op: FloatOperator, *inputs: str) -> str:
        """Append a layer under a fresh name, and return the name of its first output."""
        name = str(len(self.layers))
        shapes = [tensor.shape for tensor in op.outputs(*(Tensor(self.shapes[each]) for each in inputs))]
        if shapes[0].length < 1:
            raise UnsupportedError(
                f"has a kernel longer than its input of {self.shapes[inputs[0]].length} steps"
            )
        self._weights += op.parameters
        check_size(self._weights, 0, max(shape.size for shape in shapes))
        outputs = (name, *(f"{name}.{index}" for index in range(1, len(shapes))))
        self.layers.append(Node(name, op, inputs, outputs))
        self.shapes |= dict(zip(outputs, shapes, strict=True))
        return name

    def add_channel_scale(
        self, source: str, scale: np.ndarray, offset: np.ndarray, relu: bool = False
    ) -> str:
        return self.add(Conv.scaling(Scale(scale, offset, relu)), source)

    def with_affine(
        self, view: View, scale: np.ndarray | float, offset: np.ndarray | float, origin: str
    ) -> View:
        """`view * scale + offset`, broadcast as ONNX does."""
        positions, *factors = np.broadcast_arrays(view.positions, scale, offset)
        if positions.size != view.positions.size or (positions == PADDING).any():
            raise UnsupportedError("repeats its input or acts on padding")
        shape = self.shapes[view.source]
        placed = np.zeros((2, self.batch * shape.size))
        placed[:, positions] = factors
        by_window = placed.reshape(2, self.batch, *shape)
        if not np.isfinite(placed).all():
            raise UnsupportedError("gives values that are not finite")
        if (by_window != by_window[:, :1]).any():
            raise UnsupportedError("treats the windows of a batch differently")
        new_scale, new_offset = by_window[:, 0]
        if earlier := view.affine:
            new_scale, new_offset = earlier.scale * new_scale, earlier.offset * new_scale + new_offset
            origin = origin if _per_channel(earlier) else earlier.origin
        return View(view.source, positions, Affine(new_scale, new_offset, origin))

    def settled(self, view: View) -> View:
        """The view with its waiting affine made a layer."""
        affine = view.affine
        if affine is None:
            return view
        if not _per_channel(affine):
            raise UnsupportedError(
                f"follows {affine.origin}, which treats time steps differently; only a dense layer can"
            )
        if affine not in self._settled:
            self._settled[affine] = self.add_channel_scale(view.source, affine.scale[0], affine.offset[0])
        return View(self._settled[affine], view.positions)

    def padding(self, source: str, positions: np.ndarray) -> tuple[int, int]:
        """Check that `(N, T, C)` positions are the source's own, and count the zeros at each end."""
        own = self.positions(source)
        left = int(np.argmax(positions[0, :, 0] != PADDING))
        right = positions.shape[1] - own.shape[1] - left
        if right < 0 or not np.array_equal(
            positions, np.pad(own, ((0, 0), (left, right), (0, 0)), constant_values=PADDING)
        ):
            raise UnsupportedError("does not run along the time axis of its input")
        return left, right

    def require_order(self, source: str, positions: np.ndarray) -> None:
        if self.padding(source, positions) != (0, 0):
            raise UnsupportedError("follows a Pad; only a convolution or a sliding pool can")


def _per_channel(affine: Affine) -> bool:
    return bool((affine.scale == affine.scale[0]).all() and (affine.offset == affine.offset[0]).all())
