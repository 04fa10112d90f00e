"""Tells the reports that hil wrote, in any release, from a user's files of the same names."""

import re
from pathlib import Path

from hil.errors import InputError
from hil.files import PathLike
from hil.formats.report_file import KEPT_BASELINE, REPORT_FILE

_REPORT = r'\A\s*\{\s*"format": ?\d+,\s*"passed": ?(true|false),'
_MARKS = {
    REPORT_FILE: _REPORT,
    KEPT_BASELINE: _REPORT,
    "junit.xml": r'\A<\?xml[^>]*>\s*<testsuites [^>]*name="hil"',
    "summary.md": r"\A## [\N{WHITE HEAVY CHECK MARK}\N{CROSS MARK}] (Passed|Failed)[^:\n]*: .* with \w+ on ",
    "benchmark.json": r'\A\[\s*(\]\s*\Z|\{\s*"name": ".* \w+: (latency, |predict, |ESP32-S3 cycles))',
    "report.html": r"\"data:,\">\s*<title>(Passed|Failed)[^:<]*: .* with \w+ on ",
}
_HEAD_BYTES = 4096


def check_folder(folder: PathLike) -> None:
    """Refuse a folder in which writing the reports would replace anything else."""
    for name, mark in _MARKS.items():
        path = Path(folder, name)
        try:
            if not path.exists():
                continue
            with path.open(encoding="utf-8", errors="replace") as file:
                ours = re.search(mark, file.read(_HEAD_BYTES))
        except OSError as error:
            raise InputError(f"Can't write {path}: {error.strerror}. Choose another place.") from error
        if not ours:
            raise InputError(f"{path} exists, and hil did not write it. Choose another folder with --out.")
