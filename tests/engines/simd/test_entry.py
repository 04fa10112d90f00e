"""The argument checks and the input conversion. They are scalar code, so QEMU can run them too."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings

from hil.api.models import load_model
from hil.choices import ENGINES
from hil.engines.build import build_program
from hil.errors import DeviceError
from hil.graph.cnn import CNN1D
from hil.graph.config import CNN1DConfig
from hil.graph.ops.to_levels import INPUT_SHIFT, ToLevels
from hil.graph.tensor import HIGHEST, INPUT
from hil.passes.quantize import quantize
from hil.targets.emu import ModelledModule
from hil.xtensa.helpers import Raised
from support.graphs import benchmark_model, seeds, with_int_ops
from support.qemu import RAISED, WRONG_COUNT, Data, directory, needs_qemu, run_in_model, run_in_qemu

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 1e-45, -1e-45, 3e38, -3e38]


@cache
def program():
    return build_program(benchmark_model("imu"), "simd")


def arguments(program, first=0, last=0, **window):
    return [directory(program, **window), first, last]


def call(runner, program, given):
    return runner(program.mpy, list(program.functions), "_run", *given)


WRONG = [
    (0, lambda data: replace(data, content=data.content[:-1])),
    (0, lambda data: replace(data, skew=2)),
    (0, lambda data: replace(data, writable=False)),
    (1, lambda first: Data(b"")),
    (2, lambda last: Data(b"")),
]


def spoiled(index, spoil):
    given = arguments(program())
    given[index] = spoil(given[index])
    return given


@pytest.mark.parametrize(("index", "spoil"), [*WRONG, (0, lambda data: 4096)])
def test_a_wrong_argument_raises(index, spoil):
    with pytest.raises(Raised, match="ValueError: a buffer of the wrong size, kind or alignment"):
        call(run_in_model, program(), spoiled(index, spoil))


@needs_qemu
@pytest.mark.parametrize(("index", "spoil"), WRONG)
def test_a_wrong_argument_raises_under_qemu(index, spoil):
    assert call(run_in_qemu, program(), spoiled(index, spoil)).status == RAISED


@needs_qemu
def test_the_count_of_arguments_is_checked():
    given = arguments(program())
    assert call(run_in_qemu, program(), given) == call(run_in_model, program(), given)
    assert call(run_in_qemu, program(), given[:-1]).status == WRONG_COUNT
    with pytest.raises(Raised, match="TypeError"):
        call(run_in_model, program(), [*given, 0])


@pytest.mark.parametrize(
    ("window", "error"),
    [
        (np.zeros(600, np.int8), "TypeError"),
        (np.zeros(599, "f"), "ValueError"),
        (np.zeros(1200, "h"), "ValueError"),
    ],
)
def test_predict_refuses_a_window_of_another_type_or_size(window, error):
    module = ModelledModule(program())
    module.write(window)
    with pytest.raises(DeviceError, match=f"{error}: "):
        module.call(program().native_predict)


def test_wrong_weights_cannot_lead_a_kernel_out_of_the_arena():
    config = CNN1DConfig(signal_length=12, in_channels=33, filters=[99], groups=[3])
    grouped, junk = build_program(load_model(config), "simd"), np.random.default_rng(0).bytes
    sound = directory(grouped)
    parts = [
        (at, part if part.writable else Data(junk(len(part.content)), False)) for at, part in sound.parts
    ]
    assert any(call(run_in_model, grouped, [replace(sound, parts=tuple(parts)), 1, 9]).buffers[1])


def random_conversion(seed):
    """A program with any input scale that the graph allows, and windows of each type for it."""
    rng = np.random.default_rng(seed)
    length, channels = int(rng.choice([3, 4, 9, 30])), int(rng.choice([1, 3, 17, 70]))
    bits = np.where(
        rng.random(channels) < 0.8, rng.integers(-18, 26, channels), rng.integers(-100, 101, channels)
    )
    limit = rng.integers(HIGHEST, 1 << 15, channels)
    center = rng.integers(-1, 2, channels) * (
        rng.integers(0, (1 << 23) - limit) >> rng.integers(0, 16, channels)
    )
    scale = ToLevels(
        *(each.astype(np.int32) for each in (bits, center, limit, (HIGHEST << INPUT_SHIFT) // limit)),
        std=np.ones(channels),
    )
    relative = tuple(np.flatnonzero(rng.random(channels) < rng.choice([0, 0.5])).tolist())
    scale = replace(scale, relative=relative, fine=bool(rng.integers(2)))
    config = CNN1DConfig(signal_length=length, in_channels=channels, filters=[2], pool_size=1)
    model = quantize(CNN1D(config).graph, rng.normal(size=(4, length, channels)), fine=scale.fine)
    model = with_int_ops(model, input=scale)

    shape = length, channels
    near = scale.to_raw(rng.uniform(-140, 140, shape))
    anything = rng.integers(0, 2**32, shape, np.uint32).view(np.float32)
    floats = np.choose(
        rng.choice([0, 0, 1, 2], shape), [near, anything, rng.choice(np.float32(SPECIAL), shape)]
    )
    wide = rng.integers(-32768, 32768, shape) >> rng.integers(0, 16, shape)
    halves = np.where(rng.random(shape) < 0.5, np.clip(near, -32768, 32767), wide).astype(np.int16)
    windows = {"f": floats, "h": halves, "b": rng.integers(-128, 128, model.probes.shape[1:], np.int8)}
    return model, windows


def assert_converts(runner, seed, engine="simd"):
    model, windows = random_conversion(seed)
    built = build_program(model, engine)
    place = built.kernels.plan.tensors[INPUT]
    for kind, window in windows.items():
        arena = call(runner, built, arguments(built, 0, 1, window=window.tobytes(), kind=kind)).buffers[0]
        expected = window if kind == "b" else built.model.quantized.conversion.to_levels(window)
        np.testing.assert_array_equal(place.levels(arena[place.offset : place.offset + place.size]), expected)
        assert set(arena[: place.offset] + arena[place.offset + place.size :]) <= {0xA5}


@pytest.mark.parametrize("engine", ENGINES)
@settings(max_examples=30)
@given(seeds)
@pytest.mark.slow
def test_conversion_equals_the_reference(engine, seed):
    assert_converts(run_in_model, seed, engine)


@needs_qemu
@settings(max_examples=15)
@given(seeds)
@pytest.mark.slow
def test_conversion_equals_the_reference_under_qemu(seed):
    assert_converts(run_in_qemu, seed)
