"""The commands, through real argument parsing."""

import json
import subprocess
import sys

import numpy as np
import pytest

from hil import load_dataset, train_model
from hil.api.models import load_model
from hil.cli.main import COMMANDS, main
from hil.engines.build import build_program
from hil.importers.imported import read_network
from hil.passes.noise import layer_errors
from hil.targets.emu import Emu
from hil.verify.driver import Driver
from hil.verify.proof import first_difference
from support.graphs import MODELS, ROOT
from support.onnx_models import OnnxBuilder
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
    assert "with E4M3" in shown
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


def test_import_says_when_the_scaling_is_missing_and_folds_it_in(tmp_path, capsys):
    net = OnnxBuilder([1, 2, 12])
    net("Conv", net.random(4, 2, 3))
    net("Flatten")
    net("MatMul", net.random(2, 40).T)
    path, x = net.save(tmp_path), np.random.default_rng(0).standard_normal((300, 12, 2), np.float32)
    scores = read_network(path).graph.scores(x)
    clear = np.abs(scores[:, 0] - scores[:, 1]) > 0.2
    np.savez(tmp_path / "raw.npz", x=x[clear] * [50, 2] + [-900, 7], y=scores[clear].argmax(axis=1))

    def imported(*more):
        command = "import", path, "--data", tmp_path / "raw.npz", "-o", tmp_path / "m.npz", "--json"
        assert main([*map(str, command), *more]) == 0
        shown = capsys.readouterr()
        return json.loads(shown.out), "probably not scaled" in shown.err

    result, warned = imported()
    assert warned and result["quality"]["float"] < 0.8
    result, warned = imported("--mean=-900,7", "--std", "50,2")
    assert (warned, result["quality"]["float"], result["agreement"]) == (False, 1, 1)


def test_an_int8_file_is_compared_with_its_own_runtime(hil, shared_data):
    np.save("x.npy", np.load(shared_data / "exported/windows.npz")["x_test"] * 40 + 3)
    command = (
        "import",
        shared_data / "exported/keras_plain_int8.tflite",
        "--data",
        "x.npy",
        "--mean",
        3,
        "--std",
        40,
    )
    original = hil(*command, "--labels", "a,b,c", "--json")["original"]
    assert original["runtime"] == "LiteRT" and 0.9 < original["agreement"] < 1
    assert "of the file in LiteRT" in hil(*command, "--labels", "a,b,c")


def test_train_shows_where_the_model_is_wrong(hil, tmp_path):
    rng = np.random.default_rng(0)
    for folder in "train", "test":
        (tmp_path / folder).mkdir()
        for label, step in ("slow", 0.2), ("fast", 1.1):
            signal = np.sin(step * np.arange(640))
            if (folder, label) == ("test", "slow"):
                signal[320:352] = np.sin(1.1 * np.arange(32))
            np.savetxt(f"{folder}/{label}.csv", signal + rng.normal(0, 0.1, 640))
    command = "train", "train", "--test", "test", "--window", 32, "--hop", 32, "--rate", 100, "--steps", 100
    result = hil(*command, "--json")
    assert (result["quality"]["recall"], result["quality"]["guess"]) == ({"fast": 1, "slow": 0.95}, 0.5)
    assert result["quality"]["confusions"] == [{"truth": "slow", "answer": "fast", "count": 1}]
    [miss] = result["worst"]
    assert miss["place"].endswith("slow.csv, 3.20 s in") and result["agreement"] == 1
    shown = hil(*command)
    assert shown.index("Recall") < shown.index("likely 87.1% to 99.6%") < shown.index("Most wrong")


def test_summary_takes_a_configs_shape_from_data(hil, tmp_path):
    tones("data.npz")
    (tmp_path / "net.toml").write_text("filters = [4]\n")
    assert "--data" in hil("summary", "net.toml", code=2)
    assert (
        hil("summary", "net.toml", "--data", "data.npz", "--json")["model"]["length"]
        == np.load("data.npz")["x"].shape[1]
    )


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
    assert hil("run", "model.npz", "--emu", "--count", 1, "--json")["vectors"]["predict_calls"] == 8


def test_the_model_keeps_its_reading_and_knows_its_training_data(hil, tmp_path):
    rng = np.random.default_rng(0)
    (tmp_path / "logs").mkdir()
    for who in ("ann", "bob", "cy"):
        for label, step in ("slow", 0.2), ("fast", 1.1):
            np.savetxt(f"logs/{label}_{who}.csv", np.sin(step * np.arange(900)) + rng.normal(0, 0.1, 900))
    hil("train", "logs", "--label", "file:1", "--window", 32, "--rate", 50, "--steps", 20)
    assert "As before" in hil("train", "logs", "--steps", 20)
    own, again = (hil("run", "model.npz", "--emu", "--json", *more) for more in ((), ("--vectors", "logs")))
    assert (again["vectors"]["count"], again["quality"]) == (own["vectors"]["count"], own["quality"])
    assert "sample_rate = 50.0" in build_program(load_model("model.npz")).source


def test_a_dataset_is_cut_to_the_config_that_it_is_trained_with(tmp_path):
    for seed, name in enumerate("ab"):
        np.save(tmp_path / name, np.random.default_rng(seed).normal(size=900))
    (tmp_path / "net.toml").write_text("signal_length = 40\nfilters = [4]\n")
    fitted = train_model(load_dataset(tmp_path), tmp_path / "net.toml", steps=5)
    assert fitted.dataset.test.x.shape[1] == fitted.model.reading.window == 40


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
