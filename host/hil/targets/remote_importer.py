"""Runs a user's module on a board or in the simulator, through `device/guest.py`."""

import ast
import contextlib
import itertools
import random
import re
import struct
import weakref
import zlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from hil.choices import DEFAULT_MHZ
from hil.compiler import device_source
from hil.errors import DeviceError
from hil.link.channel import BLOCK_BYTES, Channel
from hil.link.repl import RemoteError
from hil.link.symptoms import LinkLost
from hil.targets.base import PanicError
from hil.targets.emu_importer import EmuImporter
from hil.targets.operands import Operand, Request
from hil.targets.remote import RemoteTarget
from hil.targets.scopes import is_viper
from hil.targets.top_level import keeps_state
from hil.targets.uploaded import Importer, KernelError, Latency, Outcome, Unsupported, read_only
from hil.targets.user_source import UserSource
from hil.xtensa.helpers import signed_word

T = TypeVar("T")

_IMPORT = "<module>"
_PATTERN_BYTES = 256
_MOST_PATTERNS = 256
_REPEATS = 5
_ANSWER_SECONDS = 3
"""How long past its timeout a call's answer is waited for."""
_CHECKED_CYCLES = 3_000_000
"""The cycle model takes a few tenths of a second for these."""
_keys = itertools.count()
_extended: weakref.WeakSet[Channel] = weakref.WeakSet()


class Overrun(KernelError):
    """A write outside an array. It may have gone on past the guards, so the interpreter is restarted."""


