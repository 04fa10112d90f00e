"""A target that is reached through the agent: the part that a board and the simulator share."""

import contextlib
import functools
import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from hil.compiler import device_source
from hil.errors import DeviceError, InputError
from hil.link.channel import BLOCK_BYTES, Channel, Reply
from hil.link.repl import RemoteError
from hil.program import Call, Program, Span
from hil.progress import Progress, silent
from hil.targets.base import Fed, Inspection, NoRoom, Returned, Sink, Step, Target, Timed
from hil.targets.bootstrap import FOLDER
from hil.targets.feeds import Answer, Feeder
from hil.targets.info import Placed, TargetInfo
from hil.targets.push import module_name, push, read_seconds
from hil.targets.session import Session
from hil.xtensa.ram import shortage
from hil.xtensa.stock import ADDRESSES

if TYPE_CHECKING:
    from hil.targets.uploaded import Importer
    from hil.targets.user_source import UserSource

T = TypeVar("T")

_MARGIN = 4
"""How many times its expected cost a call may take: PSRAM and a slow clock each cost up to twice."""
_BATCH_SECONDS = 2
_SNIPPET_SECONDS = 60
_CYCLE_LIMIT_US = 2_000_000
"""The cycle counter's ticks_diff holds for 2.2 s at 240 MHz."""
_VARIABLES_LOST = (
    "The interpreter has restarted since an earlier snippet. Loading a model does that, and keeps only "
    "imported modules and plain data of up to 4,096 items, so load it first."
)


class _Batch(NamedTuple):
    stop: int
    channel: Channel
    reply: Reply


