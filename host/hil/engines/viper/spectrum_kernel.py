"""The front end: `graph/fourier.py` in place at `stage`, then the bands and their levels.

A point is two words, with its real and imaginary part in their upper halves, so that storing a whole word
does a pass's shift of 16. Each part is raised by the most that it can be, since viper loads no signed values.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from hil.engines.viper.site import Kernel, Site
from hil.engines.viper.source import MAX_INDEX, Source, element, plus
from hil.graph import fourier
from hil.graph.ops.spectrum import FRACTION_BITS, LEVELS_AN_OCTAVE, IntSpectrum, logarithm
from hil.graph.tensor import HIGHEST, LOWEST

_POINT_BYTES, _WORD_SHIFT = 8, 16
_RAISE = 1 << 15
"""Of the samples and the offsets, and of a butterfly's points together."""
_UNROLL = 16
_LOGARITHM_BITS = 9
"""A sum is shifted until it has no more than these, and then looked up."""

_Put = Callable[[int, int, str], None]
"""Takes a butterfly's leg, its part, and that part's value. A leg's imaginary part, 1, comes first.
Only the real part of a leg but the first may overwrite `a`."""


def spectrum(site: Site[IntSpectrum]) -> Iterator[Kernel]:
    code = Source("ptr16")
    frame = _Frame(code, site.op, site.source.channels)
    with code.rows(site.target.length, source=site.step):
        frame.emit()
    yield Kernel("spectrum", [code], bytes(frame.table), frame.stage_bytes)


