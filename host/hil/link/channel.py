"""Requests to the agent and their replies, delivered whole and once over a line that damages bytes.

The host leads, and the agent answers each frame once, in order. So a frame is known to be lost as soon as a
later one is answered. When answers stop, an empty frame, the nudge, serves as that later one.
"""

import contextlib
import itertools
import json
import time
import zlib
from collections import deque
from collections.abc import Callable
from typing import Any

from hil.device.framing import INDEX, NEWS, NUDGE, REPLY_PIECE, RUN, pack
from hil.errors import DeviceError
from hil.link.parser import Frame, FrameParser, Parsed
from hil.link.repl import RemoteError
from hil.link.symptoms import DUMP_END, LinkLost, loss_in, readable, shows_loss
from hil.link.wire import Wire

BLOCK_BYTES = 4096
"""The most data that a request should carry: one flash sector, and the reach of the agent's decompressor."""

_PIECE = 70
_WINDOW_BYTES = 246
"""Three frames. With a nudge, that is within the 256 bytes that the board's input ring is sure to hold."""
_WINDOW_FRAMES = 8
_NUDGE_SECONDS = 0.3
_DUMP_SECONDS = 1.5

Listener = Callable[[list[Frame]], bytes]
"""Called often while a request runs, with the frames that it has sent unasked. Returns what to tell it."""


