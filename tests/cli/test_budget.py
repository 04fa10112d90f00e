"""Training within a budget, from the command line and from a script."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from joblib import parallel_config

import hil
from hil.api import search, trials
from hil.cli.main import main
from hil.costs.budget import Price
from hil.formats.chosen_config import config_bytes, config_path
from hil.graph.config_file import load_config
from hil.train.families import families

slow = pytest.mark.slow
BUDGET = "--max-latency", "80us", "--max-ram", "40kB", "--engine", "simd"
QUICK = "--steps", "40"


@pytest.fixture(autouse=True)
def tones(tmp_path, monkeypatch):
    """With few families, in this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(search, "families", lambda *given, **keys: families(*given, **keys)[::3])
    rng, y = np.random.default_rng(0), np.arange(1300) % 2
    x = np.sin(np.arange(32) * (0.3 + y[:, None]) + rng.uniform(0, 6, (len(y), 1)))
    np.savez("data.npz", x=x + rng.normal(0, 0.1, x.shape), y=np.array(["low", "high"])[y])
    with parallel_config("sequential"):
        yield


@pytest.fixture
def call(capsys):
    def run(*arguments, code=0):
        status = main(arguments)
        out, err = capsys.readouterr()
        assert status == code, out + err
        return json.loads(out) if "--json" in arguments else " ".join((out + err).split())

    return run


@slow
@pytest.mark.parametrize(
    "budget", [BUDGET, ("--max-latency", "400us", "--freq", "240")], ids=["simd", "viper"]
)
def test_what_it_gives_passes_with_the_same_flags_and_its_config_gives_it_again(call, budget):
    result = call("train", "data.npz", *budget, *QUICK, "--json")
    report, found = call("run", "model.npz", "--emu", "--count", "2", *budget, "--json"), result["search"]
    assert found["latency_us"] == report["predict_us"]["slowest"]
    assert found["memory_bytes"] == report["fits"][found["engine"]]["needed_bytes"]
    assert len(found["tried"]) > 2 and result["quality"]["quantized"] > 0.95
    again = call("train", "data.npz", "--config", "model.toml", *QUICK, "-o", "again.npz", "--json")
    assert again["model"]["sha256"] == result["model"]["sha256"]


@slow
def test_the_least_that_an_impossible_budget_names_is_possible(call):
    said = call("train", "data.npz", "--max-latency", "1us", "--engine", "simd", code=2)
    assert [path.name for path in Path().iterdir()] == ["data.npz"]
    latency, ram = re.search(r"is ([\d.]+ [um]s) and ([\d.]+ kB)", said).groups()
    said = call("train", "data.npz", "--max-latency", latency, "--max-ram", ram, "--engine", "simd", *QUICK)
    assert "Tried" in said and "model.toml" in said


@slow
def test_the_held_out_labels_decide_nothing(caplog):
    data = hil.load_dataset("data.npz")
    wrong = replace(data, test=replace(data.test, y=1 - data.test.y))
    one, other = (hil.search_model(each, max_ram=40_000, engine="simd", steps=40) for each in (data, wrong))
    assert (one.search, one.model.digest) == (other.search, other.model.digest)
    assert "hil run will fail it on 'better than a guess'" in caplog.text


@slow
def test_a_winner_that_was_priced_too_low_gives_way(monkeypatch, caplog):
    caplog.set_level("INFO", "hil")
    real = trials.Budget.price
    monkeypatch.setattr(trials.Budget, "price", lambda *given: Price(real(*given).microseconds / 20, 1))
    found = hil.search_model(hil.load_dataset("data.npz"), max_latency_us=40, engine="simd", steps=40)
    assert found.search.latency_us <= 40
    assert "the next best is trained" in caplog.text


