"""A layer as viper kernels see it, and what they all share: padding, the sweep along time and the output.

The arena holds unsigned bytes, because viper loads no others: signed levels are stored plus 128, and
the int16 input of a front end plus 32768.
A kernel's body finds its inputs at the addresses `source`, `source1`, ..., its outputs at `target`,
`target1`, ..., and the rest at `stage`, `table`, `shared` and `clamp`. `padded` is where its input's padding
starts. It computes all its rows, unless it visits them with `Source.rows`.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from hil.engines.kernels import Block
from hil.engines.viper.source import Source, element, plus
from hil.graph.network import IntGraph, Node
from hil.graph.operators import IntOperator
from hil.graph.ops.conv import IntConv
from hil.graph.sliding import Sliding
from hil.graph.summing import Summing
from hil.graph.tensor import HIGHEST, INPUT, Shape, Tensor
from hil.passes.nesting import Views, find_views

Op = TypeVar("Op", bound=IntOperator, covariant=True)

MAX_FUNCTION_BYTES = 14_000
"""A function passes through the heap as it loads, and a larger one would make a busy heap grow into the RAM
that the code needs. As bytecode, which is shorter, it also stays within the 16 kB that a jump reaches."""

_CLAMP_REACH = 2048
_CALL_INSTRUCTIONS = 250


class Kernel(NamedTuple):
    """One way to compute a layer: the bodies of the functions that do it, in running order."""

    form: str
    parts: list[Source]
    table: bytes = b""
    stage_bytes: int = 0
    skips_zeros: bool = False
    shared: Block | None = None

    @property
    def code_bytes(self) -> int:
        return sum(part.code_bytes for part in self.parts)

    @property
    def rows_a_pass(self) -> int:
        return self.parts[0].rows_a_pass if self.parts else 0

    @property
    def largest_part(self) -> int:
        return max((part.code_bytes for part in self.parts), default=0)

    @property
    def executed(self) -> float:
        return sum(part.executed + _CALL_INSTRUCTIONS for part in self.parts)


@dataclass(frozen=True, eq=False)
class Site(Generic[Op]):
    graph: IntGraph
    node: Node[Op]
    typical: np.ndarray
    """Its first input's `(N, T, C)` levels on a few typical windows, to guess the forms' costs by."""

    @property
    def op(self) -> Op:
        return self.node.op

    @cached_property
    def inputs(self) -> list[Tensor]:
        return self.graph.sources(self.node)

    @cached_property
    def output(self) -> Tensor:
        """The first, as `source`, `target` and `zero` are of the first."""
        return self.graph.results(self.node)[0]

    @property
    def source(self) -> Shape:
        return self.inputs[0].shape

    @property
    def target(self) -> Shape:
        return self.output.shape

    @property
    def zero(self) -> int:
        """The byte that stands for level 0 in the input."""
        return -self.inputs[0].floor

    @property
    def sliding(self) -> Sliding:
        return self.op.along_time

    @property
    def pool(self) -> int:
        return self.op.pooled

    @property
    def passes(self) -> int:
        """How often it goes through its weights."""
        return self.source.length if self.op.remembers else self.target.length * self.pool

    @property
    def step(self) -> int:
        """Bytes from one window to the next."""
        return self.sliding.stride * self.source.channels * self.inputs[0].item_bytes

    @property
    def tap_step(self) -> int:
        """Bytes from one sample under the kernel to the next."""
        return self.sliding.dilation * self.source.channels

    def clamp_span(self) -> range | None:
        """The shifted sums that a look-up table has to cover to clamp this layer, if one can."""
        op = self.op
        if not (isinstance(op, Summing) and op.relu):
            return None
        low, high = op.sum_range(*self.inputs)
        span = range(int(low.min()) >> op.shift, (int(high.max()) >> op.shift) + 1)
        return span if span.start >= -_CLAMP_REACH and span.stop <= _CLAMP_REACH else None

    def start(self, pointer: str = "ptr8") -> Source:
        """A body that begins by filling the input's padding."""
        code, sliding, channels = Source(pointer), self.sliding, self.source.channels
        byte = self.op.padding_level + self.zero
        code.fill("padded", sliding.pad_left * channels, byte)
        end = (sliding.pad_left + self.source.length) * channels
        code.fill(plus("padded", end), sliding.pad_right * channels, byte)
        return code


