from dataclasses import replace

import numpy as np
import pytest

from hil.api.models import load_model
from hil.choices import ENGINES
from hil.costs.estimate import estimate
from hil.engines.build import build_program
from hil.engines.model_program import ARENA
from hil.engines.simd.registers import SCRATCH, SUM
from hil.errors import DeviceError, InputError
from hil.graph.config import CNN1DConfig
from hil.graph.tensor import INPUT
from hil.targets.emu import Emu, ModelledModule
from hil.xtensa.instruction_table import OPS
from support.driving import assert_layers_right, driver, network_cost
from support.graphs import benchmark_model, hard_levels


@pytest.fixture(scope="module", params=ENGINES)
def program(request):
    return build_program(benchmark_model("cnn1d"), request.param)


def loaded(program):
    target = Emu()
    target.load(program)
    return target


def test_infer_trace_and_predict_equal_the_reference(program):
    model, target = program.model, loaded(program)
    graph, levels = model.quantized, hard_levels(model, count=1)
    np.testing.assert_array_equal(
        [each.scores for each in driver(target).infer(levels)], graph.scores(levels, INPUT)
    )

    assert_layers_right(target, levels[0])

    raw = graph.conversion.to_raw(levels[0])
    for window in (raw, raw.astype(np.int16)):
        prediction = driver(target).predict(window)
        np.testing.assert_array_equal(prediction.scores, model.scores(window[None])[0])
        assert prediction.answer == model.predict(window[None])[0]


def test_the_estimate_adds_up_to_what_whole_calls_cost(program):
    probe = program.model.probes[:1]
    program = replace(program, model=replace(program.model, probes=probe))
    figures, module = estimate(program), ModelledModule(program)
    assert figures.cycles == figures.call_cycles + sum(layer.cycles for layer in figures.layers)

    whole = network_cost(module, program, probe[0])
    assert figures.instructions == whole.instructions
    assert figures.cycles == pytest.approx(whole.cycles, abs=3)
    module.write(program.model.quantized.conversion.to_raw(probe[0]))
    assert figures.predict_cycles == pytest.approx(module.call(program.native_predict)[1].cycles, abs=3)

    target = loaded(program)
    assert next(driver(target).infer(probe)).time_us == pytest.approx(figures.microseconds(160), abs=0.02)
    assert driver(target).time_layers(probe)[0] == pytest.approx(
        [layer.cycles / 160 for layer in figures.layers], abs=0.01
    )


def test_the_psram_penalty_is_for_the_weights_that_stay_there():
    assert estimate(build_program(benchmark_model("rul"), "simd")).psram_penalty_cycles == 0
    config = CNN1DConfig(signal_length=66, filters=[16], pool_size=1, fc_units=200)
    program = build_program(load_model(config), "simd")
    largest = max(buffer.size for buffer in program.buffers)
    assert estimate(program).psram_penalty_cycles == round(3.8 * largest)


def test_a_stray_access_names_the_layer():
    program = build_program(benchmark_model("cnn1d"))
    target, first = loaded(program), program.model.quantized.layers[0]
    module, output = target._module, program.span(first.outputs[0])
    start = module.variables[ARENA].address + output.offset
    module.memory.writable[start : start + output.size] = bytes(output.size)
    with pytest.raises(DeviceError, match=f"layer {first.name}: a store to .* of the arena"):
        next(driver(target).infer(program.model.probes))


def test_an_unknown_instruction_names_the_layer():
    program = build_program(benchmark_model("cnn1d"), "simd")
    read_sum = OPS["ee.srs.accx"].encode((SUM, SCRATCH, 0))
    target = loaded(replace(program, mpy=program.mpy.replace(read_sum, bytes(3))))
    with pytest.raises(
        DeviceError, match=f"layer {program.model.quantized.layers[-1].name}: an unknown instruction"
    ):
        next(driver(target).infer(program.model.probes))


def test_what_the_model_cannot_do_is_explained():
    with pytest.raises(InputError, match="not Python"):
        Emu().execute("print(1)")
    with pytest.raises(InputError, match="Nothing is loaded"):
        next(Emu().walk(np.zeros(64, np.int8), []))
    with pytest.raises(InputError, match="not x64"):
        Emu().load(build_program(benchmark_model("strided"), arch="x64"))
