"""The state of the vector unit, and what its instructions do to it."""

import struct
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache, partial
from operator import add, and_, mul, sub, xor

from hil.xtensa.memory import Memory

Lanes = tuple[int, ...]

_BYTES = struct.Struct("<16b")
_HALVES = struct.Struct("<8h")
_WORDS = struct.Struct("<16I")
_JUNK = tuple(range(-93, 99, 12))
_LANE_BITS, _WIDE_BITS, _QACC_BYTES = 20, 40, 40
_HALF = 1 << _LANE_BITS - 1
# QACC is kept as one integer, 32 bits a lane, so that one multiplication serves all sixteen. Each lane is
# raised by `_HALF`, and one that leaves its range sets a spare bit.
_ONES = sum(1 << 32 * lane for lane in range(16))
_ZEROS = _HALF * _ONES
_SPARE_BITS = ((1 << 32) - (1 << _LANE_BITS)) * _ONES
_WIDE = _ONES << 30
"""Stands in for that integer while QACC holds eight wide lanes. Any product leaves its spare bits set."""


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


def _image(lanes: Sequence[int]) -> bytes:
    """QACC's bytes, in which the lanes lie back to back."""
    bits = 8 * _QACC_BYTES // len(lanes)
    whole = sum(lane % (1 << bits) << bits * index for index, lane in enumerate(lanes))
    return whole.to_bytes(_QACC_BYTES, "little")


def _split(image: bytes, bits: int) -> list[int]:
    whole, half = int.from_bytes(image, "little"), 1 << bits - 1
    return [((whole >> start) + half) % (2 * half) - half for start in range(0, 8 * _QACC_BYTES, bits)]


@lru_cache(maxsize=1 << 10)
def _overwrite(packed: int, start: int, data: bytes) -> int:
    image = _image(_unpack(packed))
    return _pack(_split(image[:start] + data + image[start + len(data) :], _LANE_BITS))


@lru_cache(maxsize=1 << 10)
def _widened(packed: int) -> Lanes:
    return tuple(_split(_image(_unpack(packed)), _WIDE_BITS))


def _from_halves(halves: Sequence[int]) -> Lanes:
    """It saturates. At the lower end QEMU's sums stop at -32767, and the manual's, like these, at -32768."""
    try:
        return _BYTES.unpack(_HALVES.pack(*halves))
    except struct.error:
        return _from_halves([_clamp(half, 16) for half in halves])


class VectorUnit:
    def __init__(self, memory: Memory) -> None:
        self._memory, self._readable = memory, memory.readable
        self._vector_at = partial(struct.Struct("16s").unpack_from, memory.bytes)
        self.q: list[Lanes] = [_JUNK] * 8
        self._qacc = _pack(_JUNK)
        self._wide: Sequence[int] = ()
        self._accx = sum(_JUNK)
        self._skew = 5
        """The register SAR_BYTE."""

    @property
    def lanes(self) -> list[int]:
        return _split(_image(self._wide), _LANE_BITS) if self._qacc is _WIDE else _unpack(self._qacc)

    @property
    def wide_lanes(self) -> Sequence[int]:
        return self._wide if self._qacc is _WIDE else _widened(self._qacc)

    def halves(self, register: int) -> Lanes:
        return _HALVES.unpack(_BYTES.pack(*self.q[register]))

    def _checked(self, address: int, size: int, store: bool = False) -> int:
        """The chip drops the address bits that would leave an access unaligned, without a word."""
        address &= -size
        allowed = self._memory.writable if store else self._memory.readable
        if not (allowed[address] and allowed[address + size - 1]):
            self._memory.refuse(address, address + size - 1, store)
        return address

    def load(self, target: int, address: int) -> None:
        """A buffer may start or end within the sixteen bytes, since no memory does."""
        address &= -16
        if not (self._readable[address] or any(self._readable[address : address + 16])):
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

    def bitwise_and(self, target: int, x: int, y: int) -> None:
        self.q[target] = tuple(map(and_, self.q[x], self.q[y]))

    def bitwise_xor(self, target: int, x: int, y: int) -> None:
        self.q[target] = tuple(map(xor, self.q[x], self.q[y]))

    def unzip(self, x: int, y: int) -> None:
        both = self.q[x] + self.q[y]
        self.q[x], self.q[y] = both[::2], both[1::2]

    def broadcast_half(self, target: int, address: int) -> None:
        self.q[target] = struct.unpack_from("2b", self._memory.bytes, self._checked(address, 2)) * 8

    def add_halves(self, target: int, x: int, y: int) -> None:
        self.q[target] = _from_halves([*map(add, self.halves(x), self.halves(y))])

    def subtract_halves(self, target: int, x: int, y: int) -> None:
        self.q[target] = _from_halves([*map(sub, self.halves(x), self.halves(y))])

    def maximum_halves(self, target: int, x: int, y: int) -> None:
        self.q[target] = _from_halves([*map(max, self.halves(x), self.halves(y))])

    def minimum_halves(self, target: int, x: int, y: int) -> None:
        self.q[target] = _from_halves([*map(min, self.halves(x), self.halves(y))])

    def multiply_halves(self, target: int, x: int, y: int, shift: int) -> None:
        """Unlike the sums, it wraps."""
        products = map(mul, self.halves(x), self.halves(y))
        self.q[target] = _from_halves([((each >> shift) + 0x8000 & 0xFFFF) - 0x8000 for each in products])

    def zip_halves(self, x: int, y: int) -> None:
        both = [0] * 16
        both[::2], both[1::2] = self.halves(x), self.halves(y)
        self.q[x], self.q[y] = _from_halves(both[:8]), _from_halves(both[8:])

    def unzip_halves(self, x: int, y: int) -> None:
        both = self.halves(x) + self.halves(y)
        self.q[x], self.q[y] = _from_halves(both[::2]), _from_halves(both[1::2])

    def zero_lanes(self) -> None:
        self._qacc = _ZEROS

    def load_lanes(self, start: int, size: int, address: int) -> None:
        address = self._checked(address, size)
        packed = _pack(self.lanes) if self._qacc is _WIDE else self._qacc
        self._qacc = _overwrite(packed, start, bytes(self._memory.bytes[address : address + size]))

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

    def load_wide_lanes(self, address: int) -> None:
        self._wide, self._qacc = _HALVES.unpack_from(self._memory.bytes, self._checked(address, 16)), _WIDE

    def multiply_wide_lanes(self, x: int, y: int) -> None:
        sums = [*map(add, self.wide_lanes, map(mul, self.halves(x), self.halves(y)))]
        if max(max(sums), ~min(sums)) >> _WIDE_BITS - 1:
            sums = [_clamp(each, _WIDE_BITS) for each in sums]
        self._wide, self._qacc = sums, _WIDE

    def shift_wide_lanes(self, target: int, shift: int) -> None:
        self._wide, self._qacc = [lane >> shift for lane in self.wide_lanes], _WIDE
        self.q[target] = _from_halves(self._wide)

    def zero_sum(self) -> None:
        self._accx = 0

    def multiply_and_sum(self, x: int, y: int) -> None:
        total = self._accx + sum(map(mul, self.q[x], self.q[y]))
        self._accx = total if total.bit_length() < 40 else _clamp(total, 40)

    def multiply_and_sum_halves(self, x: int, y: int) -> None:
        self._accx = _clamp(self._accx + sum(map(mul, self.halves(x), self.halves(y))), _WIDE_BITS)

    def shift_sum(self, shift: int) -> None:
        self._accx >>= shift

    def saturated_sum(self) -> int:
        return _clamp(self._accx, 32)
