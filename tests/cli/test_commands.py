"""The commands, through real argument parsing."""

import json
import subprocess
import sys

import numpy as np
import pytest

from hil.api.models import load_model
from hil.cli.main import COMMANDS, main
from hil.engines.build import build_program
from hil.passes.noise import layer_errors
from hil.targets.emu import Emu
from hil.verify.driver import Driver
from hil.verify.proof import first_difference
from support.graphs import MODELS, ROOT
from support.systems import needs_simulator

pytestmark = pytest.mark.slow

GOLDEN = ROOT / "vectors" / "format1" / "classifier.npz"


@pytest.fixture
def hil(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*arguments, code=0):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert status == code, out + err
        return json.loads(out) if "--json" in arguments else out + err

    return call


def tones(path, labels=("low", "high")):
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    x = np.sin(np.arange(32) * (0.3 + y[:, None]) + rng.uniform(0, 6, (60, 1))) + rng.normal(0, 0.1, (60, 32))
    np.savez(path, x=x, y=np.array(labels)[y])


@needs_simulator
def test_the_demo_trains_and_passes(hil):
    report = hil("run", "--sim", "--json")
    assert (report["format"], report["passed"], report["engine"], report["target"]["kind"]) == (
        1,
        True,
        "viper",
        "sim",
    )
    assert (report["model"]["parameters"], report["model"]["macs"]) == (16099, 61952)
    assert report["vectors"]["mismatches"] == 0
    assert report["quality"]["metric"] == "accuracy"
    assert report["quality"]["device"] == report["quality"]["quantized"] > 0.9
    assert {"median", "p95", "host_reference"} <= set(report["latency_us"])
    assert {"instructions", "cycles", "code_bytes", "ram_bytes"} <= set(report["esp32s3"]["viper"])


def test_train_then_summary_run_and_export(hil, tmp_path):
    labels = ("[bold]low[/x]", "hi\x1b[2Jgh :smile:")
    tones("data.npz", labels)
    shown = hil("train", "data.npz", "--steps", 60, "-o", "m.npz") + hil("summary", "m.npz")
    assert "[bold]low[/x]" in shown and ":smile:" in shown and "\x1b" not in shown
    assert "FP8 E4M3" in shown
    assert hil("run", "m.npz", "--emu", "--engine", "simd", "--json")["quality"]["device"] == 1
    assert (
        hil("export", "m.npz", "-o", "lib", "--json")["bytes"] == (tmp_path / "lib/model.mpy").stat().st_size
    )


def test_training_twice_gives_the_same_file(hil, tmp_path):
    tones("data.npz")
    for name in "ab":
        hil("train", "data.npz", "--steps", 20, "-o", f"{name}.npz")
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()


@pytest.mark.parametrize(("name", "least"), [("GunPoint", 0.95), ("BasicMotions", 0.95)])
@needs_simulator
def test_public_sets_train_and_pass_on_the_device(hil, shared_data, name, least):
    train, test = (shared_data / name / f"{name}_{part}.ts" for part in ("TRAIN", "TEST"))
    hil("train", train, "--test", test, "-o", "m.npz")
    report = hil("run", "m.npz", "--sim", "--json")
    assert report["vectors"]["mismatches"] == 0
    assert report["quality"]["device"] >= least


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", "missing.npz", "--sim"], "missing.npz"),
        (["run", GOLDEN, "--sim", "--engine", "simd"], "--emu"),
        (["run", GOLDEN, "--emu", "--vectors", "data.npz"], "64"),
        (["run", MODELS / "cnn1d.toml", "--emu", "--seed", "-1"], "seed"),
        (["summary", "data.npz"], "hil train"),
        (["summary", "model.onnx"], "hil import"),
        (["summary", "."], "Can't read"),
        (["train", "data.npz", "-o", "data.npz"], "did not write it"),
        (["train", "data.npz", "-o", "model"], "ends in .npz"),
        (["train", "data.npz", "--config", MODELS / "cnn1d.toml"], "64"),
        (["export", GOLDEN, "-o", "lib", "--name", "main"], "--name"),
        (["export", GOLDEN, "-o", "lib", "--name", "array"], "its own module"),
        (["train", "data.npz", "-o", "data.npz/model.npz"], "not a folder"),
        (["export", GOLDEN, "-o", "data.npz"], "Can't write"),
        (["export", GOLDEN, "-o", "lib", "--engine", "simd", "--arch", "armv7m"], "ESP32-S3"),
    ],
)
def test_bad_input_exits_2_with_its_cause(hil, arguments, said):
    tones("data.npz")
    assert said in hil(*arguments, code=2)
    assert np.load("data.npz")["x"].shape == (60, 32)


@pytest.mark.parametrize(
    "arguments", [["summary", GOLDEN], ["run", GOLDEN, "--emu"], ["bench", GOLDEN, "--emu"]]
)
def test_output_fits_80_columns_and_says_what_is_modelled(hil, monkeypatch, arguments):
    monkeypatch.setenv("COLUMNS", "80")
    shown = hil(*arguments)
    assert max(map(len, shown.splitlines())) <= 80
    assert "modelled" in shown


