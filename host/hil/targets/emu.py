"""Runs a board's very machine code in the cycle model."""

import random
from collections.abc import Iterator

import numpy as np

from hil.engines.program import DIRECTORY_ENTRY_BYTES, ESP32S3, Program
from hil.errors import DeviceError, InputError
from hil.model.graph import INPUT
from hil.progress import Progress, silent
from hil.targets.base import Inference, Inspection, Prediction, Target, TargetInfo
from hil.xtensa.abi import small_int
from hil.xtensa.firmware import Firmware
from hil.xtensa.machine import Cost
from hil.xtensa.memory import Fault

CLOCK_MHZ = 240
_PATIENCE = 20
"""Code is taken to be stuck after this many times the program's own ceiling."""


class ModelledModule:
    """A program's module, imported into the cycle model."""

    def __init__(self, program: Program) -> None:
        if program.arch != ESP32S3:
            raise InputError(
                f"The cycle model runs {ESP32S3} machine code, not {program.arch or 'bytecode'}. "
                "Run this program on a board or with --sim."
            )
        self.graph = program.model.quantized
        self.plan = program.kernels.plan
        self._cycle_limit = _PATIENCE * round(program.expected_seconds * 160e6) + 1_000_000

        values, blocks = self.graph.input_shape.size, program.kernels.blocks
        data_bytes = program.ram_bytes + 6 * values + DIRECTORY_ENTRY_BYTES * len(blocks)
        self.firmware = Firmware(program.mpy, list(program.functions), data_bytes, len(blocks))
        self.memory = self.firmware.memory
        # Junk in the arena shows up any kernel that counts on zeros.
        junk = random.Random(0).randbytes
        self.arena = self.memory.allocate("the arena", junk(self.plan.size))
        weights = [
            self.memory.allocate(f"the weights of {name}", data, writable=False) for name, data, _ in blocks
        ]
        addresses = np.array([buffer.address for buffer in weights], "<u8").tobytes()
        directory = self.memory.allocate("the directory", addresses, writable=False)
        self._scores = self.memory.allocate("the scores", junk(4 * self.graph.outputs))
        self.firmware.globals |= {
            "_arena": self.firmware.array(self.arena),
            "_directory": self.firmware.array(directory),
            "scores": self.firmware.array(self._scores, "i"),
        }
        self._windows = {}
        for kind in "fh":
            window = self.memory.allocate(
                "the window", bytes(values * np.dtype(kind).itemsize), writable=False
            )
            self._windows[kind] = window, self.firmware.array(window, kind)

    @property
    def scores(self) -> np.ndarray:
        return np.array(self.memory.view(self._scores).cast("i"), np.int32)

    def tensor(self, name: str) -> np.ndarray:
        place = self.plan.tensors[name]
        return place.levels(bytes(self.memory.view(self.arena)[place.offset : place.offset + place.size]))

    def put_levels(self, levels: np.ndarray) -> None:
        """Put a `(T, C)` window where `_load` would."""
        place = self.plan.tensors[INPUT]
        rows = np.frombuffer(self.memory.view(self.arena), np.uint8, place.size, place.offset)
        stored = levels.astype(np.int8).view(np.uint8) + np.uint8(place.zero)
        rows.reshape(place.length, place.pitch)[:, : place.channels] = stored

    def call(self, name: str, *arguments: int) -> int:
        function = self.firmware.globals[name]
        return self.firmware.call_from_python(function, *arguments, cycle_limit=self._cycle_limit)

    def run(self, first: int, last: int) -> Cost:
        """Call `_run` from Python."""
        buffers = (self.firmware.globals[name] for name in ("_arena", "_directory", "scores"))
        self.call("_run", *buffers, small_int(first), small_int(last))
        return self.firmware.machine.cost

    def layers(self, levels: np.ndarray) -> Iterator[Cost]:
        """Run a window a layer at a time, and yield what each adds to the cost of `_run`."""
        self.put_levels(levels)
        for index, layer in enumerate(self.graph.layers):
            try:
                idle, busy = self.run(index, index), self.run(index, index + 1)
            except Fault as fault:
                raise _stopped(f"layer {layer.name}", fault) from None
            yield Cost(busy.instructions - idle.instructions, busy.cycles - idle.cycles)

    def infer(self, levels: np.ndarray) -> Cost:
        self.put_levels(levels)
        try:
            return self.run(0, len(self.graph.layers))
        except Fault as fault:
            # Going through the layers one at a time finds the one at fault.
            list(self.layers(levels))
            raise _stopped("the call of the network", fault) from None

    def predict(self, window: np.ndarray) -> int:
        """Call `_infer` on a raw window, and return the class that it picks."""
        kind = "h" if window.dtype == np.int16 else "f"
        buffer, array = self._windows[kind]
        if window.size != self.graph.input_shape.size:
            raise InputError(f"The model takes {self.graph.input_shape.size} values, not {window.size}.")
        self.memory.view(buffer)[:] = window.astype(kind).tobytes()
        try:
            return self.firmware.integer(self.call("_infer", array))
        except Fault as fault:
            raise _stopped("predict", fault) from None


def _stopped(where: str, fault: Fault) -> DeviceError:
    return DeviceError(
        f"The cycle model stopped in {where}: {fault}. This is a fault in hil; please report it."
    )


class Emu(Target):
    """Its times are modelled ones, at 240 MHz, with all data in internal RAM."""

    def __init__(self) -> None:
        super().__init__()
        self.info = TargetInfo(kind="emu", arch=ESP32S3, chip="ESP32-S3", clock_mhz=CLOCK_MHZ)
        self._loaded: ModelledModule | None = None
        self._classifies = False

    @property
    def _module(self) -> ModelledModule:
        if self._loaded is None:
            raise InputError("The cycle model has no program yet. Call load() first.")
        return self._loaded

    def load(self, program: Program, progress: Progress = silent) -> None:
        self._loaded = ModelledModule(program)
        self._classifies = bool(program.model.labels)

    def infer(self, levels: np.ndarray) -> Iterator[Inference]:
        for window in levels:
            cost = self._module.infer(window)
            yield Inference(self._module.scores, cost.cycles / CLOCK_MHZ)

    def predict(self, window: np.ndarray) -> Prediction:
        best = self._module.predict(window)
        return Prediction(self._module.scores, np.array(best) if self._classifies else None)

    def trace(self, levels: np.ndarray) -> Iterator[np.ndarray]:
        module = self._module
        for layer, _ in zip(module.graph.layers, module.layers(levels), strict=True):
            yield module.scores[None] if module.graph.is_last(layer) else module.tensor(layer.name)

    def time_layers(self, levels: np.ndarray) -> list[float]:
        return [cost.cycles / CLOCK_MHZ for cost in self._module.layers(levels)]

    def inspect(self) -> Inspection:
        # A stray write has stopped the cycle model on the spot.
        return Inspection([], [])

    def execute(self, source: str) -> str:
        raise InputError("The cycle model runs machine code only, not Python. Use a board or --sim for this.")

    def close(self) -> None:
        self._loaded = None
