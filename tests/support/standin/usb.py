"""A USB bus of the test's own making, in place of the PC's."""

from types import SimpleNamespace

from serial.tools import list_ports

NATIVE, ROM, BRIDGE, MODEM = (0x303A, 0x4001), (0x303A, 0x1001), (0x10C4, 0xEA60), (0x1546, 0x01A8)
CH340, PICO = (0x1A86, 0x7523), (0x2E8A, 0x0005)
MAC = "f412fa0a0b0c"
STOCK = MAC + "3fca"
"""A serial number as MicroPython gives it on native USB from 1.24."""


def plug_in(monkeypatch, *devices):
    """Each device is (port, USB identity, serial number), in the next socket unless a location follows."""
    found = [
        SimpleNamespace(
            device=port,
            vid=vid,
            pid=pid,
            serial_number=serial,
            location=place[0] if place else f"1-{socket}:1.0",
        )
        for socket, (port, (vid, pid), serial, *place) in enumerate(devices, 1)
    ]
    monkeypatch.setattr(list_ports, "comports", lambda: found)
