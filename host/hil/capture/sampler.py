"""The user's sampler: its file, what it must define, and the calls that run it on a device."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from hil.capture.intake import Intake
from hil.capture.records import LONGEST_RECORD, Layout
from hil.capture.shelf import check_channels
from hil.errors import DeviceError, HilError, InputError
from hil.files import PathLike, read_within
from hil.link.channel import Channel
from hil.link.parser import Frame
from hil.link.repl import RemoteError
from hil.link.symptoms import LinkLost, readable
from hil.targets.bootstrap import extend_agent
from hil.targets.firmware import Firmware

RAM_FULL = "The device's RAM is full. Have boot.py and the sampler allocate less."
_LONGEST_FILE = 32_768
_SPARE_RAM = 16_384
"""Left to the sampler, the agent and the firmware's drivers."""
_FETCH_BYTES = 2048
"""The agent copies a reply twice, in what RAM the ring has left."""
_FLOAT_REMEDY = 'Add typecode = "f" to the sampler, for values that are not whole or not within 16 bits.'
_HINTS = {
    "can't convert float to int": _FLOAT_REMEDY,
    "ImportError": "The sampler runs on the device. Copy what it imports there with `mpremote cp`.",
    "MemoryError": RAM_FULL,
    "ENODEV": "Nothing answered at that address. Check the pins, the wiring and the sensor's power.",
}


class SamplerFile(NamedTuple):
    name: str
    text: str

    def where(self, traceback: str) -> str:
        """A traceback without hil's own lines, and with the text of the sampler's."""
        source, shown = self.text.split("\n"), []
        for line in traceback.split("\n"):
            place = re.match(r'\s*File "(.*)", line (\d+)', line)
            if place and place[1] == self.name:
                shown += [line, *(f"    {text.strip()}" for text in source[int(place[2]) - 1 :][:1])]
            elif (
                place[1] not in ("hil.py", "<string>", "<stdin>") if place else "Traceback (most" not in line
            ):
                shown.append(line)
        return "\n".join(shown)

    def failure(self, traceback: str) -> HilError:
        last = traceback.rpartition("\n")[2]
        hints = "".join(f"\n{hint}" for sign, hint in _HINTS.items() if sign in last)
        kind = InputError if last.startswith(("SyntaxError", "IndentationError")) else DeviceError
        return kind(f"The sampler raised an exception:\n{self.where(traceback)}{hints}")


def read_sampler(path: PathLike) -> SamplerFile:
    try:
        content = read_within(path, _LONGEST_FILE) if Path(path).is_file() or not Path(path).exists() else b""
        if content is None:
            raise InputError(
                f"{path} is over {_LONGEST_FILE:,} bytes, which is too long for a sampler. "
                "Copy its drivers to the board with `mpremote cp`, and import them."
            )
        text = content.decode("utf-8-sig").replace("\r\n", "\n")
    except OSError as error:
        raise InputError(f"Can't read the sampler {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Give a .py file, saved as UTF-8.") from error
    if not text.strip():
        raise InputError(f"{path} holds no code. Give a .py file that defines `channels` and `read(sample)`.")
    return SamplerFile(readable(Path(path).name.encode(errors="replace")), text)


class Outcome(msgspec.Struct, frozen=True):
    """The answer of `sampler_take` in device/sampling.py."""

    records: int
    slots: int
    sent: int
    """The chunks that left while it sampled."""
    clock_us: int
    busy_us: int
    """For one record, on average."""
    allocates: bool
    ending: str | None
    detail: Any


