"""The real unix MicroPython with a board's behaviour around it."""

import array
import ast
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from hil.targets.interpreter import find_micropython
from support.standin.device import Device

RING_BYTES = 259
"""A 260-byte ring keeps one byte free."""
POWER_ON, CRASHED, SOFT_RESET = 1, 2, 5
BOOT_BANNER = b"ESP-ROM:esp32s3-20210327\r\nBuild:Mar 27 2021\r\nrst:%b,boot:0x8 (SPI_FAST_FLASH_BOOT)\r\n"
PANIC = (
    b"\r\nA fatal error occurred. The crash dump printed below may be used to help\r\n"
    b"Guru Meditation Error: Core  1 panic'ed (StoreProhibited). Exception was unhandled.\r\n\r\n"
    b"Core  1 register dump:\r\nPC      : 0x40381f2c  PS      : 0x00060030  EXCVADDR: 0x00000008\r\n\r\n"
    b"Backtrace: 0x40381f29:0x3fcebd40 0x4200ab12:0x3fcebd80\r\n\r\nRebooting...\r\n"
)
_SHIM = Path(__file__).with_name("firmware.py")
_FIRMWARE = {
    "disk": 512 * 1024,
    "code_ram": 200 * 1024,
    "psram": 0,
    "read_only": False,
    "name": "micropython",
    "version": (1, 29, 0),
    "native": True,
    "clocks_mhz": (20, 40, 80, 160, 240),
    "erase_seconds": 0,
    "inference_seconds": 0,
    "panic_at_window": None,
    "own_time": False,
}
_LIST_FILES = """
import os
def walk(folder):
    for name, kind, *_ in os.ilistdir(folder or "/"):
        if kind == 0x4000:
            walk(folder + name + "/")
        else:
            print(repr((folder + name, open(folder + name, "rb").read())))
walk("")
"""


