# A generated module's weights and arena, each between two guards. layout.py stands above it.
import struct
from array import array
from binascii import crc32

_GUARD = bytes(range(0xC3, 0xC3 + GUARD_BYTES))

scores = array("i", bytes(4 * _OUTPUTS))
_directory = bytearray(_DIRECTORY_BYTES)
_guarded = [None] * len(_SIZES)
_arena = None


@micropython.viper
def _address(buffer: object) -> uint:
    return uint(ptr8(buffer))


def _buffer(index: int) -> memoryview:
    "A block of weights. The arena comes after the last."
    return _guarded[index][GUARD_BYTES:-GUARD_BYTES]


def _set_up(file: object, internal: dict) -> None:
    "Read the weights from `file`. What has no place in `internal` goes on the heap."
    global _arena
    # The largest go first, since the heap can't move what it holds.
    for index in sorted(range(len(_SIZES)), key=lambda index: (-_SIZES[index], index)):
        size = _SIZES[index]
        memory = internal.get(index) or memoryview(bytearray(padded(size)))
        start = -_address(memory) & 15
        memory = _guarded[index] = memory[start : start + size + 2 * GUARD_BYTES]
        memory[:GUARD_BYTES] = memory[-GUARD_BYTES:] = _GUARD
    for index in range(len(_CRCS)):
        file.readinto(_buffer(index))
    _arena = _buffer(-1)
    for index in range(len(_SIZES) + 1):
        struct.pack_into(
            "<Q", _directory, 8 * index, _address(_buffer(index) if index < len(_SIZES) else scores)
        )


def _damaged() -> list:
    "The buffers whose guards or weights have been written to."
    return [
        index
        for index, memory in enumerate(_guarded)
        if bytes(memory[:GUARD_BYTES]) != _GUARD
        or bytes(memory[-GUARD_BYTES:]) != _GUARD
        or (index < len(_CRCS) and crc32(_buffer(index)) != _CRCS[index])
    ]
