"""Runs mpy-cross, and finds the MicroPython source that ships with the package."""

import subprocess
import tempfile
from importlib.resources import files
from pathlib import Path

import mpy_cross

from hil.errors import HilError

_TIMEOUT_SECONDS = 120


class CompileError(HilError):
    """mpy-cross refused the source, and `said` why."""

    def __init__(self, said: str, arch: str | None) -> None:
        super().__init__(
            f"mpy-cross could not compile the module for {arch or 'bytecode'}: "
            f"{said}. Try a smaller model, and report this."
        )
        self.said = said


def device_source(name: str) -> str:
    """The text of a file in `device/`."""
    return files("hil.device").joinpath(name).read_text(encoding="utf-8")


def compile_source(source: str, arch: str | None, name: str = "hil.py") -> bytes:
    """Compile to an `.mpy`, whose tracebacks show the file as `name`. Viper functions need an `arch`."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "hil.py").write_text(source, encoding="utf-8")
        flags = ["-X", "heapsize=32M", "-s", name, *([f"-march={arch}"] if arch else [])]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with mpy_cross.run(
            *flags, "hil.py", cwd=folder, encoding="utf-8", errors="replace", **pipes
        ) as process:
            try:
                said, _ = process.communicate(timeout=_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                said = f"no result after {_TIMEOUT_SECONDS} s"
        # Some versions report a branch that is out of range, exit with 0 and write a broken file.
        if said or process.returncode:
            raise CompileError(said.strip() or f"exit status {process.returncode}", arch)
        return Path(folder, "hil.mpy").read_bytes()
