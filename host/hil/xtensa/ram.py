"""Whether a module loads, by playing its import through MicroPython's heap and ESP-IDF's allocator.

Machine code and the heap's growth come out of the same few regions of RAM, and neither allocator moves
anything, so totals don't tell. The rules are those of `py/persistentcode.c`, `py/gc.c` and
`ports/esp32/main.c`.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

_BLOCK = 16
_POOL_SHARE = 64_000 / 65_536
"""What is left of a heap area after its tables."""
_AREA_SLACK = 256
"""What a further area loses to its header, and to small objects that get there first."""
_CODE_OVERHEAD = 12
_RECORD_BYTES = 32
"""What stays on the heap for a function as it is loaded."""
_NAME_BYTES = 96
"""What running the module adds for a function or a buffer: its objects, and a place among the globals."""
_MODULE_BYTES = 2048
_SIZE_CLASSES_LOG2 = 4
_WORKING = (4200, 4200, 4200)
"""Room to go on in. It is what the agent takes for a request: its pieces, the whole, and that inflated."""
_LITTER_SHARES = (0, 0.2, 0.4, 0.6, 0.8)


class Region(NamedTuple):
    """A free stretch of RAM that is outside MicroPython's heap."""

    free: int
    code: bool = True
    data: bool = True


@dataclass(frozen=True)
class Ram:
    """A board's memory before an import. Regions are in the order in which the allocator tries them."""

    regions: tuple[Region, ...]
    heap_bytes: int
    heap_used: int
    spare: int = 0
    """What has to stay free in the regions, for the radio's traffic."""

    @property
    def free(self) -> int:
        return self.heap_bytes - self.heap_used + sum(region.free for region in self.regions)


class Footprint(NamedTuple):
    """What a module asks for, in bytes."""

    functions: tuple[int, ...]
    """Machine code, in the order of loading."""
    bytecode: int
    buffers: tuple[int, ...]
    input_bytes: int

    @property
    def total(self) -> int:
        return sum(self.functions) + self.bytecode + sum(self.buffers) + self.input_bytes + sum(_WORKING)


class Shortage(Exception):
    """The first request that could not be met."""

    def __init__(self, kind: str, wanted: int, largest: int) -> None:
        super().__init__(
            f"it needs a further {wanted:,} bytes of {kind} in one piece, and {largest:,} are left"
        )


def shortage(footprint: Footprint, ram: Ram) -> Shortage | None:
    """What runs out, if anything can. Garbage decides where things land, so several amounts are tried."""
    try:
        for share in _LITTER_SHARES:
            _play(footprint, ram, share)
    except Shortage as found:
        return found
    return None


def room_after_code(footprint: Footprint, ram: Ram) -> tuple[int, int]:
    """The free bytes of executable RAM and its largest block, with the module's functions loaded."""
    regions = _Regions(ram)
    for size in footprint.functions:
        regions.take_code(size)
    return sum(region.free for region in regions.regions if region.code), regions.largest("code")


def _play(footprint: Footprint, ram: Ram, litter_share: float) -> None:
    regions = _Regions(ram)
    heap = _Heap(ram, regions, litter_share)
    heap.take_small(footprint.bytecode + _MODULE_BYTES)
    stale = None
    for size in footprint.functions:
        copy = heap.take(size)
        heap.take(_RECORD_BYTES)
        regions.take_code(size)
        # The collector takes any stale word on the stack for a pointer, so a copy can outlive its use.
        if stale:
            stale.live = False
        stale = copy
    if stale:
        stale.live = False
    heap.take_small(_NAME_BYTES * (len(footprint.functions) + len(footprint.buffers)))
    for size in (*sorted(footprint.buffers, reverse=True), footprint.input_bytes, *_WORKING):
        heap.take(size)
        heap.take(_RECORD_BYTES)
    if (left := sum(region.free for region in regions.regions)) < ram.spare:
        raise Shortage("RAM for the radio", ram.spare, left)


def _size_class(size: int) -> int:
    """The allocator sorts free blocks into classes this far apart, and rounds a request up to one."""
    return 1 << max(size.bit_length() - 1 - _SIZE_CLASSES_LOG2, 2)


class _Regions:
    def __init__(self, ram: Ram) -> None:
        self.regions = list(ram.regions)

    def largest(self, use: Literal["code", "data"]) -> int:
        free = max((region.free for region in self.regions if getattr(region, use)), default=0)
        return free - free % _size_class(free)

    def take(self, size: int, use: Literal["code", "data"]) -> bool:
        size += -size % _size_class(size)
        for index, region in enumerate(self.regions):
            if getattr(region, use) and region.free >= size:
                self.regions[index] = region._replace(free=max(region.free - size - _CODE_OVERHEAD, 0))
                return True
        return False

    def take_code(self, size: int) -> None:
        if not self.take(size + _CODE_OVERHEAD, "code"):
            raise Shortage("executable RAM", size, self.largest("code"))


@dataclass
class _Object:
    start: int
    stop: int
    live: bool = True


class _Heap:
    """First fit; a collection when that fails; and then a new area. Empty markers keep the areas apart."""

    def __init__(self, ram: Ram, regions: _Regions, litter_share: float) -> None:
        self._regions = regions
        self._size = ram.heap_bytes
        litter = ram.heap_used + round((ram.heap_bytes - ram.heap_used) * litter_share)
        self._objects = [
            _Object(0, ram.heap_used),
            _Object(ram.heap_used, litter, live=False),
            _Object(self._size, self._size),
        ]

    def take(self, size: int) -> _Object:
        size += -size % _BLOCK
        if found := self._first_fit(size):
            return found
        self._objects = [each for each in self._objects if each.live]
        while not (found := self._first_fit(size)):
            self._grow(size)
        return found

    def take_small(self, total: int) -> None:
        for _ in range(0, total, 512):
            self.take(512)

    def _first_fit(self, size: int) -> _Object | None:
        for index, (before, after) in enumerate(pairwise(self._objects), 1):
            if after.start - before.stop >= size:
                self._objects.insert(index, _Object(before.stop, before.stop + size))
                return self._objects[index]
        return None

    def _grow(self, size: int) -> None:
        needed, largest = size + max(2048, size * 13 // 512), self._regions.largest("data")
        if largest < needed:
            gaps = (after.start - before.stop for before, after in pairwise(self._objects))
            raise Shortage("heap", size, max(min(largest - 2048, largest * 512 // 525), *gaps))
        area = min(largest, max(round(self._size / _POOL_SHARE), needed))
        self._regions.take(area, "data")
        self._size += max(round(area * _POOL_SHARE) - _AREA_SLACK, size)
        self._objects.append(_Object(self._size, self._size))
