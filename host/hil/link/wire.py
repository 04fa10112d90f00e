"""Bytes to and from a device, with a limit on every wait."""

import contextlib
import errno
import os
import socket
import time
from typing import Protocol
from urllib.parse import urlsplit

import serial
from mpremote.transport_serial import VID_SILICON_LABS

from hil.errors import DeviceError, InputError
from hil.link.ports import Port, usb_ports
from hil.link.symptoms import LinkLost

BAUD = 115200
POLL_SECONDS = 0.02
_WRITE_SECONDS = 2
_BUSY_SECONDS = 2
_BUSY = (errno.EBUSY, errno.EAGAIN)


class Wire(Protocol):
    """`read` and `write` raise `LinkLost` when the other end has gone."""

    def read(self) -> bytes:
        """What has arrived, after waiting up to `POLL_SECONDS` for the first byte."""

    def write(self, data: bytes) -> None: ...

    def close(self) -> None: ...


class SerialWire:
    """A serial device or a pyserial URL."""

    def __init__(self, port: Port) -> None:
        try:
            self._serial = serial.serial_for_url(
                port.device, BAUD, timeout=POLL_SECONDS, exclusive=True, do_not_open=True
            )
            self._open(port)
        except ValueError as error:
            raise InputError(
                f"Can't use the port {port.device}: {error}. Give a device, a USB serial number, "
                "socket://HOST:PORT or rfc2217://HOST:PORT."
            ) from error
        except OSError as error:
            raise DeviceError(_why_not(port, error)) from error

    def _open(self, port: Port) -> None:
        if port.device.startswith(("socket:", "rfc2217:")) and urlsplit(port.device).port is None:
            raise ValueError("it has no port number")
        if not port.device.startswith("rfc2217:"):
            self._serial.write_timeout = _WRITE_SECONDS
        if port.device.startswith("socket:"):
            # Opening would discard input until there is none, and with it a boot message.
            self._serial.reset_input_buffer = lambda: None
        # This driver raises the two lines at different times, which resets the board.
        ordered = os.name == "nt" and port.usb is not None and port.usb[0] == VID_SILICON_LABS
        if ordered:
            self._serial.dtr = self._serial.rts = False
        self._open_when_free()
        if ordered:
            self._serial.dtr = True
            self._set_rts(True)
        if connection := getattr(self._serial, "_socket", None):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _open_when_free(self) -> None:
        # The last user may still be letting go.
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                return self._serial.open()
            except OSError as error:
                if not _is_busy(error) or time.monotonic() > deadline:
                    raise
            time.sleep(POLL_SECONDS)

    def read(self) -> bytes:
        data = b""
        try:
            data = self._serial.read(1)
            while data and len(data) < 1024 and (waiting := self._serial.in_waiting):
                data += self._serial.read(waiting)
        except OSError as error:
            # A device's last words say why it went. The next read fails again.
            if not data:
                raise LinkLost("disconnect", "the port vanished") from error
        return data

    def write(self, data: bytes) -> None:
        try:
            self._serial.write(data)
        except serial.SerialTimeoutException as error:
            raise LinkLost("silence", "the device takes no input") from error
        except OSError as error:
            raise LinkLost("disconnect", "the port vanished") from error

    def pulse_reset(self) -> None:
        """Reset a board behind a UART bridge: RTS alone pulls EN low, and DTR off selects the flash."""
        with contextlib.suppress(OSError):
            self._serial.dtr = False
            self._set_rts(True)
            time.sleep(0.1)
            self._set_rts(False)

    def _set_rts(self, on: bool) -> None:
        self._serial.rts = on
        # Windows' usbser.sys passes RTS on only when DTR is written.
        self._serial.dtr = self._serial.dtr

    def close(self) -> None:
        # RTS goes first, because RTS alone would reset the board.
        with contextlib.suppress(OSError):
            self._set_rts(False)
            self._serial.dtr = False
        with contextlib.suppress(OSError):
            self._serial.close()


def _is_busy(error: OSError) -> bool:
    # Windows gives no number, and denies access to a port that is open elsewhere.
    return error.errno in _BUSY or "PermissionError" in str(error)


def _why_not(port: Port, error: OSError) -> str:
    name = port.device
    if "://" in name:
        return f"Can't connect to {name}: {error.__context__ or error}. Check the address and the server."
    if _is_busy(error):
        return (
            f"The port {name} is busy: another program has it open. "
            "Close the serial monitor, Thonny, mpremote or other hil that is using it."
        )
    if error.errno in (errno.EACCES, errno.EPERM):
        return (
            f"Permission denied for the port {name}. Add yourself to the group that owns it "
            "(`sudo usermod -aG dialout $USER` on Debian and Ubuntu, uucp on Arch) and log in again."
        )
    if error.errno == errno.ENOENT or "FileNotFoundError" in str(error):
        present = ", ".join(map(str, usb_ports())) or "none"
        return (
            f"The port {name} does not exist, and no board has that serial number. "
            f"USB serial devices present: {present}. Check the cable, and see `hil boards`."
        )
    return f"Can't open {name} as a serial port: {error}. `hil boards` lists the ports to choose from."
