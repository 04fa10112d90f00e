"""The one instruction table, by name for assembling and by bits for decoding."""

from functools import lru_cache

from hil.xtensa.floating import FLOATING
from hil.xtensa.isa import Instruction, Op
from hil.xtensa.scalar import SCALAR
from hil.xtensa.vector import VECTOR

OPS: dict[str, Op] = {op.name: op for op in SCALAR + FLOATING + VECTOR}

# The lowest four bits decide the length.
_SIZES = (3,) * 8 + (2,) * 6 + (4,) * 2
_CANDIDATES = [[op for op in OPS.values() if (low ^ op.match) & op.mask & 15 == 0] for low in range(16)]


def decode(code: bytes, offset: int) -> Instruction | None:
    """The instruction at `offset`, or None if it is not in the table or runs off the end."""
    return _decode(code[offset : offset + _SIZES[code[offset] & 15]])


@lru_cache(maxsize=1 << 15)
def _decode(encoded: bytes) -> Instruction | None:
    word = int.from_bytes(encoded, "little")
    for op in _CANDIDATES[word & 15]:
        if word & op.mask == op.match and op.size == len(encoded):
            return op.decode(word)
    return None
