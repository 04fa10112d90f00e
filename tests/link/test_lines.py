"""DTR and RTS as they reach the board. RTS alone holds it in reset; DTR alone selects download mode."""

from types import SimpleNamespace

import pytest
import serial

from hil.link import wire
from hil.link.ports import Port
from hil.link.wire import SerialWire
from support.standin.usb import BRIDGE

RESET, IDLE = (False, True), (False, False)


class Driver:
    """Records (DTR, RTS) on the pins. A `lazy` one, like usbser.sys, passes RTS on only with DTR."""

    def __init__(self, lazy, denials=0):
        vars(self).update(lazy=lazy, denials=denials, dtr=True, rts=True, pins=[])

    def open(self):
        if self.denials:
            self.denials -= 1
            raise serial.SerialException(
                "could not open port 'COM5': PermissionError(13, 'Access is denied.')"
            )
        self.pins.append((self.dtr, self.rts))

    def close(self):
        pass

    def __setattr__(self, name, value):
        vars(self)[name] = value
        if self.pins and (name == "dtr" or (name == "rts" and not self.lazy)):
            self.pins.append((self.dtr, self.rts))


def opened(monkeypatch, driver, system):
    monkeypatch.setattr(serial, "serial_for_url", lambda *_, **__: driver)
    monkeypatch.setattr(wire, "os", SimpleNamespace(name=system))
    return SerialWire(Port("bridge", BRIDGE))


SYSTEMS = pytest.mark.parametrize(("system", "lazy"), [("posix", False), ("nt", False), ("nt", True)])


@SYSTEMS
def test_opening_and_closing_never_reset(monkeypatch, system, lazy):
    driver = Driver(lazy)
    line = opened(monkeypatch, driver, system)
    assert driver.pins[-1] == (True, True)
    line.close()
    assert RESET not in driver.pins and driver.pins[-1] == IDLE


@SYSTEMS
def test_a_pulse_holds_the_board_in_reset_and_lets_it_go(monkeypatch, system, lazy):
    driver, held = Driver(lazy), []
    line = opened(monkeypatch, driver, system)
    monkeypatch.setattr(wire, "time", SimpleNamespace(sleep=lambda _: held.append(driver.pins[-1])))
    for _ in range(2):
        line.pulse_reset()
        assert driver.pins[-1] == IDLE
    assert held == [RESET, RESET]


def test_windows_is_given_time_to_let_go_of_a_port(monkeypatch):
    driver = Driver(lazy=True, denials=2)
    opened(monkeypatch, driver, "nt")
    assert driver.pins
