"""Convolutions with the weights as data: each input that is not zero is added to a block of channels.

A table row holds one tap's weights for the block, each plus the row's largest magnitude so that it is
unsigned, and then that magnitude. The running sum of `input * magnitude` undoes the offset. It also bounds
every sum in the block, so it says when 16-bit lanes have to be emptied. With signed inputs the lanes start
half full, the offset is undone before they are parted, and the bound is a sum over the inputs' magnitudes.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np

from hil.engines.viper.site import Kernel, Site, Sweep, unsigned_weights
from hil.engines.viper.source import WORD_OFFSET, Source, plus, words
from hil.graph.ops.conv import IntConv
from hil.passes.arena import aligned

Lanes = Literal["one", "steps", "channels", "bytes"]
"""What a word holds: one sum, one channel at two steps, or two channels at one step. With `bytes` it is the
last, but a word of the table has the weights of two such sums."""

MAX_BLOCK: dict[Lanes, int] = {"one": 128, "steps": 64, "channels": 128, "bytes": 128}
"""A sum takes up to three locals, and on Xtensa the 257th stack slot silently aliases the first."""

_FORMS = {
    "one": "table",
    "steps": "table, 2 steps",
    "channels": "table, 2 channels",
    "bytes": "table, 4 channels",
}
_WEIGHTS_A_WORD = {"channels": 2, "bytes": 4}
_EVEN_BYTES = 0x00FF00FF


def tabled(site: Site[IntConv], lanes: Lanes, block: int) -> Kernel:
    code = site.start("ptr32" if lanes in _WEIGHTS_A_WORD else "ptr8")
    sweep = Sweep(code, site, 2 if lanes == "steps" else 1)
    writer = _BlockWriter(code, site, sweep, lanes, block)
    if lanes != "one":
        # The top bit of each half. As one literal it would be too large for viper.
        code.add("half = 0x20002000", "half <<= 2")
    with each_block(sweep, block, block_table_bytes(writer.taps, lanes, block)):
        writer.write()

    weights, bias = unsigned_weights(site)
    if writer.signed:
        bias = site.op.bias
    table = b"".join(writer.table(weights[each], bias[each]) for each in blocks(site, block))
    return Kernel(_FORMS[lanes], [code], table, skips_zeros=True)


def blocks(site: Site[IntConv], block: int) -> list[slice]:
    """The channels of each block. A group's last one steps back, so that it is as wide as the others."""
    outputs = site.target.channels // site.op.groups
    starts = (
        first + min(start, outputs - block)
        for first in range(0, site.target.channels, outputs)
        for start in range(0, outputs, block)
    )
    return [slice(start, start + block) for start in starts]


@contextmanager
def each_block(sweep: Sweep, block: int, table_bytes: int) -> Iterator[None]:
    """Visit every window with each of the `blocks`, with `p` at its table."""
    code, site, groups = sweep.code, sweep.site, sweep.site.op.groups
    inputs, outputs = site.source.channels // groups, site.target.channels // groups
    # A block visits every window before the next block starts, so that its table can stay in the cache.
    with code.loop("groups", groups, source=inputs, target=outputs):
        code.add("column = target")
        with code.loop("channels", outputs, block, column=site.output.item_bytes):
            with sweep.windows(target="column", width=block):
                code.point("table")
                yield
            code.advance("table", table_bytes)


def block_table_bytes(taps: int, lanes: Lanes, block: int) -> int:
    return 4 * block + aligned(taps * _row_bytes(lanes, block), 4)


def _row_bytes(lanes: Lanes, block: int) -> int:
    if lanes == "channels":
        return aligned(2 * block, 4) + 4
    return aligned(block + 1, 4) if lanes == "bytes" else block + 1


