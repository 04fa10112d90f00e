"""A target that is reached through the agent: the part that a board and the simulator share."""

import contextlib
import functools
import logging
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from hil.engines.program import Program
from hil.errors import DeviceError, InputError
from hil.link.channel import BLOCK_BYTES, Channel, Reply
from hil.link.repl import RemoteError
from hil.progress import Progress, silent
from hil.targets.agent import FOLDER
from hil.targets.base import Inference, Inspection, NoRoom, Placed, Prediction, Target, TargetInfo
from hil.targets.push import module_name, push, read_seconds
from hil.targets.session import Session
from hil.xtensa.ram import shortage
from hil.xtensa.stock import ADDRESSES

T = TypeVar("T")

_MARGIN = 4
"""How many times its expected cost an inference may take: PSRAM and a slow clock each cost up to twice."""
_BATCH_SECONDS = 2
_SNIPPET_SECONDS = 60
_CYCLE_LIMIT_US = 2_000_000
"""The cycle counter's ticks_diff holds for 2.2 s at 240 MHz."""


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
        self._program: Program | None = None
        self._imported_on: Channel | None = None
        self._used: Channel | None = None
        self._stored: tuple[Channel, np.ndarray] | None = None
        self._pushing = False
        if info.arch is None:
            logging.getLogger("hil").info(
                "This MicroPython has no native emitter, so the model runs as bytecode: "
                "the answers are the same, and it is much slower."
            )

    @property
    def retries(self) -> int:
        return self.session.retries

    def load(self, program: Program, progress: Progress = silent) -> None:
        self.unload()
        self.check_loadable(program)
        self.push(program, progress)
        self.session.run(lambda channel: self._import(channel, program))
        self._program = program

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
        self._program = None
        if self._used is self.session.channel:
            self.session.restart()

    def push(self, program: Program, progress: Progress) -> None:
        self._pushing = True
        sent = self.session.run(lambda channel: push(self.session, channel, program, progress))
        self._pushing = False
        if sent:
            # The push has littered the heap, or made it grow into the RAM that the code needs.
            self.session.restart()

    def import_module(self, channel: Channel, program: Program, folder: str | None, name: str) -> str:
        """Import `program` by a module name, and return the file that the device found for it."""
        self._used = channel
        seconds = read_seconds(program) + 8 * _MARGIN * program.expected_seconds
        try:
            return channel.call("load", folder, name, seconds=seconds)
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
    def _loaded(self) -> Program:
        if self._program is None:
            raise DeviceError("No model is loaded on the target. Call load first.")
        return self._program

    def _check_still_loaded(self, program: Program) -> None:
        if self._program is not program:
            raise InputError("Another model was loaded while results were being read. Read them all first.")

    @property
    def _seconds(self) -> float:
        return _MARGIN * self._loaded.expected_seconds

    def _with_model(self, operation: Callable[[Channel], T]) -> Callable[[Channel], T]:
        def resumable(channel: Channel) -> T:
            if self._program and self._imported_on is not channel:
                self._import(channel, self._program)
            with self._explaining_memory():
                return operation(channel)

        return resumable

    @contextlib.contextmanager
    def _explaining_memory(self) -> Iterator[None]:
        try:
            yield
        except RemoteError as error:
            if self._program and error.summary.startswith("MemoryError"):
                raise self._out_of_memory(self._program, error) from error
            raise

    def _with_window(self, window: np.ndarray, operation: Callable[[Channel], T]) -> T:
        def resumable(channel: Channel) -> T:
            self._store(channel, window)
            return operation(channel)

        return self.session.run(self._with_model(resumable))

    def _flat(self, windows: np.ndarray, *types: type) -> np.ndarray:
        """A copy with one row a window. Kernels check no bounds, so no other size may reach them."""
        shape = tuple(self._loaded.model.quantized.input_shape)
        if windows.shape[1:] != shape or windows.dtype not in types:
            raise InputError(
                f"The model takes {' or '.join(kind.__name__ for kind in types)} windows of shape {shape}, "
                f"not {windows.dtype} of shape {windows.shape[1:]}."
            )
        return windows.reshape(len(windows), shape[0] * shape[1]).copy()

    def _store(self, channel: Channel, window: np.ndarray) -> None:
        if self._stored and self._stored[0] is channel and self._stored[1] is window:
            return
        self._stored = None
        step = BLOCK_BYTES // window.itemsize
        for start in range(0, window.size, step):
            data = window[start : start + step].tobytes()
            channel.call("store", window.dtype.char, window.size, start, data=data)
        self._stored = channel, window

    def infer(self, levels: np.ndarray) -> Iterator[Inference]:
        windows = self._flat(levels, np.int8)
        columns = 2 + self._loaded.model.quantized.outputs
        program = self._loaded
        in_a_block = BLOCK_BYTES // max(windows.shape[1], 4 * columns)
        most = max(min(in_a_block, int(_BATCH_SECONDS / program.expected_seconds)), 1)
        batches: deque[_Batch] = deque()
        done, size = 0, most

        def step(channel: Channel) -> None:
            # One batch's results travel up while the next batch travels down.
            nonlocal size
            while batches and batches[-1].channel is not channel and not batches[-1].reply.complete:
                batches.pop()
            start = batches[-1].stop if batches else done
            if batches and (start == len(windows) or self.session.losses):
                channel.collect()
                return
            size = 1 if self.session.losses else min(2 * size, most)
            self.session.vector = start
            batch = windows[start : start + size]
            batches.append(_Batch(start + len(batch), channel, self._send_batch(channel, batch)))

        while done < len(windows):
            self._check_still_loaded(program)
            self.session.vector, failure = done, None
            try:
                self.session.attempt(self._with_model(step))
            except DeviceError as error:
                failure = error
            finally:
                self.session.vector = None
            while batches and batches[0].reply.complete:
                done, _, reply = batches.popleft()
                with self._explaining_memory():
                    rows = np.frombuffer(reply.result(), "<i4").reshape(-1, columns)
                self.session.advance()
                yield from map(Inference, rows[:, 2:].copy(), self._microseconds(rows))
            if failure:
                raise failure

    def _send_batch(self, channel: Channel, batch: np.ndarray) -> Reply:
        data = batch.tobytes()
        if len(data) > BLOCK_BYTES:
            self._store(channel, batch[0])
            data = b""
        self._stored = None
        layers = len(self._loaded.model.quantized.layers)
        return channel.send("infer", len(batch), layers, data=data, seconds=self._seconds, steps=len(batch))

    def _microseconds(self, rows: np.ndarray) -> list[float]:
        """From rows that start with the two clocks' readings: the cycle counter where it is sound."""
        coarse, cycles = rows[:, 0], rows[:, 1]
        firmware = self.session.firmware
        if firmware.platform != "esp32" or not firmware.hz:
            return coarse.astype(float).tolist()
        return np.where(
            (cycles > 0) & (coarse < _CYCLE_LIMIT_US), cycles * 1e6 / firmware.hz, coarse
        ).tolist()

    def predict(self, window: np.ndarray) -> Prediction:
        values = self._flat(window[None], np.float32, np.int16)[0]
        reply = self._with_window(values, lambda channel: channel.call("predict", seconds=2 * self._seconds))
        split = 4 * self._loaded.model.quantized.outputs
        kind, answer = reply[split : split + 1], np.frombuffer(reply[split + 1 :], "<f8").copy()
        if kind != b"l":
            answer = answer.reshape(()).astype(float if kind == b"f" else int)
        return Prediction(np.frombuffer(reply[:split], "<i4").copy(), answer)

    def trace(self, levels: np.ndarray) -> Iterator[np.ndarray]:
        window = self._flat(levels[None], np.int8)[0]
        program = self._loaded
        for count in range(1, len(program.model.quantized.layers) + 1):
            self._check_still_loaded(program)
            yield self._with_window(window, functools.partial(self._output, count=count))

    def _output(self, channel: Channel, count: int) -> np.ndarray:
        """The output of the first `count` layers. Running them all makes a reset between layers harmless."""
        layers = self._loaded.model.quantized.layers
        reply = channel.call("infer", 1, count, seconds=self._seconds)
        if count == len(layers):
            return np.frombuffer(reply[8:], "<i4").reshape(1, -1).copy()
        place = self._loaded.kernels.plan.tensors[layers[count - 1].name]
        blocks = [
            channel.call("peek", place.offset + start, min(BLOCK_BYTES, place.size - start))
            for start in range(0, place.size, BLOCK_BYTES)
        ]
        return place.levels(b"".join(blocks))

    def time_layers(self, levels: np.ndarray) -> list[float]:
        window = self._flat(levels[None], np.int8)[0]
        layers = len(self._loaded.model.quantized.layers)
        reply = self._with_window(
            window, lambda channel: channel.call("time_layers", layers, seconds=self._seconds)
        )
        return self._microseconds(np.frombuffer(reply, "<i4").reshape(layers, 2))

    def inspect(self) -> Inspection:
        return self.session.run(self._with_model(lambda channel: self.buffers(channel, self._loaded)))

    def buffers(self, channel: Channel, program: Program) -> Inspection:
        buffers = program.kernels.buffers
        addresses, damaged = channel.call("inspect", seconds=read_seconds(program))
        placement = [
            Placed(
                name=name,
                bytes=size,
                memory="PSRAM" if address in range(*ADDRESSES.psram) else "internal RAM",
            )
            for (name, size), address in zip(buffers, addresses, strict=True)
            if self.info.chip == "ESP32-S3"
        ]
        return Inspection([buffers[index][0] for index in damaged], placement)

    def execute(self, source: str) -> str:
        """The snippet sees the loaded module as `model`, and has a minute beyond the timeout to finish."""

        def run(channel: Channel) -> bytes:
            self._used = channel
            return channel.call("execute", data=source.encode(), seconds=_SNIPPET_SECONDS)

        return self.session.run(self._with_model(run)).decode(errors="replace")

    def close(self) -> None:
        try:
            if self._pushing and self.session.interrupted:
                with contextlib.suppress(DeviceError):
                    self.session.run(lambda channel: channel.call("tidy", FOLDER, []))
        finally:
            self._pushing = False
            self.session.close()
