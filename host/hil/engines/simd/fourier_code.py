"""`graph/fourier.py` on the vector unit, eight points at a time.

Points lie in *pairs*: a vector of eight real parts, then one of their imaginary parts. Each pass goes from
one buffer to the other. The first two have a frequency's points along the lanes. Then the buffer is
transposed, so that the lanes are frequencies, and the last pass leaves them in order.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hil.engines.simd.placed import Kernel
from hil.engines.simd.products import advancing
from hil.engines.simd.registers import ARENA, BEST_SUM, SHIFT, SOURCE, STREAM, SUM, TARGET
from hil.engines.simd.sums import LANES
from hil.graph import fourier
from hil.xtensa.assembler import Line
from hil.xtensa.instruction_table import OPS

HALVES = LANES // 2
PAIR = 2 * LANES
MINUS_MEAN = 6
"""The vector register in which the window finds it."""

_FACTORS, _ROUNDING = SUM, BEST_SUM
_PASSES_ALONG_POINTS = 2
_ADD, _SUBTRACT = "ee.vadds.s16", "ee.vsubs.s16"
_LOAD, _STORE = "ee.vld.128.ip", "ee.vst.128.ip"
_MULTIPLY, _FUSED = "ee.vmulas.s16.qacc", "ee.vmulas.s16.qacc.ld.ip"
_COSINE, _MINUS_SINE, _SINE, _RESULT = 4, 5, 6, 7
_READ_OUT = "ee.srcmb.s16.qacc", _RESULT, SHIFT, 0


class _Walk(NamedTuple):
    """Where a pointer starts, and its bytes a pass of the outer and the inner loop."""

    start: int
    outer: int
    inner: int = 0


def add_halves(kernel: Kernel, values: ArrayLike) -> int:
    """Put int16 values in the kernel's data, on a vector's boundary, and return their offset."""
    kernel.data += bytes(-len(kernel.data) % LANES)
    start = len(kernel.data)
    kernel.data += np.asarray(values).astype("<i2").tobytes()
    return start


def transform(kernel: Kernel, length: int, full: int, free: int) -> tuple[int, int]:
    """From the samples at `full` in the arena, with their `bits` plus 1 in `SHIFT`.

    Returns the offsets of the buffer that holds the result, and of the other.
    """
    _window(kernel, length, full, free)
    full, free = free, full
    for index, each in enumerate(fourier.passes(length)):
        if index == _PASSES_ALONG_POINTS:
            _transpose(kernel, each, full, free)
            full, free = free, full
        _pass(kernel, each, index < _PASSES_ALONG_POINTS, full, free)
        full, free = free, full
    return full, free


def _window(kernel: Kernel, length: int, source: int, target: int) -> None:
    """The mean is multiplied apart, since a sample less the mean may need 17 bits."""
    factors = fourier.window_factors(length).reshape(4, -1, HALVES).swapaxes(0, 1)
    first, second, one, other = range(4)
    lines: list[Line] = [
        (_LOAD, one, _FACTORS, 0),
        (_LOAD, first, SOURCE, 0),
        (_LOAD, second, SOURCE, length),
    ]
    for part in range(2):
        lines += [
            ("ee.zero.qacc",),
            (_FUSED, other, _FACTORS, (2 * part + 1) * LANES, first, one),
            (_MULTIPLY, MINUS_MEAN, one),
            (_MULTIPLY, second, other),
            (_MULTIPLY, MINUS_MEAN, other),
            ("nop",) if part else (_LOAD, one, _FACTORS, 2 * LANES),
            _READ_OUT,
            (_STORE, _RESULT, TARGET, part * LANES),
        ]
    walks = {
        SOURCE: _Walk(source, LANES),
        TARGET: _Walk(target, PAIR),
        _FACTORS: _Walk(add_halves(kernel, factors), 4 * LANES),
    }
    _sweep(kernel, lines, walks, len(factors))


def _pass(kernel: Kernel, each: fourier.Pass, along_points: bool, source: int, target: int) -> None:
    """The outer loop is over the points that remain, and the inner one over the frequencies."""
    asm, radix = kernel.asm, each.radix
    if along_points:
        outer, inner = each.remaining // HALVES, each.frequencies
        walks = {SOURCE: _Walk(source, PAIR, radix * outer * PAIR), TARGET: _Walk(target, PAIR, outer * PAIR)}
        read, written = outer * PAIR, outer * inner * PAIR
    else:
        outer, inner = each.remaining, each.frequencies // HALVES
        walks = {SOURCE: _Walk(source, inner * PAIR, PAIR), TARGET: _Walk(target, radix * inner * PAIR, PAIR)}
        read, written = outer * inner * PAIR, inner * PAIR
    if each.shift:
        cosine, sine = each.twiddles if along_points else each.twiddles.repeat(HALVES, axis=2)
        factors = np.stack([cosine, -sine, sine], axis=1).reshape(3 * radix, outer, HALVES).swapaxes(0, 1)
        walks[_FACTORS] = _Walk(add_halves(kernel, factors), 3 * radix * LANES)
        asm.add(_ROUNDING, STREAM, add_halves(kernel, [each.rounding] * HALVES))
        asm.constant(SHIFT, each.shift)

    _sweep(kernel, (_turned if each.shift else _plain)(radix, read, written), walks, outer, inner)


def _plain(radix: int, read: int, written: int) -> list[Line]:
    """A butterfly whose legs lie `read` bytes apart, and then `written`."""
    lines: list[Line] = []
    for odd in range(radix // 2):
        lines += _two_legs(radix, odd, read)
        for leg, real in ((odd, 2), (odd + radix // 2, 0)):
            lines += [(_STORE, real + part, TARGET, leg * written + part * LANES) for part in (0, 1)]
    return lines


def _turned(radix: int, read: int, written: int) -> list[Line]:
    """The same with twiddles. A store waits, to stand between the next multiplication and its read-out."""
    lines: list[Line] = []
    waiting: Line = ("nop",)
    for low in range(radix // 2):
        high = low + radix // 2
        lines += _two_legs(radix, low, read)
        lines += [(_LOAD, *_factor(_COSINE, low)), (_LOAD, *_factor(_MINUS_SINE, low))]
        parts: dict[int, list[Line]] = {
            low * written: [(_FUSED, *_factor(_SINE, low), 2, _COSINE), (_MULTIPLY, 3, _MINUS_SINE)],
            low * written + LANES: [
                (_FUSED, *_factor(_MINUS_SINE, high), 3, _COSINE),
                (_FUSED, *_factor(_COSINE, high), 2, _SINE),
            ],
            high * written: [(_FUSED, *_factor(_SINE, high), 0, _COSINE), (_MULTIPLY, 1, _MINUS_SINE)],
            high * written + LANES: [(_MULTIPLY, 1, _COSINE), (_MULTIPLY, 0, _SINE)],
        }
        for place, products in parts.items():
            lines += [("ee.ldqa.s16.128.ip", _ROUNDING, 0), *products, waiting, _READ_OUT]
            waiting = _STORE, _RESULT, TARGET, place
    return [*lines, waiting]


def _two_legs(radix: int, odd: int, stride: int) -> list[Line]:
    """Half a butterfly of four, since a whole one would need a ninth register, or one of two.

    It leaves the lower leg in q2 and q3, and the higher in q0 and q1.
    """

    def load(real: int, leg: int) -> list[Line]:
        return [(_LOAD, real + part, SOURCE, leg * stride + part * LANES) for part in (0, 1)]

    lines = load(0, 0) + load(4, 1)
    for real, leg in ((0, 2), (4, 3))[: radix - 2]:
        lines += load(2, leg)
        lines += [(_SUBTRACT if odd else _ADD, real + part, real + part, 2 + part) for part in (0, 1)]
    if odd:
        return [*lines, (_ADD, 2, 0, 5), (_SUBTRACT, 3, 1, 4), (_SUBTRACT, 0, 0, 5), (_ADD, 1, 1, 4)]
    return [*lines, (_ADD, 2, 0, 4), (_ADD, 3, 1, 5), (_SUBTRACT, 0, 0, 4), (_SUBTRACT, 1, 1, 5)]


def _factor(register: int, leg: int) -> tuple[int, int, int]:
    """The operands that load one of a leg's three factors."""
    return register, _FACTORS, (3 * leg + register - _COSINE) * LANES


