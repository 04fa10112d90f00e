"""What an engine makes of an integer graph.

Every engine supplies one function to `device/runtime.py`:

    _run(directory, first, last)
        Runs stages `first` to `last - 1`, each on the rows that `directory.py` asks for. Stage 0 converts the
        window to levels, and the layers follow. After them comes the answer, which it returns: the index of
        the highest score, or for a single score whether it is above 0. Machine code that is given a `Scaling`
        returns the value instead.

The weights come in blocks, so that each can go wherever there is room. The arena and the blocks start on
16-byte boundaries. A run overwrites the input's levels, and allocates nothing but that float.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from hil.engines.directory import Directory
from hil.errors import InputError
from hil.graph.cells import SIGMOID
from hil.graph.network import Node
from hil.passes.arena import MemoryPlan

Lowering = TypeVar("Lowering")
BYTEARRAY_TYPECODE = 1
"""MicroPython's, for a bytearray and any view of one."""


class Refusal(InputError):
    """An engine can't run this model. Another may."""


def lowering(table: Mapping[type, Lowering], node: Node, engine: str) -> Lowering:
    if type(node.op) not in table:
        raise Refusal(f"The {engine} engine has no kernel for {node.name} ({node.op.kind}).")
    return table[type(node.op)]


class Scaling(NamedTuple):
    """From a regression's one score to its value."""

    step: float
    relu: bool


class Block(NamedTuple):
    name: str
    data: bytes
    reads: float
    """About how often one inference reads each byte."""


def sigmoid_block(lookups: int) -> Block:
    return Block("the sigmoid's table", SIGMOID.tobytes(), lookups / len(SIGMOID))


class Weights:
    """Collects the blocks as an engine writes them."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []

    def add(self, name: str, data: bytes, reads: float) -> int:
        """Returns the block's index in the directory."""
        self.blocks.append(Block(name, bytes(data), reads))
        return len(self.blocks) - 1

    def shared(self, block: Block) -> int:
        """The same, for a block that several layers may ask for."""
        for index, known in enumerate(self.blocks):
            if known.data == block.data:
                self.blocks[index] = known._replace(reads=known.reads + block.reads)
                return index
        return self.add(*block)


@dataclass(frozen=True, eq=False)
class Kernels:
    """An engine's output."""

    source: str
    """MicroPython that defines `_run`."""
    blocks: list[Block]
    plan: MemoryPlan
    forms: dict[str, str]
    """A word or two on how each layer is computed."""
    cycles_per_mac: float
    """A rough ceiling on a board, from which deadlines follow."""
    efforts: list[float]
    """The engine's own guess at each layer's instructions."""
    granules: list[int]
    """For each stage, how many rows its kernel takes at a time; 0 if it can only take all."""
    skipping: frozenset[str] = frozenset()
    """The layers that take less time for inputs that are 0."""
    machine_code: dict[str, Callable[[list[str | int], Scaling | None], bytes]] = field(default_factory=dict)
    """From the compiled module's table of names: code for the body of the viper function of that name."""
    predicts: str = "_infer"
    """The function that takes a window and gives the answer, if the engine has a quicker one of its own."""

    @property
    def directory(self) -> Directory:
        return Directory(len(self.blocks), len(self.granules))

    @property
    def by_use(self) -> tuple[int, ...]:
        """The arena, numbered after the last block, and then the blocks from the most read to the least."""
        count = len(self.blocks)
        return count, *sorted(range(count), key=lambda index: -self.blocks[index].reads)
