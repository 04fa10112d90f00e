"""A module's `Stream` in the cycle model, and what a hop costs."""

import numpy as np

from hil.costs.estimate import scaling_cycles
from hil.device.schedule import hop_rows, stream_notes
from hil.engines.directory import Note
from hil.engines.model_program import ModelProgram
from hil.errors import InputError
from hil.formats.results import HopRows
from hil.graph.model import Model
from hil.graph.ops.to_levels import as_int16
from hil.passes.arena import plan_memory
from hil.passes.timeline import cheap_hop, stages
from hil.program import DIRECTORY, Call, Span
from hil.targets.emu import ModelledModule
from hil.xtensa.machine import Cost

MAX_HOP_VALUES = 1 << 22
PUSH = Call("_push", ("the stream", None), "Stream.push")
_FILLING_WINDOWS, _TIMED_PUSHES = 1.5, 3
_HOPS_IN_A_WINDOW = 8


def check_hop(hop: int, channels: int) -> None:
    if not 0 < hop * channels <= MAX_HOP_VALUES:
        raise InputError(f"The hop must be from 1 to {MAX_HOP_VALUES // channels:,} samples, not {hop:,}.")


class ModelledStream:
    """Does what the bytecode of `Stream.__init__` would, so that `_push` runs as on a board."""

    def __init__(self, program: ModelProgram, hop: int, typecode: str = "h") -> None:
        layout, channels = program.kernels.directory, program.model.graph.input_shape.channels
        check_hop(hop, channels)
        notes, records, size = stream_notes(program.stages, channels, hop, typecode, layout.size)
        self.module = module = ModelledModule(program, spare_bytes=size + 4 * hop * channels)
        firmware = module.firmware
        directory = module.memory.allocate("the stream's directory", bytes(size))
        memory = module.memory.view(directory)
        memory[: layout.notes] = module.read(Span(DIRECTORY, 0, layout.notes))
        for offset, words in (layout.notes + 4 * Note.KIND, notes), (layout.record(0), records):
            memory[offset : offset + 4 * len(words)] = np.array(words, "<u4").tobytes()
        attributes = {name: firmware.globals[name] for name in ("_accept", "_copy", "_run")}
        attributes |= {DIRECTORY: firmware.array(directory), "_id": firmware.built_in["id"]}
        firmware.globals[str(PUSH.arguments[0])] = firmware.new(attributes)

    def push(self, samples: np.ndarray) -> tuple[float | None, Cost]:
        """Gives what `_run` answers, if the samples completed a prediction."""
        self.module.write(samples)
        answer, cost = self.module.call(PUSH)
        firmware = self.module.firmware
        return None if answer == firmware.none else firmware.number(answer), cost


def stream_cycles(program: ModelProgram, hop: int, window_cycles: int) -> int:
    """The mean for a push of `hop` int16 samples of the probes, once the stream has all but filled."""
    model, stream = program.model, ModelledStream(program, hop)
    signal = np.concatenate(as_int16(model.quantized.conversion.to_raw(model.probes)))
    costs: list[float] = []
    # A stream that keeps little would take a whole window's time for each hop until it is full.
    while len(costs) * hop < model.graph.input_shape.length and sum(costs) < _FILLING_WINDOWS * window_cycles:
        costs.append(stream.push(_piece(signal, len(costs), hop))[1].cycles)
    timed = range(len(costs), len(costs) + _TIMED_PUSHES)
    return round(
        np.mean([stream.push(_piece(signal, each, hop))[1].cycles for each in timed])
    ) + scaling_cycles(program)


def _piece(signal: np.ndarray, index: int, hop: int) -> np.ndarray:
    return signal.take(range(index * hop, (index + 1) * hop), axis=0, mode="wrap")


def default_hop(model: Model) -> int:
    """The cheap hop nearest to an eighth of the window, or a divisor where that would be over half of it."""
    length, cheap = model.graph.input_shape.length, rows_at(model, 1).cheap_multiple
    step = next(each for each in range(min(cheap, max(length // 2, 1)), 0, -1) if not cheap % each)
    return step * max(round(length / _HOPS_IN_A_WINDOW / step), 1)


def rows_at(model: Model, hop: int) -> HopRows:
    """As the network itself needs them. A kernel may round up to the few that it takes at a time."""
    graph = model.quantized
    nodes, network = graph.nodes, stages(graph, plan_memory(graph), [1] * len(graph.nodes))
    rows = {
        node.name: (edge + stage.length - fresh, stage.length)
        for node, stage, (edge, _, fresh, _) in zip(nodes, network, hop_rows(network, hop), strict=True)
    }
    reading = model.reading
    seconds = hop / reading.rate if reading and reading.rate else None
    return HopRows(samples=hop, seconds=seconds, cheap_multiple=cheap_hop(network), rows=rows)
