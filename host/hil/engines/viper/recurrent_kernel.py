"""An LSTM or a GRU. In each step the input and the state are added to the sums, and then the cells run.

A table row holds one level's weights for a block of sums, two to a word, and then the largest magnitude
among its weights, with either sign. The running sum of `abs(level) * magnitude` bounds every 16-bit half, so
it says when they have to be emptied. They start half full, which leaves an excess in the sums.

The stage has five planes of words: one for each sum of a unit, and one for its memory.
"""

import math
from collections.abc import Iterator

import numpy as np

from hil.engines.kernels import sigmoid_block
from hil.engines.viper.site import Kernel, Site
from hil.engines.viper.source import WORD_OFFSET, Source, element, plus, words
from hil.graph.cells import GATE_BITS, GATE_HALF, MIDDLE, SIGMOID, STATE_BITS, SUMS, TANH_BITS
from hil.graph.ops.recurrent import IntRecurrent
from hil.graph.tensor import HIGHEST, LOWEST
from hil.passes.arena import aligned

_MOST_WORDS = 64, 16
"""In a block. With more, the index of a half would pass `MAX_INDEX`."""
_HALF = 1 << 15
_TYPICAL_STATE_LEVEL = 30


def recurrent(site: Site[IntRecurrent]) -> Iterator[Kernel]:
    return (_Writer(site, most_words).kernel() for most_words in _MOST_WORDS)


