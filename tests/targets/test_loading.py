"""Every command loads the same module, and leaves the board's memory in one piece for it."""

import hashlib
import subprocess

import pytest

from hil.api.models import load_model
from hil.api.prepare import run
from hil.api.shipping import deploy, export
from hil.choices import ENGINES
from hil.graph.config import CNN1DConfig
from hil.link.channel import Channel
from hil.targets import bootstrap
from hil.targets.connect import connect
from hil.targets.emu import Emu
from hil.targets.interpreter import find_micropython
from support.graphs import MODELS, benchmark_model
from support.standin.runs import TINY, run_hil
from support.systems import needs_simulator

LOUD_HASHLIB = """
import sys, hashlib
real = hashlib.sha256
class loud:
    sha256 = lambda data=b"": print("hashed", len(data)) or real(data)
sys.modules["hashlib"] = loud
"""


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_the_cycle_model_verifies_the_module_that_another_process_exports(tmp_path, engine):
    assert run_hil(tmp_path, "export", MODELS / "imu.toml", "--engine", engine, "-o", ".").code == 0
    report = run(benchmark_model("imu"), Emu(), engine=engine, count=1)
    assert report.module_sha256 == sha256(tmp_path / "model.mpy")


@pytest.mark.slow
def test_a_device_is_deployed_the_module_that_it_ran(sim, tmp_path):
    model = benchmark_model("imu")
    assert run(model, sim, count=1).module_sha256 == sha256(export(model, tmp_path))
    ran = sim.program.sha256
    assert deploy(model, sim, "verified").sha256 == ran == sha256(export(model, tmp_path, arch=sim.info.arch))


@needs_simulator
@pytest.mark.parametrize("job", [run, deploy])
def test_the_interpreter_is_reset_between_a_push_and_the_import(monkeypatch, job):
    history, call = [], Channel.call

    def recorded(channel, command, *arguments, **options):
        history.append(command)
        return call(channel, command, *arguments, **options)

    with connect(sim=True) as target:
        fresh_repl = target.session._fresh_repl
        monkeypatch.setattr(target.session, "_fresh_repl", lambda: history.append("reset") or fresh_repl())
        monkeypatch.setattr(Channel, "call", recorded)
        job(load_model(CNN1DConfig(**TINY)), target)
    steps = [step for step in history if step in ("append", "reset", "load")]
    assert "append" in steps[: steps.index("load")]
    assert {steps[index - 1] for index, step in enumerate(steps) if step == "load"} == {"reset"}


@needs_simulator
def test_the_agent_starts_the_sha_unit_before_the_heap_can_grow(tmp_path):
    name, mpy = bootstrap._compiled()
    (tmp_path / f"{name}.mpy").write_bytes(mpy)
    command = [find_micropython(), "-c", f"{LOUD_HASHLIB}import {name}\n{name}.serve()"]
    done = subprocess.run(command, cwd=tmp_path, input="", capture_output=True, text=True, timeout=60)
    assert done.stdout.splitlines() == ["hashed 512", "hil agent ready"], done.stderr
