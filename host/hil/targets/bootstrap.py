"""Builds the agent, installs it on a device that lacks it, and starts it."""

import ast
import base64
import functools
import hashlib
import zlib
from collections.abc import Callable

import msgspec

from hil.compiler import compile_source, device_source
from hil.errors import DeviceError
from hil.link.channel import Channel
from hil.link.repl import RawRepl, RemoteError
from hil.link.symptoms import LinkLost
from hil.targets.firmware import Firmware

FOLDER = ".hil"
"""The tool's own folder on the device."""

_PARTS = ("framing.py", "probe.py", "storage.py", "runner.py", "agent.py")
_PIECE_BYTES = 1024
_INSTALL_BYTES = 16384
"""The agent's file and its folder, in whole blocks."""


@functools.cache
def _compiled() -> tuple[str, bytes]:
    """The module's name and its bytecode, which suits every architecture and takes no executable RAM."""
    mpy = compile_source("\n".join(map(device_source, _PARTS)), None)
    return f"_hil_agent_{hashlib.sha256(mpy).hexdigest()[:8]}", mpy


def probe(repl: RawRepl) -> Firmware:
    """Ask the device what it is, without writing to its flash."""
    return msgspec.convert(repl.evaluate(device_source("probe.py"), "probe()"), Firmware)


def start_agent(fresh_repl: Callable[[], RawRepl]) -> RawRepl:
    """Start the agent in a fresh interpreter, and return that one's REPL."""
    name, _ = _compiled()
    command = (
        f"import sys;sys.path.insert(0,{FOLDER!r})\n"
        f"try:import {name} as _a\nfinally:sys.path.pop(0)\n_a.serve()"
    )
    ready, repl = b"hil agent ready", fresh_repl()
    if repl.launch(command, ready) or repl.launch(command, ready):
        return repl
    _install(repl)
    # The installer's text would keep 10 kB of the heap.
    repl = fresh_repl()
    if not any(repl.launch(command, ready) for _ in range(3)):
        raise LinkLost("stopped", "the agent did not start")
    return repl


def extend_agent(channel: Channel, *files: str) -> None:
    """Add the commands in files of `device/`, until the next reset. A little at a time takes little RAM."""
    source = "\n".join(map(device_source, files))
    lines, start = source.split("\n"), 0
    ends = [statement.end_lineno or 0 for statement in ast.parse(source).body]
    for end in ends:
        # The text goes as it is written: unparsed, `a, b = c, d` would gain brackets and allocate a tuple.
        piece = "\n".join(lines[start:end]).replace("    ", " ")
        if len(piece) > _PIECE_BYTES or end == ends[-1]:
            channel.call("extend", data=piece.encode())
            start = end


def _install(repl: RawRepl) -> None:
    firmware = probe(repl)
    firmware.check()
    name, mpy = _compiled()
    packed = base64.b64encode(zlib.compress(mpy, 9, wbits=12)).decode()
    try:
        repl.evaluate(device_source("install.py"), f"install({FOLDER!r},'{name}.mpy',{packed!r})")
    except RemoteError as error:
        if is_disk_full(error):
            raise disk_full("hil's agent", _INSTALL_BYTES, firmware.disk) from error
        if error.summary.startswith("MemoryError"):
            raise DeviceError(
                f"The device's RAM is full: hil's agent needs about 32,000 bytes of heap, "
                f"and {firmware.heap:,} are free. Have boot.py allocate less."
            ) from error
        raise DeviceError(
            f"Can't install hil's agent in {FOLDER}/ on the device: {error.summary}. "
            "It needs stock MicroPython and a filesystem that it can write to."
        ) from error


def is_disk_full(error: RemoteError) -> bool:
    return error.summary in ("OSError: 28", "OSError: [Errno 28] ENOSPC")


def disk_full(what: str, needed: int, free: int | None) -> DeviceError:
    there = "less is free" if free is None else f"{free:,} are free"
    return DeviceError(
        f"The device's disk is full: {what} needs {needed:,} bytes, and {there}. "
        "Remove files that you don't need (`mpremote ls`, `mpremote rm`), or use a smaller model."
    )
