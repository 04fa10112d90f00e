from dataclasses import replace

import numpy as np
import pytest

from hil.choices import ENGINES
from hil.engines.build import build_program
from hil.engines.simd.registers import SCRATCH, SUM
from hil.errors import DeviceError, InputError
from hil.model.config import CNN1DConfig
from hil.quant import reference
from hil.targets.emu import Emu, ModelledModule
from hil.targets.estimate import estimate
from hil.workflows import load_model
from hil.xtensa.table import OPS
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
        [each.scores for each in target.infer(levels)], reference.scores(graph, levels)
    )

    tensors = reference.activations(graph, levels[:1])
    for layer, output in zip(graph.layers, target.trace(levels[0]), strict=True):
        np.testing.assert_array_equal(output, tensors[layer.name][0], strict=True)

    raw = reference.to_raw(graph.input_scale, levels[0])
    for window in (raw, raw.astype(np.int16)):
        prediction = target.predict(window)
        np.testing.assert_array_equal(prediction.scores, model.scores(window[None])[0])
        assert prediction.answer == model.predict(window[None])[0]


def test_the_estimate_adds_up_to_what_whole_calls_cost(program):
    probe = program.model.probes[:1]
    program = replace(program, model=replace(program.model, probes=probe))
    figures, module = estimate(program), ModelledModule(program)
    assert figures.cycles == figures.call_cycles + sum(layer.cycles for layer in figures.layers)

    whole = module.infer(probe[0])
    assert figures.instructions == whole.instructions
    assert figures.cycles == pytest.approx(whole.cycles, abs=3)
    module.predict(reference.to_raw(module.graph.input_scale, probe[0]))
    assert figures.predict_cycles == pytest.approx(module.firmware.machine.cost.cycles, abs=3)

    target = loaded(program)
    assert next(target.infer(probe)).time_us == pytest.approx(figures.microseconds(240), abs=0.02)
    assert target.time_layers(probe[0]) == pytest.approx(
        [layer.cycles / 240 for layer in figures.layers], abs=0.01
    )


def test_the_psram_penalty_is_for_the_weights_that_stay_there():
    assert estimate(build_program(benchmark_model("rul"), "simd")).psram_penalty_cycles == 0
    config = CNN1DConfig(signal_length=66, filters=[16], pool_size=1, fc_units=200)
    program = build_program(load_model(config), "simd")
    largest = max(size for _, size in program.kernels.buffers)
    assert estimate(program).psram_penalty_cycles == round(3.8 * largest)


def test_a_stray_access_names_the_layer():
    program = build_program(benchmark_model("cnn1d"))
    first = program.model.quantized.layers[0].name
    module = ModelledModule(program)
    place = program.kernels.plan.tensors[first]
    module.memory.writable[module.arena.address + place.offset :] = bytes(len(module.memory.writable))
    with pytest.raises(DeviceError, match=f"layer {first}: a store to .* of the arena"):
        module.infer(program.model.probes[0])


def test_an_unknown_instruction_names_the_layer():
    program = build_program(benchmark_model("cnn1d"), "simd")
    read_sum = OPS["ee.srs.accx"].encode((SUM, SCRATCH, 0))
    target = loaded(replace(program, mpy=program.mpy.replace(read_sum, bytes(3))))
    with pytest.raises(
        DeviceError, match=f"layer {program.model.quantized.layers[-1].name}: an unknown instruction"
    ):
        next(target.infer(program.model.probes))


def test_what_the_model_cannot_do_is_explained():
    with pytest.raises(InputError, match="not Python"):
        Emu().execute("print(1)")
    with pytest.raises(InputError, match="no program"):
        Emu().time_layers(np.zeros((64, 1)))
    with pytest.raises(InputError, match="not x64"):
        Emu().load(build_program(benchmark_model("strided"), arch="x64"))
