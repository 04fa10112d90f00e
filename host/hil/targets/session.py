"""Keeps the agent running on a device through resets and disconnections."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeVar

import msgspec

from hil.errors import DeviceError
from hil.link.channel import Channel
from hil.link.repl import RawRepl, RemoteError
from hil.link.symptoms import LinkLost, received
from hil.targets.base import PanicError
from hil.targets.bootstrap import start_agent
from hil.targets.firmware import Firmware
from hil.targets.info import Event

T = TypeVar("T")

_MAX_LOSSES = 5
"""Restarts in a row, with no work done between them, after which there is no point in another."""


class Session(ABC):
    """Subclasses say how to get a fresh interpreter."""

    def __init__(self, name: str, patience: float, freq_mhz: int | None = None) -> None:
        self.name = name
        self.patience = patience
        self.events: list[Event] = []
        self.channel: Channel | None = None
        """None when the agent has to be started before the next request."""
        self.vector: int | None = None
        """The first of the inputs that are under way, for events."""
        self.losses = 0
        """Times that the link was lost since `advance`."""
        self.interrupted = False
        """Whether the user's Ctrl-C, and no fault of the device, ended an operation."""
        self.firmware: Firmware
        """As of the agent's latest start."""
        self._freq_mhz = freq_mhz
        self._past_retries = 0
        self._closed = False

    @abstractmethod
    def _fresh_repl(self) -> RawRepl:
        """The raw REPL of an interpreter that holds no machine code."""

    @abstractmethod
    def _crash_behind_disconnect(self) -> LinkLost | None:
        """The panic that made the port vanish, if it was one."""

    @abstractmethod
    def _release(self) -> None:
        """Leave the device as it was found, and close the wire."""

    @property
    def retries(self) -> int:
        return self._past_retries + (self.channel.retries if self.channel else 0)

    def connect(self) -> None:
        try:
            self.run(lambda channel: None)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self.restart()
            self._release()

    def restart(self) -> None:
        """Have the next request start from a fresh interpreter."""
        self._past_retries = self.retries
        self.channel = None

    def advance(self) -> None:
        """Note that work was done which no reset will undo."""
        self.losses = 0

    def run(self, operation: Callable[[Channel], T]) -> T:
        """Carry out an operation, from its start again whenever the link is lost."""
        result = self.attempt(operation)
        self.advance()
        return result

    def attempt(self, operation: Callable[[Channel], T]) -> T:
        """As `run`, for one step of a job that calls `advance` itself."""
        if self._closed:
            raise DeviceError(f"The connection to the {self.name} is closed. Connect again.")
        while True:
            try:
                return operation(self.channel or self._start())
            except LinkLost as lost:
                text = self.channel.text if self.channel else lost.dump.encode()
                self.restart()
                self._recover(lost, text)
            except RemoteError:
                raise
            except BaseException as error:
                self.interrupted = isinstance(error, KeyboardInterrupt)
                self.restart()
                raise

    def _start(self) -> Channel:
        repl = start_agent(self._fresh_repl)
        self.channel = channel = Channel(repl.wire, self.patience)
        if self._freq_mhz:
            try:
                channel.call("clock", self._freq_mhz * 1_000_000)
            except RemoteError as error:
                raise DeviceError(
                    f"The {self.name} can't run at {self._freq_mhz} MHz ({error.summary}). Leave out --freq."
                ) from error
        self.firmware = msgspec.convert(channel.call("describe"), Firmware)
        self.firmware.check()
        return channel

    def _recover(self, lost: LinkLost, text: bytes) -> None:
        """Record what happened, and raise unless it is worth another try."""
        vector = None if self.vector is None else self.vector + (lost.step or 0)
        where = "" if vector is None else f" on vector {vector}"
        self.losses += 1
        if lost.kind == "silence":
            self.advance()
            raise DeviceError(
                f"The {self.name} stopped answering{where}: {lost.cause}. "
                "Check the cable and reset the board, "
                f"or raise --timeout if it is only slow.\n{received(text)}"
            )
        if lost.kind == "stopped":
            self._past_retries += 1
        else:
            self.events.append(Event(kind=lost.kind, cause=lost.cause, vector=vector, dump=lost.dump))
        if lost.kind == "disconnect" and (crash := self._crash_behind_disconnect()):
            self.events[-1] = Event(kind="panic", cause=crash.cause, vector=vector, dump=crash.dump)
            lost = crash
        if lost.kind == "panic":
            self.advance()
            raise PanicError(
                f"The {self.name} crashed with a panic{where}: {lost.cause}. If boot.py or main.py starts a "
                "watchdog or a thread, run without it; otherwise report this with the dump."
            )
        if self.losses >= _MAX_LOSSES:
            self.advance()
            raise DeviceError(
                f"Lost the {self.name} {_MAX_LOSSES} times in a row{where}, last because {lost.cause}. "
                f"Check its power supply and cable, and what boot.py starts.\n{received(text)}"
            )
        if lost.kind != "stopped":
            logging.getLogger("hil").info("Lost the %s%s: %s. Resuming.", self.name, where, lost.cause)
