"""The first stage: converts a raw window to levels.

Where the vector unit can't, the CPU does, a channel at a time, with its constants in registers.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from hil.engines.directory import Directory, Note
from hil.engines.simd import lane_loop
from hil.engines.simd.entry import load_word, only_if
from hil.engines.simd.input_vectors import from_floats, from_halves
from hil.engines.simd.registers import (
    ARENA,
    DIRECTORY,
    DIRECTORY_SLOT,
    FIRST_ROW_SLOT,
    PASSES_SLOT,
    ROWS_SLOT,
)
from hil.engines.simd.run_code import Body
from hil.engines.simd.sums import LANES
from hil.graph.ops.to_levels import FINE_BITS, FIXED_LIMIT, INPUT_SHIFT, ToLevels
from hil.passes.arena import Placement
from hil.program import DIRECTORY_ENTRY_BYTES
from hil.xtensa.assembler import Assembler, Label, Line
from hil.xtensa.instruction_table import OPS
from hil.xtensa.isa import STACK_POINTER

_TARGET, _TABLE, _SOURCE = lane_loop.TARGET, lane_loop.TABLE, lane_loop.SOURCE
_KIND = 6
_LOWEST, _HIGHEST, _MULTIPLIER, _OFFSET = 5, 6, 7, 9
_FIRST, _SECOND, _THIRD = 10, 11, 12
"""Constants that depend on the window's type."""
_SCRATCH, _VALUE, _RAW = 8, 13, 14
_CHANNELS_LEFT = 15
_MOST_UNROLLED = 4
"""As many conversions as a zero-overhead loop has room for."""
_CLAMP_AND_SCALE: list[Line] = [
    ("max", _VALUE, _VALUE, _LOWEST),
    ("min", _VALUE, _VALUE, _HIGHEST),
    ("mull", _VALUE, _VALUE, _MULTIPLIER),
]
_SOURCE_SLOT, _TARGET_SLOT = 16, 20
_RECORD_WORDS = 8
"""For each channel. Where any is relative, one more follows, which is its drift."""


def _table(scale: ToLevels) -> bytes:
    """For each channel, four constants for both types, one for float32 and three for int16."""
    center, limit, multiplier, bits = (
        field.astype(np.int64) for field in (scale.center, scale.limit, scale.multiplier, scale.fraction_bits)
    )
    # The center is taken off after the multiplication. That may wrap, but the result fits and so is exact.
    offset = (1 << scale.shift >> 1) - center * multiplier
    # An int16 is clamped first, to where it saturates anyway, so that scaling it up can't overflow.
    up, down = np.clip(bits, 0, 23), np.clip(-bits, 0, 31)
    columns = center - limit, center + limit, multiplier, offset, 150 - bits, FIXED_LIMIT >> up, 1 << up, down
    return np.stack([*columns, scale.drift] if scale.relative else columns, axis=1).astype("<u4").tobytes()


