"""How a take is laid out in bytes: samples in records, each with its time, and records in chunks."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

STAMP_BYTES = 4
LONGEST_RECORD = 100
"""With its frame and some escapes, that fills the UART's FIFO."""
_CHUNK_BYTES = 96
_CHUNK_SECONDS = 0.1
"""A pulled cable loses the chunk that is being filled."""


@dataclass(frozen=True)
class Layout:
    channels: tuple[str, ...]
    typecode: str
    in_blocks: bool
    """Whether the sampler paces itself and gives several samples a call, as a microphone does."""
    rate: float

    @property
    def sample_bytes(self) -> int:
        return len(self.channels) * np.dtype(self.typecode).itemsize

    @property
    def record_samples(self) -> int:
        return max((_CHUNK_BYTES - STAMP_BYTES) // self.sample_bytes, 1) if self.in_blocks else 1

    @cached_property
    def record(self) -> np.dtype:
        shape = self.record_samples, len(self.channels)
        return np.dtype([("values", f"<{self.typecode}", shape), ("stamp", "<i4")])

    @property
    def period_ns(self) -> int:
        """From one record to the next."""
        return round(1e9 * self.record_samples / self.rate)

    @property
    def chunk_records(self) -> int:
        in_time = int(_CHUNK_SECONDS * self.rate / self.record_samples)
        return max(min(_CHUNK_BYTES // self.record.itemsize, in_time), 1)

    @property
    def chunk_bytes(self) -> int:
        return self.chunk_records * self.record.itemsize

    @property
    def flow(self) -> float:
        """Bytes a second."""
        return self.rate * self.record.itemsize / self.record_samples

    def samples(self, seconds: float) -> int:
        return max(round(seconds * self.rate), 1)

    def slots(self, seconds: float) -> int:
        """The records of a whole take."""
        return math.ceil(self.samples(seconds) / self.record_samples)

    def chunks(self, seconds: float) -> int:
        return math.ceil(self.slots(seconds) / self.chunk_records)
