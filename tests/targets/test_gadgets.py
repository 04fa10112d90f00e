"""What may be another gadget is opened only once the user has named or confirmed it."""

import json
import os
import select
import subprocess
import sys
import time

import pytest

import hil
from hil.cli.main import main
from hil.errors import DeviceError
from hil.link import answers
from hil.link.consent import find_port
from hil.link.ports import named_port
from hil.link.wire import SerialWire
from hil.testing import Connections
from support.graphs import ROOT
from support.standin import Impostor, StandIn
from support.standin.runs import write_config
from support.standin.usb import BRIDGE, CH340, MAC, NATIVE, PICO, ROM, STOCK, plug_in

pytestmark = pytest.mark.slow


@pytest.fixture
def never_opened(monkeypatch):
    monkeypatch.setattr(SerialWire, "__init__", lambda wire, port: pytest.fail(f"{port} was opened"))


@pytest.mark.parametrize(
    ("usb", "serial"),
    [
        (CH340, None),
        (BRIDGE, "0001"),
        ((0x0403, 0x6001), "A50285BI"),
        (ROM, "F4:12:FA:0A:0B:0C"),
        (NATIVE, "123456"),
        (NATIVE, MAC),
        (PICO, "e6614103e7000001"),
    ],
)
def test_no_way_in_opens_a_gadget(monkeypatch, never_opened, capsys, tmp_path, usb, serial):
    plug_in(monkeypatch, ("COM7", usb, serial))
    config = str(write_config(tmp_path))
    for command, code in (
        (["run", config], 3),
        (["deploy", config], 3),
        (["bench", config], 3),
        (["boards"], 0),
    ):
        assert main(command) == code
        said = "".join(capsys.readouterr())
        assert "--port COM7\n" in said and "{:04x}:{:04x}".format(*usb) in said
    with pytest.raises(DeviceError, match=r"--port COM7$"):
        hil.connect()
    plugin = Connections(port=None, micropython=None, timeout=None, freq_mhz=None)
    with pytest.raises(pytest.fail.Exception, match=r"--hil-port=COM7$"), plugin.lend("board"):
        pass


def test_a_board_beside_a_gadget_needs_no_question(monkeypatch):
    plug_in(monkeypatch, ("a printer", CH340, None), ("board", NATIVE, STOCK))
    assert find_port(None, ask=pytest.fail).device == "board"


@pytest.mark.parametrize("how", ["connect", "boards", "yes"])
def test_a_bridge_is_remembered_once_micropython_has_answered(monkeypatch, how):
    with StandIn(baud=None, pty=True) as board:
        plug_in(monkeypatch, (board.port, CH340, None))
        if how == "boards":
            assert main(["boards", "--port", board.port, "--timeout", "40"]) == 0
        else:
            hil.connect(port=None if how == "yes" else board.port, ask=lambda _: True, timeout=40).close()
        with hil.connect(timeout=40) as target:
            assert target.info.port == board.port


def test_a_yes_that_micropython_does_not_bear_out_is_not_remembered(monkeypatch):
    with Impostor(pty=True) as silent, StandIn(baud=None, pty=True, name="circuitpython") as other:
        for device, timeout in (silent, 0.5), (other, 40):
            plug_in(monkeypatch, (device.port, CH340, None))
            with pytest.raises(DeviceError, match="firmware"):
                hil.connect(ask=lambda _: True, timeout=timeout)
            with pytest.raises(DeviceError, match="has not opened"):
                find_port(None)


def test_a_yes_holds_for_one_chip_in_one_socket(monkeypatch):
    plug_in(monkeypatch, ("board", BRIDGE, "0001", "1-1"))
    answers.store(named_port("board"), True)
    plug_in(monkeypatch, ("renamed", BRIDGE, "0001", "1-1"))
    assert find_port(None).device == "renamed"
    for gadget in (BRIDGE, "0001", "1-2"), (BRIDGE, "0002", "1-1"), (CH340, "0001", "1-1"):
        plug_in(monkeypatch, ("board", *gadget))
        with pytest.raises(DeviceError, match="has not opened"):
            find_port(None)


def test_a_gadget_in_the_boards_place_is_not_reset_and_not_opened_twice(monkeypatch):
    pulses = []
    monkeypatch.setattr(SerialWire, "pulse_reset", lambda wire: pulses.append(wire))
    with Impostor(pty=True, baud=None) as printer:
        plug_in(monkeypatch, (printer.port, CH340, None))
        answers.store(named_port(printer.port), True)
        with pytest.raises(DeviceError, match="did not reset it"):
            hil.connect(timeout=1)
        with pytest.raises(DeviceError, match="has not opened"):
            hil.connect()
        assert (set(printer.received), pulses) == (set(b"\x01\x03\n"), [])
        with pytest.raises(DeviceError, match="silent"):
            hil.connect(port=printer.port, timeout=1)
    assert pulses and b"\x55" * 32 in printer.received


