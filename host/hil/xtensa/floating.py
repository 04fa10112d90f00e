"""The table's floating-point instructions: the four that scale a regression's score.

The model has no stalls longer than a cycle, so each takes its whole latency, as GCC's `xtensa.md` gives it.
That is right for code in which each needs the result of the one before.
"""

import numpy as np

from hil.xtensa.isa import ADDRESS_REGISTER, Op, Operand

_FLOAT_REGISTER = Operand(range(16), file="f")
_UNSCALED = Operand((0,))

FLOATING = (
    Op(
        "float.s",
        "1100 1010 rrrr ssss 0000 0000",
        {"r": _FLOAT_REGISTER, "s": ADDRESS_REGISTER, "n": _UNSCALED},
        effect="f.convert({r}, {s:i})",
        cycles=2,
        reads=("s",),
    ),
    Op(
        "wfr",
        "1111 1010 rrrr ssss 0101 0000",
        {"r": _FLOAT_REGISTER, "s": ADDRESS_REGISTER},
        effect="f.write({r}, {s:u})",
        reads=("s",),
    ),
    Op(
        "mul.s",
        "0010 1010 rrrr ssss tttt 0000",
        dict.fromkeys("rst", _FLOAT_REGISTER),
        effect="f.multiply({r}, {s}, {t})",
        cycles=4,
    ),
    Op(
        "rfr",
        "1111 1010 rrrr ssss 0100 0000",
        {"r": ADDRESS_REGISTER, "s": _FLOAT_REGISTER},
        {"r": "f.bits({s})"},
    ),
)


class FloatUnit:
    def __init__(self) -> None:
        self._values = np.full(16, np.nan, np.float32)

    def convert(self, target: int, integer: int) -> None:
        self._values[target] = integer

    def write(self, target: int, bits: int) -> None:
        self._values.view(np.uint32)[target] = bits

    @np.errstate(all="ignore")
    def multiply(self, target: int, x: int, y: int) -> None:
        self._values[target] = self._values[x] * self._values[y]

    def bits(self, register: int) -> int:
        return int(self._values.view(np.uint32)[register])
