import logging
import os
import signal
from pathlib import Path

import numpy as np
import pytest

from hil.errors import DeviceError, InputError
from hil.graph.tensor import INPUT
from hil.targets import interpreter
from hil.targets.base import PanicError
from hil.targets.connect import connect
from hil.targets.sim import Sim
from support.driving import assert_layers_right, driver
from support.standin.runs import assert_right, random_levels, tiny_program
from support.systems import needs_simulator

pytestmark = needs_simulator


@pytest.fixture(scope="module")
def sim():
    with connect(sim=True) as target:
        yield target


def loaded(target, **keys):
    program = tiny_program(target.info.arch, **keys)
    target.load(program)
    return program


@pytest.mark.parametrize(
    "keys", [{}, {"signal_length": 1500, "in_channels": 3}, {"outputs": 1}, {"outputs": 70}]
)
def test_every_call_agrees_with_the_reference(sim, keys):
    program = loaded(sim, **keys)
    model, levels = program.model, random_levels(program, 5 if "in_channels" in keys else 300)
    assert_right(program, levels, driver(sim).infer(levels))

    assert_layers_right(sim, levels[0])
    assert len(driver(sim).time_layers(levels[:1])[0]) == len(model.quantized.layers)

    for raw in levels[1].astype(np.float32) / 50, levels[2].astype(np.int16) // 50:
        scores, answer, _ = driver(sim).predict(raw)
        np.testing.assert_array_equal(scores, model.quantized.scores(model.levels(raw[None]), INPUT)[0])
        np.testing.assert_allclose(answer.ravel(), model.predict(raw[None]).ravel(), rtol=1e-5)
    assert (sim.retries, sim.events) == (0, [])


def test_calls_can_interleave_and_a_stream_can_be_dropped(sim):
    program = loaded(sim)
    levels = random_levels(program, 500)
    next(driver(sim).infer(levels))
    tracing, results = driver(sim).trace(levels[7]), []
    next(tracing)
    for index, inference in enumerate(driver(sim).infer(levels)):
        results.append(inference)
        if index % 100 == 0:
            driver(sim).predict(levels[3].astype(np.int16))
    assert_right(program, levels, results)
    np.testing.assert_array_equal(list(tracing)[-1][program.model.quantized.output][0], results[7].scores)
    assert list(driver(sim).infer(levels[:0])) == []


def test_a_window_of_another_shape_never_reaches_the_kernels(sim):
    program = loaded(sim)
    with pytest.raises(InputError, match=r"\(32, 1\)"):
        list(driver(sim).infer(random_levels(program, 2)[:, 1:]))


def test_a_stream_does_not_go_on_with_another_model(sim):
    levels = random_levels(loaded(sim), 1000)
    stream = driver(sim).infer(levels)
    next(stream)
    loaded(sim, outputs=1)
    with pytest.raises(InputError, match="Another program"):
        list(stream)


def test_a_program_for_another_chip_is_refused(sim):
    with pytest.raises(InputError, match="built for xtensawin"):
        sim.load(tiny_program("xtensawin"))


def test_a_snippet_sees_the_model(sim):
    loaded(sim)
    assert sim.execute("print(model.window_length)") == "32\n"


def test_a_crash_is_a_panic_and_the_simulator_goes_on():
    with connect(sim=True) as target:
        program = loaded(target)
        with pytest.raises(PanicError, match=signal.strsignal(signal.SIGSEGV)):
            target.execute("import uctypes; uctypes.bytearray_at(8, 1)[0] = 0")
        assert [event.kind for event in target.events] == ["panic"]
        levels = random_levels(program, 3)
        assert_right(program, levels, driver(target).infer(levels))


def test_closing_leaves_no_process_and_no_folder():
    with connect(sim=True) as target:
        folder = Path(target.execute("import os; print(os.getcwd())").strip())
        pid = int(target.execute("import os; os.system('echo $PPID > pid'); print(open('pid').read())"))
    assert not folder.exists()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    with pytest.raises(DeviceError, match="closed"):
        target.execute("pass")


def test_without_a_native_emitter_the_model_runs_as_bytecode(caplog):
    with caplog.at_level(logging.INFO, "hil"), Sim(native=False) as target:
        program = loaded(target)
        levels = random_levels(program, 5)
        assert_right(program, levels, driver(target).infer(levels))
    assert program.code_bytes == 0
    assert "runs as bytecode" in caplog.text


def pretender(folder, answer):
    path = folder / "micropython"
    path.write_text(f"#!/bin/sh\necho {answer}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    ("answer", "error", "message"),
    [
        ("micropython 1 22", InputError, "1.22, which is too old"),
        ("cpython 3 11", InputError, "not a MicroPython"),
        ("micropython 1 29", DeviceError, "no raw REPL"),
    ],
)
def test_a_given_micropython_that_will_not_do(tmp_path, answer, error, message):
    with pytest.raises(error, match=f"{message}.*--emu"):
        connect(micropython=pretender(tmp_path, answer))


@pytest.mark.parametrize(("version", "used"), [("1 26", False), ("1 27", True)])
def test_micropython_on_path_is_used_if_new_enough(tmp_path, monkeypatch, version, used):
    path = pretender(tmp_path, f"micropython {version}")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(interpreter, "_cached", lambda prefix: prefix)
    assert (interpreter.find_micropython() == path) == used


def test_a_failed_install_is_explained_and_tried_again(tmp_path, monkeypatch, caplog):
    async def offline(prefix):
        (prefix / "bin").mkdir(parents=True)
        pretender(prefix / "bin", "half installed")
        raise RuntimeError("no route")

    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(interpreter.platformdirs, "user_cache_path", lambda name: tmp_path)
    monkeypatch.setattr(interpreter, "_install", offline)
    for _ in range(2):
        with caplog.at_level(logging.INFO, "hil"), pytest.raises(DeviceError, match=r"(?s)no route.*--emu"):
            interpreter.find_micropython()
    assert caplog.text.count("Installing MicroPython") == 2


@pytest.mark.parametrize(
    "options",
    [
        {"sim": True, "emu": True},
        {"sim": True, "freq_mhz": 240},
        {"port": "x", "freq_mhz": 40},
        {"timeout": 0},
    ],
)
def test_options_that_make_no_sense_are_refused(options):
    with pytest.raises(InputError):
        connect(**options)
