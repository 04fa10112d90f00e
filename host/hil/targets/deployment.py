"""Installs a program on a device as a module that needs neither the host nor the agent."""

import re
from typing import NamedTuple

from hil.errors import CheckError, InputError
from hil.link.channel import Channel
from hil.link.repl import RemoteError
from hil.module_names import module_name
from hil.program import FILE_MARK, Program
from hil.progress import Progress, silent
from hil.targets.base import NoRoom, Target
from hil.targets.bootstrap import FOLDER
from hil.targets.info import Placed
from hil.targets.push import holds, pushed_path
from hil.targets.remote import RemoteTarget

_STAGED = "hil_staged"
"""Without `_hil` at its start, the module checks itself as it is imported."""


class Installed(NamedTuple):
    path: str
    changed: bool
    """False if the device had this very file already."""
    placement: list[Placed]


def install(target: Target, program: Program, name: str = "model", progress: Progress = silent) -> Installed:
    """Install `program` as `name`. Until it has passed its self-check on the device, any older one stays."""
    device = _with_files(target)
    check_name(device, name)
    device.unload()
    device.check_loadable(program)
    session, path, staged = device.session, f"{name}.mpy", f"{FOLDER}/{_STAGED}.mpy"
    changed = not session.run(lambda channel: holds(channel, path, program))

    def move(channel: Channel, source: str, destination: str) -> None:
        # A reset may have swallowed the news that it was done.
        if not holds(channel, destination, program):
            channel.call("move", source, destination)

    if changed:
        device.push(program, progress)
        session.run(lambda channel: move(channel, pushed_path(program), staged))
        try:
            session.run(lambda channel: _import_checked(device, channel, program, FOLDER, _STAGED))
        except (CheckError, NoRoom):
            session.run(lambda channel: channel.call("tidy", FOLDER, []))
            raise
        device.unload()
        session.run(lambda channel: move(channel, staged, path))
    found, inspection = session.run(
        lambda channel: (
            _import_checked(device, channel, program, None, name),
            device.buffers(channel, program),
        )
    )
    if not session.run(lambda channel: holds(channel, found, program)):
        raise InputError(f"`import {name}` finds {found} on the device, not {path}. Choose another --name.")
    return Installed(path, changed, inspection.placement)


def _with_files(target: Target) -> RemoteTarget:
    if not isinstance(target, RemoteTarget):
        raise InputError("The cycle model has no filesystem. Deploy to a board, or use `hil export`.")
    return target


def _import_checked(
    device: RemoteTarget, channel: Channel, program: Program, folder: str | None, name: str
) -> str:
    try:
        return device.import_module(channel, program, folder, name)
    except RemoteError as error:
        outcome = "so it was not installed" if folder else "though it is installed"
        raise CheckError(
            f"The module failed its self-check on the device, {outcome}: {error.summary}\n"
            "`hil run` shows where the device differs from the host."
        ) from error


def check_name(target: Target, name: str) -> None:
    """Refuse a name whose file is not the tool's, or that would hide another module or be hidden by one."""
    session = _with_files(target).session
    module_name(name)
    for path, ours in session.run(lambda channel: channel.call("claims", name, data=FILE_MARK)):
        # A copy of ours further along the path is hidden, but is nobody's loss.
        if not (ours and path.endswith(".mpy")):
            raise InputError(
                f"The device has {path}, which hil did not write, and a module named {name} would "
                "replace it, hide it or be hidden by it. Choose another --name, or remove that file yourself."
            )
    if session.run(lambda channel: channel.call("is_built_in", name) or name in _firmware_modules(channel)):
        raise InputError(f"The device's firmware has its own module named {name}. Choose another --name.")


def _firmware_modules(channel: Channel) -> set[str]:
    """Importing a frozen module would run it, so this reads `help`, which has no checksum."""
    readings: list[list[bytes]] = []
    for _ in range(4):
        channel.text = b""
        channel.call("list_modules")
        listing = re.sub(rb"Plus any modules.*|[EWI] \(\d+\) .*", b"", channel.text)
        readings.append(re.findall(rb"(?<!\S)\w+(?=[/\s])", listing))
        if readings[-1] in readings[:-1]:
            break
    return {word.decode() for words in readings for word in words}
