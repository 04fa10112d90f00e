"""Gathers the chunks of one take, in any order, and asks again for those that are missing."""

import time

import numpy as np

from hil.capture.records import Layout
from hil.device.chunks import AHEAD, ASK_HIGH, ASK_LOW
from hil.link.parser import Frame

_ASK_AGAIN_SECONDS = 0.25
_ASKABLE = 2047


class Intake:
    """`capacity` is the chunks that the device's ring holds."""

    def __init__(self, layout: Layout, capacity: int) -> None:
        self._layout = layout
        self._capacity = capacity
        self._mixer = np.arange(3, 3 + layout.chunk_bytes, dtype=np.uint8)
        self._chunks: dict[int, bytes] = {}
        self._expected = 0
        self._newest = -1
        self._asked_at: dict[int, float] = {}
        """The missing chunks that the device still has."""
        self.repeats = 0
        """Chunks that were damaged on the line, and came again."""

    def hear(self, frames: list[Frame]) -> bytes:
        """Returns at most one request for each frame, which is the pace at which the device serves them."""
        for low, tag, piece in frames:
            number = (tag & AHEAD - 1) << 8 | low
            self.put(number, (np.frombuffer(piece, np.uint8) ^ self._mixer).tobytes())
            if not tag & AHEAD and number >= self._expected:
                skipped = (each for each in range(self._expected, number) if each not in self._chunks)
                self._asked_at |= dict.fromkeys(skipped, -np.inf)
                self._expected = number + 1
        oldest, now = max(self._newest - self._capacity, self._expected - _ASKABLE), time.monotonic()
        self._asked_at = {number: at for number, at in self._asked_at.items() if number > oldest}
        due = [number for number, at in self._asked_at.items() if now > at + _ASK_AGAIN_SECONDS]
        due = due[: min(len(frames), 8)]
        self._asked_at |= dict.fromkeys(due, now)
        return b"".join(bytes([ASK_HIGH | each >> 5 & 63, ASK_LOW | each & 31, 10]) for each in due)

    def put(self, number: int, content: bytes) -> None:
        self._chunks[number] = content
        self._newest = max(self._newest, number)
        self.repeats += self._asked_at.pop(number, None) is not None

    def newest(self) -> np.ndarray:
        """The latest samples, one a row."""
        records = np.frombuffer(self._chunks.get(self._newest, b""), self._layout.record)
        return records["values"].reshape(-1, len(self._layout.channels))

    def lacking(self, records: int) -> list[int]:
        """The chunks of a take of that length that have not come, and that the ring still holds."""
        count = -(-records // self._layout.chunk_records)
        return [each for each in range(max(count - self._capacity, 0), count) if each not in self._chunks]

    def forget_ahead(self) -> None:
        """Of a take that broke off, drop the glimpses of what was still waiting on the device."""
        end = self._expected
        while end in self._chunks:
            end += 1
        self._chunks = {number: content for number, content in self._chunks.items() if number < end}

    def records(self) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the records that have come, and those records."""
        numbers, each = sorted(self._chunks), self._layout.chunk_records
        records = np.frombuffer(b"".join(map(self._chunks.__getitem__, numbers)), self._layout.record)
        return (np.array(numbers, int)[:, None] * each + np.arange(each)).ravel()[: len(records)], records
