"""The ESP32-S3's address map, and the memory that stock firmware leaves free at its prompt.

The figures are `esp32.idf_heap_info` on the images named, run in a chip emulator.
"""

from dataclasses import replace
from functools import partial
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
_AGENT_BYTES = 12_000
"""On any board, the agent or a small program is there first."""
_KEPT_BYTES = 600
"""What drivers keep after their first use, such as that of the SHA unit."""


def _ram(main: int, *, more: int = 0, data_only: int = 0, rtc: Region, psram: int = 0) -> Ram:
    internal = Region(main - _KEPT_BYTES), Region(more), Region(data_only, code=False), rtc
    return Ram((Region(psram, code=False), *internal), _HEAP_BYTES, _AGENT_BYTES)


_V1_23 = partial(_ram, rtc=Region(7712, code=False))
_V1_26 = partial(_ram, more=21_572, data_only=32_032, rtc=Region(7688))
_V1_28 = partial(_ram, data_only=32_032, rtc=Region(7716))
_SMALLEST_PSRAM = 2_029_180
"""Of a board with 2 MB. The others have 8."""

BARE = {"1.23": _V1_23(187_764, data_only=11_088), "1.26": _V1_26(150_204), "1.28": _V1_28(172_932)}
WIFI = {"1.23": _V1_23(159_388), "1.26": _V1_26(105_856), "1.28": _V1_28(127_864)}
BESIDE_PROGRAM = {version: replace(ram, heap_used=PROGRAM_BYTES + 2000) for version, ram in BARE.items()}
PSRAM = {
    "1.23": _V1_23(220_532, data_only=11_048, psram=_SMALLEST_PSRAM),
    "1.26": _V1_26(183_296, psram=_SMALLEST_PSRAM),
    "1.28": _V1_28(205_916, psram=_SMALLEST_PSRAM),
}
PSRAM_AND_WIFI = {
    "1.23": _V1_23(142_172, psram=_SMALLEST_PSRAM),
    "1.26": _V1_26(138_952, psram=_SMALLEST_PSRAM),
    "1.28": _V1_28(160_952, psram=_SMALLEST_PSRAM),
}
WIFI_TRAFFIC = {version: replace(ram, spare=32_000) for version, ram in WIFI.items()}


def shortage_on(footprint: Footprint, boards: dict[str, Ram]) -> Shortage | None:
    """What runs out under any of these versions of the firmware."""
    return next(filter(None, (shortage(footprint, ram) for ram in boards.values())), None)
