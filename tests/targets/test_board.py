"""A board through the Python API."""

import dataclasses
import subprocess
import sys
import time

import pytest

from hil.errors import DeviceError
from hil.link.wire import SerialWire
from hil.targets.base import PanicError
from hil.targets.connect import connect
from support.driving import driver
from support.standin import StandIn
from support.standin.runs import assert_right, random_levels, tiny_program, wait_until
from support.standin.usb import BRIDGE, plug_in

pytestmark = pytest.mark.slow

FREE_CODE = "import esp32; print(esp32.idf_heap_info(1)[0][1])"
BIG = {"signal_length": 400, "fc_units": 48}


def patient(board, **options):
    return connect(port=board.port, timeout=30, **options)


def loaded(target, **keys):
    program = tiny_program(target.info.arch, **keys)
    target.load(program)
    return program


def test_a_board_describes_itself():
    with StandIn(baud=None, psram=8 << 20) as board, patient(board) as target:
        info = target.info
    assert (info.kind, info.chip, info.firmware, info.clock_mhz) == ("board", "ESP32-S3", "1.29.0", 160)
    assert (info.psram_bytes, info.free_code_bytes) == (8 << 20, 200 << 10)
    assert 0 < info.free_heap_bytes < 512 << 10
    assert 0 < info.free_disk_bytes < 512 << 10


def test_most_bytes_on_the_line_are_payload_and_the_ring_never_overflows():
    with StandIn(baud=None) as board, patient(board) as target:
        start = board.inward.carried
        program = loaded(target, **BIG)
        assert board.inward.carried - start < len(program.file) / 0.8

        levels, start = random_levels(program, 50), board.inward.carried
        assert_right(program, levels, driver(target).infer(levels))
        assert board.inward.carried - start < levels.size / 0.8
        assert (board.overflowed, target.retries) == (0, 0)


def test_an_unchanged_model_is_not_sent_again_and_a_damaged_one_is():
    def traffic():
        start = board.inward.carried
        with patient(board) as target:
            program = loaded(target, **BIG)
            levels = random_levels(program, 1)
            assert_right(program, levels, driver(target).infer(levels))
        return board.inward.carried - start

    with StandIn(baud=None) as board:
        assert traffic() > 30_000
        assert traffic() < 5_000
        for path in board.files():
            board.run(f"with open({path!r}, 'r+b') as file: file.write(b'damage')")
        board.after_seconds(0, board.reset)
        wait_until(lambda: board.hard_resets)
        assert traffic() > 30_000


def test_loading_many_times_leaks_no_executable_ram_and_no_files():
    files = {"main.py": b"# mine", ".hil/notes.txt": b"mine too", ".hil/_hil_agent_old.mpy": b"stale"}
    with StandIn(baud=None, files=files) as board:
        with patient(board) as target:
            free = []
            for seed in [0, 1] * 4:
                loaded(target, seed=seed)
                free.append(int(target.execute(FREE_CODE)))
        left = board.files()
    assert free[0] < target.info.free_code_bytes
    assert free[2:] == free[:2] * 3
    assert (left.pop("main.py"), left.pop(".hil/notes.txt")) == (b"# mine", b"mine too")
    assert len(left) == 2
    assert b"stale" not in left.values()


def test_times_are_right_across_the_wrap_of_the_clock():
    with StandIn(baud=None, inference_seconds=0.05) as board, patient(board) as target:
        levels = random_levels(loaded(target), 25)
        target.execute("import time; time.wrap_in(0.3)")
        start = time.monotonic()
        times = [inference.time_us for inference in driver(target).infer(levels)]
        assert min(times) >= 49_000
        assert sum(times) <= (time.monotonic() - start) * 1e6


def test_an_inference_longer_than_the_cycle_counter_and_the_timeout_is_waited_for():
    with StandIn(baud=None, inference_seconds=4) as board, patient(board) as target:
        program = tiny_program(target.info.arch)
        target.load(dataclasses.replace(program, expected_seconds=30))
        target.session.channel.patience = 1
        start = time.monotonic()
        [inference] = driver(target).infer(random_levels(program, 1))
        assert 3.99e6 < inference.time_us <= (time.monotonic() - start) * 1e6


