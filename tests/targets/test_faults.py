"""`hil run` as a user starts it, against a board that misbehaves."""

import signal

import pytest

from hil.link.ports import Port
from hil.link.wire import SerialWire
from support.standin import Impostor, StandIn
from support.standin.runs import finish, run_hil, start_hil, wait_until, write_config

pytestmark = pytest.mark.slow

# A test that expects success leaves room for a busy PC; one that expects a time-out need not.
PATIENT, HASTY = ("--timeout", 40), ("--timeout", 3)
BIG = {"signal_length": 400, "fc_units": 48}
STREAMING = 30_000
"""Bytes from the host after which a run of the tiny model with 1,500 vectors is in mid-stream."""


def arguments(folder, port, *flags, count=20, **keys):
    return "run", write_config(folder, **keys), "--port", port, "--count", count, "--json", *flags


def run(folder, port, *flags, **keys):
    return run_hil(folder, *arguments(folder, port, *flags, **keys))


def passed(done):
    assert done.code == 0, done.err
    report = done.json
    assert report["passed"]
    assert report["vectors"]["mismatches"] == 0
    return report


def assert_failed(done, *phrases):
    assert done.code == 3, done.err
    assert not done.json["passed"]
    for phrase in phrases:
        assert phrase in done.err


def model_files(board):
    return [name for name in board.files() if "_hil_agent_" not in name or name.endswith(".part")]


def test_a_run_at_115200_baud_records_the_board_and_restores_its_clock(tmp_path):
    with StandIn(pty=True, psram=2 << 20) as board:
        report = passed(run(tmp_path, board.port, "--freq", 240, *PATIENT))
        wait_until(lambda: board.clock_mhz == 160)
    assert (report["retries"], report["events"]) == (0, [])
    wanted = {"kind": "board", "firmware": "1.29.0", "clock_mhz": 240, "psram_bytes": 2 << 20}
    assert wanted.items() <= report["target"].items()


def test_a_clock_that_the_chip_lacks(tmp_path):
    with StandIn(baud=None, clocks_mhz=(80, 160)) as board:
        assert_failed(run(tmp_path, board.port, "--freq", 240, *PATIENT), "can't run at 240 MHz")


def test_noise_and_log_lines_change_nothing_but_the_retries(tmp_path):
    with StandIn(baud=None) as board:
        clean = passed(run(tmp_path, board.port, *PATIENT, count=1500))
    with StandIn(baud=None, noise=1 / 2000, logs=1 / 2000, seed=1) as board:
        noisy = passed(run(tmp_path, board.port, *PATIENT, count=1500))
    assert noisy["retries"] >= 20
    assert (noisy["vectors"], noisy["outputs"]) == (clean["vectors"], clean["outputs"])


CATCHES = b"""
import time
caught = 0
while caught < 12:
    try:
        while True:
            time.sleep(0.05)
    except KeyboardInterrupt:
        caught += 1
        print("no")
"""


@pytest.mark.parametrize(
    "files",
    [
        {"main.py": b"import time\nwhile True:\n print('>>> OK raw > 21.5'); time.sleep(0.001)"},
        {"main.py": b"while True: pass"},
        {"main.py": CATCHES},
        {"main.py": b"while True: input()"},
        {"boot.py": b"import time\nprint('connecting')\ntime.sleep(2)"},
    ],
    ids=["prints", "loops", "catches", "reads", "slow boot.py"],
)
def test_the_users_program_is_interrupted_and_kept(tmp_path, files):
    with StandIn(files=files) as board:
        passed(run(tmp_path, board.port, *PATIENT))
        assert files.items() <= board.files().items()


def test_a_board_that_is_slow_to_boot(tmp_path):
    with StandIn(baud=None, boot_seconds=5) as board:
        board.after_bytes(1, board.reset)
        passed(run(tmp_path, board.port, *PATIENT))


@pytest.mark.parametrize(
    ("fault", "options", "kind"),
    [
        ("reset", {"files": {"main.py": b"while True: input()"}}, "reset"),
        ("brownout", {}, "brownout"),
        ("unplug", {}, "disconnect"),
        ("unplug", {"pty": True}, "disconnect"),
        ("reset", {"pty": True, "native_usb": True}, "disconnect"),
    ],
)
def test_a_run_resumes(tmp_path, fault, options, kind):
    with StandIn(baud=None, boot_seconds=0.3, **options) as board:
        board.after_bytes(STREAMING, getattr(board, fault))
        report = passed(run(tmp_path, board.port, "--freq", 80, *PATIENT, count=1500))
    [event] = report["events"]
    assert event["kind"] == kind
    assert 0 < event["vector"] < 1500 < report["vectors"]["count"]


def test_a_port_that_never_returns(tmp_path):
    with StandIn(baud=None, pty=True) as board:
        board.after_bytes(STREAMING, lambda: board.unplug(None))
        done = run(tmp_path, board.port, count=1500)
    assert_failed(done, "vanished and was not back within 10 s")
    assert [event["kind"] for event in done.json["events"]] == ["disconnect"]


