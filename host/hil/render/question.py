"""Asks the user whether a port is their board, if there is a user to ask."""

import os
import queue
import sys
import threading
import time

from hil.link.consent import describe
from hil.link.ports import Port
from hil.render.console import bars_hidden, err, say

_SECONDS = 60
_ANSWERS = {b"y": True, b"yes": True, b"n": False, b"no": False}


def ask_about(port: Port) -> bool | None:
    """None if nobody is at a terminal, or nobody answers in time."""
    if not _at_terminal():
        return None
    with bars_hidden():
        say(f"Found {describe(port)}.", "bold", err)
        say("hil would interrupt it and may reset it, which would stop a 3D printer at work.", console=err)
        deadline = time.monotonic() + _SECONDS
        # There is no default, so that an Enter typed ahead decides nothing.
        while True:
            err.print(
                "Is it your MicroPython board? hil remembers the answer. [y/n] ", end="", soft_wrap=True
            )
            if not (line := _read_line(deadline)):
                say("\nNo answer.", console=err)
                return None
            if (answer := _ANSWERS.get(line.strip().lower())) is not None:
                return answer


def _at_terminal() -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    try:
        # A background job that reads the terminal is stopped, for good if nobody notices.
        return sys.platform == "win32" or os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:
        return True


def _read_line(deadline: float) -> bytes:
    """Nothing at the deadline or at the end of input. It takes a thread, as Windows can't poll a console."""
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    # Unlike sys.stdin, os.read holds no lock that Python needs in order to exit.
    threading.Thread(target=lambda: lines.put(os.read(sys.stdin.fileno(), 1024)), daemon=True).start()
    while time.monotonic() < deadline:
        if not lines.empty():
            return lines.get()
        time.sleep(0.05)
    return b""
