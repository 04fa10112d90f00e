"""The viper `_load`: one window of raw values to levels, as `ToLevels` defines it."""

import numpy as np

from hil.engines.kernels import Weights
from hil.engines.viper.source import WORD_OFFSET, Source, block_address, words
from hil.graph.ops.to_levels import FINE_BITS, INPUT_SHIFT, ToLevels
from hil.passes.arena import Placement

# Beyond 2**24 every fixed-point value saturates, so an int16 is clamped to that before it is shifted up.
_SATURATED_BITS = 24


def load_functions(scale: ToLevels, place: Placement, weights: Weights) -> list[str]:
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
    block = weights.add("the input's scale", words(np.column_stack(list(constants.values()))), reads=1)
    code.add(f"target = int(uint(p)) + {place.offset}", f"table = {block_address(block)}")
    code.add("source = int(uint(window))")
    with code.block(f"if kind == {ord('b')}:"):
        code.point("source")
        code.add("a = target")
        with code.loop("left", place.size, min(place.size, 8), p=1, a=1):
            for index in range(min(place.size, 8)):
                code.store("a", index, f"ptr8(p)[{index}] ^ {place.zero}")
        code.add("return")
    channels = len(scale.center)
    for kind, size, to_fixed in (("f", 4, _fixed_from_float), ("h", 2, _fixed_from_int16)):
        with (
            code.block(f"if kind == {ord(kind)}:"),
            code.loop("channels", channels, source=size, target=1, table=4 * len(constants)),
        ):
            code.point("table")
            code.add(*(f"{name} = p[{at}] - {WORD_OFFSET}" for at, name in enumerate(constants)))
            code.add("least = 0 - limit", "y = target")
            code.point("source")
            if scale.relative:
                to_fixed(code, "")
                _clamp(code, "0 - drift", "drift")
                code.add("center += a")
            with code.loop("rows", place.length, p=size * channels, y=place.pitch):
                to_fixed(code, " - center")
                _clamp(code, "least", "limit")
                scaled = f"a * multiplier + {(place.zero << INPUT_SHIFT) + (1 << INPUT_SHIFT - 1)}"
                if scale.fine:
                    code.add(f"a = {scaled}")
                    bits = f"(a >> {INPUT_SHIFT - FINE_BITS}) & {(1 << FINE_BITS) - 1}"
                    code.store("y", channels, f"({bits}) + {place.zero - (1 << FINE_BITS - 1)}")
                code.store("y", 0, f"({'a' if scale.fine else scaled}) >> {INPUT_SHIFT}")
    convert = [
        "@micropython.viper",
        "def _convert(p: ptr32, a: int, directory: ptr32, window: ptr8, kind: int):",
        *code.lines,
    ]
    load = [
        "@micropython.viper",
        "def _load(arena, directory, window, kind):",
        "    _convert(arena, 0, directory, window, kind)",
    ]
    return ["\n".join(convert), "\n".join(load)]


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
