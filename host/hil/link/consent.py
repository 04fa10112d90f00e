"""Chooses the ports that hil may open.

Opening a port restarts many gadgets, and a 3D printer can have the same USB identity as a board.
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from hil.errors import DeviceError
from hil.link import answers
from hil.link.ports import Port, named_port, only, usb_ports

Ask = Callable[[Port], bool | None]
"""Asks whether a port is the user's board. None is no answer."""


class Connected(NamedTuple):
    boards: list[Port]
    unconfirmed: list[Port]
    declined: list[Port]
    others: list[Port]
    """Those that do not look like a board."""


def connected() -> Connected:
    found = Connected([], [], [], [])
    for port in usb_ports():
        answer = answers.recall(port)
        if not port.link:
            found.others.append(port)
        elif answer is False:
            found.declined.append(port)
        elif port.is_surely_a_board:
            found.boards.append(port)
        elif answer:
            found.boards.append(replace(port, presumed=True))
        else:
            found.unconfirmed.append(port)
    return found


def confirm(found: Connected, ask: Ask, *, until_one: bool) -> None:
    """Ask about the unconfirmed ports, and move each to where its answer puts it."""
    while found.unconfirmed and not (until_one and found.boards):
        answer = ask(found.unconfirmed[0])
        if answer is None:
            return
        port = found.unconfirmed.pop(0)
        (found.boards if answer else found.declined).append(port)
        # A yes is stored once MicroPython has borne it out.
        if not answer:
            answers.note(port, False)


def find_port(wanted: str | None, ask: Ask | None = None) -> Port:
    """The port that the user has named; with None, the only one that is known or confirmed to be a board."""
    if wanted is not None:
        return named_port(wanted)
    found = connected()
    if ask:
        confirm(found, ask, until_one=True)
    if not found.boards:
        raise DeviceError(_why_none(found))
    port = only(found.boards)
    for other in found.unconfirmed:
        logging.getLogger("hil").info("Using %s. %s", port.device, why_unconfirmed(other))
    return port


def micropython_answered(port: Port) -> None:
    """From now on a port that was named or confirmed is used unasked. A no stands until it is withdrawn."""
    if port.link and not port.is_surely_a_board and answers.recall(port) is None:
        answers.note(port, True)


def nothing_answered(port: Port) -> str:
    """Withdraw a yes, since the device may be another by now. Returns a sentence for the error."""
    if answers.recall(port):
        answers.note(port, None)
    if not port.presumed:
        return ""
    return (
        " Another gadget may have taken the board's place, so hil did not reset it, and won't open it "
        f"again unasked. If it is your board, name it: --port {port.device}"
    )


def describe(port: Port) -> str:
    return f"the {port.link} {'' if port.is_bridge else 'device '}on {port}"


def why_unconfirmed(port: Port) -> str:
    return (
        f"hil has not opened {describe(port)}, which may be another gadget. "
        f"If it is your board, name it once: --port {port.device}"
    )


def why_declined(port: Port) -> str:
    return (
        f"hil leaves {describe(port)} alone, as you told it to. "
        f"To change that: hil boards --forget {port.device}"
    )


def _why_none(found: Connected) -> str:
    reasons = [*map(why_unconfirmed, found.unconfirmed), *map(why_declined, found.declined)]
    if found.unconfirmed:
        return "\n".join(["No board is confirmed.", *reasons])
    others = ", ".join(map(str, found.others))
    others = others and f" These serial devices do not look like one: {others}."
    advice = (
        f"No board is connected.{others} Plug one in with a cable that carries data, "
        "name its port with --port, or use --sim to run without a board."
    )
    return "\n".join([advice, *reasons])