class _BlockWriter:
    """The code and the table for one block of output channels."""

    def __init__(self, code: Source, site: Site, sweep: Sweep, lanes: Lanes, block: int) -> None:
        self.code, self.site, self.sweep, self.lanes, self.block = code, site, sweep, lanes, block
        self.weights = unsigned_weights(site)[0]
        self.signed = bool(site.zero) and lanes != "one"
        self.taps = self.weights.shape[1]
        self.sums = range(-(-block // 2) if lanes in _WEIGHTS_A_WORD else block)
        self.row_bytes = _row_bytes(lanes, block)

    def table(self, weights: np.ndarray, bias: np.ndarray) -> bytes:
        magnitude = np.abs(weights).max(axis=0)
        item = "<u2" if self.lanes == "channels" else "u1"
        rows = np.zeros((self.taps, self.row_bytes), np.uint8).view(item)
        places = np.arange(self.block)
        if self.lanes == "bytes":
            # A sum's two channels lie in the even bytes of a word, or in the odd ones.
            places = places & -4 | places >> 1 & 1 | places << 1 & 2
        rows[:, places] = (weights + magnitude).T
        rows[:, -2 if self.lanes == "channels" else -1] = magnitude
        return words(bias) + rows.tobytes().ljust(aligned(rows.nbytes, 4), b"\0")

    def _factor(self, index: int) -> str:
        if self.lanes != "bytes":
            return f"p[{index}]"
        return (
            f"((p[{index // 2}] >> 8) & {_EVEN_BYTES})" if index % 2 else f"(p[{index // 2}] & {_EVEN_BYTES})"
        )

    def write(self) -> None:
        code, totals = self.code, self._totals()
        for channel, names in enumerate(totals):
            code.add(*(f"{name} = {code.at('ptr32', channel)}" for name, _ in names))
        code.add(*(f"{name} = {WORD_OFFSET}" for name in dict.fromkeys(excess for _, excess in totals[0])))
        code.advance("p", 4 * self.block)
        code.add(f"end = uint(p) + {self.taps * self.row_bytes}", "tap = x")
        if self._gap():
            code.add(f"run_end = tap + {self._run()}")

        if self.lanes == "one":
            self._add_taps(self.taps)
        else:
            level = np.abs(self.site.typical, dtype=float).mean()
            rounds = 1 + np.abs(self.weights[: self.block]).max(axis=0).sum() * level / 0x7000
            with code.block("while True:", rounds):
                code.add(
                    "bound = 0", *(f"sum{index} = {'half' if self.signed else 0}" for index in self.sums)
                )
                if self.signed:
                    code.add("offset = 0")
                self._add_taps(self.taps / rounds)
                self._empty_lanes()
                with code.block("if uint(p) == end:", 1 / rounds):
                    code.add("break")

        for channel, names in enumerate(totals):
            self.sweep.put(channel, [f"{name} - {excess}" for name, excess in names])

    def _totals(self) -> list[list[tuple[str, str]]]:
        """For each channel and lane, the local that holds its total and the one that holds the excess."""
        channels = range(self.block)
        if self.lanes == "steps":
            return [[(f"low{index}", "low_excess"), (f"high{index}", "high_excess")] for index in channels]
        if self.lanes != "one":
            return [[(f"{('low', 'high')[index % 2]}{index // 2}", "excess")] for index in channels]
        return [[(f"sum{index}", "excess")] for index in channels]

    def _run(self) -> int:
        return self.taps // self.site.sliding.size

    def _gap(self) -> int:
        """Bytes to skip after the taps of one sample."""
        return self.site.tap_step - self._run() if self.site.sliding.size > 1 else 0

    def _add_taps(self, expected: float) -> None:
        code = self.code
        magnitude = code.at("ptr8", self.row_bytes - 1) if self.lanes == "bytes" else f"p[{len(self.sums)}]"
        with code.block("while uint(p) ^ end:", expected):
            if self.lanes == "steps":
                code.add("a = tap", f"a = (ptr8(a)[{self.sweep.lane_gap}] * 65536) | ptr8(a)[0]")
            else:
                code.add("a = ptr8(tap)[0]")
            with code.block(f"if a ^ {self._in_lanes(128)}:" if self.signed else "if a:", self._busy_share()):
                if self.lanes == "one":
                    code.add(f"excess = {magnitude} * a + excess")
                else:
                    self._spend(magnitude)
                code.add(*(f"sum{index} = {self._factor(index)} * a + sum{index}" for index in self.sums))
            code.advance("p", self.row_bytes)
            code.add("tap += 1")
            if gap := self._gap():
                with code.block("if tap == run_end:", 1 / self._run()):
                    code.add(f"tap += {gap}", f"run_end = {plus('tap', self._run())}")

    def _busy_share(self) -> float:
        """How many of the taps are not skipped as zeros."""
        site = self.site
        busy = site.typical != 0
        if self.lanes == "steps":
            busy |= np.roll(busy, self.sweep.lane_gap // site.source.channels, axis=1)
        padded = site.source.length + site.sliding.padding
        return 1 if site.zero else busy.mean() * (1 + site.source.length / padded) / 2

    def _in_lanes(self, value: int) -> int:
        return value * 0x10001 if self.lanes == "steps" else value

    def _spend(self, magnitude: str) -> None:
        """Count this tap against the lanes' room. If there is none, leave it until they have been emptied."""
        code, one = self.code, self._in_lanes(1)
        # At least the magnitude of a level that is stored plus 128, and at most one more.
        level = f"(((((a >> 7) & {one}) + {self._in_lanes(127)}) ^ a) + {one})"
        product = f"{level} * {magnitude}" if self.signed else f"{magnitude} * a"
        code.add(f"next_bound = {product} + bound")
        with code.block("if next_bound & half:", 0):
            code.add("break")
        code.add("bound = next_bound")
        if self.signed:
            code.add(f"a = a - {self._in_lanes(128)}", f"offset = {magnitude} * a + offset")

    def _empty_lanes(self) -> None:
        code = self.code
        if self.signed and self.lanes != "steps":
            code.add("offset *= 65537")
        for index in self.sums:
            code.add(f"a = sum{index}" + " - offset" * self.signed, f"low{index} = (a & 65535) + low{index}")
            if self.lanes == "steps" or 2 * index + 1 < self.block:
                code.add(f"high{index} = int(uint(a) >> 16) + high{index}")
        start = "half" if self.lanes == "steps" else 32768
        code.add(f"a = {start if self.signed else 'bound'}")
        if self.lanes == "steps":
            code.add(
                "low_excess = (a & 65535) + low_excess", "high_excess = int(uint(a) >> 16) + high_excess"
            )
        else:
            code.add("excess += a")