class RemoteImporter(Importer):
    def __init__(self, target: RemoteTarget, source: UserSource, seconds: float) -> None:
        super().__init__(source, seconds)
        if source.needs_emitter and not target.info.arch:
            raise Unsupported(
                source.at(
                    None, f"the MicroPython of {target.info.title} has no native emitter for viper code."
                )
            )
        self._target, self._key = target, next(_keys)
        self._program = source.program(target.info.arch, seconds)
        self._imported_on: Channel | None = None
        self._history: list[Request] | None = [] if keeps_state(source) else None
        """The calls that bring a fresh import to the module's present state, if it has any."""
        self._attempt(_IMPORT, lambda channel: None)

    def call(self, request: Request) -> Outcome:
        def run(channel: Channel) -> Outcome | KernelError:
            self._send(channel, request, request.operands)
            reply, changed = self._invoke(channel, request, timed=False)
            if reply["error"]:
                return self._raised(request.function, reply["error"])
            contents = {
                each: _read(channel, request.operands.index(each), len(each.content)) for each in changed
            }
            return Outcome(self._result(request.function, reply["value"]), contents, reply["printed"])

        outcome = self._attempt(request.function, run)
        if self._history is not None:
            self._history.append(request)
        if isinstance(outcome, KernelError):
            raise outcome
        return outcome

    def time(self, request: Request) -> Latency:
        def run(channel: Channel) -> list[list[int]]:
            readings, stale = [], request.operands
            if self._history is not None:
                self._imported_on = None
            # The first call fills the caches.
            for _ in range(1 + _REPEATS):
                self._send(channel, request, stale)
                reply, stale = self._invoke(channel, request, timed=True)
                if reply["error"]:
                    raise self._raised(request.function, reply["error"])
                readings.append(reply["value"])
            return readings[1:]

        readings, info = self._attempt(request.function, run), self._target.info
        return Latency(info.basis, tuple(self._target.microseconds(np.array([readings]))[0]), info.clock_mhz)

    def _attempt(self, function: str, operation: Callable[[Channel], T]) -> T:
        """Run `operation` with the module imported, in a fresh interpreter if only that has the room."""
        session, fresh = self._target.session, False

        def run(channel: Channel) -> T | KernelError:
            nonlocal fresh
            fresh = self._target.claim(channel)
            try:
                if self._imported_on is not channel:
                    self._import(channel)
                return operation(channel)
            except Overrun:
                raise
            except KernelError as error:
                # An error that passes through the session restarts the interpreter.
                return error

        while True:
            try:
                result = session.run(run)
            except PanicError:
                cause = session.events[-1].cause
                message = f"it crashed the {session.name} ({cause}). The cycle model can often say where."
                raise PanicError(self.about(function, message)) from None
            except RemoteError as error:
                if not error.summary.startswith("MemoryError"):
                    raise
                session.restart()
                if not fresh:
                    continue
                message = f"the module and the arrays do not fit the device's RAM ({error.summary})."
                raise KernelError(self.about(function, f"{message} Pass the data in parts.")) from None
            if isinstance(result, KernelError):
                raise result
            return result

    def _import(self, channel: Channel) -> None:
        if channel not in _extended:
            channel.call("extend", data=device_source("guest.py").encode(), seconds=1)
            _extended.add(channel)
        file = self._program.file
        for start in range(0, len(file), BLOCK_BYTES):
            channel.call("guest_file", len(file), start, data=file[start : start + BLOCK_BYTES])
        with self._deadline(channel, _IMPORT):
            traceback = channel.call("guest_import", self._key, seconds=self.seconds)
        if traceback:
            raise self._raised(_IMPORT, traceback)
        for request in self._history or ():
            self._send(channel, request, request.operands)
            self._invoke(channel, request, timed=False)
        self._imported_on = channel

    def _send(self, channel: Channel, request: Request, stale: list[Operand]) -> None:
        """Give the device the content of the arrays that are `stale`."""
        operands = request.operands
        if stale == operands:
            # A guard takes about a five-hundredth of the heap.
            patterns = min(
                max(self._target.session.firmware.heap // 500 // _PATTERN_BYTES, 1), _MOST_PATTERNS
            )
            shapes = [(each.typecode, len(each.content)) for each in operands]
            guards = b"".join(map(_pattern, range(len(operands))))
            channel.call("guest_arrays", shapes, patterns, data=guards, seconds=1)
        for operand in stale:
            for start in range(0, len(operand.content), BLOCK_BYTES):
                block = operand.content[start : start + BLOCK_BYTES]
                channel.call("guest_write", operands.index(operand), start, data=block)

    def _invoke(
        self, channel: Channel, request: Request, *, timed: bool
    ) -> tuple[dict[str, Any], list[Operand]]:
        """The device's reply, and the arrays that the call has changed."""
        operands, name = request.operands, request.function
        arguments = [
            {"array": operands.index(each)} if isinstance(each, Operand) else _encoded(each)
            for each in request.arguments
        ]
        with self._deadline(channel, name):
            reply = channel.call("guest_call", self._key, name, arguments, timed, seconds=self.seconds)
        changed = []
        for operand, (crc, stray) in zip(operands, reply["arrays"], strict=True):
            if stray is not None:
                raise Overrun(self.about(name, f"it wrote {operand.outside(stray)}."))
            if crc != zlib.crc32(operand.content):
                if not operand.writable:
                    # The call is not in the history, so neither may its effects be in the module.
                    self._imported_on = None
                    raise KernelError(self.about(name, read_only(operand.name)))
                changed.append(operand)
        return reply, changed

    @contextlib.contextmanager
    def _deadline(self, channel: Channel, function: str) -> Iterator[None]:
        patience, channel.patience = channel.patience, min(channel.patience, _ANSWER_SECONDS)
        try:
            yield
        except LinkLost as lost:
            if lost.kind != "silence":
                raise
            remedy = (
                " Viper ignores Ctrl-C, so a board may need its RESET button." * self._target.info.measures
            )
            raise DeviceError(self.endless(function, remedy)) from None
        finally:
            channel.patience = patience

    def _result(self, function: str, encoded: Any) -> object:
        value, node = _decoded(encoded), self.source.functions[function]
        declared = ast.unparse(node.returns) if is_viper(node) and node.returns else ""
        # A PC's word is wider than the board's.
        if isinstance(value, int) and declared in ("int", "uint"):
            return signed_word(value) if declared == "int" else value % (1 << 32)
        return value

    def _raised(self, function: str, traceback: str) -> KernelError:
        summary = (
            re.sub(r"^(Traceback .*|  File .*)\n", "", traceback, flags=re.MULTILINE).strip().rstrip(":")
        )
        if summary.startswith("MemoryError") and function == _IMPORT:
            raise RemoteError(summary)
        frames = re.findall(rf'^  File "{re.escape(self.source.name)}", line (\d+)', traceback, re.MULTILINE)
        line = self._line_of_raise(summary) or (int(frames[-1]) if frames else None)
        if line is None:
            return KernelError(self.about(function, summary))
        inner = self.source.function_at(line)
        caller = f" (called from {function})" if inner and inner.name != function else ""
        return KernelError(self.source.at(line, summary, inner.name + caller if inner else None))

    def _line_of_raise(self, summary: str) -> int | None:
        """Machine code leaves no line in a traceback, but only one statement may have this very text."""
        lines = []
        for node in ast.walk(self.source.tree):
            match node:
                case ast.Raise(ast.Call(ast.Name(kind), [ast.Constant(str(text))])) if (
                    summary == f"{kind}: {text}"
                ):
                    lines.append(node.lineno)
                case ast.Assert(_, ast.Constant(str(text))) if summary == f"AssertionError: {text}":
                    lines.append(node.lineno)
        return lines[0] if len(lines) == 1 else None


class SimImporter(RemoteImporter):
    """A PC's ints have 64 bits, so the cycle model makes each short call too, and has to agree."""

    def __init__(self, target: RemoteTarget, source: UserSource, seconds: float) -> None:
        super().__init__(target, source, seconds)
        self._model = EmuImporter(source, seconds, DEFAULT_MHZ)

    def call(self, request: Request) -> Outcome:
        try:
            outcome = super().call(request)
        except (KernelError, PanicError) as error:
            try:
                self._model.call(request, _CHECKED_CYCLES)
            except KernelError as with_its_line:
                raise type(error)(str(with_its_line)) from None
            except Unsupported:
                pass
            raise
        try:
            modelled = self._model.call(request, _CHECKED_CYCLES)
        except Unsupported:
            return outcome
        if (modelled.value, modelled.changed) != (outcome.value, outcome.changed):
            raise Unsupported(
                self.about(
                    request.function,
                    "the simulator's answer is not the board's, since its ints have 64 bits: a value has "
                    "overflowed 32, or ptr32 has read a negative one as positive. "
                    "`(p[i] ^ sign) - sign`, with `sign = int(0x80000000)`, reads the same on both. "
                    "Otherwise use the cycle model or a board.",
                )
            )
        return outcome

    def time_for_chip(self, request: Request) -> Latency:
        return self._model.time(request)


def _pattern(index: int) -> bytes:
    """Each array has its own, or a copy from one guard to another would not show."""
    return bytes(random.Random(index).choices(range(0x81, 0xF0), k=_PATTERN_BYTES))


def _read(channel: Channel, index: int, size: int) -> bytes:
    starts = range(0, size, BLOCK_BYTES)
    return b"".join(
        channel.call("guest_read", index, start, min(BLOCK_BYTES, size - start)) for start in starts
    )


def _encoded(value: object) -> object:
    """JSON would round a float, and has no infinity."""
    return {"float": struct.pack("<d", value).hex()} if isinstance(value, float) else value


def _decoded(value: Any) -> object:
    match value:
        case {"float": text}:
            return struct.unpack("<d", bytes.fromhex(text))[0]
        case {"bytes": text}:
            return bytes.fromhex(text)
        case {"tuple": items}:
            return tuple(map(_decoded, items))
        case {"dict": items}:
            return dict(map(_decoded, items))  # type: ignore[arg-type]
        case list():
            return list(map(_decoded, value))
    return value