class RemoteTarget(Target):
    def __init__(self, session: Session, info: TargetInfo) -> None:
        super().__init__()
        self.session = session
        self.events = session.events
        self.info = info
        self._imported_on: Channel | None = None
        self._used: Channel | None = None
        self._stored: tuple[Channel, np.dtype, bytes] | None = None
        self._planned: tuple[Channel, list] | None = None
        self._reached: tuple[Channel, object, int] | None = None
        self._executed_on: Channel | None = None
        self._carried = ""
        self._variables_lost = False
        self._pushing = False
        if info.arch is None:
            logging.getLogger("hil").info(
                "This MicroPython has no native emitter, so the module runs as bytecode: "
                "the answers are the same, and it is much slower."
            )

    @property
    def retries(self) -> int:
        return self.session.retries

    def load(self, program: Program, progress: Progress = silent) -> None:
        self.program = None
        if self._executed_on and self._executed_on is self.session.channel:
            with contextlib.suppress(RemoteError):
                self._carried = self.session.run(
                    lambda channel: self._snippet(channel, device_source("carry.py"))
                )
        self._free()
        self.check_loadable(program)
        self.push(program, progress)
        self.session.run(lambda channel: self._import(channel, program))
        self.program = program

    def check_loadable(self, program: Program) -> None:
        """Call this with nothing loaded, since it goes by the memory that is free."""
        if program.arch not in (None, self.info.arch):
            raise InputError(
                f"The program is built for {program.arch}, and the {self.session.name} runs "
                f"{self.info.arch or 'only bytecode'}. Build it for the target's architecture."
            )
        ram = self.session.run(lambda _: self.session.firmware.ram)
        if found := shortage(program.footprint, ram):
            raise NoRoom(program, ram, found)

    def unload(self) -> None:
        """Start afresh if anything may hold machine code, which only a restart of the interpreter frees."""
        super().unload()
        self._executed_on, self._carried, self._variables_lost = None, "", False
        self._free()

    def _free(self) -> None:
        if self._used is self.session.channel:
            self.session.restart()

    def claim(self, channel: Channel) -> bool:
        """Note that the interpreter is no longer fresh, and return whether it was."""
        fresh, self._used = self._used is not channel, channel
        return fresh

    def push(self, program: Program, progress: Progress) -> None:
        self._pushing = True
        sent = self.session.run(lambda channel: push(self.session, channel, program, progress))
        self._pushing = False
        if sent:
            # The push has littered the heap, or made it grow into the RAM that the code needs.
            self.session.restart()

    def import_module(self, channel: Channel, program: Program, folder: str | None, name: str) -> str:
        """Import `program` by a module name, and return the file that the device found for it."""
        self.claim(channel)
        seconds = read_seconds(program) + 8 * _MARGIN * program.expected_seconds
        try:
            return channel.call("load", folder, name, program.input_bytes, seconds=seconds)
        except RemoteError as error:
            self.session.restart()
            if error.summary.startswith("MemoryError"):
                raise self._out_of_memory(program, error) from error
            raise

    def _out_of_memory(self, program: Program, error: RemoteError) -> NoRoom:
        return NoRoom(program, self.session.firmware.ram, f"some found no room ({error.summary})")

    def _import(self, channel: Channel, program: Program) -> None:
        self.import_module(channel, program, FOLDER, module_name(program))
        self._imported_on = channel

    @property
    def _seconds(self) -> float:
        return _MARGIN * self._loaded.expected_seconds

    def _with_program(self, operation: Callable[[Channel], T]) -> Callable[[Channel], T]:
        def resumable(channel: Channel) -> T:
            if self.program and self._imported_on is not channel:
                self._import(channel, self.program)
            with self._explaining_memory():
                return operation(channel)

        return resumable

    @contextlib.contextmanager
    def _explaining_memory(self) -> Iterator[None]:
        try:
            yield
        except RemoteError as error:
            if self.program and error.summary.startswith("MemoryError"):
                raise self._out_of_memory(self.program, error) from error
            raise

    def _store(self, channel: Channel, data: np.ndarray) -> None:
        content = data.tobytes()
        if self._stored == (channel, data.dtype, content):
            return
        self._stored = None
        for start in range(0, len(content), BLOCK_BYTES):
            channel.call(
                "store", data.dtype.char, data.size, start, data=content[start : start + BLOCK_BYTES]
            )
        self._stored = channel, data.dtype, content

    def stream(self, inputs: np.ndarray, calls: Sequence[Call], result: Span) -> Iterator[Timed]:
        rows, program = self._flat(inputs), self._loaded
        plan = [[(call.function, call.arguments, call.timed) for call in calls], result]
        clocks = sum(call.timed for call in calls)
        seconds = self._seconds * max(clocks, 1)
        reply_row = np.dtype([("clocks", "<i4", (clocks, 2)), ("content", "u1", (result.size,))])
        in_a_block = BLOCK_BYTES // max(rows.shape[1] * rows.itemsize, reply_row.itemsize)
        most = max(min(in_a_block, int(_BATCH_SECONDS / program.expected_seconds)), 1)
        batches: deque[_Batch] = deque()
        done, size = 0, most

        def step(channel: Channel) -> None:
            # One batch's results travel up while the next batch travels down.
            nonlocal size
            while batches and batches[-1].channel is not channel and not batches[-1].reply.complete:
                batches.pop()
            start = batches[-1].stop if batches else done
            if batches and (start == len(rows) or self.session.losses):
                channel.collect()
                return
            size = 1 if self.session.losses else min(2 * size, most)
            self.session.vector = start
            batch = rows[start : start + size]
            batches.append(
                _Batch(start + len(batch), channel, self._send_batch(channel, plan, batch, seconds))
            )

        while done < len(rows):
            self._check_still_loaded(program)
            self.session.vector, failure = done, None
            try:
                self.session.attempt(self._with_program(step))
            except DeviceError as error:
                failure = error
            finally:
                self.session.vector = None
            while batches and batches[0].reply.complete:
                done, _, reply = batches.popleft()
                with self._explaining_memory():
                    results = np.frombuffer(reply.result(), reply_row)
                self.session.advance()
                yield from map(Timed, self.microseconds(results["clocks"]), map(bytes, results["content"]))
            if failure:
                raise failure

    def _send_batch(self, channel: Channel, plan: list, batch: np.ndarray, seconds: float) -> Reply:
        self._reached = None
        if self._planned != (channel, plan):
            self._planned = None
            channel.call("plan", *plan)
            self._planned = channel, plan
        data = batch.tobytes()
        if len(data) > BLOCK_BYTES:
            self._store(channel, batch[0])
            data = b""
        else:
            self._stored = None
        count, length = batch.shape
        return channel.send(
            "stream", count, batch.dtype.char, length, data=data, seconds=seconds, steps=count
        )

    def microseconds(self, readings: np.ndarray) -> list[list[float]]:
        """From pairs of the two clocks' readings: the cycle counter where it is sound."""
        coarse, cycles = readings[..., 0], readings[..., 1]
        firmware = self.session.firmware
        if firmware.platform != "esp32" or not firmware.hz:
            return coarse.astype(float).tolist()
        return np.where(
            (cycles > 0) & (coarse < _CYCLE_LIMIT_US), cycles * 1e6 / firmware.hz, coarse
        ).tolist()

    def walk(self, data: np.ndarray, steps: Sequence[Step]) -> Iterator[Returned]:
        row, program = self._flat(data[None])[0], self._loaded
        this_walk = object()

        def take(channel: Channel, index: int) -> Returned:
            # A reset or another call spoils what the earlier steps left in memory, so they are taken again.
            first, self._reached = index if self._reached == (channel, this_walk, index) else 0, None
            self._store(channel, row)
            for call, _ in steps[first : index + 1]:
                reply = channel.call("call", call.function, call.arguments, seconds=2 * self._seconds)
            self._reached = channel, this_walk, index + 1
            return Returned(_value(reply), [_read(channel, span) for span in steps[index][1]])

        for index in range(len(steps)):
            self._check_still_loaded(program)
            yield self.session.run(self._with_program(functools.partial(take, index=index)))

    def feed(self, sink: Sink, signal: np.ndarray, ends: np.ndarray) -> Iterator[Fed]:
        program = self._loaded
        self._flat(signal[None, : np.diff(ends, prepend=0).max()])
        feeder = Feeder(sink, signal, ends, self._seconds, int(_BATCH_SECONDS / program.expected_seconds))

        def step(channel: Channel) -> list[Answer]:
            self._stored = self._reached = None
            return feeder.step(channel, wary=self.session.losses > 0)

        while feeder.done < len(ends):
            self._check_still_loaded(program)
            for clocks, value, content in self.session.attempt(self._with_program(step)):
                self.session.advance()
                yield Fed(self.microseconds(clocks)[0][0], _value(value) if value else None, content)

    def inspect(self) -> Inspection:
        return self.session.run(self._with_program(lambda channel: self.buffers(channel, self._loaded)))

    def buffers(self, channel: Channel, program: Program) -> Inspection:
        buffers = program.buffers
        addresses, damaged = channel.call("inspect", seconds=read_seconds(program))
        placement = [
            Placed(
                name=buffer.name,
                bytes=buffer.size,
                memory="PSRAM" if address in range(*ADDRESSES.psram) else "internal RAM",
            )
            for buffer, address in zip(buffers, addresses, strict=True)
            if self.info.chip == "ESP32-S3"
        ]
        return Inspection([buffers[index].name for index in damaged], placement)

    def execute(self, source: str) -> str:
        """The snippet sees the loaded module as `model`, and has a minute beyond the timeout to finish."""

        try:
            return self.session.run(self._with_program(lambda channel: self._snippet(channel, source)))
        except RemoteError as error:
            if self._variables_lost and error.summary.startswith("NameError"):
                error.add_note(_VARIABLES_LOST)
            raise

    def _snippet(self, channel: Channel, source: str) -> str:
        self.claim(channel)
        if self._executed_on not in (None, channel):
            self._variables_lost = True
            for line in self._carried.split("\n")[:-1]:
                with contextlib.suppress(RemoteError):
                    channel.call("execute", data=line.encode(), seconds=_SNIPPET_SECONDS)
        self._executed_on, self._carried = channel, ""
        return channel.call("execute", data=source.encode(), seconds=_SNIPPET_SECONDS).decode(
            errors="replace"
        )

    def _importer(self, source: "UserSource", seconds: float) -> "Importer":
        from hil.targets.remote_importer import RemoteImporter, SimImporter

        return (RemoteImporter if self.info.measures else SimImporter)(self, source, seconds)

    def close(self) -> None:
        try:
            if self._pushing and self.session.interrupted:
                with contextlib.suppress(DeviceError):
                    self.session.run(lambda channel: channel.call("tidy", FOLDER, []))
        finally:
            self._pushing = False
            self.session.close()


def _value(reply: bytes) -> np.ndarray | None:
    kind, numbers = reply[:1], np.frombuffer(reply[1:], "<f8").copy()
    if kind in b"if":
        return numbers.reshape(()).astype(float if kind == b"f" else int)
    return numbers if kind == b"l" else None


def _read(channel: Channel, span: Span) -> bytes:
    return b"".join(
        channel.call("peek", span.variable, span.offset + start, min(BLOCK_BYTES, span.size - start))
        for start in range(0, span.size, BLOCK_BYTES)
    )