def test_a_panic_names_its_vector_and_keeps_the_results_before_it():
    with StandIn(baud=None, panic_at_window=200) as board, patient(board) as target:
        program = loaded(target)
        levels, results = random_levels(program, 300), []
        with pytest.raises(PanicError, match="vector 200"):
            results.extend(driver(target).infer(levels))
        assert 0 < len(results) <= 200
        assert_right(program, levels[: len(results)], results)
        assert_right(program, levels[:5], driver(target).infer(levels[:5]))


def test_a_push_gets_through_resets_that_come_sooner_than_it_could_finish():
    def reset_often():
        board.reset()
        board.after_bytes(14_000, reset_often)

    with StandIn(baud=None) as board, patient(board) as target:
        board.after_bytes(14_000, reset_often)
        program = loaded(target, **BIG)
        levels = random_levels(program, 100)
        assert_right(program, levels, driver(target).infer(levels))
        assert len(target.events) >= 5


def test_a_board_that_browns_out_at_every_try_is_given_up():
    with StandIn(baud=None, panic_at_window=0) as board, patient(board) as target:
        levels = random_levels(loaded(target), 1)
        board.panic = board.brownout
        with pytest.raises(DeviceError, match=r"5 times in a row.*voltage.*power supply"):
            list(driver(target).infer(levels))


def test_noise_that_spells_ctrl_c_is_only_a_retry():
    with StandIn(baud=None) as board, patient(board) as target:
        program = loaded(target)
        levels = random_levels(program, 400)
        board.after_bytes(6000, lambda: board.inward.put(b"\x03"))
        assert_right(program, levels, driver(target).infer(levels))
        assert target.retries >= 1
        assert target.events == []


def test_main_py_is_started_again_only_if_it_was_running():
    main = b"import time\nprint('started')\nwhile 'go' in __import__('os').listdir(): time.sleep(0.1)"
    with StandIn(baud=None, files={"main.py": main, "go": b""}) as board:
        wait_until(lambda: b"started" in board.printed)
        patient(board).close()
        wait_until(lambda: board.printed.count(b"started") == 2)
    with StandIn(baud=None, files={"main.py": main}) as board:
        wait_until(lambda: board.printed.endswith(b">>> ") and not board.outward.queue)
        patient(board).close()
        wait_until(lambda: board.printed.endswith(b">>> "))
        assert board.printed.count(b"started") == 1


def test_a_hung_board_behind_a_bridge_is_reset(monkeypatch):
    with StandIn(baud=None, pty=True) as board:
        plug_in(monkeypatch, (board.port, BRIDGE, "0001"))
        # A pty has no RTS.
        monkeypatch.setattr(SerialWire, "pulse_reset", lambda wire: board.after_seconds(0, board.reset))
        board.after_seconds(0, board.hang)
        wait_until(lambda: board.halted)
        with connect(port="0001") as target:
            assert target.info.serial_number == "0001"


def test_a_board_without_a_native_emitter_gets_bytecode():
    with StandIn(baud=None, native=False) as board, patient(board) as target:
        assert target.info.arch is None
        program = loaded(target)
        levels = random_levels(program, 3)
        assert_right(program, levels, driver(target).infer(levels))


def test_a_board_that_logs_all_the_time():
    def log():
        board.outward.put(b"I (1) sensor: 21.5\r\n")
        board.after_seconds(0.02, log)

    with StandIn(baud=460_800) as board:
        board.after_seconds(0, log)
        with patient(board) as target:
            program = loaded(target)
            levels = random_levels(program, 200)
            assert_right(program, levels, driver(target).infer(levels))
            assert target.events == []


def test_mpremote_gets_in_after_the_host_was_killed():
    with StandIn(baud=None, pty=True) as board:
        target = patient(board)
        target.session.line.drop()
        command = [sys.executable, "-m", "mpremote", "connect", board.port, "eval", "6 * 7"]
        assert subprocess.run(command, capture_output=True, text=True, timeout=120).stdout.strip() == "42"