def stored_zeros(graph: IntGraph) -> dict[str, int]:
    return {name: -tensor.floor for name, tensor in graph.tensors.items()}


def views(graph: IntGraph) -> Views:
    return find_views(graph, {}, stored_zeros(graph))


def sites(graph: IntGraph, probes: np.ndarray) -> list[Site]:
    tensors = graph.activations(probes, INPUT)
    return [Site(graph, node, tensors[node.inputs[0]]) for node in graph.layers]


def unsigned_weights(site: Site[IntConv]) -> tuple[np.ndarray, np.ndarray]:
    """A convolution's `(C_out, taps)` weights, and the bias that goes with inputs as they are stored."""
    weights = site.op.weight_rows().astype(np.int64)
    return weights, site.op.bias - site.zero * weights.sum(axis=1)


def tap_offsets(site: Site[IntConv]) -> list[int]:
    """Where the first group's taps lie in a window."""
    _, size, width = site.op.weight.shape
    return [sample * site.tap_step + channel for sample in range(size) for channel in range(width)]


class Sweep:
    """Visits every window, with its address in `x` and its output row's in `y`.

    With two lanes a pass also covers the window `lane_gap` bytes on: the next one of the same pool, or the
    matching one of the next pool.
    """

    def __init__(self, code: Source, site: Site, lanes: int = 1) -> None:
        self.code, self.site = code, site
        same_pool = lanes == 2 and (site.pool % 2 == 0 or site.target.length == 1)
        self.rows_a_pass, self.steps_a_pass = (1, 2) if same_pool else (lanes, 1)
        self.lane_gap = site.step * (1 if same_pool else site.pool)
        self._keeps_maximum = site.pool > self.steps_a_pass
        self._looks_up = site.clamp_span() is not None and not self._keeps_maximum

    @contextmanager
    def windows(self, source: str = "source", target: str = "target", width: int = 0) -> Iterator[None]:
        """`width` is how many channels the body writes, if not all."""
        code, site, channels = self.code, self.site, self.site.target.channels
        row = "row" if self._keeps_maximum else "x"
        code.add(f"{row} = {source}", f"y = {target}")
        steps = {row: site.step * site.pool, "y": channels}
        with code.rows(site.target.length, self.rows_a_pass, **steps):
            if self._keeps_maximum:
                for lane in range(self.rows_a_pass):
                    code.fill(plus("y", lane * channels), width or channels, 0)
                code.add("x = row")
            with code.loop("steps", site.pool, self.steps_a_pass, x=site.step):
                yield

    def some_channels(self, channels: range) -> AbstractContextManager[None]:
        """Visit every window with `y` at the first of these channels."""
        size = self.site.output.item_bytes
        return self.windows(target=plus("target", size * channels.start), width=len(channels))

    def put(self, channel: int, sums: list[str]) -> None:
        """Pool, shift, clamp and store one channel's sum in each lane. Overwrites `a`."""
        code = self.code
        if self.site.output.dtype == "int32" and len(sums) == 1:
            code.store("y", channel, sums[0], size=4)
            return
        if len(sums) == 2 and (self.steps_a_pass == 2 or not self._looks_up):
            code.add(f"other = {sums[1]}")
            sums = [sums[0], "other"]
        if self.steps_a_pass == 2:
            code.add(f"a = {sums[0]}")
            with code.block("if other > a:", 0.5):
                code.add("a = other")
            sums = ["a"]
        for lane, total in enumerate(sums):
            self._put_level(channel + lane * self.site.target.channels, total)

    def _put_level(self, index: int, total: str) -> None:
        code, op = self.code, self.site.op
        assert isinstance(op, Summing)
        shifted, top = f"({total}) >> {op.shift}", HIGHEST - op.floor
        if self._looks_up:
            code.store("y", index, f"ptr8(({shifted}) + clamp)[0]")
            return
        code.add(f"a = ({shifted}) + {-op.floor}" if op.floor else f"a = {shifted}")
        if self._keeps_maximum:
            with code.block(f"if a > {element('y', index)}:", min(0.5, 3 / self.site.pool)):
                with code.block(f"if a > {top}:", 0):
                    code.add(f"a = {top}")
                code.store("y", index, "a")
            return
        code.clamp(top, 0.5 if op.relu else 0)
        code.store("y", index, "a")