def _transpose(kernel: Kernel, following: fourier.Pass, source: int, target: int) -> None:
    """Three perfect shuffles transpose eight vectors."""
    across, down = following.radix * following.remaining // HALVES, following.frequencies // HALVES
    lines: list[Line] = []
    for part in (0, LANES):
        rows = list(range(HALVES))
        lines += [(_LOAD, row, SOURCE, row * across * PAIR + part) for row in rows]
        for _ in range(3):
            pairs = list(zip(rows[:4], rows[4:], strict=True))
            lines += [("ee.vzip.16", *pair) for pair in pairs]
            rows = [row for pair in pairs for row in pair]
        lines += [(_STORE, row, TARGET, index * down * PAIR + part) for index, row in enumerate(rows)]
    walks = {
        SOURCE: _Walk(source, HALVES * across * PAIR, PAIR),
        TARGET: _Walk(target, PAIR, HALVES * down * PAIR),
    }
    _sweep(kernel, lines, walks, down, across)


def _sweep(kernel: Kernel, lines: list[Line], walks: dict[int, _Walk], outer: int, inner: int = 1) -> None:
    """Two loops round `lines`, which give offsets from the walks in place of post-increments."""
    asm = kernel.asm
    if inner == 1:
        outer, inner, walks = 1, outer, {key: _Walk(each.start, 0, each.outer) for key, each in walks.items()}
    offsets: dict[int, list[int]] = {pointer: [] for pointer in walks}
    places = [list(OPS[line[0]].operands).index("i") + 1 if ".ip" in line[0] else 0 for line in lines]
    for line, place in zip(lines, places, strict=True):
        if place and line[place - 1] in walks:
            offsets[line[place - 1]].append(line[place])
    moves = {}
    for pointer, walk in walks.items():
        first = offsets[pointer][0]
        asm.add(pointer, STREAM if pointer == _FACTORS else ARENA, walk.start + first)
        moves[pointer] = iter(np.diff(offsets[pointer], append=first + walk.inner).tolist())
    with asm.repeat(outer):
        with asm.repeat(inner):
            for line, place in zip(lines, places, strict=True):
                if place and line[place - 1] in walks:
                    blank = (*line[:place], None, *line[place + 1 :])
                    asm.items += advancing(asm, blank, next(moves[line[place - 1]]))
                else:
                    asm(*line)
        if outer > 1:
            for pointer, walk in walks.items():
                asm.add(pointer, pointer, walk.outer - inner * walk.inner)