class Reply:
    """A reply, which arrives in the answers to the frames of the next request."""

    def __init__(self, first_piece: bytes) -> None:
        length = 4 + int.from_bytes(first_piece[:4], "little")
        self.piece_count = -(-length // REPLY_PIECE)
        self.pieces = [first_piece]

    @property
    def complete(self) -> bool:
        return len(self.pieces) >= self.piece_count

    def result(self) -> Any:
        whole = b"".join(self.pieces)
        kind, body = whole[4:5], whole[5:]
        if kind == b"!":
            raise RemoteError(readable(body))
        return json.loads(body) if kind == b"j" else body


class Channel:
    """Talks to an agent that has just started. After `LinkLost` it is of no further use."""

    def __init__(self, wire: Wire, patience: float) -> None:
        self._wire = wire
        self.patience = patience
        self._parser = FrameParser()
        self._number = 0
        self._nudges = itertools.count()
        self._reply = Reply(b"")
        self._ticks = 0
        self._listener: Listener | None = None
        self.retries = 0
        self.text = b""
        """The latest of what the device has printed outside frames."""

    def call(self, command: str, *arguments: object, data: bytes = b"", seconds: float = 0) -> Any:
        """Run one of the agent's functions, which may take `seconds`, and return its result."""
        reply = self.send(command, *arguments, data=data, seconds=seconds)
        self.collect()
        return reply.result()

    def follow(self, listener: Listener, command: str, *arguments: object, seconds: float = 0) -> Any:
        """As `call`, for a function that sends news as it goes, with up to `seconds` between frames."""
        self._listener = listener
        try:
            return self.call(command, *arguments, seconds=seconds)
        finally:
            self._listener = None

    def interrupt(self) -> str:
        """Stop a request that has hung, and the agent with it. Returns the traceback, if one comes."""
        with contextlib.suppress(LinkLost):
            self._wire.write(b"\x03")
        return readable(self._read_dump(b""))

    def send(
        self, command: str, *arguments: object, data: bytes = b"", seconds: float = 0, steps: int = 1
    ) -> Reply:
        """Run a request of `steps` steps of `seconds` each. The previous reply is complete afterwards."""
        packed = zlib.compress(data, 9, wbits=-12)
        smaller = len(packed) < len(data)
        header = json.dumps([command, int(smaller), arguments], separators=(",", ":"), ensure_ascii=False)
        request = header.encode() + b"\n" + (packed if smaller else data)
        *leading, last = (request[start : start + _PIECE] for start in range(0, len(request), _PIECE))
        self._upload(leading)
        # The last frame goes alone, so that no input interrupts the device while it times or writes flash.
        tag = RUN | len(leading)
        self._reply = Reply(self._transfer({tag: last}, seconds, steps)[tag])
        return self._reply

    def collect(self) -> None:
        """Fetch the rest of the latest reply."""
        if not self._reply.complete:
            self._upload([])

    def _upload(self, pieces: list[bytes]) -> None:
        self._number = (self._number + 1) % 256
        wanted = 0 if self._reply.complete else self._reply.piece_count - 1
        if max(wanted, len(pieces)) >= INDEX:
            self._reply = Reply(b"")
            raise DeviceError("A message to or from the device is over the limit of 1 MB. Send it in parts.")
        answers = self._transfer(dict(enumerate(pieces + [b""] * (wanted - len(pieces)))))
        self._reply.pieces += [answers[index] for index in range(wanted)]

    def _transfer(self, pieces: dict[int, bytes], seconds: float = 0, steps: int = 0) -> dict[int, bytes]:
        """Send each piece under its tag until it is answered, and return the answers by tag."""
        self._ticks = 0
        try:
            return self._exchange(pieces, seconds, steps)
        except LinkLost as lost:
            if steps and self._ticks:
                lost.step = min(self._ticks, steps) - 1
            raise

    def _exchange(self, pieces: dict[int, bytes], seconds: float, steps: int) -> dict[int, bytes]:
        window = _Window({tag: pack(self._number, tag, piece) for tag, piece in pieces.items()})
        answers: dict[int, bytes] = {}
        progress = time.monotonic()
        interval = _NUDGE_SECONDS
        nudge_at = progress + interval
        while len(answers) < len(pieces):
            if burst := window.fill():
                self._wire.write(burst)
            now = time.monotonic()
            frames, ticks, text = self._listen()
            news = [frame for frame in frames if frame.tag & NEWS == NEWS]
            if self._listener and steps and (told := self._listener(news)):
                self._wire.write(told)
            # Noise can spell a tick too, so only as many count as there are steps.
            if news or (ticks and self._ticks - ticks < steps):
                progress = time.monotonic()
                nudge_at = progress + interval + seconds
            for number, tag, piece in frames:
                if number == self._number and tag in window.flying:
                    self.retries += window.answered(tag)
                    interval = _NUDGE_SECONDS
                    nudge_at = time.monotonic() + interval
                    if not tag & NUDGE:
                        answers[tag], progress = piece, time.monotonic()
            if now > progress + self.patience + seconds:
                raise LinkLost("silence", f"no answer for {now - progress:.1f} s")
            if window.unanswered and (now > nudge_at or (text and not window.nudged)):
                self._wire.write(window.nudge(self._number, NUDGE | next(self._nudges) & INDEX))
                # Another nudge could overflow the ring of a device that is only held up.
                interval = self.patience / 4 if window.full else min(2 * interval, 2)
                nudge_at = now + interval
        return answers

    def _listen(self) -> Parsed:
        parsed = self._parser.feed(self._wire.read())
        self._ticks += parsed.ticks
        if parsed.text:
            recent = self.text[-1000:] + parsed.text
            self.text = self.text[-8192:] + parsed.text
            if shows_loss(recent) and (lost := loss_in(self._read_dump(recent))):
                raise lost
        return parsed

    def _read_dump(self, text: bytes) -> bytes:
        deadline = time.monotonic() + _DUMP_SECONDS
        with contextlib.suppress(LinkLost):
            while time.monotonic() < deadline and len(text) < 16384 and not DUMP_END.search(text):
                text += self._wire.read()
        return text


class _Window:
    """Which frames wait and which are on their way. Those on their way always fit the input ring."""

    def __init__(self, frames: dict[int, bytes]) -> None:
        self._frames = frames
        self._waiting = deque(frames)
        self.flying: dict[int, int] = {}
        """Sizes by tag, in the order of sending."""

    @property
    def unanswered(self) -> bool:
        return any(not tag & NUDGE for tag in self.flying)

    @property
    def nudged(self) -> bool:
        return any(tag & NUDGE for tag in self.flying)

    @property
    def full(self) -> bool:
        return sum(self.flying.values()) > _WINDOW_BYTES

    def nudge(self, number: int, tag: int) -> bytes:
        # The newline ends a frame that has lost its own.
        nudge = b"\n" + pack(number, tag, b"")
        self.flying[tag] = len(nudge)
        return nudge

    def fill(self) -> bytes:
        """The frames that may be sent now."""
        burst = b""
        while self._waiting and len(self.flying) < _WINDOW_FRAMES:
            frame = self._frames[self._waiting[0]]
            if sum(self.flying.values()) + len(frame) > _WINDOW_BYTES:
                break
            self.flying[self._waiting.popleft()] = len(frame)
            burst += frame
        return burst

    def answered(self, tag: int) -> int:
        """Queue again the frames that `tag` has overtaken, and return how many."""
        overtaken = list(itertools.takewhile(lambda earlier: earlier != tag, self.flying))
        for each in [*overtaken, tag]:
            del self.flying[each]
        lost = [each for each in overtaken if not each & NUDGE]
        self._waiting.extendleft(reversed(lost))
        return len(lost)
