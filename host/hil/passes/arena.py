"""Plans where each tensor lives in the one arena that an inference works in."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from hil.graph.network import IntGraph
from hil.passes.nesting import View

ALIGNMENT = 16


def aligned(size: int, alignment: int = ALIGNMENT) -> int:
    return -(-size // alignment) * alignment


@dataclass(frozen=True)
class Placement:
    """A tensor in the arena: `length` rows of `channels` levels, `pitch` bytes apart, the first at `offset`.

    There is room for `before` and `after` rows of padding, which the layer that reads them fills.
    Level 0 is stored as `zero`, and the other levels count on from it, wrapping round.
    """

    offset: int
    length: int
    channels: int
    pitch: int
    before: int = 0
    after: int = 0
    zero: int = 0
    item_bytes: int = 1

    @property
    def size(self) -> int:
        """Bytes from the first row to the end of the last."""
        return self.length * self.pitch

    def row(self, step: int) -> int:
        """The offset of a row; negative steps are in the padding."""
        return self.offset + step * self.pitch

    def levels(self, stored: bytes) -> np.ndarray:
        """Decode the `size` bytes at `offset` to `(length, channels)` levels."""
        rows = np.frombuffer(stored, f"<u{self.item_bytes}").reshape(self.length, -1)[:, : self.channels]
        return (rows - self.zero).view(f"<i{self.item_bytes}")


@dataclass(frozen=True)
class MemoryPlan:
    """For the activations. The caller holds the raw input and the scores."""

    size: int
    tensors: dict[str, Placement]
    scratch: dict[str, int]
    """The offset of each layer's working space."""


def plan_memory(
    graph: IntGraph,
    *,
    pitches: Mapping[str, int] | None = None,
    zeros: Mapping[str, int] | None = None,
    scratch: Mapping[str, int] | None = None,
    homes: Mapping[str, View] | None = None,
) -> MemoryPlan:
    """Give buffers that are never needed together the same bytes.

    `pitches` and `zeros` are by tensor and `scratch` sizes by layer. Every scratch space is aligned, and so
    is the first row of every tensor that has no home in another.
    """
    tensors: dict[str, Placement] = {}
    blocks: dict[tuple[str, str], tuple[int, range]] = {}
    born = {name: step for step, node in enumerate(graph.nodes, -1) for name in node.outputs}
    for name, tensor in graph.tensors.items():
        if tensor.role != "activation":
            continue
        readers = {step: node.op.along_time for step, node in enumerate(graph.layers) if name in node.inputs}
        length, channels = tensor.shape
        pitch = max((pitches or {}).get(name, 0), channels * tensor.item_bytes)
        before = max((sliding.pad_left for sliding in readers.values()), default=0)
        after = max((sliding.pad_right for sliding in readers.values()), default=0)
        lead = aligned(before * pitch)
        zero = (zeros or {}).get(name, 0)
        tensors[name] = Placement(lead, length, channels, pitch, before, after, zero, tensor.item_bytes)
        # What no layer reads is there for the caller.
        life = range(born[name], max(readers, default=len(graph.layers)) + 1)
        blocks["tensor", name] = lead + (length + after) * pitch, life
    outermost = {name: _outermost(name, homes or {}) for name in tensors}
    for name, (whole, _) in outermost.items():
        if name != whole:
            (_, its), (size, life) = blocks.pop(("tensor", name)), blocks["tensor", whole]
            blocks["tensor", whole] = size, range(min(life.start, its.start), max(life.stop, its.stop))
    for step, layer in enumerate(graph.layers):
        blocks["scratch", layer.name] = (scratch or {}).get(layer.name, 0), range(step, step + 1)

    starts, size = _pack(blocks)
    return MemoryPlan(
        size,
        {
            name: replace(tensors[name], offset=starts["tensor", whole] + tensors[whole].offset + offset)
            for name, (whole, offset) in outermost.items()
        },
        {layer.name: starts["scratch", layer.name] for layer in graph.layers},
    )


def _outermost(name: str, homes: Mapping[str, View]) -> View:
    offset = 0
    while name in homes:
        name, offset = homes[name].whole, offset + homes[name].offset
    return View(name, offset)


def _pack(blocks: dict[tuple[str, str], tuple[int, range]]) -> tuple[dict[tuple[str, str], int], int]:
    """Place (size, lifetime) blocks, largest first, each at the lowest offset that is free for its life."""
    placed: list[tuple[int, int, range]] = []
    starts = {}
    for key, (size, life) in sorted(blocks.items(), key=lambda item: -item[1][0]):
        start = 0
        for low, high, other in sorted(placed, key=lambda block: block[0]):
            if life.start < other.stop and other.start < life.stop and start + size > low:
                start = max(start, high)
        starts[key] = start
        placed.append((start, aligned(start + size), life))
    return starts, max(high for _, high, _ in placed)