@slow
def test_a_regression_of_few_windows_and_a_class_of_one():
    x = np.random.default_rng(0).normal(size=(40, 12, 2)).astype(np.float32)
    windows = hil.Windows(x, x[:, 3, :1])
    found = hil.search_model(
        hil.Dataset(windows, windows, (), ("a", "b")), max_ram=1e5, engine="simd", steps=30
    )
    best = min((each for each in found.search.tried if each.steps == 30), key=lambda each: each.quality)
    assert (found.search.metric, found.search.config) == ("rmse", best.config)
    two = hil.Windows(x[:2], np.arange(2))
    found = hil.search_model(
        hil.Dataset(two, two, ("p", "q"), ("a", "b")), max_ram=1e5, engine="simd", steps=30
    )
    assert found.search.tried == [] and found.model.predict(two.x).tolist() == [0, 1]


@slow
def test_a_whole_config_is_only_held_to_the_budget(call):
    Path("net.toml").write_text("filters = [8]")
    assert (
        call("train", "data.npz", "--config", "net.toml", *BUDGET, *QUICK, "--json")["search"]["tried"] == []
    )
    assert not Path("model.toml").exists()
    said = call("train", "data.npz", "--config", "net.toml", "--max-ram", "1kB", "-o", "no.npz", code=2)
    assert "config's network is over the budget" in said and not Path("no.npz").exists()


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({}, "needs max_latency_us or max_ram"),
        ({"max_ram": 0}, "above 0"),
        ({"max_ram": "64kB"}, "must be a number"),
        ({"max_ram": 1e5, "engine": "textbook"}, "no engine"),
        ({"max_ram": 1e5, "freq_mhz": 100}, "80, 160 or 240"),
    ],
)
def test_refusals(keys, said):
    with pytest.raises(hil.InputError, match=said):
        hil.search_model(None, **keys)


def test_an_engine_needs_a_budget(call):
    assert "Add --max-latency" in call("train", "data.npz", "--engine", "simd", code=2)


def test_only_an_unedited_config_is_replaced():
    config = hil.CNN1DConfig(
        signal_length=512, filters=[4], frontend="spectrum", sample_rate=1e-5, paddings="same"
    )
    first = Path("m.toml")
    first.write_bytes(config_bytes(config).replace(b"\n", b"\r\n"))
    assert (load_config(first, {}), config_path("m.npz")) == (config, first)
    first.write_bytes(config_bytes(config).replace(b"[4]", b"[8]"))
    Path("m.2.toml").mkdir()
    assert config_path("m.npz") == Path("m.3.toml")


SCRIPT = """import hil
print("started", flush=True)
data = hil.load_dataset("data.npz")
show = lambda task, done, total: done and task == "Pricing" and print("pricing", flush=True)
found = hil.search_model(data, max_latency_us=50, engine="simd", steps={steps}, progress=show)
print(found.model.digest, found.search)
"""


def script(steps, cores):
    Path("unguarded.py").write_text(SCRIPT.format(steps=steps))
    return subprocess.Popen(
        [sys.executable, "unguarded.py"],
        env=os.environ | {"LOKY_MAX_CPU_COUNT": str(cores)},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


@slow
def test_a_script_with_no_main_guard_gets_the_same_on_any_count_of_cores():
    one, two = (script(20, cores).communicate(timeout=600)[0] for cores in (1, 2))
    assert one == two and one.count("started") == 1 and "Tried(" in one


@slow
@pytest.mark.skipif(os.name == "nt", reason="it needs process groups")
def test_ctrl_c_leaves_nothing_running():
    with script(1_000_000, cores=2) as running:
        assert [running.stdout.readline() for _ in range(2)] == ["started\n", "pricing\n"]
        time.sleep(1)
        os.killpg(running.pid, signal.SIGINT)
        try:
            # Every process that it started holds the pipe open.
            running.communicate(timeout=20)
        except subprocess.TimeoutExpired:
            os.killpg(running.pid, signal.SIGKILL)
            raise
    assert running.returncode == -signal.SIGINT
