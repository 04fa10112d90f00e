"""What a program would cost on an ESP32-S3, by the cycle model."""

import numpy as np

from hil.device.layout import kept_inside
from hil.engines.catalogue import engine_named
from hil.engines.model_program import LOAD_LEVELS, ModelProgram, answers_natively, conversion_of
from hil.errors import InputError
from hil.formats.report import Estimate, LayerCost
from hil.graph.model import Model
from hil.graph.ops.to_levels import as_int16
from hil.targets.emu import ModelledModule
from hil.xtensa import stock
from hil.xtensa.ram import Shortage, room_after_code

CACHE_BYTES = 32 * 1024
"""ESP-IDF's default data cache, which the stock firmware keeps."""
PSRAM_CYCLES_PER_BYTE = 3.8
"""Octal PSRAM at 240 MHz, in the stock firmware's 32-byte lines. Quad PSRAM takes about 8."""
REVISION = 3
MOST_MODELLED_MACS = 40_000_000
"""Beyond this, one inference takes the cycle model several seconds."""
_ONE_VALUE_CYCLES, _LIST_CYCLES, _CYCLES_AN_OUTPUT = 2440, 3680, 770
_ACTIVATION_CYCLES = {"relu": 270, "sigmoid": 5600}
"""The Python that scales a regression's scores: its instructions on stock 1.28, at 1.4 cycles each."""
_PROBE_MACS = 8_000_000


def check_modellable(model: Model) -> None:
    if model.quantized.macs > MOST_MODELLED_MACS:
        raise InputError(
            f"The network has {model.quantized.macs:,} MACs, and the cycle model runs up to "
            f"{MOST_MODELLED_MACS:,}. Use --sim or a board; `hil summary` gives its cost."
        )


def estimate(program: ModelProgram) -> Estimate:
    """Run the program in the cycle model. Where the time depends on the data, it is the probes' mean."""
    graph = program.model.quantized
    module, engine = ModelledModule(program), engine_named(program.engine)
    count = max(_PROBE_MACS // graph.macs, 1) if engine.data_dependent else 1
    probes, counted = program.model.probes[:count], graph.macs > MOST_MODELLED_MACS
    window = graph.conversion.to_raw(probes[0])
    floats, halves = (_conversion_cycles(module, each) for each in (window, as_int16(window)))
    if counted:
        around = floats + scaling_cycles(program)
        costs = np.outer(program.kernels.efforts, [1, engine.cycles_an_instruction])
    else:
        by_probe = np.array([_layer_costs(module, program, levels) for levels in probes])
        costs, around = (
            by_probe.mean(axis=0),
            _around_layers(module, program, window, by_probe[0, :, 1].sum()),
        )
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
    _, call = module.call(program.run(0, 0))
    return Estimate(
        instructions=call.instructions + sum(layer.instructions for layer in layers),
        cycles=round(call.cycles) + layer_cycles,
        call_cycles=round(call.cycles),
        predict_cycles=around + layer_cycles,
        predict_int16_cycles=around + layer_cycles + halves - floats,
        code_bytes=program.code_bytes,
        ram_bytes=program.ram_bytes,
        arena_bytes=program.kernels.plan.size,
        psram_penalty_cycles=round(_psram_traffic(program) * PSRAM_CYCLES_PER_BYTE),
        layers=layers,
        counted=counted,
        revision=REVISION,
    )


def _layer_costs(module: ModelledModule, program: ModelProgram, levels: np.ndarray) -> list[np.ndarray]:
    """What each layer adds to the cost of a call that runs none."""
    module.write(levels)
    module.call(LOAD_LEVELS)
    costs = []
    for index, call in enumerate(program.layer_calls):
        (_, idle), (_, busy) = module.call(program.run(index, index)), module.call(call)
        costs.append(np.subtract(busy, idle))
    return costs


def predict_cycles(module: ModelledModule, program: ModelProgram, window: np.ndarray) -> int:
    """The public `predict` on a raw window."""
    module.write(window)
    return round(module.call(program.native_predict)[1].cycles) + scaling_cycles(program)


def scaling_cycles(program: ModelProgram) -> int:
    """Of the Python that scales a regression's scores."""
    model = program.model
    if answers_natively(model, program.kernels):
        return 0
    outputs = model.graph.outputs
    scaling = _ONE_VALUE_CYCLES if outputs == 1 else _LIST_CYCLES + _CYCLES_AN_OUTPUT * outputs
    return scaling + _ACTIVATION_CYCLES.get(model.task.activation, 0) * outputs


def _around_layers(module: ModelledModule, program: ModelProgram, window: np.ndarray, layers: float) -> int:
    """What `predict` takes beyond its layers. They take `layers` on the first probe."""
    model = program.model
    if engine_named(program.engine).data_dependent:
        levels = model.levels(window[None])[0]
        if not np.array_equal(levels, model.probes[0]):
            layers = np.sum(_layer_costs(module, program, levels), axis=0)[1]
    return predict_cycles(module, program, window) - round(layers)


def _conversion_cycles(module: ModelledModule, window: np.ndarray) -> int:
    module.write(window)
    return round(module.call(conversion_of(window.dtype.char))[1].cycles)


def _left_in_psram(program: ModelProgram) -> list[int]:
    """The buffers that stay there under the firmware with the least internal RAM, with Wi-Fi still off."""
    sizes = tuple(buffer.size for buffer in program.buffers)
    try:
        free, largest = min(room_after_code(program.footprint, ram) for ram in stock.PSRAM.values())
    except Shortage:
        free = largest = 0
    inside = kept_inside(sizes, program.kernels.by_use, free, largest)
    return [index for index in range(len(sizes)) if index not in inside]


def _psram_traffic(program: ModelProgram) -> int:
    """Bytes that cross to or from PSRAM in one inference that starts with none of its data in the cache."""
    buffers, outside = program.buffers, _left_in_psram(program)
    traffic = sum(buffers[index].size for index in outside)
    if traffic <= CACHE_BYTES or len(buffers) - 1 not in outside:
        return traffic
    tensors = program.kernels.plan.tensors
    traffic -= program.kernels.plan.size
    for layer in program.model.quantized.layers:
        inputs = sum(tensors[name].size for name in layer.inputs)
        output = sum(tensors[name].size for name in layer.outputs if name in tensors)
        # Writing a line fetches it first. Tensors that outgrow the cache also go out and come back.
        traffic += output if inputs + output <= CACHE_BYTES else inputs + 2 * output
    return traffic
