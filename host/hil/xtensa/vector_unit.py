"""The state of the vector unit, and what its instructions do to it."""

import struct
from collections.abc import Iterable
from functools import cached_property, lru_cache, partial
from operator import mul

from hil.xtensa.memory import Memory

Lanes = tuple[int, ...]

_BYTES = struct.Struct("<16b")
_WORDS = struct.Struct("<16I")
_JUNK = tuple(range(-93, 99, 12))
_LANE_BITS = 20
_HALF = 1 << _LANE_BITS - 1
# QACC is kept as one integer, 32 bits a lane, so that one multiplication serves all sixteen. Each lane is
# raised by `_HALF`, and one that leaves its range sets a spare bit.
_ONES = sum(1 << 32 * lane for lane in range(16))
_ZEROS = _HALF * _ONES
_SPARE_BITS = ((1 << 32) - (1 << _LANE_BITS)) * _ONES


def _clamp(value: int, bits: int) -> int:
    return max(-(1 << bits - 1), min(value, (1 << bits - 1) - 1))


def _pack(lanes: Iterable[int]) -> int:
    return int.from_bytes(_WORDS.pack(*[lane + _HALF for lane in lanes]), "little")


def _unpack(packed: int) -> list[int]:
    return [word - _HALF for word in _WORDS.unpack(packed.to_bytes(_WORDS.size, "little"))]


class _Loaded(Lanes):
    """A vector as it was read. The same weights come by at every step, so what follows from them is kept."""

    @cached_property
    def spread(self) -> int:
        return _pack(self) - _ZEROS


@lru_cache(maxsize=1 << 14)
def _loaded(data: bytes) -> _Loaded:
    return _Loaded(_BYTES.unpack(data))


@lru_cache(maxsize=1 << 10)
def _overwrite(packed: int, start: int, data: bytes) -> int:
    """Replace some of QACC's 40 bytes, in which the lanes lie back to back."""
    mask = (1 << _LANE_BITS) - 1
    bits = sum((lane & mask) << _LANE_BITS * index for index, lane in enumerate(_unpack(packed)))
    image = bytearray(bits.to_bytes(40, "little"))
    image[start : start + len(data)] = data
    bits = int.from_bytes(image, "little")
    return _pack((bits >> _LANE_BITS * index & mask ^ _HALF) - _HALF for index in range(16))


class VectorUnit:
    def __init__(self, memory: Memory) -> None:
        self._memory, self._readable = memory, memory.readable
        self._vector_at = partial(struct.Struct("16s").unpack_from, memory.bytes)
        self.q: list[Lanes] = [_JUNK] * 8
        self._qacc = _pack(_JUNK)
        self._accx = sum(_JUNK)
        self._skew = 5
        """The register SAR_BYTE."""

    @property
    def lanes(self) -> list[int]:
        return _unpack(self._qacc)

    def _checked(self, address: int, size: int, store: bool = False) -> int:
        """The chip drops the address bits that would leave an access unaligned, without a word."""
        address &= -size
        allowed = self._memory.writable if store else self._memory.readable
        if not (allowed[address] and allowed[address + size - 1]):
            self._memory.refuse(address, address + size - 1, store)
        return address

    def load(self, target: int, address: int) -> None:
        address &= -16
        if not (self._readable[address] and self._readable[address + 15]):
            self._memory.refuse(address, address + 15, False)
        self.q[target] = _loaded(self._vector_at(address)[0])

    def load_and_note_skew(self, target: int, address: int) -> None:
        self.load(target, address)
        self._skew = address & 15

    def store(self, source: int, address: int) -> None:
        _BYTES.pack_into(self._memory.bytes, self._checked(address, 16, store=True), *self.q[source])

    def funnel(self, target: int, low: int, high: int) -> None:
        """Take sixteen bytes that straddle two registers, then move the high one down for the next time."""
        q = self.q
        q[target], q[low] = (q[low] + q[high])[self._skew : self._skew + 16], q[high]

    def zero(self, target: int) -> None:
        self.q[target] = (0,) * 16

    def maximum(self, target: int, x: int, y: int) -> None:
        self.q[target] = tuple(map(max, self.q[x], self.q[y]))

    def zero_lanes(self) -> None:
        self._qacc = _ZEROS

    def load_lanes(self, start: int, size: int, address: int) -> None:
        address = self._checked(address, size)
        self._qacc = _overwrite(self._qacc, start, bytes(self._memory.bytes[address : address + size]))

    def multiply_lanes(self, x: int, y: int) -> None:
        self._accumulate(_pack(map(mul, self.q[x], self.q[y])) - _ZEROS)

    def multiply_by_lane(self, x: int, y: int, lane: int) -> None:
        factors = self.q[x]
        products = (factors if type(factors) is _Loaded else _Loaded(factors)).spread * self.q[y][lane]
        # This is most of a network's instructions, so the usual case saves itself a call.
        if (total := self._qacc + products) & _SPARE_BITS:
            self._accumulate(products)
        else:
            self._qacc = total

    def _accumulate(self, products: int) -> None:
        total = self._qacc + products
        if total & _SPARE_BITS:
            pairs = zip(self.lanes, _unpack(products + _ZEROS), strict=True)
            total = _pack(_clamp(lane + product, _LANE_BITS) for lane, product in pairs)
        self._qacc = total

    def shift_lanes(self, target: int, shift: int) -> None:
        """The accumulator keeps the shifted sums, and the register gets them saturated."""
        shifted = [lane >> shift for lane in self.lanes]
        self._qacc = _pack(shifted)
        self.q[target] = tuple([-128 if lane < -128 else 127 if lane > 127 else lane for lane in shifted])

    def zero_sum(self) -> None:
        self._accx = 0

    def multiply_and_sum(self, x: int, y: int) -> None:
        total = self._accx + sum(map(mul, self.q[x], self.q[y]))
        self._accx = total if total.bit_length() < 40 else _clamp(total, 40)

    def shift_sum(self, shift: int) -> None:
        self._accx >>= shift

    def saturated_sum(self) -> int:
        return _clamp(self._accx, 32)
