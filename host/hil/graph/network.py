"""A network: nodes in running order, each an operator between named tensors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np

from hil.graph.operators import FloatOperator, IntOperator, Operator, in_batches
from hil.graph.ops.to_levels import Normalise, ToLevels
from hil.graph.task import Regression, Task
from hil.graph.tensor import INPUT, RAW, Shape, Tensor

Op = TypeVar("Op", bound=Operator, covariant=True)
_BATCH_VALUES = 1 << 22


@dataclass(frozen=True, eq=False)
class Node(Generic[Op]):
    name: str
    op: Op
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


def layer(name: str, op: FloatOperator, *inputs: str) -> Node[FloatOperator]:
    """A node with one output, which has the node's name."""
    return Node(name, op, inputs, (name,))


@dataclass(frozen=True, eq=False)
class Graph(Generic[Op]):
    """The first node makes `INPUT` of `RAW`, and the last gives the scores."""

    input_shape: Shape
    nodes: tuple[Node[Op], ...]

    @property
    def layers(self) -> tuple[Node[Op], ...]:
        """The nodes after the first."""
        return self.nodes[1:]

    def with_layers(self, layers: Sequence[Node[Op]]) -> Self:
        return replace(self, nodes=(self.nodes[0], *layers))

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        tensors = {RAW: Tensor(self.input_shape, "raw", role="input")}
        for node in self.nodes:
            results = node.op.outputs(*(tensors[name] for name in node.inputs))
            tensors |= dict(zip(node.outputs, results, strict=True))
        return tensors | {self.output: replace(tensors[self.output], role="output")}

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        """Of the tensors that the nodes make."""
        return {name: tensor.shape for name, tensor in self.tensors.items() if name != RAW}

    @property
    def values(self) -> int:
        """How many the nodes make of one window."""
        return sum(shape.size for shape in self.shapes.values())

    @property
    def output(self) -> str:
        return self.nodes[-1].outputs[0]

    @property
    def outputs(self) -> int:
        """How many scores there are."""
        return self.shapes[self.output].size

    @cached_property
    def behind_scores(self) -> set[str]:
        """The tensors that the scores come from, and those."""
        names = {self.output}
        for node in reversed(self.layers):
            names |= set(node.inputs if names.intersection(node.outputs) else ())
        return names

    def sources(self, node: Node) -> list[Tensor]:
        return [self.tensors[name] for name in node.inputs]

    def results(self, node: Node) -> list[Tensor]:
        return [self.tensors[name] for name in node.outputs]

    def readers(self, name: str) -> list[Node[Op]]:
        """A node that reads the tensor twice is there twice."""
        return [node for node in self.nodes for source in node.inputs if source == name]

    def node_macs(self, node: Node) -> int:
        return int(node.op.macs(*self.sources(node)))

    @property
    def macs(self) -> int:
        return sum(map(self.node_macs, self.nodes))

    @property
    def batch(self) -> int:
        """How many windows can be worked on at once while their activations stay small."""
        return max(1, _BATCH_VALUES // self.values)

    def activations(self, windows: np.ndarray, start: str = RAW) -> dict[str, np.ndarray]:
        """Every tensor by name, for `(N, T, C)` values of `RAW` or of `INPUT`."""
        values = {start: windows}
        for node in self.nodes if start == RAW else self.layers:
            results = node.op.apply(*(values[name] for name in node.inputs))
            values |= dict(zip(node.outputs, results, strict=True))
        return values

    def tensor(self, name: str, windows: np.ndarray, start: str = RAW) -> np.ndarray:
        """One of `activations`, for any number of windows."""
        return np.concatenate(
            [self.activations(part, start)[name] for part in in_batches(windows, self.batch)]
        )

    def scores(self, windows: np.ndarray, start: str = RAW) -> np.ndarray:
        """`(N, outputs)`, before the task's activation."""
        return self.tensor(self.output, windows, start).reshape(len(windows), self.outputs)


@dataclass(frozen=True, eq=False)
class FloatGraph(Graph[FloatOperator]):
    task: Task = field(default_factory=Regression)
    channel_names: tuple[str, ...] = ()

    @classmethod
    def of(cls, input_shape: Shape, layers: Sequence[Node[FloatOperator]], task: Task | None = None) -> Self:
        """With a normalisation that changes nothing."""
        ones = np.ones(input_shape.channels, np.float32)
        return cls(input_shape, (layer(INPUT, Normalise(0 * ones, ones), RAW), *layers), task or Regression())

    @property
    def normalisation(self) -> Normalise:
        op = self.nodes[0].op
        assert isinstance(op, Normalise)
        return op

    @property
    def has_front_end(self) -> bool:
        return self.layers[0].op.takes_samples

    def with_normalisation(self, op: Normalise) -> Self:
        return replace(self, nodes=(replace(self.nodes[0], op=op), *self.layers))

    def map_ops(self, change: Callable[[FloatOperator], FloatOperator]) -> Self:
        return replace(self, nodes=tuple(replace(node, op=change(node.op)) for node in self.nodes))

    @property
    def parameters(self) -> int:
        return int(sum(node.op.parameters for node in self.nodes))


class Novelty(NamedTuple):
    """A window's novelty is 1 plus the one value of `tensor` over `limit`."""

    tensor: str
    limit: int


@dataclass(frozen=True, eq=False)
class IntGraph(Graph[IntOperator]):
    """The integer reference: every engine on every target equals its `activations` bit for bit."""

    @property
    def novelty(self) -> Novelty | None:
        limits = ((node.outputs[0], node.op.novelty_limit) for node in self.layers)
        return next((Novelty(tensor, limit) for tensor, limit in limits if limit), None)

    @property
    def conversion(self) -> ToLevels:
        op = self.nodes[0].op
        assert isinstance(op, ToLevels)
        return op