class Conversion:
    """`table` is its block of the weights, and `rows_a_pass` how many rows it takes at a time."""

    def __init__(self, scale: ToLevels, place: Placement, *, on_vectors: bool) -> None:
        self._place, self._asm = place, Assembler(_SCRATCH, (_CHANNELS_LEFT,))
        asm, writer = self._asm, _Writer(self._asm, place, scale)
        self.table, self.rows_a_pass = _table(scale), writer.together
        kinds: dict[str, Callable[[], None]] = {"h": writer.halves, "f": writer.floats}
        if on_vectors:
            self.table, self.rows_a_pass = b"", LANES // math.gcd(LANES, place.channels)
            kinds["h"] = partial(self._vectors, from_halves, scale, 2)
            kinds["f"] = partial(self._vectors, from_floats, scale, 4)
        self._ranged = place.length > self.rows_a_pass
        if self._ranged:
            asm("l32i", _VALUE, STACK_POINTER, FIRST_ROW_SLOT)
            asm.constant(_SCRATCH, place.pitch)
            asm("mull", _VALUE, _VALUE, _SCRATCH)
            asm("l32i", _RAW, STACK_POINTER, ROWS_SLOT)
            asm("add.n", _TARGET, _TARGET, _VALUE)
        else:
            asm.constant(_RAW, place.length)
        done = Label()
        for kind, convert in (kinds | {"b": writer.levels}).items():
            asm("addi", _SCRATCH, _KIND, -ord(kind))
            with only_if(asm, "beqz", _SCRATCH):
                if kind == "b" or not on_vectors:
                    asm("srai", _RAW, _RAW, writer.together.bit_length() - 1)
                    asm("s32i", _RAW, STACK_POINTER, PASSES_SLOT)
                convert()
                asm("j", done)
        asm.place(done)

    def body(self, directory: Directory, block: int) -> Body:
        asm = Assembler(_SCRATCH, ())
        load_word(asm, _SOURCE, DIRECTORY, directory.notes + 4 * Note.WINDOW)
        load_word(asm, _KIND, DIRECTORY, directory.notes + 4 * Note.KIND)
        load_word(asm, _TABLE, DIRECTORY, DIRECTORY_ENTRY_BYTES * block)
        asm.add(_TARGET, ARENA, self._place.offset)
        asm.items += self._asm.lowered()
        asm("l32i", DIRECTORY, STACK_POINTER, DIRECTORY_SLOT)
        load_word(asm, ARENA, DIRECTORY, directory.arena)
        return Body(asm.items, self._place if self._ranged else None)

    def _vectors(self, loop: Callable[[Assembler, ToLevels, int], bytes], scale: ToLevels, size: int) -> None:
        """Of as many rows as `_RAW` says, whose values have `size` bytes."""
        asm, place = self._asm, self._place
        asm.constant(_SCRATCH, place.channels)
        asm("mull", _RAW, _RAW, _SCRATCH)
        asm.add(_TABLE, _TABLE, len(self.table))
        asm("addi", _RAW, _RAW, -1)
        asm(f"addx{size}", lane_loop.LAST_BYTE, _RAW, _SOURCE)
        asm("srai", _RAW, _RAW, LANES.bit_length() - 1)
        asm("s32i", _RAW, STACK_POINTER, PASSES_SLOT)
        self.table += loop(asm, scale, place.length * place.channels)


