"""The simulator: the unix MicroPython on a pty, driven as a board is."""

import contextlib
import os
import select
import signal
import subprocess
import tempfile
from pathlib import Path

from hil.errors import DeviceError
from hil.files import PathLike
from hil.link.repl import RawRepl
from hil.link.symptoms import LinkLost, received
from hil.link.wire import POLL_SECONDS
from hil.targets.info import TargetInfo
from hil.targets.interpreter import find_micropython
from hil.targets.remote import RemoteTarget
from hil.targets.session import Session

_PATIENCE = 30.0
"""Longer than a board's, because the PC may be busy."""
_HEAP = "64M"


class _Interpreter:
    """A MicroPython process as a wire."""

    def __init__(self, program: Path, folder: str) -> None:
        import tty  # Windows lacks it.

        self._master, slave = os.openpty()
        try:
            tty.setraw(slave)
            os.set_blocking(self._master, False)
            self.process = subprocess.Popen(
                [program, "-X", f"heapsize={_HEAP}"],
                stdin=slave,
                stdout=slave,
                stderr=slave,
                cwd=folder,
                env={**os.environ, "HOME": folder, "MICROPYPATH": ".frozen"},
                start_new_session=True,
            )
        except OSError as error:
            os.close(self._master)
            raise DeviceError(
                f"Can't start {program}: {error.strerror}. Name another with --micropython."
            ) from error
        finally:
            os.close(slave)

    def read(self) -> bytes:
        if not select.select([self._master], [], [], POLL_SECONDS)[0]:
            return b""
        with contextlib.suppress(OSError):
            if data := os.read(self._master, 4096):
                return data
        raise LinkLost("disconnect", "MicroPython exited")

    def write(self, data: bytes) -> None:
        # Like a full input ring, a process that does not read loses input. The next read notices an exit.
        with contextlib.suppress(OSError):
            os.write(self._master, data)

    def close(self) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self._master)


class _SimSession(Session):
    def __init__(self, program: Path, patience: float) -> None:
        super().__init__("simulator", patience)
        self._program = program
        self._folder = tempfile.TemporaryDirectory(prefix="hil-sim-")
        self._interpreter: _Interpreter | None = None

    def _stop(self) -> None:
        interpreter, self._interpreter = self._interpreter, None
        if interpreter:
            interpreter.close()

    def _fresh_repl(self) -> RawRepl:
        # A soft reset ends the unix port, so a new process stands for one.
        self._stop()
        self._interpreter = _Interpreter(self._program, self._folder.name)
        repl = RawRepl(self._interpreter, self.patience)
        try:
            repl.enter(self.patience)
        except LinkLost as lost:
            raise DeviceError(
                f"{self._program} offers no raw REPL: {lost.cause}. Name a standard build of the unix port "
                f"with --micropython, or use --emu.\n{received(repl.heard)}"
            ) from lost
        return repl

    def _crash_behind_disconnect(self) -> LinkLost | None:
        status = 0
        if self._interpreter:
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = self._interpreter.process.wait(self.patience)
        if status < 0:
            return LinkLost("panic", signal.strsignal(-status) or f"signal {-status}")
        return LinkLost("panic", f"exit status {status}") if status else None

    def _release(self) -> None:
        self._stop()
        self._folder.cleanup()


class Sim(RemoteTarget):
    """With `native=False` it behaves as on a PC whose MicroPython has no native emitter."""

    def __init__(
        self, micropython: PathLike | None = None, timeout: float | None = None, *, native: bool = True
    ) -> None:
        session = _SimSession(find_micropython(micropython), timeout or _PATIENCE)
        session.connect()
        firmware = session.firmware
        info = TargetInfo(
            kind="sim",
            arch=firmware.arch if native else None,
            firmware=firmware.release,
            free_heap_bytes=firmware.heap,
        )
        super().__init__(session, info)
