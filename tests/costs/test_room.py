"""What is said of a module's fit, and what is advised where it has none."""

from dataclasses import replace

import pytest

from hil.api.models import load_model
from hil.choices import ENGINES
from hil.costs.room import fit, naming_what_fits
from hil.engines.build import build_program
from hil.errors import DeviceError
from hil.graph.config import CNN1DConfig
from hil.program import ESP32S3
from hil.targets.base import NoRoom
from hil.targets.info import TargetInfo
from hil.train.default_network import choose_config
from hil.xtensa import stock
from hil.xtensa.ram import Ram, Region, shortage
from support.graphs import benchmark_model

# Samples, channels, and what is predicted.
DATA_SHAPES = [
    (24, 1, {"num_classes": 2}),
    (29, 12, {"num_classes": 9}),
    (30, 17, {"outputs": 1}),
    (51, 24, {"num_classes": 6}),
    (100, 6, {"num_classes": 4}),
    (128, 9, {"num_classes": 6}),
    (144, 24, {"outputs": 1}),
    (150, 1, {"num_classes": 2}),
    (182, 3, {"num_classes": 20}),
    (1024, 1, {"num_classes": 10}),
    (2048, 3, {"num_classes": 4}),
    (4096, 1, {"num_classes": 4}),
]
BOARD = TargetInfo(kind="board", arch=ESP32S3, chip="ESP32-S3", psram_bytes=0)


def dense(units):
    return build_program(load_model(CNN1DConfig(signal_length=128, filters=[8], fc_units=units)), "simd")


def refusal(program, ram, info=BOARD):
    found = shortage(program.footprint, ram)
    assert found
    with pytest.raises(DeviceError) as raised, naming_what_fits(program, info):
        raise NoRoom(program, ram, found)
    return str(raised.value)


@pytest.mark.parametrize("engine", [pytest.param("viper", marks=pytest.mark.slow), "simd"])
@pytest.mark.parametrize(("length", "channels", "head"), DATA_SHAPES)
def test_a_default_network_leaves_room_for_wifi_or_a_program(length, channels, head, engine):
    model = load_model(choose_config(signal_length=length, in_channels=channels, **head))
    program = build_program(model, engine)
    found = fit(program)
    assert (found.with_wifi, found.with_psram_and_wifi, found.shortage) == (True, True, None)
    assert stock.shortage_on(program.footprint, stock.BESIDE_PROGRAM) is None


@pytest.mark.parametrize(
    ("units", "fits", "board"),
    [(220, (True, False, True), "With Wi-Fi on and no PSRAM"), (500, (False, False, True), "Without PSRAM")],
)
def test_a_fit_names_the_roomiest_board_that_is_too_small(units, fits, board):
    found = fit(dense(units))
    assert (found.without_psram, found.with_wifi, found.with_psram) == fits
    assert found.shortage.startswith(f"{board}, it needs a further ")


def test_a_refusal_names_what_is_short_and_the_other_engine():
    viper, simd = (build_program(benchmark_model("cnn1d"), engine) for engine in ENGINES)
    little_code = Ram((Region(simd.code_bytes + 2000),), heap_bytes=500_000, heap_used=0)
    said = refusal(viper, little_code)
    assert "bytes of executable RAM in one piece" in said
    assert "It would fit with --engine simd or after a hard reset" in said
    assert "simd" not in refusal(viper, little_code, TargetInfo(kind="board", arch=ESP32S3, chip="ESP32"))
    assert "simd" not in refusal(viper, replace(little_code, regions=(Region(2000),)))


def test_a_refusal_advises_psram_only_to_a_board_without_it():
    program = dense(500)
    said = refusal(program, stock.BARE["1.28"])
    assert "bytes of heap in one piece" in said
    assert "It would fit on a board with PSRAM. Otherwise" in said
    on_psram = TargetInfo(kind="board", arch=ESP32S3, chip="ESP32-S3", psram_bytes=2 << 20)
    assert "with PSRAM" not in refusal(program, stock.BARE["1.28"], on_psram)
