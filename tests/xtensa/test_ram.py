"""The model of a board's memory, against what stock firmware with no PSRAM did in a chip emulator.

Each line of `firmware_loads.jsonl` is a module, and whether it imported and predicted after a hard reset: on
a bare board, with Wi-Fi on, or beside a program's 50 kB.

Three families of networks grow in steps of about 3%, and the sizes nearest each limit are kept. One of those
loads only if it does so on an empty heap, and with 12 kB in use and 0, 14, 21, 27, 32 and 40 kB of garbage.
The modules of release 0.1.0 met an empty heap. Four of them also met the garbage, on a bare board.
"""

import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.xtensa import stock
from hil.xtensa.ram import Footprint, Ram, Region, shortage

SCENARIOS = {"bare": stock.BARE, "wifi": stock.WIFI, "program": stock.BESIDE_PROGRAM}
BOARDS = {f"{version} {name}": ram for name, boards in SCENARIOS.items() for version, ram in boards.items()}
LINES = Path(__file__).with_name("firmware_loads.jsonl").read_text(encoding="utf-8").splitlines()
MODULES = [row | {"footprint": Footprint(*row["footprint"])} for row in map(json.loads, LINES)]
RELEASED = {(row["model"], row["engine"]): row["footprint"] for row in MODULES if row["family"] == "0.1.0"}


def test_it_never_says_yes_where_the_firmware_said_no():
    failed = [(row, board) for row in MODULES for board, loaded in row["loads"].items() if not loaded]
    assert {board for _, board in failed} == set(BOARDS)
    assert [(row, board) for row, board in failed if not shortage(row["footprint"], BOARDS[board])] == []


def test_it_is_within_a_tenth_of_each_limit():
    loaded = defaultdict(list)
    for row in MODULES:
        for board in row["loads"]:
            if row["loads"][board] and row["family"] != "0.1.0":
                loaded[row["family"], row["engine"], board].append(row["footprint"])
    assert len(loaded) == 36
    for (*family, board), footprints in loaded.items():
        allowed = [each.total for each in footprints if not shortage(each, BOARDS[board])]
        assert max(allowed, default=0) >= 0.9 * max(each.total for each in footprints), (family, board)


@pytest.mark.parametrize(
    ("model", "engine", "scenario", "fits"),
    [
        ("BasicMotions", "viper", "bare", True),
        ("imu", "viper", "bare", True),
        ("rul", "viper", "bare", True),
        ("pointwise", "viper", "bare", False),
        ("BasicMotions", "viper", "wifi", False),
        ("BasicMotions", "viper", "program", False),
        # Release 0.1.0 said that these two fit. They have 161 kB and 186 kB of code and data.
        ("288 units", "viper", "bare", False),
        ("384 units", "simd", "bare", False),
    ],
)
def test_the_modules_of_the_first_release(model, engine, scenario, fits):
    assert (stock.shortage_on(RELEASED[model, engine], SCENARIOS[scenario]) is None) == fits


def test_156_kb_of_simd_fit_the_plain_firmware():
    assert shortage(RELEASED["320 units", "simd"], stock.BARE["1.28"]) is None


def test_a_function_needs_heap_and_executable_ram_at_once():
    ram = Ram((Region(150_000),), heap_bytes=64_000, heap_used=12_000)
    whole = Footprint(functions=(80_000,), bytecode=0, buffers=(), input_bytes=0)
    assert "80,000 bytes of executable RAM" in str(shortage(whole, ram))
    assert shortage(whole._replace(functions=(10_000,) * 8), ram) is None


def test_the_radio_keeps_its_room():
    ram = Ram((Region(50_000),), heap_bytes=64_000, heap_used=0)
    code = Footprint(functions=(10_000,) * 3, bytecode=0, buffers=(), input_bytes=0)
    assert shortage(code, ram) is None
    assert "RAM for the radio" in str(shortage(code, replace(ram, spare=32_000)))


sizes = st.lists(st.integers(1, 90_000), max_size=5).map(tuple)


@given(
    st.builds(Footprint, sizes, st.integers(0, 8000), sizes, st.integers(0, 50_000)),
    st.sampled_from(list(BOARDS)),
)
def test_nothing_fits_that_is_larger_than_all_that_is_free(footprint, board):
    assert footprint.total <= BOARDS[board].free or shortage(footprint, BOARDS[board])
