"""`_load`: converts a raw window to levels, a channel at a time, with its constants in registers."""

from collections.abc import Callable

import numpy as np

from hil.engines.simd.entry import Entry, only_if, point_at_block, return_none
from hil.graph.ops.to_levels import FINE_BITS, FIXED_LIMIT, INPUT_SHIFT, ToLevels
from hil.passes.arena import Placement
from hil.xtensa.abi import small_int
from hil.xtensa.assembler import Assembler, Label, Line
from hil.xtensa.instruction_table import OPS

_TARGET, _TABLE, _SOURCE = 2, 3, 4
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
_RECORD_WORDS = 8
"""For each channel. Where any is relative, one more follows, which is its drift."""


def input_table(scale: ToLevels) -> bytes:
    """For each channel, four constants for both types, one for float32 and three for int16."""
    center, limit, multiplier, bits = (
        field.astype(np.int64) for field in (scale.center, scale.limit, scale.multiplier, scale.fraction_bits)
    )
    # The center is taken off after the multiplication. That may wrap, but the result fits and so is exact.
    offset = (1 << INPUT_SHIFT - 1) - center * multiplier
    # An int16 is clamped first, to where it saturates anyway, so that scaling it up can't overflow.
    up, down = np.clip(bits, 0, 23), np.clip(-bits, 0, 31)
    columns = center - limit, center + limit, multiplier, offset, 150 - bits, FIXED_LIMIT >> up, 1 << up, down
    return np.stack([*columns, scale.drift] if scale.relative else columns, axis=1).astype("<u4").tobytes()


def emit_load(scale: ToLevels, place: Placement, arena_bytes: int, directory_bytes: int, block: int) -> bytes:
    """That block of the weights holds `input_table`."""
    asm = Assembler(_SCRATCH, (_CHANNELS_LEFT,))
    entry = Entry(asm, arguments=4)
    entry.buffer(0, _TARGET, arena_bytes, 16, writable=True)
    entry.buffer(1, _TABLE, directory_bytes, 4, writable=False)
    point_at_block(asm, _TABLE, _TABLE, block)
    entry.argument(3, _KIND)
    asm.add(_TARGET, _TARGET, place.offset)

    writer = _Writer(asm, place, scale)
    kinds = {"f": writer.floats, "h": writer.halves, "b": writer.levels}
    starts = {kind: Label() for kind in kinds}
    for kind in kinds:
        size, channels = np.dtype(kind).itemsize, place.channels if kind == "b" else writer.channels
        asm.constant(_SCRATCH, small_int(ord(kind)))
        with only_if(asm, "beq", _KIND, _SCRATCH):
            entry.buffer(2, _SOURCE, size * place.length * channels, size, writable=False)
            asm("j", starts[kind])
    asm("j", entry.refuse)
    for kind, convert in kinds.items():
        asm.place(starts[kind])
        convert()
        return_none(asm)
    return asm.link()


class _Writer:
    def __init__(self, asm: Assembler, place: Placement, scale: ToLevels) -> None:
        self.asm, self.place, self.scale = asm, place, scale
        self.channels = len(scale.center)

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
            self._sweep("l8ui", self.place.channels, copy, lambda at: [("s8i", _VALUE, _TARGET, at)])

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

    def _round_and_store(self, offset: int) -> list[Line]:
        lines: list[Line] = [("add.n", _VALUE, _VALUE, _OFFSET)]
        level: list[Line] = [("srai", _VALUE, _VALUE, INPUT_SHIFT), ("s8i", _VALUE, _TARGET, offset)]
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
        together = _MOST_UNROLLED // (1 + self.scale.fine) if place.pitch * _MOST_UNROLLED <= 256 else 1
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

        with asm.repeat(passes):
            rows(together)
            asm.add(_SOURCE, _SOURCE, together * stride)
            asm.add(_TARGET, _TARGET, together * place.pitch)
        rows(rest)
        asm.add(_SOURCE, _SOURCE, size - passes * together * stride)
        asm.add(_TARGET, _TARGET, 1 - passes * together * place.pitch)
