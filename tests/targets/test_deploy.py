import dataclasses

import pytest

from hil.errors import CheckError, DeviceError, InputError
from hil.program import FILE_MARK
from hil.targets.connect import connect
from hil.targets.deployment import install
from support.standin import StandIn
from support.standin.runs import run_hil, tiny_program, write_config
from support.systems import needs_simulator

pytestmark = pytest.mark.slow

USERS = {"boot.py": b"# my boot", "main.py": b"# my main", "lib/sensor.py": b"# my driver"}
PREDICT = "import {}; from array import array; print({}.predict(array('f', range(32))))"


def patient(board):
    return connect(port=board.port, timeout=40)


def outside_our_folder(board):
    return {name: data for name, data in board.files().items() if not name.startswith(".hil/")}


def test_the_deployed_module_needs_neither_the_host_nor_the_agent(tmp_path):
    command = "deploy", write_config(tmp_path), "--name", "gestures", "--timeout", 40, "--port"
    with StandIn(baud=460_800, files=USERS, noise=1 / 2000, logs=1 / 2000) as board:
        first, second = (
            run_hil(tmp_path, *command, board.port),
            run_hil(tmp_path, *command, board.port, "--json"),
        )
        assert (first.code, second.code) == (0, 0), first.err + second.err
        assert "import gestures" in first.out
        assert (second.json["path"], second.json["changed"]) == ("gestures.mpy", False)

        program = tiny_program(second.json["target"]["arch"])
        assert outside_our_folder(board) == USERS | {"gestures.mpy": program.file}
        board.run("import os\nfor name in os.listdir('.hil'): os.remove('.hil/' + name)")
        window = [[[float(step)] for step in range(32)]]
        assert int(board.run(PREDICT.format("gestures", "gestures"))) == program.model.predict(window)[0]


@needs_simulator
def test_deploying_to_the_simulator_says_that_nothing_stays(tmp_path):
    done = run_hil(tmp_path, "deploy", write_config(tmp_path), "--sim")
    assert done.code == 0, done.err
    assert "rehearsal" in done.out


@pytest.mark.parametrize("name", ["main", "boot", "_hil_x", "../model", "class"])
def test_a_bad_name_is_refused_before_the_board_is_touched(tmp_path, name):
    done = run_hil(tmp_path, "deploy", write_config(tmp_path), "--name", name, "--port", tmp_path / "none")
    assert (done.code, "--name" in done.err) == (2, True)


def test_no_other_module_is_replaced_or_hidden():
    files = USERS | {"a.mpy": b"M\x06", "b.py": FILE_MARK, "c/__init__.py": b"", "lib/d.mpy": b"", "e": b""}
    with StandIn(baud=None, files=files) as board:
        with patient(board) as target:
            program = tiny_program(target.info.arch)
            for name in "a", "b", "c", "d", "e", "sensor":
                with pytest.raises(InputError, match="which hil did not write"):
                    install(target, program, name)
            for name in "json", "ujson", "asyncio", "argparse":
                with pytest.raises(InputError, match="firmware has its own"):
                    install(target, program, name)
        assert outside_our_folder(board) == files


def test_a_module_that_fails_its_self_check_does_not_replace_the_old_one():
    with StandIn(baud=None) as board:
        with patient(board) as target:
            old, new = (tiny_program(target.info.arch, seed) for seed in (0, 1))
            install(target, old)
            damaged = bytearray(new.file)
            damaged[-len(FILE_MARK) - 2] ^= 1
            with pytest.raises(CheckError, match="not installed"):
                install(target, dataclasses.replace(new, file=bytes(damaged)))
        assert outside_our_folder(board) == {"model.mpy": old.file}
        assert len(board.files()) == 2


def test_a_full_disk_keeps_the_old_module():
    with StandIn(baud=None, disk=64 << 10) as board:
        with patient(board) as target:
            old = tiny_program(target.info.arch)
            install(target, old)
            with pytest.raises(DeviceError, match="disk is full"):
                install(target, tiny_program(target.info.arch, signal_length=400, fc_units=48))
        assert outside_our_folder(board) == {"model.mpy": old.file}


def test_a_power_cut_at_any_point_leaves_the_old_module_or_the_new():
    seen = []

    def cut():
        board.hang()
        seen.append(board.files()["model.mpy"])
        board.reset()

    with StandIn(baud=None) as board, patient(board) as target:
        programs = [tiny_program(target.info.arch, seed) for seed in (0, 1)]
        install(target, programs[1])
        start = board.inward.carried
        install(target, programs[0])
        whole = board.inward.carried - start
        # The moves and the self-check are all within the last few hundred bytes.
        for turn, point in enumerate([whole // 2, *range(whole - 700, whole - 100, 60)], 1):
            board.after_bytes(point, cut)
            install(target, programs[turn % 2])
            assert outside_our_folder(board) == {"model.mpy": programs[turn % 2].file}
    assert set(seen) == {program.file for program in programs}
