"""The input's conversion on the vector unit, exactly as `ToLevels` defines it, for rows with no gaps.

A level is a line through the fixed-point value, saturated. The unit's sums give such a line in 16 bits: a
wide level as it is, or a level above eight bits of fraction. Its factors have 16 bits, so larger numbers are
taken in pieces, from the lowest, and the sums are shifted between them.
"""

from typing import NamedTuple

import numpy as np

from hil.engines.simd.lane_loop import LaneLoop, Vector, phases
from hil.graph.ops.to_levels import ToLevels
from hil.graph.tensor import HIGHEST_SAMPLE
from hil.xtensa.assembler import Assembler

_SHIFT = 14
"""Of a line's slope and offset."""
_STEEPEST = 2 * HIGHEST_SAMPLE << _SHIFT
"""From one value to the next, such a line goes from any level to an end."""
_FLOOR = 0x8181 - (1 << 16)
"""The lowest level, twice. It is also the factor of an offset's pieces, which saves a register."""
_MOST_PHASES = 128
"""Each takes about 300 bytes of constants."""
_PIECE = 12
"""A float's mantissa, and the power of 2 that scales it, are each taken in two pieces this far apart."""
_EXPONENT = 7
"""Where the exponent starts in a float's upper half."""
_SCRATCH = 8


class _Line(NamedTuple):
    """`(x * slope + offset) >> _SHIFT`, for each channel. Those named `high` count `2**_SHIFT` times."""

    start: np.ndarray
    offset: np.ndarray
    slope: np.ndarray
    high_offset: np.ndarray
    high_slopes: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, slope: np.ndarray, offset: np.ndarray) -> "_Line":
        high = np.where(slope > HIGHEST_SAMPLE, slope >> _SHIFT, 0)
        high_offset = offset // (_FLOOR << _SHIFT) * (np.abs(offset) >= _FLOOR**2)
        times, start = np.divmod(offset - high_offset * (_FLOOR << _SHIFT), _FLOOR)
        first = np.minimum(high, HIGHEST_SAMPLE)
        return cls(start, times, slope - (high << _SHIFT), high_offset, (first, high - first))


def _scaled(scale: ToLevels) -> tuple[np.ndarray, int]:
    """The slope for a fixed-point value, and the offset that rounds."""
    return scale.multiplier.astype(np.int64) << _SHIFT * scale.wide, 1 << scale.shift >> 1


def _line_of_counts(scale: ToLevels) -> _Line:
    """For int16 values, once those of negative `fraction_bits` are shifted down."""
    (slopes, rounding), lines = _scaled(scale), []
    for slope, center, bits in np.column_stack([slopes, scale.center, scale.fraction_bits.clip(0)]).tolist():
        steep, offset = slope << bits, rounding - center * slope
        if steep > _STEEPEST:
            # Only the count nearest to the center can lie between the ends.
            nearest = 2 * center + (1 << bits) >> bits + 1
            value = min(max(nearest * steep + offset >> _SHIFT, -HIGHEST_SAMPLE), HIGHEST_SAMPLE)
            steep, offset = _STEEPEST, (value << _SHIFT) - nearest * _STEEPEST
        lines.append((steep, offset))
    return _Line.of(*np.array(lines).T)


def suits(scale: ToLevels) -> bool:
    """Whether the vector unit can do it. The limits must give the lowest and the highest level."""
    if scale.relative or scale.fine or phases(len(scale.center)) > _MOST_PHASES:
        return False
    reach = np.minimum(scale.limit, HIGHEST_SAMPLE).astype(np.int64) * scale.multiplier
    return bool(
        (reach > (scale.highest << scale.shift) - max(1 << scale.shift >> 1, 1)).all()
        and (scale.fraction_bits >= -_SHIFT).all()
        and (np.abs(_line_of_counts(scale).high_offset) <= HIGHEST_SAMPLE).all()
    )


def from_halves(asm: Assembler, scale: ToLevels, values: int) -> bytes:
    """Emits a `LaneLoop`, and returns its table."""
    loop, line = LaneLoop(len(scale.center), values, 2, shares=False), _line_of_counts(scale)
    floor, down = loop.kept(_FLOOR), np.minimum(scale.fraction_bits, 0)
    lowest = loop.kept(-HIGHEST_SAMPLE) if scale.wide else floor

    def read(half: int) -> Vector:
        loop.half = half
        return loop("vmul.s16", loop.read(), 1 << _SHIFT + down) if down.any() else loop.read()

    if scale.passes_counts:
        results = [read(0), read(1)]
    else:
        with loop.when_idle():
            counts = [read(0), read(1)]
        results = [_along(loop, half, line, counts[half], floor) for half in (0, 1)]
    _write(loop, scale, results, lowest)
    _shift_products(asm, _SHIFT)
    return loop.emit(asm)


