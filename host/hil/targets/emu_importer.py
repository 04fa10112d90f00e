"""Runs a user's viper functions in the cycle model, as the machine code that a board gets."""

import array
import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from hil.program import ESP32S3
from hil.targets.line_marks import marked_line
from hil.targets.operands import Operand, Request
from hil.targets.top_level import changeable, module_globals
from hil.targets.uploaded import Importer, KernelError, Latency, Outcome, Unsupported, read_only
from hil.targets.user_source import UserSource
from hil.xtensa.helpers import MOST_ARGUMENTS, Array, Raised, signed_word
from hil.xtensa.machine import Endless
from hil.xtensa.memory import BadAccess, Fault, Unmodelled
from hil.xtensa.mpy import read_module
from hil.xtensa.user_firmware import BYTES_LITERAL, Unknown, UserFirmware, Viper

_MARGIN = 1 << 20
"""Unmapped bytes at each end of an array, so that a wild index does not land in the next."""
_SLICE_CYCLES = 200_000
_CHIP = range(0x3C00_0000, 0x6010_0000)
"""The ESP32-S3's memories and registers."""
_Table = bytes | bytearray | array.array


class _Run:
    """One call, in a memory of its own that holds the module's tables and the call's arrays."""

    def __init__(
        self, source: UserSource, mpy: bytes, variables: dict[str, object], request: Request, margin: int
    ) -> None:
        self._request = request
        tables = {id(table): (name, table) for name, table in reversed(list(_tables(variables)))}
        self._tables = {
            Operand(name, getattr(table, "typecode", "B"), bytes(table), not isinstance(table, bytes)): table
            for name, table in tables.values()
        }
        operands = [*self._tables, *request.operands]
        room = len(mpy) + sum(len(each.content) + 2 * margin for each in operands)
        buffers = 2 * (len(operands) + len(read_module(mpy).constants))
        self.firmware = UserFirmware(mpy, len(source.vipers), source.numbered_names, room, buffers)
        self.arrays = {
            each: self.firmware.place(
                each.name, each.content, each.typecode, writable=each.writable, margin=margin
            )
            for each in operands
        }
        self._placed = {id(table): self.arrays[operand] for operand, table in self._tables.items()}
        self._given = {name: self._inward(value) for name, value in variables.items()}
        self.firmware.variables = dict(self._given)

    def call(self, seconds: float, cycles: float) -> int:
        """`seconds` are of the PC's processor, so a busy PC does not use them up."""
        firmware, deadline = self.firmware, time.thread_time() + seconds
        slices = iter(range(int(min(cycles / _SLICE_CYCLES, 1 << 40)), -1, -1))
        firmware.machine.extension = lambda: (
            _SLICE_CYCLES * (time.thread_time() < deadline and next(slices, 0) > 0)
        )
        words = [firmware.word(self._inward(each)) for each in self._request.arguments]
        function = firmware.word(firmware.variables[self._request.function])
        try:
            return firmware.call_from_python(function, *words, cycle_limit=_SLICE_CYCLES)
        except RecursionError:
            raise Unmodelled("recurses too deeply") from None

    def changed(self) -> dict[Operand, bytes]:
        contents = {each: self._content(self.arrays[each]) for each in self._request.operands}
        return {operand: content for operand, content in contents.items() if content != operand.content}

    def keep(self, variables: dict[str, object]) -> None:
        """Bring the module's `variables` up to date."""
        for operand, table in self._tables.items():
            if operand.writable and table:
                memoryview(table).cast("B")[:] = self._content(self.arrays[operand])
        tables = {id(self.arrays[operand]): table for operand, table in self._tables.items()}
        for name, value in self.firmware.variables.items():
            if name not in self._given or value is not self._given[name]:
                lasts = value is None or isinstance(value, int | str | Viper | Unknown)
                lost = Unknown(f"{name}, in which an earlier call left an object")
                variables[name] = value if lasts else tables.get(id(value), lost)

    def outward(self, value: object) -> object:
        if isinstance(value, Array) and value in [self.arrays[each] for each in self._request.operands]:
            return np.frombuffer(self._content(value), value.typecode).tolist()
        if isinstance(value, tuple | list):
            return type(value)(map(self.outward, value))
        if value is None or isinstance(value, int | str):
            return value
        raise Unmodelled(f"returns {value.what if isinstance(value, Unknown) else 'an object'}")

    def _inward(self, value: Any) -> object:
        if isinstance(value, Operand):
            return self.arrays[value]
        if isinstance(value, tuple | list):
            return type(value)(map(self._inward, value))
        return Unknown("a float") if isinstance(value, float) else self._placed.get(id(value), value)

    def _content(self, placed: Array) -> bytes:
        return bytes(self.firmware.memory.view(placed.buffer))

    def offsets(self, fault: BadAccess) -> dict[str, int]:
        """How far the access is from the start of each array."""
        return {
            each.name: signed_word(fault.first - placed.buffer.address)
            for each, placed in self.arrays.items()
        }