class _Writer:
    def __init__(self, site: Site[IntRecurrent], most_words: int) -> None:
        self.site, self.op, self.code = site, site.op, Source("ptr32")
        self.gates = len(self.op.input_weight) // self.op.units
        self.blocks = -(-self.gates * aligned(self.op.units, 2) // (2 * most_words))
        self.plane = aligned(self.op.units, 2 * self.blocks // math.gcd(self.gates, self.blocks))
        self.words = self.gates * self.plane // (2 * self.blocks)
        self.memory = self._word(SUMS)

    def kernel(self) -> Kernel:
        site, op, code, units = self.site, self.op, self.code, self.op.units
        length, channels = site.source
        direction = -1 if op.reverse else 1
        constants = np.vstack([op.bias.reshape(SUMS, -1), op.multiplier.reshape(SUMS, -1) - WORD_OFFSET]).T
        # The top bit of each half. As one literal it would be too large for viper.
        code.add("half = 0x20002000", "half <<= 2", f"weights = table + {4 * constants.size}")
        if op.reverse:
            code.advance("source", (length - 1) * channels)
            code.advance("target", (site.target.length - 1) * units)
        self._start()
        with code.loop(
            "steps", length, source=direction * channels, target=direction * units * op.every_step
        ):
            self._products()
            self._cells()
            code.add("state = target")
        table = words(constants) + self._rows(op.input_weight) + self._rows(op.state_weight)
        shared = sigmoid_block(SUMS * units * length)
        return Kernel(
            "table, by step", [code], table, 4 * (SUMS + 1) * self.plane, skips_zeros=True, shared=shared
        )

    def _rows(self, weights: np.ndarray) -> bytes:
        by_gate = weights.astype(np.int64).reshape(self.gates, self.op.units, -1)
        planes = np.pad(by_gate, ((0, 0), (0, self.plane - self.op.units), (0, 0)))
        rows = planes.reshape(self.blocks, 2 * self.words, -1).swapaxes(1, 2)
        # With the same magnitudes, all blocks get the same excess.
        magnitude = np.tile(np.abs(rows).max(axis=(0, 2)), (self.blocks, 1))
        return (
            np.dstack([rows[..., ::2] + (rows[..., 1::2] << 16), magnitude, -magnitude])
            .astype("<i4")
            .tobytes()
        )

    def _word(self, plane: int) -> str:
        return element("uint(p)", plane * self.plane, size=4)

    def _start(self) -> None:
        """The first row of the output stands in for the state before it."""
        code, units = self.code, self.op.units
        code.add("state = target")
        code.fill("state", units, -LOWEST)
        code.point("stage")
        code.add("a = table")
        with code.loop("units", units, p=4, a=8 * SUMS):
            code.add(*(f"{self._word(index)} = ptr32(a)[{index}]" for index in range(SUMS)))
            code.add(f"{self.memory} = {WORD_OFFSET}")

    def _products(self) -> None:
        """One piece of code serves the input and then the state."""
        site, op, code = self.site, self.op, self.code
        channels, row_bytes = site.source.channels, 4 * self.words + 8
        taps = (channels + op.units) / 2
        busy = (np.mean(site.typical != 0) * channels + op.units) / 2 / taps
        load = (np.abs(site.typical, dtype=float).mean() * channels + _TYPICAL_STATE_LEVEL * op.units) / 2
        rounds = 1 + load * HIGHEST // _HALF
        code.add(
            "row = weights", "levels = source", f"block_bytes = {channels * row_bytes}", f"zero = {site.zero}"
        )
        code.add("sums = stage", "state_excess = 0")
        with code.loop("sides", 2):
            code.add("input_excess = state_excess")
            with code.loop("blocks", self.blocks, sums=8 * self.words):
                code.add("tap = levels", "end = row + block_bytes", f"state_excess = {WORD_OFFSET}")
                with code.block("while row ^ end:", rounds):
                    code.add("a = half", *(f"sum{index} = a" for index in range(self.words)), "bound = 0")
                    code.point("row")
                    with code.block("while int(uint(p)) ^ end:", taps / rounds):
                        code.add("a = zero", "a = ptr8(tap)[0] - a")
                        with code.block("if a:", busy):
                            self._add_level()
                        code.advance("p", row_bytes)
                        code.add("tap += 1")
                    code.add("row = int(uint(p))", f"state_excess += {_HALF}")
                    self._empty_halves()
            code.add("levels = state", f"block_bytes = {op.units * row_bytes}", f"zero = {-LOWEST}")
            code.add(f"sums = {plus('stage', 4 * (SUMS - self.gates) * self.plane)}")
        code.add(f"excess = input_excess + state_excess - {WORD_OFFSET}")

    def _add_level(self) -> None:
        """A 64-bit machine loads a negative word as a large one, which only spoils the bits above 32."""
        code = self.code
        for header, index in ("if a < 0:", self.words + 1), ("else:", self.words):
            with code.block(header, 0.5):
                code.add(f"bound = p[{index}] * a + bound")
        with code.block(f"if bound & {_HALF}:", 0):
            code.add("break")
        code.add(*(f"sum{index} = p[{index}] * a + sum{index}" for index in range(self.words)))

    def _empty_halves(self) -> None:
        """It is quicker to store a word and load its halves than to shift and mask it."""
        self.code.point("sums")
        for index in range(self.words):
            low, high = f"p[{2 * index}]", f"p[{2 * index + 1}]"
            self.code.add(
                f"a = {low}",
                f"{low} = sum{index}",
                f"{high} = ptr16(p)[{4 * index + 1}] + {high}",
                f"{low} = ptr16(p)[{4 * index}] + a",
            )

    def _cells(self) -> None:
        op, code = self.op, self.code
        code.point("stage")
        code.add("constants = table", "y = target")
        with code.loop("units", op.units, p=4, constants=8 * SUMS, y=1):
            _CELLS[op.cell](self)
            offset = (1 << op.level_shift >> 1) - (LOWEST << op.level_shift)
            code.add(f"a = (a + {offset}) >> {op.level_shift}")
            code.clamp(HIGHEST - LOWEST, 0)
            code.store("y", 0, "a")

    def scaled(self, index: int) -> str:
        """Take a sum, and leave its bias in its place for the next step."""
        excess = (
            "input_excess"
            if index < SUMS - self.gates
            else "excess"
            if index < self.gates
            else "state_excess"
        )
        place = self._word(index)
        self.code.add(f"a = {excess}", f"a = {place} - a", f"{place} = ptr32(constants)[{index}]")
        return f"ptr32(constants)[{SUMS + index}] * a"

    def sigmoid(self, value: str, shift: int) -> str:
        self.code.add(f"a = (({value}) >> {shift}) + {MIDDLE}")
        self.code.clamp(len(SIGMOID) - 1, 0)
        return "ptr16(a + a + shared)[0]"

    def gate(self, name: str, index: int) -> None:
        self.code.add(f"{name} = {self.sigmoid(self.scaled(index), self.op.shift)}")


def _lstm(writer: _Writer) -> None:
    code = writer.code
    for index, name in enumerate("ifgo"):
        writer.gate(f"{name}_gate", index)
    # The memory times the gate has over 32 bits, so it is taken in two parts.
    code.add(
        f"added = (g_gate - {GATE_HALF}) * i_gate + {GATE_HALF}",
        f"a = {writer.memory} - {WORD_OFFSET}",
        f"added = ((a & {(1 << GATE_BITS) - 1}) * f_gate + added) >> {GATE_BITS}",
        f"a = (a >> {GATE_BITS}) * f_gate + added",
        f"{writer.memory} = a + {WORD_OFFSET}",
    )
    squashed = writer.sigmoid(f"a + {1 << STATE_BITS - TANH_BITS - 1}", STATE_BITS - TANH_BITS)
    code.add(f"a = (({squashed} - {GATE_HALF}) * o_gate) >> {GATE_BITS}")


def _gru(writer: _Writer) -> None:
    code, shift = writer.code, writer.op.shift
    writer.gate("r_gate", 1)
    writer.gate("z_gate", 2)
    reset = f"(({writer.scaled(3)}) >> {shift}) * r_gate"
    code.add(f"fed_back = ({reset}) >> {GATE_BITS - shift}" if shift < GATE_BITS else f"fed_back = {reset}")
    code.add(f"a = {writer.sigmoid(f'{writer.scaled(0)} + fed_back', shift)} - {GATE_HALF}")
    code.add(f"a = ((({writer.memory} - {WORD_OFFSET} - a) * z_gate + {GATE_HALF}) >> {GATE_BITS}) + a")
    code.add(f"{writer.memory} = a + {WORD_OFFSET}")


_CELLS = {"lstm": _lstm, "gru": _gru}
"""Each leaves the output in `a`."""
