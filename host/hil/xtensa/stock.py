"""The ESP32-S3's address map, and the memory that stock firmware leaves free at its prompt.

The figures are `esp32.idf_heap_info` on the images named, run in a chip emulator.
"""

from dataclasses import replace
from typing import NamedTuple

from hil.xtensa.ram import Footprint, Ram, Region, Shortage, shortage


class AddressMap(NamedTuple):
    psram: tuple[int, int]
    """Where PSRAM lies."""
    sram: tuple[int, int]
    """The executable RAM that can also be read and written as data, `alias` bytes lower."""
    alias: int


ADDRESSES = AddressMap((0x3C00_0000, 0x3E00_0000), (0x4037_8000, 0x403E_0000), 0x6F_0000)
"""From ESP-IDF's `soc/esp32s3/include/soc/soc.h`."""

PROGRAM_BYTES = 50_000
"""The data of a user's program that a module should find room beside."""

_HEAP_BYTES = 64_000
_AGENT_BYTES = 14_000
"""On any board, the agent or a small program is there first."""


def _ram(*code: int, data_only: int = 0, psram: int = 0) -> Ram:
    *main, slow = map(Region, code)
    regions = Region(psram, code=False), *main, Region(data_only, code=False), slow
    return Ram(regions, _HEAP_BYTES, _AGENT_BYTES)


def _on_1_23(main: int, data_only: int = 0, psram: int = 0) -> Ram:
    """It runs no code from the RTC's RAM, which comes last on the others."""
    regions = Region(psram, code=False), Region(main), Region(data_only, code=False), Region(7712, code=False)
    return Ram(regions, _HEAP_BYTES, _AGENT_BYTES)


BARE = {
    "1.23": _on_1_23(187_764, data_only=11_088),
    "1.26": _ram(150_204, 21_572, 7688, data_only=32_032),
    "1.28": _ram(172_932, 7716, data_only=32_032),
}
WIFI = {
    "1.23": _on_1_23(159_388),
    "1.26": _ram(105_856, 21_572, 7688, data_only=32_032),
    "1.28": _ram(127_864, 7716, data_only=32_032),
}
BESIDE_PROGRAM = {version: replace(ram, heap_used=PROGRAM_BYTES + 2000) for version, ram in BARE.items()}
PSRAM = {
    "1.23": _on_1_23(220_532, data_only=11_048, psram=8_320_372),
    "1.26": _ram(183_296, 21_572, 7688, data_only=32_032, psram=8_320_372),
    "1.28": _ram(205_916, 7716, data_only=32_032, psram=2_029_180),
}
PSRAM_AND_WIFI = {
    "1.23": _on_1_23(142_172, psram=8_320_372),
    "1.26": _ram(138_952, 21_572, 7688, data_only=32_032, psram=8_320_372),
    "1.28": _ram(160_952, 7716, data_only=32_032, psram=2_029_180),
}

WIFI_TRAFFIC = {version: replace(ram, spare=32_000) for version, ram in WIFI.items()}


def shortage_on(footprint: Footprint, boards: dict[str, Ram]) -> Shortage | None:
    """What runs out under any of these versions of the firmware."""
    return next(filter(None, (shortage(footprint, ram) for ram in boards.values())), None)
