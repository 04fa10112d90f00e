"""The first stage of both engines, against the reference and within its budget."""

import struct
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

from hil.choices import ENGINES
from hil.costs.estimate import estimate
from hil.engines.build import build_program
from hil.engines.model_program import conversion_of
from hil.errors import CheckError
from hil.graph.ops.to_levels import as_int16
from hil.graph.tensor import INPUT
from hil.passes.arena import aligned
from hil.targets.emu import Emu, ModelledModule
from hil.verify.proof import load_proven
from hil.xtensa.vector_unit import VectorUnit
from support.conversions import hard_raw, random_conversion, sensor_model
from support.driving import driver
from support.front_ends import front_end_model
from support.graphs import BENCHMARKS, benchmark_model, seeds
from support.qemu import Data, directory, needs_qemu, run_in_model, run_in_qemu

pytestmark = pytest.mark.slow

SENSORS = {
    "counts": [(0, 3000), (100, 300)],
    "full scale": [(0, 9000), (0, 100)],
    "gravity": [(16384, 300), (0, 40)],
    "units": [(0, 0.1), (1, 0.01), (0, 200)],
    "turbofan": [(9050, 20), (2388, 0.07), (8.4, 0.04), (640, 0.5)],
}


def assert_converts(runner, model, engine, seed):
    """At any skew, and from any row that a stream may ask for."""
    program, rng = build_program(model, engine), np.random.default_rng(seed)
    place, granule = program.kernels.plan.tensors[INPUT], program.kernels.granules[0]
    levels = rng.integers(-128, 128, model.probes.shape[1:]).astype(model.probes.dtype)
    firsts = range(0, max(place.length - granule, 0) + 1, granule) if granule else [0]
    for window, first in [
        (levels, 0),
        *((raw, at) for raw in hard_raw(model, seed) for at in (0, rng.choice(firsts))),
    ]:
        kind, rows = "b" if window is levels else window.dtype.char, window[first:]
        given = directory(program, kind=kind)
        content = bytearray(given.content)
        struct.pack_into("<I", content, program.kernels.directory.record(0), first)
        raw = Data(rows.tobytes(), writable=False, skew=int(rng.choice(range(0, 16, rows.itemsize))))
        given = replace(given, content=bytes(content), parts=(*given.parts[:-1], (given.parts[-1][0], raw)))
        arena = runner(program.mpy, list(program.functions), "_run", given, 0, 1).buffers[0]
        wanted = rows if window is levels else model.quantized.conversion.to_levels(rows)
        np.testing.assert_array_equal(place.levels(arena[place.offset :][: place.size])[first:], wanted)
        assert set(arena[: place.row(first)] + arena[aligned(place.row(place.length)) :]) <= {0xA5}


@pytest.mark.parametrize("engine", ENGINES)
@settings(max_examples=60)
@given(seeds)
def test_conversion_equals_the_reference(engine, seed):
    assert_converts(run_in_model, random_conversion(seed), engine, seed)


@needs_qemu
@settings(max_examples=8)
@given(seeds)
def test_scalar_conversion_equals_the_reference_under_qemu(seed):
    assert_converts(run_in_qemu, random_conversion(seed, scalar=True), "simd", seed)


@settings(max_examples=20)
@given(seeds)
def test_conversion_equals_the_reference_on_micropython(sim, seed):
    model = random_conversion(seed)
    sim.load(build_program(model, "viper", sim.info.arch if seed % 2 else None))
    for raw in hard_raw(model, seed):
        np.testing.assert_array_equal(driver(sim).convert(raw), model.levels(raw[None])[0])


def assert_within_budget(model):
    cost, values = estimate(build_program(model, "simd")), model.graph.input_shape.size
    assert cost.predict_int16_cycles - cost.cycles <= 600 + 1.5 * values
    assert cost.predict_cycles - cost.cycles <= 600 + 8 * values


@pytest.mark.parametrize("name", BENCHMARKS)
def test_predict_adds_little_to_the_benchmarks(name):
    assert_within_budget(benchmark_model(name))


@pytest.mark.parametrize("channels", [1, 3, 6, 14, 17])
@pytest.mark.parametrize("sensors", SENSORS)
def test_predict_adds_little_whatever_the_scales_and_offsets(sensors, channels):
    assert_within_budget(sensor_model(64, channels, SENSORS[sensors]))


def test_viper_copies_a_front_ends_counts():
    model = front_end_model(128, 128, 4, 32)
    scale = model.quantized.conversion
    assert scale.passes_counts
    module, window = ModelledModule(build_program(model)), as_int16(scale.to_raw(model.probes[0]))
    module.write(window)
    assert module.call(conversion_of("h"))[1].cycles < 13 * window.size


@pytest.mark.parametrize(("broken", "kind"), [("bitwise_xor", "float32"), ("multiply_wide_lanes", "int16")])
def test_a_vector_unit_that_converts_wrongly_is_not_trusted(monkeypatch, broken, kind):
    monkeypatch.setattr(VectorUnit, broken, lambda *operands: None)
    with pytest.raises(CheckError, match=f"conversion from {kind} failed its known-answer test"):
        load_proven(Emu(), build_program(benchmark_model("strided"), "simd"))
