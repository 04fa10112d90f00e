"""The argument checks. They are scalar code, so QEMU can run them too."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from hil.api.models import load_model
from hil.engines.build import build_program
from hil.errors import DeviceError
from hil.graph.config import CNN1DConfig
from hil.targets.emu import ModelledModule
from hil.xtensa.helpers import Raised
from support.graphs import benchmark_model
from support.qemu import RAISED, WRONG_COUNT, Data, directory, needs_qemu, run_in_model, run_in_qemu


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
