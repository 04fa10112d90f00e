"""`hil run` and `hil compare`, as a CI job sees them."""

import json
import sys
from pathlib import Path

import pytest

from hil.api import job
from hil.cli.main import main
from hil.render.folder import write_reports
from support.reports import FILES, CrashingEmu, WrongEmu, classifier, config_text, report
from support.standin import StandIn
from support.systems import needs_simulator

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "step.md")
    Path("net.toml").write_text(config_text())


def run(*more, model="net.toml", target="--emu"):
    return main(["run", model, target, "--count", "8", *more])


def stored(path="out/report.json"):
    return json.loads(Path(path).read_bytes())


def assert_all_say_failed(words):
    assert stored()["passed"] is False
    assert all(Path("out", name).exists() for name in FILES)
    for name in "junit.xml", "report.html", "report.json", "summary.md":
        text = Path("out", name).read_text("utf-8")
        assert words in text and "Passed" not in text


@needs_simulator
def test_a_slower_model_fails_and_compare_names_the_layer(capsys):
    assert run("--out", "old", target="--sim") == 0
    assert run("--baseline", "old/report.json", "--max-regression", "0%", target="--sim") == 0
    Path("net.toml").write_text(config_text(filters=16))
    assert run("--baseline", "old", "--out", "out") == 1
    assert_all_say_failed("conv2 grew the most")
    assert Path("step.md").read_text("utf-8").count("## ") == 2
    assert "was the simulator and is now the cycle model" in capsys.readouterr().err

    assert main(["compare", "old", "out"]) == 0
    assert "conv2 grew the most" in capsys.readouterr().out
    assert main(["compare", "old", "out", "--max-regression", "5%", "--json"]) == 1
    assert json.loads(capsys.readouterr().out) == stored()["baseline"]
    assert main(["compare", "out", "old", "--max-regression", "5%"]) == 0
    assert run("--baseline", "out") == 0


def test_limits_decide_the_exit_code(capsys):
    classifier().save("model.npz")
    assert run("--json", "--min-accuracy", "10%", "--max-latency", "1s", model="model.npz") == 0
    cycles = json.loads(capsys.readouterr().out)["esp32s3"]["viper"]["predict_cycles"]
    budget = f"{cycles // 200}us"
    assert run("--max-latency", budget, model="model.npz") == 1
    assert run("--max-latency", budget, "--freq", "240", model="model.npz") == 0
    assert run("--min-recall", "10%", "--max-ram", "0.1MB", model="model.npz") == 0
    assert (run("--min-recall", "100%", model="model.npz"), run("--max-ram", "9kB")) == (1, 1)
    assert run("--max-rmse", "1", model="model.npz") == 2
    Path("model.vectors.npz").unlink()
    assert run("--min-accuracy", "0", model="model.npz") == 2
    assert "no labels" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("more", "target", "exit_code", "words"),
    [
        ((), WrongEmu, 1, "Vector 3"),
        ((), CrashingEmu, 3, "StoreProhibited"),
        (("--baseline", "lost.json"), None, 2, "lost.json"),
        (("--vectors", "lost.csv"), None, 2, "lost.csv"),
        (("--min-accuracy", "90%"), None, 2, "random weights"),
    ],
)
def test_no_failure_leaves_a_passing_report(monkeypatch, more, target, exit_code, words):
    write_reports(report(), "out", step_summary=False)
    monkeypatch.setattr(job, "connect", lambda **settings: target() if target else pytest.fail("connected"))
    assert run("--out", "out", *more) == exit_code
    assert_all_say_failed(words)
    assert words in Path("step.md").read_text("utf-8")


def test_an_interrupted_run_leaves_a_failed_report(monkeypatch):
    def interrupt(**settings):
        raise KeyboardInterrupt

    assert run("--out", "out") == 0
    monkeypatch.setattr(job, "connect", interrupt)
    assert run("--out", "out") == 130
    assert_all_say_failed("stopped before it finished")


@pytest.mark.parametrize(
    "wrong", [("--max-latency", "2"), ("--no-such-flag",), ("--basline", "out"), ("--window", "0")]
)
def test_a_usage_error_leaves_a_failed_report_and_keeps_the_baseline(wrong, capsys):
    write_reports(report(), "out")
    good = stored()
    with pytest.raises(SystemExit, match="2"):
        sys.exit(run("--out=out", *wrong))
    assert_all_say_failed(wrong[0])
    assert stored("out/report.previous.json") == good
    assert run("--out=out", "--baseline=out") == 2
    assert "Give the earlier one" in capsys.readouterr().err


@pytest.mark.parametrize("name", [*FILES, "report.previous.json"])
@pytest.mark.parametrize("model", ["net.toml", "mistyped.npz"])
def test_a_users_own_file_is_never_replaced(name, model, capsys):
    write_reports(report(), "out")
    Path("out", name).write_text('{"mine": "## Passed: my notes"}')
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    assert run("--out", "out", model=model) == 2
    assert f"{name} exists, and hil did not write it" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        sys.exit(run("--out", "out", "--no-such-flag"))
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_a_folder_that_cannot_be_written_stops_the_run_early(monkeypatch, capsys):
    monkeypatch.setattr(job, "connect", lambda **settings: pytest.fail("connected"))
    assert run("--out", "net.toml") == 2
    assert "Can't write" in capsys.readouterr().err


def test_the_baseline_may_be_the_report_that_is_replaced(capsys):
    same = "--out", "out", "--baseline", "out/report.json"
    assert (run("--out", "out"), run(*same)) == (0, 0)
    assert tuple(sorted(path.name for path in Path("out").iterdir())) == FILES
    good = stored()

    Path("net.toml").write_text(config_text(filters=16))
    assert run(*same) == 1
    # Trying again must neither pass the slowdown nor lose the baseline.
    for _ in range(2):
        capsys.readouterr()
        assert run(*same) == 2
        assert "report.previous.json" in capsys.readouterr().err
        assert stored("out/report.previous.json") == good


def test_a_board_is_gated_on_its_own_measurements(capsys):
    with StandIn(baud=None, inference_seconds=0.002) as board:
        assert run("--out", "old", target=f"--port={board.port}") == 0
        assert run("--baseline", "old", "--freq", "240", "--out", "out", target=f"--port={board.port}") == 2
        assert_all_say_failed("The clock was 160 MHz and is now 240 MHz")
        assert board.clock_mhz == 160
    with StandIn(baud=None, inference_seconds=0.03) as board:
        assert run("--baseline", "old", "--out", "out", target=f"--port={board.port}") == 1
    assert stored()["baseline"]["basis"] == "measured on the board"

    assert run("--out", "emu") == 0
    capsys.readouterr()
    assert main(["compare", "old", "emu"]) == 0
    assert "The target was a board and is now the cycle model" in capsys.readouterr().out
    assert main(["compare", "old", "emu", "--max-regression", "5%"]) == 2
    assert main(["compare", "old", "emu", "--max-regression", "5%", "--compare-anyway"]) == 0
