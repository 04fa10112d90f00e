"""Feeds a signal to an object on a device, in batches. A reset loses the object, so a new one catches up."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hil.link.channel import BLOCK_BYTES, Channel, Reply
from hil.targets.base import Sink
from hil.targets.bootstrap import extend_agent

Answer = tuple[np.ndarray, bytes, bytes]
"""A piece's readings of the two clocks, the value that was returned for it, and the results."""

_HEAD_BYTES = 12
_MOST_PIECES, _WARY_PIECES = 100, 8


@dataclass
class Feeder:
    sink: Sink
    signal: np.ndarray
    ends: np.ndarray
    seconds: float
    """That one piece may take."""
    most_pieces: int

    def __post_init__(self) -> None:
        self.done = 0
        """The pieces whose answers have been given."""
        self._channel: Channel | None = None
        self._row, self._size = 0, sum(span.size for span in self.sink.results)
        self._flying: tuple[int, Reply] | None = None

    def step(self, channel: Channel, *, wary: bool) -> list[Answer]:
        """Send a batch, and give the new answers. A `wary` step is short, and waits for its own."""
        if self._channel is not channel:
            extend_agent(channel, "feeding.py")
            channel.call("open_sink", *self.sink[:3], seconds=1)
            self._row = self.sink.rewind(int(self.ends[self.done - 1])) if self.done else 0
            self._channel, self._flying = channel, None
        # One batch's answers travel up while the next batch travels down.
        landed = [self._flying] if self._flying else []
        self._flying = self._send(channel, wary) if self._row < self.ends[-1] else None
        if wary or not self._flying:
            channel.collect()
            landed += [self._flying] if self._flying else []
            self._flying = None
        answers = [
            answer
            for first, reply in landed
            for index, answer in enumerate(self._answers(reply.result()), first)
            if index >= self.done
        ]
        self.done += len(answers)
        return answers

    def _send(self, channel: Channel, wary: bool) -> tuple[int, Reply]:
        """Gives the index of the batch's first piece, and its reply."""
        start, results = self._row, self.sink.results
        first = int(np.searchsorted(self.ends, start, "right"))
        # A value is at most a double for each word of the results.
        answers = BLOCK_BYTES // (_HEAD_BYTES + 3 * self._size)
        ends = self.ends[first:][
            : max(min(self.most_pieces, answers, _WARY_PIECES if wary else _MOST_PIECES), 1)
        ]
        ends = ends[: max(np.searchsorted(ends, start + BLOCK_BYTES // self.signal[0].nbytes, "right"), 1)]
        self._row = int(ends[-1])
        lengths = (np.diff(ends, prepend=start) * self.signal[0].size).tolist()
        data, typecode = self.signal[start : self._row].tobytes(), self.signal.dtype.char
        return first, channel.send(
            "feed", typecode, lengths, results, data=data, seconds=self.seconds, steps=len(lengths)
        )

    def _answers(self, reply: bytes) -> Iterator[Answer]:
        start = 0
        while start < len(reply):
            head = np.frombuffer(reply, "<i4", 3, start)
            body = reply[start + _HEAD_BYTES :][: head[2]]
            start += _HEAD_BYTES + len(body)
            yield head[None, None, :2], body[: -self._size], body[-self._size :]
