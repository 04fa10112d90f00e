"""Puts a program's file in the tool's folder on a device, if it is not there already."""

from hil.errors import DeviceError
from hil.link.channel import BLOCK_BYTES, Channel
from hil.link.repl import RemoteError
from hil.program import Program
from hil.progress import Progress
from hil.targets.bootstrap import FOLDER, disk_full, is_disk_full
from hil.targets.session import Session

_FLASH_SECONDS = 0.5
_READ_BYTES_PER_SECOND = 100_000


def module_name(program: Program) -> str:
    """`_hil` at the start makes the module skip its self-check, so that layers can be tried singly."""
    return f"_hil_{program.sha256[:12]}"


def pushed_path(program: Program) -> str:
    return f"{FOLDER}/{module_name(program)}.mpy"


def read_seconds(program: Program) -> float:
    return len(program.file) / _READ_BYTES_PER_SECOND


def holds(channel: Channel, path: str, program: Program) -> bool:
    found = channel.call("digest", path, seconds=read_seconds(program))
    return found == program.sha256


def push(session: Session, channel: Channel, program: Program, progress: Progress) -> bool:
    """Return whether anything had to be sent. After a reset, another call goes on where this one stopped."""
    name = module_name(program)
    path, part = pushed_path(program), f"{FOLDER}/{name}.part"
    if holds(channel, path, program):
        return False
    # A second pass is for a part that an earlier power cut has damaged.
    for keep in ([f"{name}.part"], []):
        done = channel.call("tidy", FOLDER, keep, seconds=_FLASH_SECONDS)
        free = channel.call("describe")["disk"]
        needed = -(-len(program.file) // BLOCK_BYTES) * BLOCK_BYTES
        if free is not None and needed > free + done:
            channel.call("tidy", FOLDER, [], seconds=_FLASH_SECONDS)
            raise disk_full("the model", needed, free + done)
        try:
            _write(session, channel, part, program.file, done, progress)
        except RemoteError as error:
            if is_disk_full(error):
                raise disk_full("the model", max(needed, (free or 0) + BLOCK_BYTES), free) from error
            raise
        if holds(channel, part, program):
            channel.call("move", part, path, seconds=_FLASH_SECONDS)
            return True
    channel.call("tidy", FOLDER, [], seconds=_FLASH_SECONDS)
    raise DeviceError(
        "The model's file reads back wrong from the device's flash. Check the power supply, "
        "or erase the flash and flash MicroPython again."
    )


def _write(
    session: Session, channel: Channel, path: str, content: bytes, done: int, progress: Progress
) -> None:
    # Committing each block doubles the work of the flash, so it waits until the link has been lost once.
    careful = bool(session.losses)
    while done < len(content):
        progress("Pushing", done, len(content))
        block = content[done : done + BLOCK_BYTES]
        commit = careful or done + len(block) == len(content)
        done = channel.call("append", path, done, commit, data=block, seconds=_FLASH_SECONDS)
        if careful:
            session.advance()
    progress("Pushing", len(content), len(content))