class Sampler:
    """A sampler that is loaded on a device. With `forgiving`, that is a PC, which has other work too."""

    def __init__(self, channel: Channel, file: SamplerFile, rate: float, forgiving: bool) -> None:
        self._channel = channel
        self.file = file
        self.forgiving = forgiving
        self.capacity = 0
        """The chunks that its ring holds."""
        extend_agent(channel, "chunks.py", "sampling.py")
        found = self._run(channel.call, "sampler_load", file.name, data=file.text.encode())
        _check_definitions(file.name, **found)
        channels, [self._function], typecode = found["channels"], found["functions"], found["typecode"]
        in_blocks = self._function == "read_block"
        types = [] if in_blocks else self._run(channel.call, "sampler_types", len(channels))
        typecode = typecode or ("f" if "float" in types else "h")
        self._checked = typecode == "h" and bool(types)
        if "NoneType" in types:
            raise InputError(
                f"`read` in {file.name} gave no value for {channels[types.index('NoneType')]}. "
                "Have every call assign to each item of its argument, as in sample[0] = 1."
            )
        self.layout = Layout(tuple(channels), typecode, in_blocks, rate)
        if self.layout.record.itemsize > LONGEST_RECORD:
            raise InputError(
                f"{file.name} has {len(channels)} channels. A sampler may have 48, or 24 of floats."
            )
        if in_blocks and rate % 1:
            raise InputError(f"A WAV file's rate is a whole number. Give --rate {round(rate) or 1}.")

    def _run(self, call: Callable[..., Any], *command: object, **options: object) -> Any:
        """Make a call that runs the user's code."""
        try:
            return call("sampler_run", *command, **options)
        except RemoteError as error:
            raise self.file.failure(str(error).partition("\n")[2]) from error
        except LinkLost as lost:
            if lost.kind != "silence":
                raise
            traceback = self._channel.interrupt().partition("KeyboardInterrupt")[0].rpartition("last):\n")[2]
            if f'"{self.file.name}"' in traceback:
                cause = f"The sampler hung, and was stopped at:\n{self.file.where(traceback.rstrip())}\n"
            else:
                cause = f"The sampler hung or the device stopped: {lost.cause}. Check the cable. "
            raise DeviceError(
                f"{cause}Have {self.file.name} and its functions return, with no endless loop, "
                "or raise --timeout if it is only slow."
            ) from lost

    def printed(self) -> str:
        """The start of what it has printed."""
        return readable(self._channel.call("sampler_printed"))

    def most_bytes(self) -> int:
        """What one block of the device's RAM could hold."""
        firmware = msgspec.convert(self._channel.call("describe"), Firmware)
        return max(firmware.growth, firmware.heap - firmware.growth) - _SPARE_RAM

    def reserve(self, chunks: int) -> None:
        self.capacity = self._channel.call("sampler_reserve", chunks, self.layout.chunk_bytes)

    def sample(self, slots: int, intake: Intake, meanwhile: Callable[[], None], quiet: float = 0) -> Outcome:
        """Run a take, which may send nothing for `quiet` seconds."""

        def listen(frames: list[Frame]) -> bytes:
            requests = intake.hear(frames)
            meanwhile()
            return requests

        layout = self.layout
        form = self._function, layout.typecode, layout.record_samples * len(layout.channels), self._checked
        pace = divmod(layout.period_ns, 1000)
        arguments = form, layout.chunk_bytes, self.capacity, slots, pace, self.forgiving
        seconds = quiet + layout.chunk_records * layout.period_ns / 1e9
        answer = self._run(partial(self._channel.follow, listen), "sampler_take", *arguments, seconds=seconds)
        return msgspec.convert(answer, Outcome)

    def fetch(self, outcome: Outcome, intake: Intake, meanwhile: Callable[[int, int], None]) -> None:
        """Get what the ring holds of the take and the host lacks."""
        size, lacking = self.layout.chunk_bytes, intake.lacking(outcome.records)
        end, wanted, done = outcome.records * self.layout.record.itemsize, set(lacking), 0
        while done < len(lacking):
            meanwhile(done, len(lacking))
            first, count = lacking[done], 1
            while (
                first + count in wanted and (first + count) % self.capacity and count < _FETCH_BYTES // size
            ):
                count += 1
            offset = first % self.capacity * size
            content = self._channel.call("sampler_fetch", offset, min(count * size, end - first * size))
            for index in range(count):
                intake.put(first + index, content[index * size : (index + 1) * size])
            done += count

    def check_ending(self, outcome: Outcome) -> None:
        """Raise if the sampler ended the take."""
        if outcome.ending == "raised":
            raise self.file.failure(readable(outcome.detail.encode()))
        if outcome.ending == "range":
            value, name = max(zip(outcome.detail, self.layout.channels, strict=True), key=lambda x: abs(x[0]))
            raise InputError(
                f"The sampler gave {value} for {name}, which is beyond int16. {_FLOAT_REMEDY} "
                "If those are the 16 bits of a signed number, write (value ^ 0x8000) - 0x8000."
            )
        if outcome.ending == "short":
            raise InputError(
                f"`read_block` returned {outcome.detail[:40]}. It must fill the whole block, and return "
                "nothing or the block's size in bytes, as a blocking `readinto` does."
            )


def _check_definitions(name: str, channels: list[str] | None, functions: list[str], typecode: str) -> None:
    if not channels:
        raise InputError(f'{name} must define `channels`, a tuple of names such as ("x", "y") or ("level",).')
    check_channels(name, channels)
    if len(functions) != 1:
        raise InputError(
            f"{name} must define either `read(sample)`, which fills an array with one sample, "
            "or `read_block(block)` for a microphone."
        )
    if typecode not in ("", "h", "f") or (typecode == "f" and functions == ["read_block"]):
        raise InputError(f'The typecode in {name} must be "h" for int16 or, with `read`, "f" for floats.')
