"""Remembers which USB devices the user lets hil open. Each has its own file, so runs never collide."""

import hashlib
import logging
import os
from pathlib import Path

import platformdirs

from hil.errors import InputError
from hil.files import write_file
from hil.link.ports import Port

_SUFFIX = ".answer"


def _folder() -> Path:
    return Path(os.environ.get("HIL_STATE_DIR") or platformdirs.user_state_path("hil"), "ports")


def _file(port: Port) -> Path:
    return _folder() / (hashlib.sha256(ascii(port.identity).encode()).hexdigest()[:16] + _SUFFIX)


def recall(port: Port) -> bool | None:
    """Whether the user said that this is their board; None if they have not said."""
    try:
        return _file(port).read_bytes().startswith(b"yes ")
    except OSError:
        return None


def store(port: Port, answer: bool) -> None:
    write_file(_file(port), f"{'yes' if answer else 'no'} {port.identity!a}\n".encode())


def forget(port: Port | None = None) -> None:
    """Forget the answer for one device, or for all."""
    try:
        for path in [_file(port)] if port else list(_folder().glob(f"*{_SUFFIX}")):
            path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Can't remove {error.filename}: {error.strerror}. Check its owner.") from error


def note(port: Port, answer: bool | None) -> None:
    """Store an answer, or with None forget it, in the course of a job that goes on if that fails."""
    try:
        if answer is None:
            forget(port)
        else:
            store(port, answer)
    except InputError as error:
        logging.getLogger("hil").info("%s HIL_STATE_DIR sets where hil remembers ports.", error)