def test_a_board_that_hangs_in_mid_run(tmp_path):
    with StandIn(baud=None) as board:
        board.after_bytes(STREAMING, board.hang)
        assert_failed(run(tmp_path, board.port, count=1500), "stopped answering on vector", "--timeout")


def test_a_panic_keeps_its_cause_its_vector_and_its_dump(tmp_path):
    warm_up = 2
    with StandIn(panic_at_window=warm_up + 13) as board:
        done = run(tmp_path, board.port, *PATIENT)
    assert_failed(done, "StoreProhibited", "vector 13")
    [event] = done.json["events"]
    assert (event["kind"], event["cause"], event["vector"]) == ("panic", "StoreProhibited", 13)
    assert "Backtrace: 0x40381f29" in event["dump"]


def test_a_panic_on_native_usb_is_not_taken_for_an_unplug(tmp_path):
    with StandIn(baud=None, pty=True, native_usb=True) as board:
        board.after_bytes(STREAMING, board.panic)
        done = run(tmp_path, board.port, *PATIENT, count=1500)
    assert_failed(done, "panic", "UART port")
    assert [event["kind"] for event in done.json["events"]] == ["panic"]


def test_a_missing_port(tmp_path):
    assert_failed(run(tmp_path, tmp_path / "ttyACM9"), "ttyACM9 does not exist", "hil boards")


def test_a_busy_port(tmp_path):
    with Impostor(pty=True) as device:
        other_program = SerialWire(Port(device.port))
        assert_failed(run(tmp_path, device.port), "is busy", "serial monitor")
        other_program.close()
    assert device.received == b""


def rom_loader(received):
    return b"\xc0\x01\x08\x04\x00\x07\x07\x12\x20\x00\x00\x00\x00\xc0" if b"\x55" * 32 in received else b""


@pytest.mark.parametrize(
    ("behaviour", "phrases"),
    [
        ({}, ["silent", "Received: nothing"]),
        ({"chatter": b"temperature=21.5\r\n"}, ["other firmware", "temperature=21.5"]),
        ({"chatter": b"\x00\xc0\xc1\x1b[2J>", "baud": None}, ["other firmware", "\\x1b[2J"]),
        ({"answer": lambda received: received, "pty": True}, ["other firmware"]),
        (
            {"answer": lambda _: b"boot:0x0 (DOWNLOAD(USB/UART0))\r\nwaiting for download\r\n"},
            ["BOOT button"],
        ),
        ({"answer": rom_loader, "baud": None}, ["download mode"]),
    ],
    ids=["silence", "chatter", "flood", "echo", "download banner", "silent loader"],
)
def test_a_device_without_micropython(tmp_path, behaviour, phrases):
    with Impostor(**behaviour) as device:
        assert_failed(run(tmp_path, device.port, *HASTY), "after 3 s", *phrases)


@pytest.mark.parametrize(
    ("firmware", "phrase"),
    [({"version": (1, 22, 2)}, "1.22.2, which is too old"), ({"name": "circuitpython"}, "other firmware")],
)
def test_the_wrong_firmware_is_left_untouched(tmp_path, firmware, phrase):
    with StandIn(baud=None, **firmware) as board:
        assert_failed(run(tmp_path, board.port, *PATIENT), phrase, "micropython.org/download")
        assert board.files() == {}


@pytest.mark.parametrize(
    ("room", "phrase"),
    [
        ({"disk": 48 << 10}, "disk is full: the model needs"),
        ({"disk": 16 << 10}, "disk is full: hil's agent needs"),
        ({"heap": 96 << 10}, "bytes of heap in one piece"),
        ({"code_ram": 1 << 10}, "bytes of executable RAM in one piece, and 1,024 are left"),
        ({"read_only": True}, "a filesystem that it can write to"),
    ],
)
def test_no_room_says_what_is_needed_and_leaves_no_file(tmp_path, room, phrase):
    with StandIn(baud=None, **room) as board:
        assert_failed(run(tmp_path, board.port, *PATIENT, **BIG | {"fc_units": 128}), phrase)
        assert model_files(board) == []


@pytest.mark.parametrize("how", [signal.SIGINT, getattr(signal, "SIGKILL", None)])
@pytest.mark.parametrize("after", [2_000, 25_000], ids=["bootstrap", "push"])
def test_the_next_run_works_after_the_host_is_stopped(tmp_path, how, after):
    with StandIn(baud=460_800, pty=True) as board:
        process = start_hil(tmp_path, *arguments(tmp_path, board.port, "--freq", 240, *PATIENT, **BIG))
        board.after_bytes(after, lambda: process.send_signal(how))
        assert finish(process).code == (130 if how == signal.SIGINT else -how)
        if how == signal.SIGINT:
            assert model_files(board) == []
        report = passed(run(tmp_path, board.port, *PATIENT, **BIG))
        assert report["target"]["clock_mhz"] == 160
        assert len(board.files()) == 2
