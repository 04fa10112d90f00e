"""What a program would cost on an ESP32-S3, by the cycle model."""

import msgspec
import numpy as np

from hil.device.layout import kept_inside
from hil.engines.program import Program
from hil.quant.reference import to_raw
from hil.targets.emu import ModelledModule
from hil.xtensa import stock
from hil.xtensa.abi import small_int
from hil.xtensa.machine import Cost
from hil.xtensa.ram import Shortage, room_after_code

CACHE_BYTES = 32 * 1024
"""ESP-IDF's default data cache, which the stock firmware keeps."""
PSRAM_CYCLES_PER_BYTE = 3.8
"""Octal PSRAM at 240 MHz, in the stock firmware's 32-byte lines. Quad PSRAM takes about 8."""
REVISION = 2
_PROBE_MACS = 8_000_000


class LayerCost(msgspec.Struct, kw_only=True, frozen=True):
    name: str
    form: str
    instructions: int
    cycles: int


class Estimate(msgspec.Struct, kw_only=True, frozen=True):
    """Modelled, never measured. Counts are for one inference, from input levels in place to scores."""

    instructions: int
    cycles: int
    """The layers' cycles and `call_cycles`."""
    call_cycles: int
    """Getting from the Python call into the kernels and back."""
    predict_cycles: int
    """The public `predict` on an `array('f')`: input conversion, the network and the choice of a class."""
    code_bytes: int
    ram_bytes: int
    arena_bytes: int
    psram_penalty_cycles: int
    """What to add to `cycles` on a board with PSRAM, for the buffers that find no room in internal RAM."""
    layers: list[LayerCost]
    revision: int = 1
    """Of the cycle model's costs. Cycles from different revisions can't be compared."""

    def microseconds(self, mhz: int) -> float:
        return self.cycles / mhz


def estimate(program: Program) -> Estimate:
    """Run the program in the cycle model. Viper's time depends on the data, so it is the probes' mean."""
    graph = program.model.quantized
    module = ModelledModule(program)
    probes = program.model.probes[: 1 if program.engine != "viper" else max(_PROBE_MACS // graph.macs, 1)]
    costs = np.mean([list(module.layers(levels)) for levels in probes], axis=0)
    layers = [
        LayerCost(
            name=layer.name,
            form=program.kernels.forms[layer.name],
            instructions=round(instructions),
            cycles=round(cycles),
        )
        for layer, (instructions, cycles) in zip(graph.layers, costs.tolist(), strict=True)
    ]
    layer_cycles = sum(layer.cycles for layer in layers)
    call = module.run(0, 0)
    return Estimate(
        instructions=call.instructions + sum(layer.instructions for layer in layers),
        cycles=round(call.cycles) + layer_cycles,
        call_cycles=round(call.cycles),
        predict_cycles=round(_predict_without_layers(module, probes[-1]).cycles) + layer_cycles,
        code_bytes=program.code_bytes,
        ram_bytes=program.ram_bytes,
        arena_bytes=program.kernels.plan.size,
        psram_penalty_cycles=round(_psram_traffic(program) * PSRAM_CYCLES_PER_BYTE),
        layers=layers,
        revision=REVISION,
    )


def _predict_without_layers(module: ModelledModule, levels: np.ndarray) -> Cost:
    """The layers' cost is known by now, so `_run` is asked for none of them. This spoils `module`."""
    firmware = module.firmware
    run = firmware.globals["_run"]
    firmware.globals["_run"] = firmware.new(lambda *words: firmware.call(run, *words[:-1], small_int(0)))
    module.predict(to_raw(module.graph.input_scale, levels))
    return firmware.machine.cost


def _left_in_psram(program: Program) -> list[int]:
    """The buffers that stay there under the firmware with the least internal RAM, with Wi-Fi still off."""
    sizes = tuple(size for _, size in program.kernels.buffers)
    try:
        free, largest = min(room_after_code(program.footprint, ram) for ram in stock.PSRAM.values())
    except Shortage:
        free = largest = 0
    inside = kept_inside(sizes, program.kernels.by_use, free, largest)
    return [index for index in range(len(sizes)) if index not in inside]


def _psram_traffic(program: Program) -> int:
    """Bytes that cross to or from PSRAM in one inference that starts with none of its data in the cache."""
    buffers, outside = program.kernels.buffers, _left_in_psram(program)
    traffic = sum(buffers[index][1] for index in outside)
    if traffic <= CACHE_BYTES or len(buffers) - 1 not in outside:
        return traffic
    tensors = program.kernels.plan.tensors
    traffic -= program.kernels.plan.size
    for layer in program.model.quantized.layers:
        inputs = sum(tensors[name].size for name in layer.inputs)
        output = tensors[layer.name].size if layer.name in tensors else 0
        # Writing a line fetches it first. Tensors that outgrow the cache also go out and come back.
        traffic += output if inputs + output <= CACHE_BYTES else inputs + 2 * output
    return traffic
