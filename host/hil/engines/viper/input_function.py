"""The first stage: rows of raw values to levels, as `ToLevels` defines it."""

import math

import numpy as np

from hil.engines.viper.site import Kernel
from hil.engines.viper.source import WORD_OFFSET, Source, words
from hil.graph.ops.to_levels import FINE_BITS, INPUT_SHIFT, ToLevels
from hil.passes.arena import Placement

# Beyond 2**24 every fixed-point value saturates, so an int16 is clamped to that before it is shifted up.
_SATURATED_BITS = 24


def conversion_code(scale: ToLevels, place: Placement) -> Kernel:
    code = Source("ptr32")
    up = np.clip(scale.fraction_bits, 0, _SATURATED_BITS)
    constants = {
        "exponent": 150 - scale.fraction_bits,
        "up": up,
        "down": np.clip(-scale.fraction_bits, 0, 31),
        "cap": 1 << _SATURATED_BITS - up,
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
    for kind, raw, to_fixed in (("f", 4, _fixed_from_float), ("h", 2, _fixed_from_int16)):
        with (
            code.block(f"if kind == {ord(kind)}:"),
            code.loop("channels", channels, source=raw, target=size, table=4 * len(constants)),
        ):
            code.point("table")
            code.add(*(f"{name} = p[{at}] - {WORD_OFFSET}" for at, name in enumerate(constants)))
            code.add("least = 0 - limit", "y = target")
            code.point("source")
            if scale.relative:
                to_fixed(code, "")
                _clamp(code, "0 - drift", "drift")
                code.add("center += a")
            with code.rows(place.length, p=raw * channels, y=place.pitch):
                to_fixed(code, " - center")
                _clamp(code, "least", "limit")
                if scale.wide:
                    code.store("y", 0, f"a + {place.zero}", size)
                    continue
                scaled = f"a * multiplier + {(place.zero << INPUT_SHIFT) + (1 << INPUT_SHIFT - 1)}"
                if scale.fine:
                    code.add(f"a = {scaled}")
                    bits = f"(a >> {INPUT_SHIFT - FINE_BITS}) & {(1 << FINE_BITS) - 1}"
                    code.store("y", channels, f"({bits}) + {place.zero - (1 << FINE_BITS - 1)}")
                code.store("y", 0, f"({'a' if scale.fine else scaled}) >> {INPUT_SHIFT}")
    return Kernel("conversion", [code], words(np.column_stack(list(constants.values()))))


def _fixed_from_float(code: Source, offset: str) -> None:
    code.add("a = exponent - ((p[0] >> 23) & 255)")
    with code.block("if a & -32:"):
        code.add("a = ((a >> 31) ^ -1) & 31")
    with code.block("if ptr8(p)[3] & 128:"):
        code.add(f"a = ((((p[0] & 0x7FFFFF) | 0x800000) * -1) >> a){offset}")
    with code.block("else:"):
        code.add(f"a = (((p[0] & 0x7FFFFF) | 0x800000) >> a){offset}")


def _fixed_from_int16(code: Source, offset: str) -> None:
    code.add("a = (ptr16(p)[0] ^ 32768) - 32768")
    _clamp(code, "0 - cap", "cap")
    code.add(f"a = ((a << up) >> down){offset}")


def _clamp(code: Source, low: str, high: str) -> None:
    for beyond, limit in (("<", low), (">", high)):
        with code.block(f"if a {beyond} {limit}:"):
            code.add(f"a = {limit}")
