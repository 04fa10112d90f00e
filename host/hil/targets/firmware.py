"""What a device's firmware says of itself, and whether the tool can work with it."""

import re

import msgspec

from hil.errors import DeviceError
from hil.link.ports import Port
from hil.link.symptoms import readable
from hil.targets.info import TargetInfo
from hil.xtensa.ram import Ram, Region

_OLDEST = (1, 23)
_MPY_FORMAT = (6, 3)
_ARCHS = (
    *(None, "x86", "x64", "armv6", "armv6m", "armv7m", "armv7em", "armv7emsp", "armv7emdp"),
    *("xtensa", "xtensawin", "rv32imc", "rv64imc"),
)


class Firmware(msgspec.Struct, frozen=True):
    """The answer of `device/probe.py`."""

    name: str
    version: tuple[int, int, int]
    mpy: int
    machine: str | None
    platform: str
    hz: int | None
    psram: int | None
    code: list[tuple[int, int, int]] | None
    data: list[tuple[int, int, int]] | None
    """The size, free bytes and largest free block of each region that code, or the heap, can come from."""
    used: int
    heap: int
    """The heap's free bytes, with the largest block that it could grow by."""
    disk: int | None

    @property
    def release(self) -> str:
        return ".".join(map(str, self.version))

    @property
    def arch(self) -> str | None:
        return dict(enumerate(_ARCHS)).get(self.mpy >> 10 & 15)

    @property
    def chip(self) -> str | None:
        if self.machine is None:
            return None
        # Up to 1.28 the firmware leaves out the hyphen.
        return re.sub(r"^ESP32(?=[A-Z]\d)", "ESP32-", readable(self.machine.encode()).rpartition(" with ")[2])

    @property
    def growth(self) -> int:
        """The largest block that the heap could grow by."""
        return max((largest for *_, largest in self.data or []), default=0)

    @property
    def ram(self) -> Ram:
        code, data = self.code or [], self.data or []
        # A region that is in pieces counts for its largest alone.
        regions = [
            Region(
                min(free, largest * 17 // 16), (size, free, largest) in code, (size, free, largest) in data
            )
            for size, free, largest in sorted({*code, *data}, reverse=True)
        ]
        if self.code is None:
            # Other ports don't say where machine code goes.
            regions.append(Region(1 << 30, data=False))
        return Ram(tuple(regions), self.used + self.heap - self.growth, self.used)

    def check(self) -> None:
        if self.name != "micropython":
            problem = f"{self.name!a} {self.release}, which is other firmware than MicroPython"
        elif self.version < _OLDEST:
            problem = f"MicroPython {self.release}, which is too old"
        elif self.mpy & 255 != _MPY_FORMAT[0] or (self.arch and self.mpy >> 8 & 3 != _MPY_FORMAT[1]):
            problem = f"MicroPython {self.release}, which can't load .mpy files of format 6.3"
        else:
            return
        raise DeviceError(
            f"The device runs {problem}. Flash the stock MicroPython for the board "
            "(micropython.org/download), version 1.23 to 1.29."
        )

    def as_board(self, port: Port) -> TargetInfo:
        return TargetInfo(
            kind="board",
            arch=self.arch,
            chip=self.chip,
            firmware=self.release if self.name == "micropython" else None,
            clock_mhz=self.hz // 1_000_000 if self.hz else None,
            psram_bytes=self.psram,
            free_heap_bytes=self.heap,
            free_code_bytes=max(largest for *_, largest in self.code) if self.code else None,
            free_disk_bytes=self.disk,
            port=port.device,
            serial_number=port.serial_number,
        )