class StandIn(Device):
    """A board with littlefs on a small flash, holding `files`. Other keywords: see `Device` and `_FIRMWARE`.

    With `native_usb`, the port vanishes at each hard reset and neither boot nor panic text is shown.
    `tick_seconds` makes input wait for the next tick, since a UART does not wake the interpreter.
    With `own_time`, its clock ignores the PC's load, and counts what a write to a full UART would wait.
    """

    def __init__(
        self, *, files=None, heap=512 * 1024, boot_seconds=0, native_usb=False, tick_seconds=0, **options
    ):
        if sys.platform != "linux":
            pytest.skip("the stand-in reads /proc")
        self.settings = {key: options.pop(key, default) for key, default in _FIRMWARE.items()}
        super().__init__(**options)
        self.settings |= {"flash": str(self.folder / "flash"), "clock": str(self.folder / "clock")}
        self.boot_seconds = boot_seconds
        self.overflowed = 0
        """Bytes that the input ring has dropped."""
        self.soft_resets = self.hard_resets = 0
        self.printed = b""
        """The latest of what MicroPython has sent."""
        self._program = find_micropython()
        self._heap = heap
        self._native_usb = native_usb
        self._tick_seconds = tick_seconds
        self._next_tick = 0
        self._process = None
        self._boot_at = None
        self._arrived = bytearray()
        self._interrupt_since = None
        (self.folder / "flash").write_bytes(b"\xff" * self.settings["disk"])
        self._set_clock()
        self._write_files(files or {})
        self._start(POWER_ON, raw=False)

    def run(self, source):
        """What `source` prints in another interpreter on the same flash. Use it while the board is idle."""
        settings = json.dumps(self.settings | {"snippet": True, "read_only": False, "erase_seconds": 0})
        command = [self._program, "-X", "heapsize=16M", _SHIM]
        done = subprocess.run(
            command, env={"STANDIN": settings}, input=source, capture_output=True, text=True, timeout=60
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def files(self):
        return dict(map(ast.literal_eval, self.run(_LIST_FILES).splitlines()))

    def _write_files(self, files):
        folders = {str(folder) for name in files for folder in Path(name).parents[:-1]}
        lines = ["import os", *(f"os.mkdir({folder!r})" for folder in sorted(folders))]
        lines += [f"with open({name!r}, 'wb') as file: file.write({data!r})" for name, data in files.items()]
        self.run("\n".join(lines))

    @property
    def clock_mhz(self):
        return int((self.folder / "clock").read_text()) // 1_000_000

    @property
    def halted(self):
        return self._process is None

    @property
    def stalled(self):
        return self._status("State") == "T"

    def _set_clock(self):
        (self.folder / "clock").write_text("160000000")

    # Faults. Hand them to `when`, `after_bytes` or `after_seconds`.

    def reset(self, last_words=b"", cause=POWER_ON):
        self._shut_down()
        self._set_clock()
        self.hard_resets += 1
        if self._native_usb:
            self._vanish(0.5)
        else:
            self.outward.put(
                last_words
                + BOOT_BANNER % (b"0x1 (POWERON)" if cause == POWER_ON else b"0xc (RTC_SW_CPU_RST)")
            )
        self._boot_at = time.monotonic() + self.boot_seconds, cause

    def brownout(self):
        self.reset(b"\r\nBrownout detector was tri")

    def panic(self):
        self.reset(PANIC, CRASHED)

    def unplug(self, seconds=1.0):
        """Cut the cable, and with it the power; with None, for good."""
        self.reset()
        if not self._native_usb:
            self._vanish(seconds)

    def hang(self):
        self._shut_down()

    def stall(self, seconds):
        process = self._process
        process.send_signal(signal.SIGSTOP)
        self.after_seconds(seconds, lambda: process.send_signal(signal.SIGCONT))

    def _vanish(self, seconds):
        self._port.unplug()
        self.inward.queue.clear()
        if seconds is not None:
            self.after_seconds(seconds, self._port.plug)

    def _start(self, cause, raw):
        import fcntl

        scripts = ["boot.py"] if raw else ["boot.py", "main.py"]
        settings = json.dumps(self.settings | {"reset_cause": cause, "scripts": scripts})
        self._process = subprocess.Popen(
            [self._program, "-X", f"heapsize={self._heap}", "-i", _SHIM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            env={"HOME": str(self.folder), "STANDIN": settings},
            start_new_session=True,
        )
        # A small pipe holds back a program that prints faster than the line carries.
        fcntl.fcntl(self._process.stdout, fcntl.F_SETPIPE_SZ, 4096)
        assert self._process.stdout.read(1) == b"\0", self._process.communicate(timeout=10)
        os.set_blocking(self._process.stdout.fileno(), False)
        self._to_raw = raw
        self._held = self._typed_ahead = b""

    def _shut_down(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process.stdin.close()
            self._process.stdout.close()
        self._process = self._boot_at = self._interrupt_since = None
        self._arrived.clear()

    def _waitables(self):
        return [self._process.stdout] if self._process and len(self.outward.queue) < 128 else []

    def _busy(self):
        return bool(self._arrived) or self._interrupt_since is not None

    def _step(self, received):
        now = time.monotonic()
        if self._boot_at and now >= self._boot_at[0]:
            self._start(self._boot_at[1], raw=False)
            self._boot_at = None
        if not self._process:
            return
        self._arrived += received
        if now >= self._next_tick:
            self._next_tick = now + self._tick_seconds
            self._deliver()
        if self._waitables():
            output = self._process.stdout.read(256)
            if output:
                self._print(output)
            elif output is not None:
                self._ended()

    def _print(self, output):
        if self._to_raw:
            # A board comes back from a soft reset in the raw REPL. This port has to be taken there.
            before, greeting, self._held = _split_at_greeting(self._held + output)
            output = before
            if greeting.endswith(b">>> "):
                self._to_raw = False
                self._write(b"\x01" + self._typed_ahead)
        # Harsher than a board, which leaves binary output alone.
        output = re.sub(rb"(?<!\r)\n", b"\r\n", output)
        self.printed = self.printed[-16384:] + output
        self.outward.put(output)

    def _ended(self):
        status = self._process.wait()
        if status < 0:
            self.panic()
            return
        self._shut_down()
        self.soft_resets += 1
        self.outward.put(b"MPY: soft reboot\r\n")
        self._start(SOFT_RESET, raw=self.printed.endswith(b"OK\r\n"))

    def _deliver(self):
        while self._interrupt() and self._arrived:
            text, control_c, rest = self._arrived.partition(b"\x03")
            self._write(text)
            self._arrived = rest
            if control_c and self._interruptible():
                self._interrupt_since = time.monotonic()
            else:
                self._write(control_c)

    def _write(self, data):
        import fcntl
        import termios

        if self._to_raw:
            self._typed_ahead += data
            return
        unread = array.array("i", [0])
        fcntl.ioctl(self._process.stdin, termios.FIONREAD, unread)
        room = max(RING_BYTES - unread[0], 0)
        self.overflowed += len(data[room:])
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(data[:room])

    def _status(self, field):
        return re.search(rf"{field}:\s+(\w+)", Path(f"/proc/{self._process.pid}/status").read_text())[1]

    def _interruptible(self):
        """MicroPython handles SIGINT exactly when a board would take Ctrl-C out of the stream."""
        return int(self._status("SigCgt"), 16) >> (signal.SIGINT - 1) & 1

    def _interrupt(self):
        """Deliver a pending Ctrl-C, and say whether none is left."""
        if self._interrupt_since is None:
            return True
        # This port raises from within its signal handler, which is safe only while it waits or spins.
        if self._status("State") == "R" and time.monotonic() < self._interrupt_since + 0.5:
            return False
        self._interrupt_since = None
        pid = self._process.pid
        os.kill(pid, signal.SIGSTOP)
        os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if self._interruptible():
            os.kill(pid, signal.SIGINT)
        os.kill(pid, signal.SIGCONT)
        return True


def _split_at_greeting(output):
    """What boot.py printed, the friendly REPL's greeting so far, and what to keep for the next read."""
    before, start, rest = output.partition(b"MicroPython ")
    greeting = start + rest
    return before, greeting, b"" if greeting.endswith(b">>> ") else greeting
