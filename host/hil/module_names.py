"""Where a stand-alone module may be written."""

import keyword
import re
from pathlib import Path

from hil.errors import InputError
from hil.files import PathLike
from hil.program import FILE_MARK

_FIRMWARE_MODULES = re.split(
    r"\s+",
    """array asyncio binascii bluetooth builtins cmath collections deflate errno esp esp32 framebuf gc hashlib
    heapq io json machine math micropython network os platform random re select socket ssl struct sys time
    uctypes vfs""",
)


def module_name(name: str) -> str:
    """`name`, if MicroPython can import it and the module would check itself under it."""
    if (
        not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name)
        or keyword.iskeyword(name)
        or name in ("boot", "main")
    ):
        raise InputError(
            f"{name!r} can't name the module. With --name, give a letter followed by letters, digits and "
            "underscores, other than a Python keyword, boot or main."
        )
    return name


def module_path(folder: PathLike, name: str) -> Path:
    """The file for module `name`, unless that would replace a user's file or could not be imported."""
    if name in _FIRMWARE_MODULES:
        raise InputError(f"MicroPython has its own module named {name}. Choose another --name.")
    path = Path(folder, f"{module_name(name)}.mpy")
    if path.exists() and not (path.is_file() and path.read_bytes().endswith(FILE_MARK)):
        raise InputError(f"{path} exists, and hil did not write it. Choose another --name or folder.")
    for rival in path.with_suffix(".py"), path.with_suffix(""):
        if rival.exists():
            raise InputError(f"`import {name}` would find {rival} first. Choose another --name or folder.")
    return path