@pytest.mark.parametrize("command", COMMANDS)
def test_every_help_has_an_example_and_fits_80_columns(capsys, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "80")
    with pytest.raises(SystemExit):
        main([command, "--help"])
    shown = capsys.readouterr().out
    assert f"examples:\n  hil {command}" in shown
    assert max(map(len, shown.splitlines())) <= 80


def test_help_imports_nothing_heavy():
    script = "import sys, hil.cli.main as cli; cli.build_parser(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "rich", "serial", "msgspec"} & set(loaded.split())


@pytest.mark.parametrize(
    ("name", "length"), [("ecg_small_torch", 256), ("season_tf2onnx", 28), ("ecg_resnet_torch", 187)]
)
def test_imported_models_run_on_both_engines(hil, sim, shared_data, name, length):
    np.save("windows.npy", np.random.default_rng(0).normal(size=(20, length)).cumsum(axis=1) / 10)
    assert (
        hil("import", shared_data / "onnx" / f"{name}.onnx", "--data", "windows.npy", "--json")["quality"]
        is None
    )
    model = load_model("model.npz")
    assert [*layer_errors(model, np.load("model.vectors.npz")["x"]).values()][-1] < 0.1
    for target, engine in (sim, "viper"), (Emu(), "simd"):
        program = build_program(model, engine, target.info.arch)
        target.load(program)
        assert first_difference(Driver(target, program), model.probes[0]) is None


def test_import_matches_classes_to_outputs(hil, shared_data):
    onnx = shared_data / "onnx" / "ecg_small_torch.onnx"
    x, y = np.random.default_rng(0).normal(size=(30, 256)), np.arange(30) % 3
    np.savez("numbers.npz", x=x, y=2 * y)
    np.savez("names.npz", x=x, y=np.array(["N", "V", "F"])[y])
    assert hil("import", onnx, "--data", "numbers.npz", "--json")["model"]["labels"] == list("01234")
    assert "--labels" in hil("import", onnx, "--data", "names.npz", code=2)
    result = hil("import", onnx, "--data", "names.npz", "--labels", "N,S,V,F,Q", "--json")
    assert result["model"]["labels"] == list("NSVFQ")


def test_recordings_of_unequal_length_are_resampled_again_when_they_are_run(hil, tmp_path):
    for label, bend in ("up", 1), ("down", -1):
        (tmp_path / "takes" / label).mkdir(parents=True)
        for length in range(30, 38):
            np.savetxt(
                f"takes/{label}/{length}.csv",
                bend * np.sin(np.linspace(0, 3, length)),
                header="ax",
                comments="",
            )
    hil("train", "takes", "--steps", 20)
    assert hil("run", "model.npz", "--emu", "--vectors", "takes/up/30.csv", "--json")["vectors"]["count"] == 9
    assert "Resample" in hil("export", "model.npz", "-o", "lib")


def test_another_models_vectors_file_is_refused(hil, tmp_path):
    tones("data.npz")
    for seed, name in enumerate("ab"):
        hil("train", "data.npz", "--steps", 20, "--seed", seed, "-o", f"{name}.npz")
    (tmp_path / "a.npz").replace("b.npz")
    assert "another model" in hil("run", "b.npz", "--emu", code=2)
    hil("run", "b.npz", "--emu", "--vectors", "b.vectors.npz", "--count", 1)


def test_a_configs_length_sets_the_window(hil, tmp_path):
    (tmp_path / "logs").mkdir()
    for label, frequency in ("slow", 0.2), ("fast", 1.1):
        np.savetxt(f"logs/{label}.csv", np.sin(np.arange(2000) * frequency))
    (tmp_path / "net.toml").write_text("signal_length = 50\nfilters = [4]")
    assert hil("train", "logs", "--config", "net.toml", "--steps", 20, "--json")["model"]["length"] == 50


def test_import_refuses_a_class_order_that_the_model_contradicts(hil, shared_data):
    onnx = shared_data / "onnx" / "season_tf2onnx.onnx"
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(80, 28, 1)) + rng.uniform(-10, 30, (80, 1, 1))).astype(np.float32)
    np.save("x.npy", x)
    hil("import", onnx, "--data", "x.npy", "--labels", "b,a")
    answers = load_model("model.npz").predict(x)
    np.savez("names.npz", x=x, y=np.array(["b", "a"])[answers])
    assert "--labels b,a" in hil("import", onnx, "--data", "names.npz", code=2)
    np.savez("numbers.npz", x=x, y=answers)
    assert (
        hil("import", onnx, "--data", "numbers.npz", "--labels", "b,a", "--json")["quality"]["quantized"] == 1
    )


def test_a_closed_pipe_is_not_a_failed_check():
    command = [sys.executable, "-m", "hil", "summary", GOLDEN]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 141
