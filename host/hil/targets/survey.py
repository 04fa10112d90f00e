"""Asks each connected board what it is. It opens no other gadget, and writes no file on a board."""

from concurrent.futures import ThreadPoolExecutor

import msgspec

from hil.errors import DeviceError
from hil.link import consent
from hil.link.ports import Port, named_port
from hil.link.repl import RemoteError
from hil.link.symptoms import LinkLost, received
from hil.targets.board import PATIENCE, BoardLine
from hil.targets.bootstrap import probe
from hil.targets.connect import check_timeout
from hil.targets.info import TargetInfo


class FoundBoard(TargetInfo, kw_only=True, frozen=True):
    usb_id: str | None = None
    link: str | None = None
    problem: str | None = None
    """Why the tool can't use it, and the remedy."""


class Unopened(msgspec.Struct, kw_only=True, frozen=True):
    port: str
    declined: bool
    """False if the user has not said whether it is a board."""
    reason: str


class Survey(msgspec.Struct, kw_only=True, frozen=True):
    boards: list[FoundBoard]
    unopened: list[Unopened]
    """Devices that may be boards, and may be other gadgets."""
    ignored: list[str]
    """USB serial devices that do not look like boards."""


def survey(port: str | None = None, timeout: float | None = None, ask: consent.Ask | None = None) -> Survey:
    """Every board, or only what is on `port`, whatever it looks like."""
    check_timeout(timeout)
    found = consent.connected() if port is None else consent.Connected([named_port(port)], [], [], [])
    if ask:
        consent.confirm(found, ask, until_one=False)
    with ThreadPoolExecutor(max(len(found.boards), 1)) as pool:
        boards = list(pool.map(lambda each: _examine(each, timeout or PATIENCE), found.boards))
    unopened = [
        *(
            Unopened(port=each.device, declined=False, reason=consent.why_unconfirmed(each))
            for each in found.unconfirmed
        ),
        *(
            Unopened(port=each.device, declined=True, reason=consent.why_declined(each))
            for each in found.declined
        ),
    ]
    return Survey(boards=boards, unopened=unopened, ignored=list(map(str, found.others)))


def _examine(port: Port, patience: float) -> FoundBoard:
    info, problem = TargetInfo(kind="board", port=port.device, serial_number=port.serial_number), None
    try:
        line = BoardLine(port, patience)
        try:
            firmware = probe(line.fresh())
        finally:
            line.close()
        info = firmware.as_board(port)
        firmware.check()
        consent.micropython_answered(line.port)
    except LinkLost as lost:
        problem = (
            f"Its REPL answered, and then {lost.cause}. Check the cable.\n{received(lost.dump.encode())}"
        )
    except RemoteError as error:
        problem = f"It can't describe itself ({error.summary}). Flash the stock MicroPython, 1.23 or later."
    except DeviceError as error:
        problem = str(error)
    return FoundBoard(**msgspec.structs.asdict(info), usb_id=port.usb_id, link=port.link, problem=problem)
