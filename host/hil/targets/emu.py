"""Runs a board's very machine code in the cycle model."""

import random
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from hil.choices import DEFAULT_MHZ
from hil.errors import InputError
from hil.program import DIRECTORY, ESP32S3, Call, Program, Span
from hil.progress import Progress, silent
from hil.targets.base import Inspection, Returned, Step, Stopped, Target, Timed
from hil.targets.emu_importer import EmuImporter
from hil.targets.info import CYCLE_MODEL
from hil.targets.user_source import UserSource
from hil.xtensa.abi import small_int
from hil.xtensa.helpers import Firmware
from hil.xtensa.machine import Cost
from hil.xtensa.memory import Buffer, Fault

_PATIENCE = 20
"""Code is taken to be stuck after this many times the program's own ceiling."""
_INPUT_SHAPES = 8
"""How many types and lengths of input one program can be given."""


class ModelledModule:
    """A program's module, imported into the cycle model."""

    def __init__(self, program: Program, spare_bytes: int = 0) -> None:
        if program.arch != ESP32S3:
            raise InputError(
                f"The cycle model runs {ESP32S3} machine code, not {program.arch or 'bytecode'}. "
                "Run this program on a board or with --sim."
            )
        self._cycle_limit = _PATIENCE * round(program.expected_seconds * 160e6) + 1_000_000
        buffers = (*program.buffers, *program.arrays)
        room = program.ram_bytes + _INPUT_SHAPES * program.input_bytes + program.directory_bytes
        self.firmware = Firmware(
            program.mpy, list(program.functions), room + spare_bytes, len(buffers) + 2 * _INPUT_SHAPES
        )
        self.memory = self.firmware.memory
        self.variables: dict[str, Buffer] = {}
        self._inputs: dict[tuple[str, int], tuple[Buffer, int]] = {}
        self._input = self.firmware.none

        # Junk shows up any kernel that counts on zeros.
        junk, addresses = random.Random(0).randbytes, []
        for name, size, constant, variable, typecode in buffers:
            if constant is None:
                buffer = self.memory.allocate(name, junk(size))
            else:
                buffer = self.memory.allocate(f"the data of {name}", constant, writable=False)
            addresses.append(buffer.address)
            if variable:
                self._define(variable, buffer, typecode)
        directory = np.array(addresses, "<u8").tobytes().ljust(program.directory_bytes, b"\0")
        self._define(DIRECTORY, self.memory.allocate("the directory", directory), "B")

    def _define(self, variable: str, buffer: Buffer, typecode: str) -> None:
        self.variables[variable] = buffer
        self.firmware.globals[variable] = self.firmware.array(buffer, typecode)

    def write(self, data: np.ndarray) -> None:
        """Make `data` the input. Each length has a buffer of its own, so that a read past its end faults."""
        shape = data.dtype.char, data.size
        if shape not in self._inputs:
            buffer = self.memory.allocate("the input", bytes(data.nbytes), writable=False)
            self._inputs[shape] = buffer, self.firmware.array(buffer, data.dtype.char)
        buffer, self._input = self._inputs[shape]
        self.memory.view(buffer)[:] = data.tobytes()

    def read(self, span: Span) -> bytes:
        return bytes(self.memory.view(self.variables[span.variable])[span.offset : span.offset + span.size])

    def call(self, call: Call) -> tuple[int, Cost]:
        """Call as bytecode would. Gives the object that is returned."""
        firmware = self.firmware
        arguments = [
            self._input
            if each is None
            else firmware.globals[each]
            if isinstance(each, str)
            else small_int(each)
            for each in call.arguments
        ]
        try:
            result = firmware.call_from_python(
                firmware.globals[call.function], *arguments, cycle_limit=self._cycle_limit
            )
        except Fault as fault:
            raise Stopped(
                f"The cycle model stopped in {call.title}: {fault}. This is a fault in hil; please report it."
            ) from None
        return result, firmware.machine.cost


class Emu(Target):
    """Its times are modelled ones, with all data in internal RAM."""

    _module: ModelledModule

    def __init__(self, mhz: int = DEFAULT_MHZ) -> None:
        super().__init__()
        self.info, self._mhz = replace(CYCLE_MODEL, clock_mhz=mhz), mhz

    def load(self, program: Program, progress: Progress = silent) -> None:
        self._module, self.program = ModelledModule(program), program

    def stream(self, inputs: np.ndarray, calls: Sequence[Call], result: Span) -> Iterator[Timed]:
        program = self._loaded
        for data in self._flat(inputs):
            self._check_still_loaded(program)
            self._module.write(data)
            costs = [(call, self._module.call(call)[1]) for call in calls]
            times = [cost.cycles / self._mhz for call, cost in costs if call.timed]
            yield Timed(times, self._module.read(result))

    def walk(self, data: np.ndarray, steps: Sequence[Step]) -> Iterator[Returned]:
        program = self._loaded
        module = self._module
        module.write(self._flat(data[None])[0])
        for call, spans in steps:
            self._check_still_loaded(program)
            result, _ = module.call(call)
            value = None if result == module.firmware.none else np.array(module.firmware.number(result))
            yield Returned(value, list(map(module.read, spans)))

    def inspect(self) -> Inspection:
        # A stray write has stopped the cycle model on the spot.
        return Inspection([], [])

    def execute(self, source: str) -> str:
        raise InputError("The cycle model runs machine code only, not Python. Use a board or --sim for this.")

    def _importer(self, source: UserSource, seconds: float) -> EmuImporter:
        return EmuImporter(source, seconds, self._mhz)

    def close(self) -> None:
        self.unload()
