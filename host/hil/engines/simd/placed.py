"""A layer with its place in the arena, and what a lowering makes of it."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from hil.engines.kernels import Block
from hil.engines.simd.registers import COUNTERS, SCRATCH
from hil.graph.network import IntGraph, Node
from hil.graph.operators import IntOperator
from hil.graph.pieces import Piece
from hil.passes.arena import MemoryPlan, Placement
from hil.xtensa.assembler import Assembler

Op = TypeVar("Op", bound=IntOperator, covariant=True)


@dataclass(frozen=True, eq=False)
class Layer(Generic[Op]):
    graph: IntGraph
    node: Node[Op]
    plan: MemoryPlan
    moves: list[Piece]
    """What it has to copy, if it only moves levels about."""
    unroll_bytes: int
    """How much code a loop may be unrolled to."""

    @property
    def sources(self) -> list[Placement]:
        return [self.plan.tensors[name] for name in self.node.inputs]

    @property
    def targets(self) -> list[Placement | None]:
        """None stands for the scores."""
        return [self.plan.tensors.get(name) for name in self.node.outputs]

    @property
    def scratch(self) -> int:
        return self.plan.scratch[self.node.name]


class Kernel:
    """One way to compute a layer. `asm.items` is the code, which finds `STREAM` pointing at `data`.

    It has to keep `ARENA` and `DIRECTORY`, and may change any other register.
    """

    form: str
    shared: Block | None = None

    def __init__(self, unroll_bytes: int, reads: float) -> None:
        self.asm = Assembler(SCRATCH, COUNTERS, unroll_bytes)
        self.data = bytearray()
        self.reads = reads
        """About how often it reads each byte of `data`."""

    @property
    def reach(self) -> int:
        """The end of what it reads of the arena, if that may be past its tensors."""
        return 0
