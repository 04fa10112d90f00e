"""A board on a serial port."""

import contextlib
import time
from dataclasses import replace

from hil.errors import DeviceError
from hil.link.consent import micropython_answered, nothing_answered
from hil.link.ports import ROM_USB, Port, find_again
from hil.link.repl import RawRepl, RemoteError
from hil.link.symptoms import DOWNLOAD_MODE, LinkLost, received, why_no_repl
from hil.link.wire import SerialWire
from hil.targets.remote import RemoteTarget
from hil.targets.session import Session

PATIENCE = 10.0

_ROM_SYNC = b"\xc0\x00\x08\x24\x00\x00\x00\x00\x00\x07\x07\x12\x20" + b"\x55" * 32 + b"\xc0"
"""The one packet that the ROM's loader answers; it is silent otherwise."""
_CRASHED = "machine.reset_cause() in (machine.HARD_RESET, machine.WDT_RESET)"


class BoardLine:
    """The way to a board's raw REPL, whatever the board is doing and wherever its port has gone."""

    def __init__(self, port: Port, patience: float) -> None:
        self.port = port
        self._patience = patience
        self._wire: SerialWire | None = SerialWire(port)
        self._reached = False
        self._was_running: bool | None = None

    def enter(self) -> RawRepl:
        deadline = time.monotonic() + self._patience
        heard, refusal = b"", ""
        self._reached = False
        while time.monotonic() < deadline:
            try:
                wire = self._wire = self._wire or self._reopen()
            except DeviceError as error:
                refusal = f" {error}"
                time.sleep(0.1)
                continue
            repl = RawRepl(wire, self._patience)
            try:
                self._handshake(repl, wire, deadline)
            except LinkLost:
                heard += repl.heard
                if time.monotonic() < deadline:
                    self.drop()
                    time.sleep(0.1)
                continue
            if self._was_running is None:
                # MicroPython greets when a program ends, and not when Ctrl-C finds it at the prompt.
                self._was_running = b"KeyboardInterrupt" in repl.heard or b'"help()"' in repl.heard
            self._reached = True
            self.port = replace(self.port, presumed=False)
            return repl
        if self._wire is None and not DOWNLOAD_MODE.search(heard):
            raise DeviceError(
                f"The port {self.port.device} vanished and was not back within {self._patience:g} s. "
                f"Check the cable and the power supply, or raise --timeout.{refusal}\n{received(heard)}"
            )
        raise DeviceError(
            f"No MicroPython REPL on {self.port.device} after {self._patience:g} s: "
            f"{why_no_repl(heard, self.port.usb == ROM_USB)}{nothing_answered(self.port)}\n{received(heard)}"
        )

    def fresh(self) -> RawRepl:
        """The raw REPL after a soft reset."""
        repl = self.enter()
        try:
            repl.soft_reset()
        except LinkLost as lost:
            if lost.kind != "disconnect":
                raise
            # A soft reset takes the port away if the user's code had set up a USB device of its own.
            self.drop()
            return self.enter()
        return repl

    def _reopen(self) -> SerialWire:
        port = find_again(self.port)
        if port is None:
            raise DeviceError("It is not on the USB bus.")
        self.port = port
        return SerialWire(port)

    def _handshake(self, repl: RawRepl, wire: SerialWire, deadline: float) -> None:
        """Knock; then see whether the ROM's loader answers; then try the reset line.

        What is only presumed to be a board gets the knock alone.
        """

        def knock() -> bool:
            try:
                repl.enter(min(self._patience / 5, deadline - time.monotonic()))
            except LinkLost as lost:
                if lost.kind != "silence":
                    raise
                return False
            return True

        if self.port.presumed:
            repl.enter(deadline - time.monotonic())
            return
        if knock():
            return
        if not repl.heard:
            wire.write(_ROM_SYNC * 2)
        if knock():
            return
        # A board that has just begun to boot is left to finish.
        if self.port.is_bridge and (b"ESP-ROM" not in repl.heard or DOWNLOAD_MODE.search(repl.heard)):
            wire.pulse_reset()
        repl.enter(deadline - time.monotonic())

    def drop(self) -> None:
        wire, self._wire = self._wire, None
        if wire:
            wire.close()

    def close(self) -> None:
        """Free what the tool loaded, and start main.py again if it was running."""
        try:
            if self._wire and self._reached:
                repl = RawRepl(self._wire, self._patience)
                with contextlib.suppress(LinkLost):
                    repl.enter(self._patience / 5)
                    repl.leave(run_main=bool(self._was_running))
        finally:
            self.drop()


class _BoardSession(Session):
    def __init__(self, port: Port, patience: float, freq_mhz: int | None) -> None:
        super().__init__(f"board on {port.device}", patience, freq_mhz)
        self.line = BoardLine(port, patience)

    def _fresh_repl(self) -> RawRepl:
        return self.line.fresh()

    def _crash_behind_disconnect(self) -> LinkLost | None:
        # On native USB a panic's text is lost, but the chip remembers that no power cut restarted it.
        self.line.drop()
        with contextlib.suppress(LinkLost, RemoteError):
            repl = self.line.enter()
            if repl.evaluate("import machine,sys", f"sys.platform=='esp32' and {_CRASHED}"):
                return LinkLost("panic", "it restarted itself, and only its UART port would show the dump")
        return None

    def _release(self) -> None:
        self.line.close()


class Board(RemoteTarget):
    def __init__(self, port: Port, timeout: float | None = None, freq_mhz: int | None = None) -> None:
        session = _BoardSession(port, timeout or PATIENCE, freq_mhz)
        session.connect()
        micropython_answered(session.line.port)
        super().__init__(session, session.firmware.as_board(session.line.port))
