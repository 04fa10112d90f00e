"""The oldest MicroPython that hil supports, as a board: `with OldestBoard() as board`, then `board.port`.

It is the real 32-bit interpreter, built for WebAssembly. It has no native emitter, its floats are doubles,
and it collects garbage only between the REPL's commands.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.standin.device import Device

VERSION = "1.23.0"
_HERE = Path(__file__).parent


def require_oldest():
    if os.name != "posix":
        pytest.skip("the stand-in for MicroPython 1.23 waits on pipes, which Windows can't")
    if not (shutil.which("node") and (_HERE / "node_modules").exists()):
        pytest.skip("needs node, and `npm install --no-package-lock` in tests/support/oldest")


class OldestBoard(Device):
    def __init__(self):
        require_oldest()
        super().__init__(baud=None)
        self._process = subprocess.Popen(
            ["node", _HERE / "board.mjs"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            cwd=self.folder,
        )
        os.set_blocking(self._process.stdout.fileno(), False)

    def ran(self):
        """The names that code on the board has passed to the built-in `_ran`."""
        return set((self.folder / "ran").read_text().split())

    def _waitables(self):
        return [self._process.stdout]

    def _step(self, received):
        assert self._process.poll() is None, "node has exited"
        self._process.stdin.write(received)
        self.outward.put(self._process.stdout.read(4096) or b"")

    def _shut_down(self):
        with self._process:
            self._process.kill()
