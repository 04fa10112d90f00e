import json

import pytest

from hil.cli.main import main
from support.standin import Impostor, StandIn
from support.standin.runs import run_hil, write_config
from support.standin.usb import MAC, MODEM, NATIVE, STOCK, plug_in

pytestmark = pytest.mark.slow

OTHER = "c0ffee0000001234"


def test_boards_are_described_and_other_devices_left_alone(monkeypatch, capsys):
    with (
        StandIn(pty=True, psram=8 << 20) as good,
        StandIn(pty=True, version=(1, 20, 0)) as old,
        Impostor(pty=True) as modem,
    ):
        plug_in(monkeypatch, (good.port, NATIVE, STOCK), (old.port, NATIVE, OTHER), (modem.port, MODEM, None))
        assert main(["boards", "--json", "--timeout", "40"]) == 0
        found = json.loads(capsys.readouterr().out)
        assert good.files() == old.files() == {}
    assert modem.received == b""
    assert found["ignored"] == [f"{modem.port} (1546:01a8)"]
    boards = {board["serial_number"]: board for board in found["boards"]}
    wanted = {
        "usb_id": "303a:4001",
        "firmware": "1.29.0",
        "clock_mhz": 160,
        "psram_bytes": 8 << 20,
        "problem": None,
    }
    assert wanted.items() <= boards[MAC].items()
    assert boards[MAC]["free_heap_bytes"] > 0
    assert "too old" in boards[OTHER[:12]]["problem"]


def test_one_port_can_be_examined_whatever_it_looks_like(tmp_path):
    with StandIn(noise=1 / 2000) as board:
        done = run_hil(tmp_path, "boards", "--port", board.port, "--timeout", 40)
    assert done.code == 0
    assert all(fact in done.out for fact in ("ESP32-S3", "MicroPython 1.29.0", "160 MHz", "none", "Ready"))
    with Impostor() as device:
        done = run_hil(tmp_path, "boards", "--port", device.port, "--timeout", 1)
    assert (done.code, "silent" in done.out) == (3, True)


def test_run_asks_which_board_and_takes_a_serial_number(monkeypatch, capsys, tmp_path):
    command = ["run", str(write_config(tmp_path)), "--count", "5", "--json", "--timeout", "40"]
    with StandIn(baud=None, pty=True) as board, Impostor(pty=True) as other:
        plug_in(monkeypatch, (board.port, NATIVE, STOCK), (other.port, NATIVE, OTHER))
        assert main(command) == 3
        assert "Several boards" in json.loads(capsys.readouterr().out)["error"]
        assert main([*command, "--port", MAC.upper()]) == 0
        target = json.loads(capsys.readouterr().out)["target"]
        assert (target["port"], target["serial_number"]) == (board.port, MAC)
    assert other.received == b""
