"""USB serial ports and their identities. Nothing here opens one."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from serial.tools import list_ports

from hil.errors import DeviceError

ROM_USB = (0x303A, 0x1001)
"""The ESP32-S3 before MicroPython's own USB starts: booting, in download mode or held up in boot.py."""

_ESPRESSIF = 0x303A
_NANO_ESP32 = (0x2341, 0x056B)
"""Only MicroPython's build for this board has this identity."""
_BRIDGES = {
    (0x10C4, 0xEA60): "CP210x UART bridge",
    (0x1A86, 0x7523): "CH340 UART bridge",
    (0x1A86, 0x55D3): "CH343 UART bridge",
    (0x1A86, 0x55D4): "CH9102 UART bridge",
    (0x0403, 0x6001): "FTDI UART bridge",
}
_PRODUCTS = {
    **_BRIDGES,
    ROM_USB: "USB-Serial/JTAG",
    _NANO_ESP32: "native USB",
    (0x2E8A, 0x0005): "native USB",
}
_VENDORS = {_ESPRESSIF: "native USB", 0xF055: "native USB"}

_MICROPYTHON_SERIAL = re.compile(r"[0-9a-f]{16}", re.IGNORECASE)
"""From 1.24: the six bytes of the MAC, then two that are never initialised (ports/esp32/usb.c)."""
_MAC = re.compile(r"[0-9a-f]{12}", re.IGNORECASE)
_FIXED_SERIAL = re.compile(r"123456|_[a-z]+3_", re.IGNORECASE)
"""Up to 1.23 it is compiled in: ESP-IDF's default, or one for each of Unexpected Maker's models."""
_APPLE_DRIVERS = ("/dev/cu.usbserial", "/dev/cu.usbmodem")


def esp32_serial_number(text: str | None) -> str | None:
    """What tells one ESP32 from another in its USB serial number, and is the same at every boot."""
    if not text or _FIXED_SERIAL.fullmatch(text):
        return None
    digits = text.replace(":", "")
    return digits[:12].lower() if _MICROPYTHON_SERIAL.fullmatch(digits) or _MAC.fullmatch(digits) else text


@dataclass(frozen=True)
class Port:
    """A serial device or a pyserial URL."""

    device: str
    usb: tuple[int, int] | None = None
    usb_serial: str | None = None
    """As the device gives it. `serial_number` is the one to show, store and compare."""
    location: str | None = None
    aliases: tuple[str, ...] = ()
    """Every name that the system lists for it."""
    presumed: bool = False
    """Chosen on an earlier answer alone, so another gadget may have taken the board's place."""

    @property
    def link(self) -> str | None:
        """How a board with this identity is wired; None if it does not look like a board."""
        return _PRODUCTS.get(self.usb, _VENDORS.get(self.usb[0])) if self.usb else None

    @property
    def is_bridge(self) -> bool:
        return self.usb in _BRIDGES

    @property
    def is_esp32(self) -> bool:
        """Whether this is the chip's own USB, under any firmware."""
        return self.usb is not None and (self.usb[0] == _ESPRESSIF or self.usb == _NANO_ESP32)

    @property
    def is_surely_a_board(self) -> bool:
        """MicroPython on an ESP32. Other firmware shares its VID and PID, but not its form of serial."""
        if self.usb == _NANO_ESP32:
            return True
        return self.is_esp32 and bool(_MICROPYTHON_SERIAL.fullmatch(self.usb_serial or ""))

    @property
    def usb_id(self) -> str | None:
        return "{:04x}:{:04x}".format(*self.usb) if self.usb else None

    @property
    def serial_number(self) -> str | None:
        return esp32_serial_number(self.usb_serial) if self.is_esp32 else self.usb_serial

    @property
    def mac(self) -> str | None:
        return self.serial_number if self.is_esp32 and _MAC.fullmatch(self.serial_number or "") else None

    @property
    def socket(self) -> str:
        """The place on the bus, without the interface number; the name, if the driver hides the place."""
        return self.location.partition(":")[0] if self.location else self.device

    @property
    def identity(self) -> str:
        """All that tells this device from others. Only a MAC is known to be unique without the socket."""
        return f"{self.usb_id} {self.mac or f'{self.serial_number} {self.socket}'}"

    def __str__(self) -> str:
        details = [self.usb_id, self.serial_number and f"serial number {self.serial_number}"]
        return f"{self.device} ({', '.join(filter(None, details))})" if self.usb else self.device


def usb_ports() -> list[Port]:
    """With its maker's driver installed, macOS lists a bridge twice. That driver's name stands for both."""
    chips: dict[object, list[Port]] = {}
    for info in list_ports.comports():
        if info.vid is not None:
            port = Port(info.device, (info.vid, info.pid), info.serial_number, info.location)
            # Each of these chips has one UART, whereas two ports of another device are two ports.
            chips.setdefault((port.usb, port.socket) if port.is_bridge else port.device, []).append(port)
    ports = []
    for same in chips.values():
        best = min(same, key=lambda port: port.device.startswith(_APPLE_DRIVERS))
        ports.append(replace(best, aliases=tuple(port.device for port in same)))
    return sorted(ports, key=lambda port: port.device)


def named_port(wanted: str) -> Port:
    """The port that a device name, URL or USB serial number stands for."""
    if "://" in wanted:
        return Port(wanted)
    # To resolve a name, Windows would open the port.
    device = wanted.removeprefix("\\\\.\\") if os.name == "nt" else str(Path(wanted).resolve())
    ports = usb_ports()
    for port in ports:
        for alias in port.aliases:
            if alias.casefold() in (wanted.casefold(), device.casefold()):
                return replace(port, device=alias)
    found = [port for port in ports if _has_serial_number(port, wanted)]
    return only(found) if found else Port(wanted)


def _has_serial_number(port: Port, wanted: str) -> bool:
    if port.mac:
        return port.mac == esp32_serial_number(wanted)
    return port.usb_serial is not None and port.usb_serial.casefold() == wanted.casefold()


def only(ports: list[Port]) -> Port:
    if len(ports) > 1:
        raise DeviceError(
            f"Several boards are connected: {', '.join(map(str, ports))}. "
            "Choose one with --port, by its port or its serial number."
        )
    return ports[0]


def find_again(port: Port) -> Port | None:
    """Where a board is after it has left the bus: its name may have changed, or gone to another gadget."""
    if port.usb is None:
        return port
    for other in usb_ports():
        if _is_same_board(port, other):
            device = port.device if port.device in other.aliases else other.device
            return replace(other, device=device, presumed=port.presumed)
    return None


def _is_same_board(port: Port, other: Port) -> bool:
    if port.mac and other.mac:
        return port.mac == other.mac
    # The ROM and MicroPython have different identities.
    if port.is_esp32 and other.is_esp32 and ROM_USB in (port.usb, other.usb):
        return port.socket == other.socket
    return port.identity == other.identity
