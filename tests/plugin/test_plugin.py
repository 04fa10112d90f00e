"""The plugin as a user meets it: in a pytest of its own, loaded by its entry point."""

import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.graphs import ROOT
from support.reports import classifier, config_text
from support.standin import StandIn
from support.systems import needs_simulator

pytestmark = pytest.mark.slow

EVERYWHERE = """
import pytest

def test_any(hil_target):
    hil_target.load("net.toml")
    hil_target.assert_matches_reference()

@pytest.mark.hil_board
def test_board(hil_target):
    assert hil_target.info.kind == "board"

@pytest.mark.hil_on("sim", "board")
def test_python(hil_target):
    assert hil_target.execute("print(6 * 7)").strip() == "42"
"""


@pytest.fixture
def run(tmp_path):
    """Run pytest on `source`. Returns the finished process, and each test's JUnit element by name."""
    (tmp_path / "net.toml").write_text(config_text())

    def run(source, *options, folder=tmp_path):
        (tmp_path / "test_it.py").write_text(source)
        junit = tmp_path / "junit.xml"
        command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", f"--junitxml={junit}", *options]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, timeout=400
        )
        cases = ElementTree.parse(junit).iter("testcase") if junit.exists() else ()
        return done, {case.get("name"): case for case in cases}

    return run


def outcomes(cases):
    return {
        name: next(
            (f"{part.tag}: {part.get('message')}" for part in case if part.tag != "properties"), "passed"
        )
        for name, case in cases.items()
    }


def port_of(case):
    return re.search(r"socket://[^,]+", case.find(".//property[@name='hil_target']").get("value"))[0]


def test_it_costs_nothing_to_those_who_do_not_use_it(run):
    done, _ = run("""
import sys

def test_imports():
    loaded = {name for name in sys.modules if name.split(".")[0] in ("hil", "numpy")}
    assert loaded == {"hil", "hil.pytest_plugin"}
""")
    assert done.returncode == 0, done.stdout
    assert "hil:" not in done.stdout


@needs_simulator
def test_by_default_it_uses_the_simulator_and_the_cycle_model(run):
    assert outcomes(run(EVERYWHERE, "--strict-markers")[1]) == {
        "test_any[sim]": "passed",
        "test_any[emu]": "passed",
        "test_board[board]": "skipped: needs a board: give --hil-port=PORT",
        "test_python[sim]": "passed",
    }


def test_only_the_chosen_targets_are_used(run):
    with StandIn(baud=None, pty=True) as board:
        _, cases = run(EVERYWHERE, "--hil-emu", "--hil-port", board.port, "--hil-freq=240")
        assert board.clock_mhz == 160
    names = "test_any[board]", "test_any[emu]", "test_board[board]", "test_python[board]"
    assert outcomes(cases) == dict.fromkeys(names, "passed")
    assert "240 MHz" in cases["test_board[board]"].find(".//property").get("value")


def test_each_worker_has_a_board_and_a_crashed_workers_board_is_taken_over(run):
    source = """
import os, pytest

@pytest.mark.parametrize("number", range(8))
def test_it(hil_target, number, record_property):
    record_property("worker", os.environ["PYTEST_XDIST_WORKER"])
    if os.environ["PYTEST_XDIST_WORKER"] == "gw0":
        os._exit(1)
    assert int(hil_target.execute(f"print({number})")) == number
"""
    with StandIn(baud=None) as first, StandIn(baud=None) as second:
        _, cases = run(source, "-n", "auto", f"--hil-port={first.port},{second.port}")
    passed = [cases[name] for name, outcome in outcomes(cases).items() if outcome == "passed"]
    assert len(passed) == 7
    used = {(case.find(".//property[@name='worker']").get("value"), port_of(case)) for case in passed}
    assert ("gw1", second.port) in used
    assert used <= {("gw1", second.port), ("gw2", first.port)}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["-n", "3", "--hil-port=a", "--hil-port=b"], "3 workers need a board each"),
        (["--hil-port=a,a"], "each board once"),
        (["--hil-port="], "is empty"),
    ],
)
def test_boards_that_would_be_shared_are_refused(run, options, words):
    done, _ = run(EVERYWHERE, *options)
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert words in done.stderr


def test_a_board_that_is_missing_is_an_error_and_not_a_skip(run, tmp_path):
    done, cases = run(EVERYWHERE, f"--hil-port={tmp_path / 'ttyNONE'}")
    assert len(cases) == 3
    assert all(outcome.startswith("error") and "ttyNONE" in outcome for outcome in outcomes(cases).values())
    assert "Traceback" not in done.stdout


@needs_simulator
def test_a_crash_fails_one_test_only(run):
    _, cases = run(
        """
def test_crash(hil_target):
    hil_target.execute("import uctypes; uctypes.bytearray_at(8, 1)[0] = 0")

def test_next(hil_target):
    hil_target.load("net.toml")
    hil_target.assert_matches_reference()
""",
        "--hil-sim",
    )
    crash, following = outcomes(cases).values()
    assert "PanicError" in crash and following == "passed"


def test_our_board_only_tests_pass_on_a_stand_in(run):
    with StandIn(baud=None) as board:
        done, cases = run("", "tests/hardware", "-m", "hil_board", f"--hil-port={board.port}", folder=ROOT)
    assert set(outcomes(cases).values()) == {"passed"}, done.stdout


def test_the_example_in_the_manual_passes(run, tmp_path):
    classifier().save(tmp_path / "model.npz")
    source = re.search(r"```python\n(.*?)```", Path(ROOT, "docs", "pytest.md").read_text("utf-8"), re.DOTALL)[
        1
    ]
    done, cases = run(source)
    assert done.returncode == 0, done.stdout
    assert "passed" in outcomes(cases).values()