class EmuImporter(Importer):
    def __init__(self, source: UserSource, seconds: float, mhz: int) -> None:
        super().__init__(source, seconds)
        self._mhz = mhz
        self._mpy = source.program(ESP32S3, seconds).mpy
        self._variables = module_globals(source)
        self._lost = ""
        if len(read_module(self._mpy).functions) != len(source.vipers):
            self._lost = "is in a module where the compiler drops a viper function"

    def call(self, request: Request, cycles: float = math.inf) -> Outcome:
        """A call that needs more than `cycles` is `Unsupported`."""
        try:
            run, value = self._run(request, cycles, lasting=True)
        except Unsupported:
            for name in changeable(self.source, self._variables):
                self._variables[name] = Unknown(
                    f"{name}, which a call that was not modelled may have changed"
                )
            raise
        return Outcome(value, run.changed())

    def time(self, request: Request) -> Latency:
        run, _ = self._run(request, math.inf, lasting=False)
        return Latency("modelled", (run.firmware.machine.cost.cycles / self._mhz,), self._mhz)

    def _run(self, request: Request, cycles: float, *, lasting: bool) -> tuple[_Run, object]:
        name = request.function
        if self._lost or not isinstance(self._variables.get(name), Viper):
            raise Unsupported(
                self.about(name, _cannot(self._lost or "is not a plain @micropython.viper function"))
            )
        if len(request.arguments) > MOST_ARGUMENTS:
            raise Unsupported(self.about(name, _cannot(f"takes over {MOST_ARGUMENTS} arguments")))
        run = _Run(self.source, self._mpy, self._variables, request, _MARGIN)
        try:
            value = run.outward(run.firmware.value(run.call(self.seconds, cycles)))
        except Fault as fault:
            error = self._explain(request, run, fault, bounded=cycles < math.inf)
            if lasting and isinstance(fault, Raised):
                run.keep(self._variables)
            raise error from None
        if lasting:
            run.keep(self._variables)
        return run, value

    def _explain(self, request: Request, run: _Run, fault: Fault, *, bounded: bool) -> Exception:
        if bounded and isinstance(fault, Endless | Unmodelled):
            return Unsupported(self.about(request.function, _cannot("takes too long, or does too much")))
        if isinstance(fault, Endless):
            return KernelError(self.endless(request.function, f" The cycle model saw {fault.cause}."))
        # The same call of the code with marks gives the line.
        marked, again = self._repeat(request, _MARGIN)
        line = None
        if type(again) is type(fault) and again and again.address:
            code = marked.firmware.memory.code_at(again.address)
            line = marked_line(code.data, again.address - code.address)
            run, fault = marked, again
        function = self.source.function_at(line or 0)

        def placed(message: str) -> str:
            if function is None:
                return self.about(request.function, message)
            caller = "" if function.name == request.function else f" (called from {request.function})"
            return self.source.at(line, message, function.name + caller)

        if isinstance(fault, Unmodelled):
            return Unsupported(placed(_cannot(_deed(fault.cause))))
        if isinstance(fault, BadAccess):
            operand = self._through(request, run, fault)
            if operand is None and fault.first in _CHIP:
                return Unsupported(placed(_cannot(f"uses the chip's own address {fault.first:#x}")))
            return KernelError(placed(_access(run, fault, operand)))
        if isinstance(fault, Raised):
            return KernelError(placed(fault.cause))
        return KernelError(placed(f"{fault.cause}, which would crash a board."))

    def _repeat(self, request: Request, margin: int) -> tuple[_Run, Fault | None]:
        run = _Run(self.source, self.source.marked_mpy, self._variables, request, margin)
        try:
            run.call(4 * self.seconds, math.inf)
        except Fault as fault:
            return run, fault
        return run, None

    def _through(self, request: Request, run: _Run, fault: BadAccess) -> Operand | None:
        """The array whose pointer the access went through: it follows that one when they are moved."""
        moved, again = self._repeat(request, _MARGIN + 16)
        there = moved.offsets(again) if isinstance(again, BadAccess) else {}
        here = run.offsets(fault)
        return next((each for each in run.arrays if there.get(each.name) == here[each.name]), None)


def _access(run: _Run, fault: BadAccess, operand: Operand | None) -> str:
    verb = "wrote" if fault.store else "read"
    if operand is None and BYTES_LITERAL in fault.cause:
        return f"{fault.cause}."
    if operand is None:
        return f"it {verb} at the address {fault.first:#x}, outside all arrays."
    start = run.offsets(fault)[operand.name]
    if 0 <= start < len(operand.content) - (fault.last - fault.first):
        return read_only(operand.name)
    return f"it {verb} {operand.outside(start)}."


def _tables(value: object, name: str = "") -> Iterator[tuple[str, _Table]]:
    if isinstance(value, _Table):
        yield name, value
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from _tables(each, key)
    elif isinstance(value, tuple | list):
        for index, each in enumerate(value):
            yield from _tables(each, f"{name}[{index}]")


def _deed(cause: str) -> str:
    if cause.startswith("an unknown instruction"):
        return "has `try` or `with`, or another instruction that is not modelled"
    return f"makes {cause}" if cause.startswith("a ") else cause


def _cannot(deed: str) -> str:
    return f"the cycle model can't run a function that {deed}. Use a board for this."
