"""The first stage: rows of raw values to levels, as `ToLevels` defines it."""

import math

import numpy as np

from hil.engines.viper.site import Kernel
from hil.engines.viper.source import MAX_INDEX, WORD_OFFSET, Source, words
from hil.graph.ops.to_levels import FINE_BITS, ToLevels
from hil.passes.arena import Placement

# Beyond 2**24 every fixed-point value saturates.
_SATURATED_BITS = 24
_UNROLLED, _COPIED = 4, 64
"""How many rows of a channel are converted in a pass, and how many counts are copied."""
_SIGN = 0x8000


def conversion_code(scale: ToLevels, place: Placement) -> Kernel:
    code = Source("ptr32")
    constants = {
        "exponent": 150 - scale.fraction_bits,
        "up": np.clip(scale.fraction_bits, 0, _SATURATED_BITS),
        "down": np.clip(-scale.fraction_bits, 0, 15),
        "center": scale.center,
        "limit": scale.limit,
        "multiplier": scale.multiplier,
    } | ({"drift": scale.drift} if scale.relative else {})
    size, copied = place.item_bytes, place.length * place.channels
    with code.block(f"if kind == {ord('b')}:"):
        code.point("source")
        code.add("a = target")
        # The levels may lie in the arena already, so none is done twice.
        width = math.gcd(copied, 8)
        with code.loop("left", copied, width, p=size, a=size):
            for index in range(width):
                code.store("a", index, f"ptr{8 * size}(p)[{index}] ^ {place.zero}", size)
    channels = len(scale.center)
    rows = max(_COPIED // channels // 2 * 2, 2)
    copies = scale.passes_counts and rows < place.length and channels <= _COPIED
    for kind, raw, convert in (("f", 4, _from_floats), ("h", 2, _from_halves)):
        with code.block(f"if kind == {ord(kind)}:"):
            if kind == "h" and copies:
                _copy_counts(code, place, rows)
                continue
            with code.loop("channels", channels, source=raw, target=size, table=4 * len(constants)):
                code.point("table")
                code.add(*(f"{name} = p[{at}] - {WORD_OFFSET}" for at, name in enumerate(constants)))
                code.add("least = 0 - limit", "y = target")
                code.point("source")
                convert(code, scale, place)
    return Kernel("conversion", [code], words(np.column_stack(list(constants.values()))))


def _from_floats(code: Source, scale: ToLevels, place: Placement) -> None:
    if scale.relative:
        _fixed_from_float(code, "")
        _follow(code)
    with code.rows(place.length, p=4 * len(scale.center), y=place.pitch):
        _fixed_from_float(code, " - center")
        _clamp(code, "least", "limit")
        _store(code, scale, place, 0, f"a * multiplier + {_bias(scale, place)}")


def _from_halves(code: Source, scale: ToLevels, place: Placement) -> None:
    """The counts that don't saturate are found for each channel, so that a value needs one comparison."""
    channels, shifts = len(scale.center), (scale.fraction_bits < 0).any()
    if scale.relative:
        code.add(f"a = (ptr16(p)[0] ^ {_SIGN}) - {_SIGN}", f"cap = 1 << {_SATURATED_BITS} - up")
        _clamp(code, "0 - cap", "cap")
        code.add("a = (a << up) >> down")
        _follow(code)
    bias = _bias(scale, place)
    code.add(
        "first = 0 - ((limit - center) >> up)",
        "count = ((center + limit) >> up) + 1 - first",
        "slope = multiplier << up",
        f"start = ((first << up) - center) * multiplier + {bias}",
        f"first += {_SIGN} >> down",
        f"low = least * multiplier + {bias}",
        f"high = limit * multiplier + {bias}",
    )
    width = _UNROLLED if place.length > _UNROLLED and _UNROLLED * place.pitch <= MAX_INDEX else 1
    with code.rows(place.length, width, p=2 * channels, y=place.pitch):
        for row in range(width):
            code.add(f"a = ((ptr16(p)[{row * channels}] ^ {_SIGN}){' >> down' * bool(shifts)}) - first")
            with code.block("if (a & 0x3FFFFFFF) >= count:", 0):
                code.add("a = low if a < 0 else high")
            with code.block("else:"):
                code.add("a = a * slope + start")
            _store(code, scale, place, row, "a")


def _copy_counts(code: Source, place: Placement, rows: int) -> None:
    """Two at a time. Only if one may be -32768, or they don't lie in whole words, are they done singly."""
    count = rows * place.channels
    code.add(f"signs = {_SIGN}", "signs |= signs << 16")
    code.point("source")
    with code.rows(place.length, rows, p=place.pitch, target=place.pitch):
        code.add("a = signs")
        with code.block("if not (int(uint(p)) | target) & 2:"):
            pairs = [f"p[{index}]" for index in range(count // 2)]
            for index, pair in enumerate(pairs):
                code.store("target", index, f"{pair} ^ a", 4)
            # Only -32768 stays negative when it is negated.
            code.add("a = 0", *(f"a = ((({pair} ^ -1) + 0x10001) & {pair}) | a" for pair in pairs))
        with code.block("if a & signs:", 0):
            code.add("a = target")
            for index in range(count):
                # This leaves every number as it is but 0, which becomes 1.
                code.store("a", index, f"((ptr16(p)[{index}] ^ {_SIGN}) * 65535 + 65536) >> 16", 2)


def _bias(scale: ToLevels, place: Placement) -> int:
    return (place.zero << scale.shift) + (1 << scale.shift >> 1)


def _follow(code: Source) -> None:
    _clamp(code, "0 - drift", "drift")
    code.add("center += a")


def _store(code: Source, scale: ToLevels, place: Placement, row: int, scaled: str) -> None:
    index = row * place.channels
    if scale.fine:
        code.add(f"a = {scaled}")
        bits, scaled = f"(a >> {scale.shift - FINE_BITS}) & {(1 << FINE_BITS) - 1}", "a"
        code.store("y", index + len(scale.center), f"({bits}) + {place.zero - (1 << FINE_BITS - 1)}")
    code.store("y", index, f"({scaled}) >> {scale.shift}" if scale.shift else scaled, place.item_bytes)


def _fixed_from_float(code: Source, offset: str) -> None:
    code.add("a = exponent - ((p[0] >> 23) & 255)")
    with code.block("if a & -32:"):
        code.add("a = ((a >> 31) ^ -1) & 31")
    with code.block("if ptr8(p)[3] & 128:"):
        code.add(f"a = ((((p[0] & 0x7FFFFF) | 0x800000) * -1) >> a){offset}")
    with code.block("else:"):
        code.add(f"a = (((p[0] & 0x7FFFFF) | 0x800000) >> a){offset}")


def _clamp(code: Source, low: str, high: str) -> None:
    for beyond, limit in (("<", low), (">", high)):
        with code.block(f"if a {beyond} {limit}:"):
            code.add(f"a = {limit}")
