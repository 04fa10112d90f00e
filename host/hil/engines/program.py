"""What an engine makes of an integer graph, and the module that is built around it.

Every engine supplies two functions to `device/runtime.py`:

    _load(arena, directory, window, kind)
        Converts one window, samples interleaved, to levels in the arena's input tensor. `kind` is the code of
        the character `f` (float32), `h` (int16) or `b` (int8 that are levels already).
    _run(arena, directory, scores, first, last)
        Runs layers `first` to `last - 1`. The graph's last layer writes `scores`, an `array('i')`.

The weights come in blocks, so that each can go wherever there is room, and `directory` holds their 64-bit
addresses. The arena and the blocks start on 16-byte boundaries. A run overwrites the input, and neither
function allocates.
"""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from hil.device.layout import padded
from hil.engines.memory import MemoryPlan
from hil.quant.model import Model
from hil.xtensa.ram import Footprint

ESP32S3 = "xtensawin"
"""The ESP32-S3's architecture, as mpy-cross names it."""
DIRECTORY_ENTRY_BYTES = 8
ARENA = "the arena"


class Block(NamedTuple):
    name: str
    data: bytes
    reads: float
    """About how often one inference reads each byte."""


class Weights:
    """Collects the blocks as an engine writes them."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []

    def add(self, name: str, data: bytes, reads: float) -> int:
        """Returns the block's index in the directory."""
        self.blocks.append(Block(name, bytes(data), reads))
        return len(self.blocks) - 1


@dataclass(frozen=True, eq=False)
class Kernels:
    """An engine's output."""

    source: str
    """MicroPython that defines `_load` and `_run`."""
    blocks: list[Block]
    plan: MemoryPlan
    forms: dict[str, str]
    """A word or two on how each layer is computed."""
    cycles_per_mac: float
    """A rough ceiling on a board, from which deadlines follow."""
    effort: float
    """The engine's own guess at the time, to compare its variants by."""
    machine_code: dict[str, bytes] = field(default_factory=dict)
    """Code that replaces the body of the viper function of that name in `source`."""

    @property
    def buffers(self) -> list[tuple[str, int]]:
        """The name and size of each block, and then of the arena."""
        return [*((block.name, len(block.data)) for block in self.blocks), (ARENA, self.plan.size)]

    @property
    def by_use(self) -> tuple[int, ...]:
        """Indices into `buffers`: the arena, and then the blocks from the most read to the least."""
        count = len(self.blocks)
        return count, *sorted(range(count), key=lambda index: -self.blocks[index].reads)


@dataclass(frozen=True, eq=False)
class Program:
    """A model as one importable file."""

    model: Model
    engine: str
    arch: str | None
    """None for bytecode."""
    kernels: Kernels
    source: str
    mpy: bytes
    functions: dict[str, bytes]
    """The machine code of each top-level viper function in `mpy`, by name."""
    file: bytes
    """`mpy` and, after it, the data that the module reads from its own file. It ends with `FILE_MARK`."""

    @property
    def code_bytes(self) -> int:
        """Executable RAM."""
        return sum(map(len, self.functions.values()))

    @property
    def ram_bytes(self) -> int:
        """The weights, the arena and the scores."""
        return sum(size for _, size in self.kernels.buffers) + 4 * self.model.quantized.outputs

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.file).hexdigest()

    @property
    def footprint(self) -> Footprint:
        """What it takes to import the module and give it one window of floats."""
        return Footprint(
            functions=tuple(map(len, self.functions.values())),
            bytecode=len(self.mpy) - self.code_bytes,
            buffers=tuple(padded(size) for _, size in self.kernels.buffers),
            input_bytes=4 * self.model.quantized.input_shape.size,
        )

    @property
    def expected_seconds(self) -> float:
        """A rough ceiling for one inference on a board at 160 MHz."""
        graph = self.model.quantized
        work = graph.macs + 10 * sum(shape.size for shape in graph.shapes.values())
        return work * self.kernels.cycles_per_mac / 160e6


FILE_MARK = b"\0written by hil\0"
"""The last bytes of every module, by which the tool tells its own files from a user's."""