def from_floats(asm: Assembler, scale: ToLevels, values: int) -> bytes:
    """The same for float32."""
    loop, (slope, rounding) = LaneLoop(len(scale.center), values, 4, shares=True), _scaled(scale)
    line, results = _Line.of(slope, np.full_like(slope, rounding)), []
    for half in 0, 1:
        loop.half = half
        centred = _centred(loop, scale)
        if scale.wide:
            _write(loop, scale, [centred], -HIGHEST_SAMPLE)
        else:
            result = _along(loop, half, line, centred, _FLOOR)
            results.append(result if half else loop.set_aside(result))
    if results:
        _write(loop, scale, results, _FLOOR)
    _shift_products(asm, 0)
    return loop.emit(asm)


def _shift_products(asm: Assembler, bits: int) -> None:
    asm.constant(_SCRATCH, bits)
    asm("ssr", _SCRATCH)


def _along(loop: LaneLoop, half: int, line: _Line, x: Vector, floor: Vector | int) -> Vector:
    loop.half = half
    loop.start_sums(line.start)
    loop.add_product(line.offset, floor)
    loop.add_product(line.slope, x)
    result = loop.shift_sums(_SHIFT)
    if not np.any([line.high_offset, *line.high_slopes]):
        return result
    for slope in line.high_slopes:
        loop.add_product(slope, x)
    loop.add_product(line.high_offset, floor)
    return loop.shift_sums(0)


def _write(loop: LaneLoop, scale: ToLevels, results: list[Vector], lowest: Vector | int) -> None:
    if scale.wide:
        for result in results:
            loop.write(loop("vmax.s16", result, lowest))
    else:
        loop.unzip(8, *results)
        loop.write(loop("vmax.s8", results[1], lowest))


def _centred(loop: LaneLoop, scale: ToLevels) -> Vector:
    """`fixed - center` of the next eight floats, saturated. `fixed` is `mantissa * 2**power >> 24`.

    The power stays where the exponent lies, with bit 0 set, so that a mask and a minimum make a factor of it.
    """
    lower, upper = loop.read(), loop.read()
    loop.unzip(16, lower, upper)
    power = loop("andq", upper, 0xFF << _EXPONENT)
    power = loop("vsubs.s16", power, (126 - scale.fraction_bits << _EXPONENT) - 1)
    power = loop("vmin.s16", loop("vmax.s16", power, 1), 2 * _PIECE << _EXPONENT | 1)
    factor = loop("vmin.s16", loop("vmax.s16", upper, -1), 1)
    # The lower half is made signed by taking 2**15 off, which the upper piece makes up for.
    upper = loop("vmul.s16", loop("andq", upper, (1 << _EXPONENT) - 1), 1 << 16 - _PIECE)
    lower = loop("xorq", lower, -1 << 15)
    with loop.when_idle():
        upper = loop("vadds.s16", upper, (1 << 23) + (1 << 15) >> _PIECE)

    # This adds 48 up to a power of 12, and 52 beyond. Bits 0 to 3 are then a piece's, and 6 says which.
    step = loop("vmin.s16", loop("vmax.s16", power, _PIECE << _EXPONENT), _PIECE + 1 << _EXPONENT)
    power = loop("vadds.s16", power, loop("vmul.s16", step, 16 - _PIECE))
    for bit in range(_PIECE.bit_length()):
        doubling = loop("vmin.s16", loop("andq", power, 1 << bit + _EXPONENT | 1), 1 << (1 << bit))
        factor = loop("vmul.s16", factor, doubling)
    high_factor = loop("vmul.s16", factor, loop("vmin.s16", loop("andq", power, 1 << 6 + _EXPONENT), 1))
    loop.start_sums()
    factor = loop("vsubs.s16", factor, high_factor)

    high_center = -scale.center >> _PIECE if np.abs(scale.center).max() > HIGHEST_SAMPLE else 0
    loop.add_product(lower, factor)
    loop.shift_sums(_PIECE)
    loop.add_product(upper, factor)
    loop.add_product(lower, high_factor)
    loop.add_product(-scale.center - (high_center << _PIECE), 1 << _PIECE)
    loop.shift_sums(_PIECE)
    loop.add_product(upper, high_factor)
    loop.add_product(high_center, 1 << _PIECE)
    return loop.shift_sums(0)
