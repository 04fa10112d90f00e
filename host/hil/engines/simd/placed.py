"""A layer with its place in the arena, and what a lowering makes of it."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Generic, TypeVar

from hil.engines.kernels import Block
from hil.engines.simd.registers import COUNTERS, FIRST_ROW_SLOT, PASSES_SLOT, ROWS_SLOT, SCRATCH, SUM
from hil.graph.network import IntGraph, Node
from hil.graph.operators import IntOperator
from hil.graph.pieces import Piece
from hil.passes.arena import MemoryPlan, Placement
from hil.xtensa.assembler import Assembler
from hil.xtensa.isa import STACK_POINTER

Op = TypeVar("Op", bound=IntOperator, covariant=True)

_SCALED_ADDS = {1: "add.n", 2: "addx2", 4: "addx4"}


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

    It has to keep `ARENA` and `DIRECTORY`, and may change any other register. It computes all its rows,
    unless it calls `take_rows`.
    """

    form: str
    shared: Block | None = None

    def __init__(self, unroll_bytes: int, reads: float) -> None:
        self.asm = Assembler(SCRATCH, COUNTERS, unroll_bytes)
        self.data = bytearray()
        self.reads = reads
        """About how often it reads each byte of `data`."""
        self.rows_a_pass = 0
        self._passes = 1

    def take_rows(self, length: int, at_a_time: int = 1) -> None:
        """Compute only the rows asked for, of `length`, from a multiple of `at_a_time`, a power of 2."""
        self._passes = -(-length // at_a_time)
        self.rows_a_pass = at_a_time * (self._passes > 1)
        if self.rows_a_pass > 1:
            self.asm("l32i", SUM, STACK_POINTER, ROWS_SLOT)
            self.asm("addi", SUM, SUM, at_a_time - 1)
            self.asm("srai", SUM, SUM, at_a_time.bit_length() - 1)
            self.asm("s32i", SUM, STACK_POINTER, PASSES_SLOT)

    def each_pass(self) -> AbstractContextManager[None]:
        return self.asm.repeat(self._passes, self._slot if self.rows_a_pass else None)

    def skip_to_first_row(self, pointer: int, row_bytes: int) -> None:
        """This and `rewind` overwrite `SUM`."""
        if self.rows_a_pass:
            self._move(pointer, FIRST_ROW_SLOT, row_bytes)

    def rewind(self, pointer: int, pass_bytes: int, onward: int) -> None:
        """Take back what `each_pass` added to a pointer, and add `onward`."""
        if self.rows_a_pass:
            self._move(pointer, self._slot, -pass_bytes)
        self.asm.add(pointer, pointer, onward - (0 if self.rows_a_pass else pass_bytes))

    @property
    def _slot(self) -> int:
        return PASSES_SLOT if self.rows_a_pass > 1 else ROWS_SLOT

    def _move(self, pointer: int, slot: int, factor: int) -> None:
        self.asm("l32i", SUM, STACK_POINTER, slot)
        if factor not in _SCALED_ADDS:
            self.asm.constant(SCRATCH, factor)
            self.asm("mull", SUM, SUM, SCRATCH)
        self.asm(_SCALED_ADDS.get(factor, "add.n"), pointer, SUM, pointer)

    @property
    def reach(self) -> int:
        """The end of what it reads of the arena, if that may be past its tensors."""
        return 0
