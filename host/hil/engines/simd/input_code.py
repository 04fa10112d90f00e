"""`_load`: converts a raw window to levels, a channel at a time, with its constants in registers."""

import numpy as np

from hil.engines.simd.entry import Entry, only_if, point_at_block, return_none
from hil.graph.ops.to_levels import INPUT_SHIFT, ToLevels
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
_RECORD_WORDS = 8
_MOST_UNROLLED = 4
"""As many conversions as a zero-overhead loop has room for."""
_SATURATED = 1 << 23
_CLAMP_AND_SCALE: list[Line] = [
    ("sra", _VALUE, _VALUE),
    ("max", _VALUE, _VALUE, _LOWEST),
    ("min", _VALUE, _VALUE, _HIGHEST),
    ("mull", _VALUE, _VALUE, _MULTIPLIER),
]
_ROUND: list[Line] = [("add.n", _VALUE, _VALUE, _OFFSET), ("srai", _VALUE, _VALUE, INPUT_SHIFT)]


def input_table(scale: ToLevels) -> bytes:
    """For each channel, four constants for both types, one for float32 and three for int16."""
    center, limit, multiplier, bits = (
        field.astype(np.int64) for field in (scale.center, scale.limit, scale.multiplier, scale.fraction_bits)
    )
    # The center is taken off after the multiplication. That may wrap, but the result fits and so is exact.
    offset = (1 << INPUT_SHIFT - 1) - center * multiplier
    # An int16 is clamped first, to where it saturates anyway, so that scaling it up can't overflow.
    up, down = np.clip(bits, 0, 23), np.clip(-bits, 0, 31)
    columns = center - limit, center + limit, multiplier, offset, 150 - bits, _SATURATED >> up, 1 << up, down
    return np.stack(columns, axis=1).astype("<u4").tobytes()


def emit_load(place: Placement, arena_bytes: int, directory_bytes: int, block: int) -> bytes:
    """That block of the weights holds `input_table`."""
    asm = Assembler(_SCRATCH, (_CHANNELS_LEFT,))
    entry = Entry(asm, arguments=4)
    entry.buffer(0, _TARGET, arena_bytes, 16, writable=True)
    entry.buffer(1, _TABLE, directory_bytes, 4, writable=False)
    point_at_block(asm, _TABLE, _TABLE, block)
    entry.argument(3, _KIND)
    asm.add(_TARGET, _TARGET, place.offset)

    kinds = {"f": _floats, "h": _halves, "b": _levels}
    starts = {kind: Label() for kind in kinds}
    for kind in kinds:
        size = np.dtype(kind).itemsize
        asm.constant(_SCRATCH, small_int(ord(kind)))
        with only_if(asm, "beq", _KIND, _SCRATCH):
            entry.buffer(2, _SOURCE, size * place.length * place.channels, size, writable=False)
            asm("j", starts[kind])
    asm("j", entry.refuse)
    for kind, convert in kinds.items():
        asm.place(starts[kind])
        convert(asm, place)
        return_none(asm)
    return asm.link()


def _sweep(asm: Assembler, place: Placement, load: str, start: list[Line], finish: list[Line]) -> None:
    """Convert one channel, and move to the next. `start` makes `_VALUE` of `_RAW`, and `finish` a level."""
    size = OPS[load].operands["i"].values[1]
    stride = size * place.channels
    together = _MOST_UNROLLED if place.pitch * _MOST_UNROLLED <= 256 else 1
    passes, rest = divmod(place.length, together)

    def rows(count: int) -> None:
        # The next row's load goes where the CPU would otherwise wait for the product.
        for row in range(count + 1):
            if row:
                asm.items += start
            if row < count:
                asm(load, _RAW, _SOURCE, row * stride)
            if row:
                asm.items += [*finish, ("s8i", _VALUE, _TARGET, (row - 1) * place.pitch)]

    with asm.repeat(passes):
        rows(together)
        asm.add(_SOURCE, _SOURCE, together * stride)
        asm.add(_TARGET, _TARGET, together * place.pitch)
    rows(rest)
    asm.add(_SOURCE, _SOURCE, size - passes * together * stride)
    asm.add(_TARGET, _TARGET, 1 - passes * together * place.pitch)


def _constants(asm: Assembler, own: dict[int, int]) -> None:
    for register, word in ({_LOWEST: 0, _HIGHEST: 1, _MULTIPLIER: 2, _OFFSET: 3} | own).items():
        asm("l32i", register, _TABLE, 4 * word)
    asm.add(_TABLE, _TABLE, 4 * _RECORD_WORDS)


def _floats(asm: Assembler, place: Placement) -> None:
    exponent, high_bits, longest, shift = _FIRST, _SECOND, _THIRD, _SCRATCH
    convert: list[Line] = [
        ("extui", shift, _RAW, 23, 8),
        ("sub", shift, exponent, shift),
        # Only the low five bits of a shift count, and those of `high_bits` are 0.
        ("movltz", shift, high_bits, shift),
        ("min", shift, shift, longest),
        ("ssr", shift),
        # Setting the high bits gives fraction - 2**23, and taking that from -2**24 gives minus the mantissa.
        ("or", _VALUE, _RAW, high_bits),
        ("subx2", _SCRATCH, high_bits, _VALUE),
        ("neg", _VALUE, _SCRATCH),
        ("movltz", _VALUE, _SCRATCH, _RAW),
    ]
    asm.constant(high_bits, -_SATURATED)
    asm.constant(longest, 31)
    with asm.repeat(place.channels):
        _constants(asm, {exponent: 4})
        _sweep(asm, place, "l32i", convert + _CLAMP_AND_SCALE, _ROUND)


def _halves(asm: Assembler, place: Placement) -> None:
    most, least, factor = _FIRST, _SECOND, _THIRD
    convert: list[Line] = [
        ("max", _VALUE, _RAW, least),
        ("min", _VALUE, _VALUE, most),
        ("mull", _VALUE, _VALUE, factor),
    ]
    with asm.repeat(place.channels):
        _constants(asm, {_RAW: 7, most: 5, factor: 6})
        asm("neg", least, most)
        asm("ssr", _RAW)
        _sweep(asm, place, "l16si", convert + _CLAMP_AND_SCALE, _ROUND)


def _levels(asm: Assembler, place: Placement) -> None:
    with asm.repeat(place.channels):
        _sweep(asm, place, "l8ui", [("mov.n", _VALUE, _RAW)], [])
