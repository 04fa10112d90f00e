"""Convolutions with the weights as literals in the code: the fewest instructions, at 14 bytes a weight."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from hil.engines.viper.site import MAX_FUNCTION_BYTES, Kernel, Site, Sweep, tap_offsets, unsigned_weights
from hil.engines.viper.source import MAX_INDEX, Source, plus
from hil.graph.ops.conv import IntConv
from hil.graph.tensor import HIGHEST

MAX_STAGED_TAPS = 768
_LANE, _SIGNED_LANE = 0xFFFF, 0x7FFF
# A literal stays below 2**30, so it can move the upper lane by no more than this.
_UPPER_OFFSET = 0x3FFF
_LONGEST_EXPRESSION = 32
_MANY_CHUNKS = 4


def baked(site: Site[IntConv]) -> Kernel:
    """One multiply for each distinct weight of each output."""
    weights, bias = unsigned_weights(site)
    offsets = tap_offsets(site)

    def write(code: Source, channels: range) -> None:
        sweep = Sweep(code, site)
        with sweep.some_channels(channels):
            code.point("x")
            for channel in channels:
                first, row = _first_input(site, channel), weights[channel].tolist()
                _sum(code, {first + offset: w for offset, w in zip(offsets, row, strict=True)}, bias[channel])
                sweep.put(channel - channels.start, ["a"])

    return Kernel("baked", _in_parts(site, "ptr8", write))


def baked_pairs(site: Site[IntConv]) -> Kernel:
    """Two windows at once, in the 16-bit halves of a word, emptied before either can overflow."""
    weights, bias = unsigned_weights(site)
    offsets = tap_offsets(site)
    firsts = [_first_input(site, channel) for channel in range(len(weights))]
    chunks = [_chunks(row, HIGHEST + site.zero) for row in weights]

    def write(code: Source, channels: range) -> None:
        # Each group's taps are staged side by side.
        groups = dict.fromkeys(firsts[channel] for channel in channels)
        slots = {first: index * len(offsets) for index, first in enumerate(groups)}
        sweep = Sweep(code, site, lanes=2)
        with sweep.some_channels(channels):
            _stage(code, [first + offset for first in slots for offset in offsets], sweep.lane_gap)
            code.point("stage")
            for channel in channels:
                sums = _sum_pairs(code, chunks[channel], slots[firsts[channel]], bias[channel])
                sweep.put(channel - channels.start, sums)

    stage_bytes = 4 * len(set(firsts)) * len(offsets)
    return Kernel("baked, 2 steps", _in_parts(site, "ptr32", write), stage_bytes=stage_bytes)


def _in_parts(site: Site, pointer: str, write: Callable[[Source, range], None]) -> list[Source]:
    """Share the output channels evenly among as few functions as keep each one small."""
    outputs, count = site.target.channels, 1
    while True:
        parts = [site.start(pointer), *(Source(pointer) for _ in range(count - 1))]
        for index, code in enumerate(parts):
            write(code, range(index * outputs // count, (index + 1) * outputs // count))
        largest = max(code.code_bytes for code in parts)
        if largest <= MAX_FUNCTION_BYTES or count == outputs:
            return parts
        count = min(max(count + 1, -(-count * largest // MAX_FUNCTION_BYTES)), outputs)


def _sum_pairs(code: Source, chunks: "list[_Chunk]", first_slot: int, bias: int) -> list[str]:
    """Add up one channel's chunks, and give the expressions for its sums in the two windows.

    With many chunks it is shorter to add whole words to `low`, and take the upper halves off at the end.
    """
    low_bias = bias - sum(chunk.low_offset for chunk in chunks)
    high_bias = bias - sum(chunk.high_offset for chunk in chunks)
    whole = len(chunks) >= _MANY_CHUNKS
    low, high = plus("", low_bias), "" if whole else plus("", high_bias)
    for chunk in chunks:
        weights = {first_slot + tap: weight for tap, weight in chunk.weights.items()}
        _sum(code, weights, chunk.low_offset + (chunk.high_offset << 16))
        low, high = ("a" if whole else f"(a & {_LANE})") + low, "(a >> 16)" + high
        if chunk is not chunks[-1]:
            code.add(f"low = {low}", f"high = {high}")
            low, high = " + low", " + high"
    if not whole:
        return [low, high]
    code.add(f"high = {high}")
    return [f"high * -65536 + {low}", plus("high", high_bias)]


def _first_input(site: Site[IntConv], channel: int) -> int:
    groups = site.op.groups
    return channel // (site.target.channels // groups) * (site.source.channels // groups)


def _stage(code: Source, offsets: list[int], lane_gap: int) -> None:
    """Interleave the bytes of two windows as the halves of words."""
    run = (MAX_INDEX + 1) // 2
    for start in range(0, len(offsets), run):
        part = offsets[start : start + run]
        code.add(f"a = {plus('stage', 4 * start)}")
        for lane in range(2):
            code.point(plus("x", min(part) + lane * lane_gap))
            for index, offset in enumerate(part):
                code.store("a", 2 * index + lane, code.at("ptr8", offset - min(part)), size=2)


def _sum(code: Source, weights: dict[int, int], start: int) -> None:
    """Set `a` to `start` plus `p[index] * weight`. Inputs whose weights match in size share a multiply."""
    by_size = defaultdict(list)
    for index, weight in weights.items():
        if weight:
            by_size[abs(weight)].append(index)
    if not by_size:
        code.add(f"a = {start}")
    tail = plus("", start)
    for size, indices in by_size.items():
        for at in range(0, len(indices), _LONGEST_EXPRESSION):
            first, *others = sorted(indices[at : at + _LONGEST_EXPRESSION], key=lambda index: -weights[index])
            terms = "".join(f" {'+' if weights[i] == weights[first] else '-'} p[{i}]" for i in others)
            factor = "" if weights[first] == size == 1 else f" * {weights[first]}"
            code.add(f"a = (p[{first}]{terms}){factor}{tail}")
            tail = " + a"


@dataclass
class _Chunk:
    """Weights whose sum spans at most 16 bits, whatever the inputs: from `-down` to `up`."""

    weights: dict[int, int] = field(default_factory=dict)
    up: int = 0
    down: int = 0

    def take(self, index: int, weight: int, top: int) -> bool:
        up, down = self.up + max(weight, 0) * top, self.down - min(weight, 0) * top
        if up + down > _LANE or max(up, down) > _SIGNED_LANE + _UPPER_OFFSET:
            return False
        self.weights[index], self.up, self.down = weight, up, down
        return True

    @property
    def low_offset(self) -> int:
        """Keeps the lower half from borrowing from the upper."""
        return self.down

    @property
    def high_offset(self) -> int:
        """Keeps the upper half a signed 16-bit number."""
        return max(self.down - _SIGNED_LANE - 1, 0) - max(self.up - _SIGNED_LANE, 0)


def _chunks(row: np.ndarray, top: int) -> list[_Chunk]:
    """Pack the largest weights first, so that those of one size tend to land together."""
    chunks = [_Chunk()]
    for index in np.argsort(-np.abs(row), kind="stable").tolist():
        if not any(chunk.take(index, int(row[index]), top) for chunk in chunks):
            chunks.append(_Chunk())
            chunks[-1].take(index, int(row[index]), top)
    return chunks