def test_a_no_is_remembered_and_outlasts_naming_the_port(monkeypatch):
    with StandIn(baud=None, pty=True) as logger:
        plug_in(monkeypatch, (logger.port, CH340, None), ("board", BRIDGE, "0001"))
        assert find_port(None, ask=lambda port: port.device == "board").device == "board"
        hil.connect(port=logger.port, timeout=40).close()
        plug_in(monkeypatch, (logger.port, CH340, None))
        with pytest.raises(DeviceError, match=f"--forget {logger.port}$"):
            find_port(None, ask=pytest.fail)


def test_an_answer_can_be_changed(monkeypatch, never_opened, capsys, state_folder):
    plug_in(monkeypatch, ("board", NATIVE, STOCK))
    for forgotten in MAC, "all":
        assert main(["boards", "--ignore", MAC]) == 0
        plug_in(monkeypatch, ("moved", NATIVE, MAC + "0000", "2-7:1.0"))
        capsys.readouterr()
        assert main(["boards", "--json"]) == 0
        [device] = json.loads(capsys.readouterr().out)["unopened"]
        assert (device["port"], device["declined"]) == ("moved", True)
        (state_folder / "ports" / "notes.txt").touch()
        assert main(["boards", "--forget", forgotten]) == 0
        assert find_port(None).device == "moved"
    assert [path.name for path in (state_folder / "ports").iterdir()] == ["notes.txt"]
    for flag in "--ignore", "--forget":
        assert main(["boards", flag, "absent"]) == 2
        assert "moved" in capsys.readouterr().err


def test_a_folder_that_takes_no_answer_stops_no_run(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("HIL_STATE_DIR", str(tmp_path / "file"))
    with StandIn(baud=None, pty=True) as board:
        plug_in(monkeypatch, (board.port, CH340, None))
        hil.connect(port=board.port, timeout=40).close()
        assert main(["boards", "--ignore", board.port]) == 2


_WITH_A_BRIDGE = """
import sys, pytest
from hil.cli.main import main
from hil.render import question
from support.standin.usb import CH340, plug_in
plug_in(pytest.MonkeyPatch(), (sys.argv[1], CH340, None))
question._SECONDS = float(sys.argv[2])
sys.exit(main(sys.argv[3:]))
"""


def at_terminal(port, *arguments, typed=(), seconds=120):
    """Run hil on a terminal and type one reply to each prompt. Returns the exit code and the screen."""
    master, slave = os.openpty()
    command = [sys.executable, "-c", _WITH_A_BRIDGE, port, str(seconds), *map(str, arguments)]
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "tests"), "TERM": "xterm"}
    screen, replies, deadline = b"", 0, time.monotonic() + 300
    with subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave, env=environment) as process:
        try:
            while process.poll() is None or select.select([master], [], [], 0)[0]:
                assert time.monotonic() < deadline, screen
                if select.select([master], [], [], 0.3)[0]:
                    screen += os.read(master, 4096)
                elif screen.endswith(b"[y/n] ") and replies < min(len(typed), screen.count(b"[y/n]")):
                    os.write(master, typed[replies])
                    replies += 1
        finally:
            process.kill()
            os.close(master)
            os.close(slave)
    assert b"Traceback" not in screen, screen
    return process.returncode, screen


def test_on_a_terminal_it_asks_once_with_the_bars_out_of_the_way(tmp_path):
    command = "run", write_config(tmp_path), "--count", 3, "--timeout", 40
    with StandIn(baud=None, pty=True) as board:
        code, screen = at_terminal(board.port, *command, typed=[b"\n", b"Yes\n"])
        before, *_, after = screen.split(b"[y/n]")
        assert (code, screen.count(b"[y/n]")) == (0, 2), screen
        assert before.rindex(b"\x1b[?25h") > before.rindex(b"\x1b[?25l"), "the cursor is hidden"
        assert b"\x1b[?25l" in after, "the bars did not come back"
        code, screen = at_terminal(board.port, *command)
        assert (code, b"[y/n]" in screen) == (0, False)


@pytest.mark.parametrize(
    ("flags", "typed", "seconds", "prompts", "remedy"),
    [
        ([], [b"n\n"], 120, 1, b"--forget"),
        ([], [b"\x04"], 120, 1, b"name it once"),
        ([], [], 0.2, 1, b"name it once"),
        (["--json"], [], 120, 0, b"name it once"),
    ],
    ids=["no", "end of input", "nobody there", "json"],
)
def test_without_a_yes_the_gadget_is_sent_nothing(tmp_path, flags, typed, seconds, prompts, remedy):
    with Impostor(pty=True) as printer:
        command = "deploy", write_config(tmp_path), *flags
        code, screen = at_terminal(printer.port, *command, typed=typed, seconds=seconds)
    assert (code, screen.count(b"[y/n]"), remedy in screen, printer.received) == (3, prompts, True, b"")