class _Frame:
    """Writes the code for one row: from the samples at `source` to `target`, which it moves on."""

    def __init__(self, code: Source, op: IntSpectrum, channels: int) -> None:
        self.code, self.op, self.channels = code, op, channels
        self.length = op.frame_length
        self._points_bytes = self.length // 2 * _POINT_BYTES
        self.stage_bytes = self._points_bytes + 4 * (len(op.bank) + 1)
        self.table = bytearray()

    def emit(self) -> None:
        code, (first, *middle, last) = self.code, fourier.passes(self.length)
        code.add("samples = source", f"offsets = {self._tabulate(self.op.offset + _RAISE, '<u2')}")
        with code.loop("channels", self.channels, samples=2):
            self._size()
            self._first_pass(first)
            for each in middle:
                self._pass(each)
            self._last_pass(last)
            self._levels()

    def _tabulate(self, values: ArrayLike, dtype: str) -> str:
        """Put them in the table, and return their address."""
        self.table += bytes(-len(self.table) % 4)
        address = plus("table", len(self.table))
        self.table += np.asarray(values).astype(dtype).tobytes()
        return address

    def _size(self) -> None:
        """Finds `mean` and `shift`, which is `bits` plus 1. A run of samples that won't fit adds a bit."""
        code, step = self.code, self.channels
        width = min(_UNROLL, 1 << (MAX_INDEX // step + 1).bit_length() - 1)
        samples = [f"p[{index * step}]" for index in range(width)]
        code.point("samples")
        code.add(f"a = {self.length // 2}")
        with code.loop("count", self.length, width, p=2 * step):
            code.add(f"a = {' + '.join([samples[0], 'a', *samples[1:]])}")
        code.add(f"mean = a >> {self.length.bit_length() - 1}")
        with code.block(f"if mean < {fourier.LOWEST_MEAN + _RAISE}:", 0):
            code.add(f"mean = {fourier.LOWEST_MEAN + _RAISE}")
        code.point("samples")
        code.add("shift = 1", "lift = 1 - mean", f"count = {self.length // width}")
        with code.block("while count:", self.length // width + 12):
            code.add("a = lift", f"a = {' | '.join(f'({sample} + a)' for sample in samples)}")
            with code.block("if a >> shift:", 0.25):
                code.add("lift = (1 << shift) - mean", "shift = shift + 1", "continue")
            code.add("count = count - 1")
            code.advance("p", 2 * step * width)

    def _first_pass(self, each: fourier.Pass) -> None:
        """With the window, whose factors the table has without signs: only the last is negative."""
        code, step = self.code, self.channels
        factors = np.abs(fourier.window_factors(self.length)).reshape(4, each.radix, -1)
        window = np.ascontiguousarray(factors.T, "<u2").reshape(each.remaining, -1).view("<i4")
        rows = np.hstack([window, _twiddle_rows(each)])
        code.point(self._tabulate(rows, "<i4"))
        code.add("early = samples", f"late = samples + {self.length * step}", "point = stage")
        self._set_constant(each)
        steps = {"p": 4 * rows.shape[1], "early": 2 * step, "late": 2 * step, "point": _POINT_BYTES}
        with code.loop("count", each.remaining, **steps):
            for leg in range(each.radix):
                early, late = (element(half, leg * each.remaining * step, 2) for half in ("early", "late"))
                one, two, three, four = (f"p[{4 * leg + index}] * a" for index in range(4))
                code.add("a = mean", f"a = {late} - a", f"u = {two}", f"v = {four}")
                code.add("a = mean", f"a = {early} - a")
                code.add(f"r{leg} = ({one} + u) >> shift", f"i{leg} = ({three} - v) >> shift")
            twiddles = [code.at("ptr32", index) for index in range(window.shape[1], rows.shape[1])]
            points = [(f"r{leg}", f"i{leg}") for leg in range(each.radix)]
            self._butterfly(points, self._turning(each, "point", twiddles, 0))

    def _pass(self, each: fourier.Pass) -> None:
        """All the butterflies with one set of twiddles, and then those with the next."""
        code, rows = self.code, _twiddle_rows(each)
        twiddles = [f"t{index}" for index in range(rows.shape[1])]
        code.add(f"twiddles = {self._tabulate(rows, '<i4')}", "point = stage")
        self._set_constant(each)
        with code.loop("points", each.remaining, twiddles=4 * len(twiddles), point=_POINT_BYTES):
            code.point("twiddles")
            code.add(*(f"{name} = {code.at('ptr32', index)}" for index, name in enumerate(twiddles)))
            code.point("point")
            with code.loop("count", each.frequencies, p=each.radix * each.remaining * _POINT_BYTES):
                self._butterfly(_points(each, "uint(p)"), self._turning(each, "uint(p)", twiddles, _RAISE))

    def _last_pass(self, each: fourier.Pass) -> None:
        """It adds each bin to the sums of its two bands. The table has the lower one's place, and weights."""
        code, bank, unit = self.code, np.pad(self.op.bank, ((0, 1), (0, 0))), fourier.UNIT_BITS
        bins = np.argsort(_places(self.length)[fourier.bin_points(self.length)])
        lower = (bank[:, bins] > 0).argmax(axis=0)

        def put(leg: int, part: int, value: str) -> None:
            value = plus(value, 0 if leg else -_RAISE)
            if part or not leg:
                code.add(f"{'uv'[part]}{leg} = {value}")
            else:
                add_bin(leg, value)

        def add_bin(leg: int, value: str) -> None:
            powers = [f"((p[{3 * leg + index}] * a) >> {unit}) * a" for index in (1, 2)]
            code.add(f"a = {value}", f"u = {powers[0]}", f"v = {powers[1]}")
            code.add("a = sums", f"band = p[{3 * leg}] + a", f"a = v{leg}")
            for index, (power, rest) in enumerate(zip(powers, "uv", strict=True)):
                code.store("band", index, f"{power} + {rest} + {element('band', index, 4)}", size=4)

        code.add(f"sums = stage + {self._points_bytes}", "point = stage")
        code.fill("sums", 4 * len(bank), 0)
        code.point(self._tabulate(np.transpose([4 * lower, bank[lower, bins], bank[lower + 1, bins]]), "<u2"))
        with code.loop("count", each.frequencies, p=6 * each.radix, point=each.radix * _POINT_BYTES):
            self._butterfly(_points(each, "point"), put)
            add_bin(0, "u0")

    def _butterfly(self, points: list[tuple[str, str]], put: _Put) -> None:
        """Each statement has one operand in `a`, since two from memory would spill."""
        code = self.code
        if len(points) == 2:
            (x0, y0), (x1, y1) = points
            code.add(f"x0 = {x0}", f"y0 = {y0}", f"a = {y1}")
            put(0, 1, "y0 + a")
            put(1, 1, "y0 - a")
            code.add(f"a = {x1}")
            put(0, 0, "x0 + a")
            put(1, 0, "x0 - a")
            return
        for part, name in ((1, "y"), (0, "x")):
            zero, one, two, three = (point[part] for point in points)
            code.add(f"a = {two}", f"{name}0 = {zero} + a", f"{name}1 = {zero} - a")
            code.add(f"a = {three}", f"{name}3 = {one} - a", f"a = {one} + a")
            put(0, part, f"{name}0 + a")
            put(2, part, f"{name}0 - a")
        code.add("a = x3")
        put(1, 1, "y1 - a")
        put(3, 1, "y1 + a")
        for leg, sign in ((1, "+"), (3, "-")):
            code.add("a = y3")
            put(leg, 0, f"x1 {sign} a")

    def _set_constant(self, each: fourier.Pass) -> None:
        self.code.add(f"constant = {_constant(each)}")
        if each.shift < _WORD_SHIFT:
            self.code.add(f"constant = constant << {_WORD_SHIFT - each.shift}")

    def _turning(self, each: fourier.Pass, address: str, twiddles: list[str], raised: int) -> _Put:
        """The first leg is `raised` by its points together, and in the others that cancels.

        A twiddle takes three products. Only their lowest 32 bits are kept, which any machine agrees on.
        """
        code, unit = self.code, fourier.UNIT_BITS

        def put(leg: int, part: int, value: str) -> None:
            if not leg:
                value = plus(value, (_constant(each) >> unit) - raised)
                code.add(f"{_half(address, part)} = ({value}) >> {each.shift - unit}")
            elif part:
                code.add(f"v{leg} = {value}")
            else:
                word = 2 * leg * each.remaining
                both, of_real, of_imaginary = twiddles[3 * leg - 3 : 3 * leg]
                code.add(f"a = {value}", f"u = (v{leg} + a) * {both} + constant")
                code.store(address, word + 1, f"{of_real} * a + u", size=4)
                code.add(f"a = v{leg}")
                code.store(address, word, f"{of_imaginary} * a + u", size=4)

        return put

    def _levels(self) -> None:
        code, gain, spare = self.code, 2 * LEVELS_AN_OCTAVE, _LOGARITHM_BITS - FRACTION_BITS
        logarithms = self._tabulate(logarithm(np.arange(1 << _LOGARITHM_BITS)), "u1")
        code.add(f"logarithms = {logarithms}", f"loudness = shift * {gain} - {gain + _RAISE + LOWEST}")
        code.point("sums")
        with code.loop("count", len(self.op.bank), p=4):
            code.add("a = loudness", "u = ptr16(offsets)[0] + a", f"a = {code.at('ptr32', 0)}")
            for keyword, bits in (("if", 3 * spare), ("while", spare)):
                with code.block(f"{keyword} a >> {FRACTION_BITS + bits}:"):
                    code.add(f"a = a >> {bits}", f"u = u + {bits * LEVELS_AN_OCTAVE}")
            code.add("a = ptr8(logarithms + a)[0]", "a = u + a")
            for test, limit in (("<", self.op.floor), (">", HIGHEST)):
                with code.block(f"if a {test} {limit - LOWEST}:", 0):
                    code.add(f"a = {limit - LOWEST}")
            code.store("target", 0, "a")
            code.add("target = target + 1", "offsets = offsets + 2")


def _half(address: str, word: int) -> str:
    return element(address, 2 * word + 1, size=2)


def _points(each: fourier.Pass, address: str) -> list[tuple[str, str]]:
    """The parts that the butterfly at `address` reads."""
    words = range(0, 2 * each.radix * each.remaining, 2 * each.remaining)
    return [(_half(address, word), _half(address, word + 1)) for word in words]


def _constant(each: fourier.Pass) -> int:
    """It rounds, and raises the result."""
    return each.rounding + (_RAISE << fourier.UNIT_BITS)


def _twiddle_rows(each: fourier.Pass) -> np.ndarray:
    """For each point, three factors for every leg but the first."""
    cosine, sine = each.twiddles[:, 1:] << _WORD_SHIFT - each.shift
    return np.stack([cosine, sine - cosine, -sine - cosine]).T.reshape(each.remaining, -1)


def _places(length: int) -> np.ndarray:
    """Where each point of the transform ends up."""
    points = np.arange(length // 2)
    digits = [points // each.frequencies % each.radix * each.remaining for each in fourier.passes(length)]
    return np.sum(digits, axis=0)