class _Writer:
    def __init__(self, asm: Assembler, place: Placement, scale: ToLevels) -> None:
        self.asm, self.place, self.scale = asm, place, scale
        self.channels = len(scale.center)
        self.together = _MOST_UNROLLED // (1 + scale.fine) if place.pitch * _MOST_UNROLLED <= 256 else 1
        self.ranged = place.length > self.together

    def floats(self) -> None:
        exponent, high_bits, longest, shift = _FIRST, _SECOND, _THIRD, _SCRATCH
        to_fixed: list[Line] = [
            ("extui", shift, _RAW, 23, 8),
            ("sub", shift, exponent, shift),
            # Only the low five bits of a shift count, and those of `high_bits` are 0.
            ("movltz", shift, high_bits, shift),
            ("min", shift, shift, longest),
            ("ssr", shift),
            # Setting the high bits gives fraction - 2**23. Taking that from -2**24 gives minus the mantissa.
            ("or", _VALUE, _RAW, high_bits),
            ("subx2", _SCRATCH, high_bits, _VALUE),
            ("neg", _VALUE, _SCRATCH),
            ("movltz", _VALUE, _SCRATCH, _RAW),
            ("sra", _VALUE, _VALUE),
        ]
        self.asm.constant(high_bits, -FIXED_LIMIT)
        self.asm.constant(longest, 31)
        with self.asm.repeat(self.channels):
            self._constants({exponent: 4})
            self._convert("l32i", to_fixed)

    def halves(self) -> None:
        most, least, factor = _FIRST, _SECOND, _THIRD
        to_fixed: list[Line] = [
            ("max", _VALUE, _RAW, least),
            ("min", _VALUE, _VALUE, most),
            ("mull", _VALUE, _VALUE, factor),
            ("sra", _VALUE, _VALUE),
        ]
        with self.asm.repeat(self.channels):
            self._constants({_RAW: 7, most: 5, factor: 6})
            self.asm("neg", least, most)
            self.asm("ssr", _RAW)
            self._convert("l16si", to_fixed)

    def levels(self) -> None:
        with self.asm.repeat(self.place.channels):
            copy: list[Line] = [("mov.n", _VALUE, _RAW)]
            load = "l16ui" if self.scale.wide else "l8ui"
            self._sweep(load, self.place.channels, copy, lambda at: [self._store(at)])

    def _constants(self, own: dict[int, int]) -> None:
        for register, word in ({_LOWEST: 0, _HIGHEST: 1, _MULTIPLIER: 2, _OFFSET: 3} | own).items():
            self.asm("l32i", register, _TABLE, 4 * word)

    def _convert(self, load: str, to_fixed: list[Line]) -> None:
        """One channel. `to_fixed` makes `_VALUE` of `_RAW`."""
        asm = self.asm
        if self.scale.relative:
            asm.items += [
                (load, _RAW, _SOURCE, 0),
                *to_fixed,
                ("l32i", _RAW, _TABLE, 4 * _RECORD_WORDS),
                ("min", _VALUE, _VALUE, _RAW),
                ("neg", _RAW, _RAW),
                ("max", _VALUE, _VALUE, _RAW),
                ("add.n", _LOWEST, _LOWEST, _VALUE),
                ("add.n", _HIGHEST, _HIGHEST, _VALUE),
                ("mull", _VALUE, _VALUE, _MULTIPLIER),
                ("sub", _OFFSET, _OFFSET, _VALUE),
            ]
        asm.add(_TABLE, _TABLE, 4 * (_RECORD_WORDS + bool(self.scale.relative)))
        self._sweep(load, self.channels, to_fixed + _CLAMP_AND_SCALE, self._round_and_store)

    def _store(self, offset: int) -> Line:
        return "s16i" if self.scale.wide else "s8i", _VALUE, _TARGET, offset

    def _round_and_store(self, offset: int) -> list[Line]:
        lines: list[Line] = [("add.n", _VALUE, _VALUE, _OFFSET)]
        level: list[Line] = [("srai", _VALUE, _VALUE, self.scale.shift), self._store(offset)]
        if not self.scale.fine:
            return lines + level
        return [
            *lines,
            ("extui", _SCRATCH, _VALUE, INPUT_SHIFT - FINE_BITS, FINE_BITS),
            *level,
            ("addi", _VALUE, _SCRATCH, -(1 << FINE_BITS - 1)),
            *self.asm.addition(_SCRATCH, _TARGET, self.channels),
            ("s8i", _VALUE, _SCRATCH, offset),
        ]

    def _sweep(
        self, load: str, channels: int, start: list[Line], finish: Callable[[int], list[Line]]
    ) -> None:
        """Convert one channel, and move to the next. `finish` stores `_VALUE` at an offset."""
        asm, place = self.asm, self.place
        size = OPS[load].operands["i"].values[1]
        stride = size * channels
        together = self.together
        passes, rest = divmod(place.length, together)

        def rows(count: int) -> None:
            # The next row's load goes where the CPU would otherwise wait for the product.
            for row in range(count + 1):
                if row:
                    asm.items += start
                if row < count:
                    asm(load, _RAW, _SOURCE, row * stride)
                if row:
                    asm.items += finish((row - 1) * place.pitch)

        pointers = (_SOURCE, _SOURCE_SLOT, size), (_TARGET, _TARGET_SLOT, place.item_bytes)
        for pointer, slot, _ in pointers:
            asm("s32i", pointer, STACK_POINTER, slot)
        with asm.repeat(passes, PASSES_SLOT if self.ranged else None):
            rows(together)
            asm.add(_SOURCE, _SOURCE, together * stride)
            asm.add(_TARGET, _TARGET, together * place.pitch)
        rows(rest)
        for pointer, slot, _ in pointers:
            asm("l32i", pointer, STACK_POINTER, slot)
        for pointer, _, onward in pointers:
            asm.add(pointer, pointer, onward)
