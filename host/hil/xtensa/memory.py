"""The modelled address space: buffers with wide gaps between them, and code that only runs."""

import bisect
import mmap
from typing import Any, NamedTuple, NoReturn

CODE_BASE = 0x4037_8000
_GAP = 4096
"""Wider than any instruction's offset, so a range whose two ends are mapped lies within one buffer."""


class Fault(Exception):
    """Code did something that would crash the chip or corrupt its memory, or that is not modelled."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause
        self.address: int | None = None
        """Of the code that was running: the start of a block, or the end of a call."""


class Unmodelled(Fault):
    """The chip may well run the code, but the model can't say to what effect."""


class BadAccess(Fault):
    """A load or a store outside all buffers, or a store to a read-only one."""

    def __init__(self, cause: str, first: int, last: int, store: bool) -> None:
        super().__init__(cause)
        self.first, self.last, self.store = first, last, store


class Buffer(NamedTuple):
    name: str
    address: int
    size: int
    writable: bool


class Code(NamedTuple):
    name: str
    address: int
    data: bytes


class Memory:
    def __init__(self, capacity: int, buffers: int, *, sparse: bool = False) -> None:
        """Make room for `capacity` bytes in that many buffers.

        A `sparse` memory is mostly margins, which cost the PC nothing, and tells where any access went.
        """
        self.sparse = sparse
        size = (capacity + (buffers + 1) * 2 * _GAP) & ~15
        zeros: list[Any] = [mmap.mmap(-1, size) if sparse else bytearray(size) for _ in range(3)]
        self.bytes, self.readable, self.writable = zeros
        self.halves = memoryview(self.bytes).cast("H")
        self.words = memoryview(self.bytes).cast("I")
        self._end = 0
        self._buffers: list[Buffer] = []
        self._code: list[Code] = []

    def allocate(
        self, name: str, content: bytes, *, writable: bool = True, skew: int = 0, margin: int = 0
    ) -> Buffer:
        """Map a buffer `skew` bytes past a 16-byte boundary, with `margin` more bytes free at each end."""
        buffer = Buffer(name, (self._end + margin + _GAP + 15 & ~15) + skew, len(content), writable)
        self._end = buffer.address + buffer.size + margin
        span = slice(buffer.address, buffer.address + buffer.size)
        self.bytes[span] = content
        self.readable[span] = b"\1" * buffer.size
        self.writable[span] = bytes([writable]) * buffer.size
        self._buffers.append(buffer)
        return buffer

    def view(self, buffer: Buffer) -> memoryview:
        return memoryview(self.bytes)[buffer.address : buffer.address + buffer.size]

    def add_code(self, name: str, data: bytes) -> Code:
        """Place a function on a word boundary, which is all that the firmware's allocator promises."""
        end = self._code[-1].address + len(self._code[-1].data) if self._code else CODE_BASE
        self._code.append(Code(name, end + 7 & ~3, data))
        return self._code[-1]

    def code_at(self, address: int) -> Code:
        index = bisect.bisect(self._code, address, key=lambda code: code.address) - 1
        if index < 0 or address >= self._code[index].address + len(self._code[index].data):
            raise Fault(f"a jump to {address:#x}, where there is no code")
        return self._code[index]

    def refuse(self, first: int, last: int, store: bool) -> NoReturn:
        """Raise the fault for an access to the bytes from `first` to `last` that failed its check."""
        action = "a store to" if store else "a load from"
        buffer = min(
            self._buffers, key=lambda near: max(near.address - first, first - near.address - near.size)
        )
        start, end = first - buffer.address, last - buffer.address
        where = f"bytes {start} to {end} of {buffer.name}"
        if start < 0 or end >= buffer.size:
            raise BadAccess(f"{action} {where}, which has {buffer.size} bytes", first, last, store)
        if store and not buffer.writable:
            raise BadAccess(f"{action} {where}, which is read-only", first, last, store)
        raise Unmodelled(f"{action} {where} that is not aligned to its size")
