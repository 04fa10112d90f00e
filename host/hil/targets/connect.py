"""Chooses a target and connects to it."""

import math

from hil.choices import CLOCKS_MHZ, DEFAULT_MHZ
from hil.errors import InputError
from hil.files import PathLike
from hil.link.consent import Ask, find_port
from hil.targets.base import Target
from hil.targets.board import Board
from hil.targets.info import CYCLE_MODEL, TargetInfo
from hil.targets.sim import Sim


def connect(
    *,
    sim: bool = False,
    emu: bool = False,
    port: str | None = None,
    micropython: PathLike | None = None,
    timeout: float | None = None,
    freq_mhz: int | None = None,
    ask: Ask | None = None,
) -> Target:
    """The simulator, the cycle model or the board on `port`; with none of them, the one connected board.

    `port` is a device, a pyserial URL or a USB serial number. `micropython` implies `sim`. `timeout` is the
    longest silence to wait through, in seconds, beyond the time that the model is expected to take.

    With no `port`, a device that may be another gadget, such as a UART bridge, is opened only if it was named
    or confirmed before, or if `ask(port)` returns True.
    """
    sim = sim or micropython is not None
    if sim + emu + (port is not None) > 1:
        raise InputError("Choose one target: --sim (which --micropython implies), --emu or --port.")
    check_timeout(timeout)
    if freq_mhz is not None and sim:
        raise InputError("--freq sets a chip's clock. Leave it out with --sim.")
    if freq_mhz not in (None, *CLOCKS_MHZ):
        raise InputError(f"--freq must be 80, 160 or 240 (MHz), not {freq_mhz}.")
    if emu:
        from hil.targets.emu import Emu

        return Emu(freq_mhz or DEFAULT_MHZ)
    if sim:
        return Sim(micropython, timeout)
    return Board(find_port(port, ask), timeout, freq_mhz)


def expected_target(sim: bool, emu: bool, port: str | None) -> TargetInfo:
    """What is known of the target that `connect` would give."""
    return CYCLE_MODEL if emu else TargetInfo(kind="sim" if sim else "board", port=port)


def check_timeout(timeout: float | None) -> None:
    if timeout is not None and not 0 < timeout < math.inf:
        raise InputError(f"--timeout must be a positive number of seconds, not {timeout:g}.")
