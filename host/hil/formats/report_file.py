"""The one reader of stored reports, of every format that hil has written."""

import json
from pathlib import Path

import msgspec

from hil.errors import InputError
from hil.files import PathLike, read_within
from hil.formats.report import FORMAT, Report

REPORT_FILE = "report.json"
KEPT_BASELINE = "report.previous.json"
MAX_BYTES = 256_000_000
_MOST_DIGITS = 100
_REMEDY = "A report is the report.json that hil run --out DIR writes."


def report_path(path: PathLike) -> Path:
    """A folder stands for the report in it."""
    return Path(path, REPORT_FILE) if Path(path).is_dir() else Path(path)


def _whole_number(digits: str) -> int:
    if len(digits) > _MOST_DIGITS:
        raise ValueError(f"a number has {len(digits):,} digits")
    return int(digits)


def read_report(path: PathLike) -> Report:
    """Open a `report.json`, or the one in a folder."""
    try:
        path = report_path(path)
        content = read_within(path, MAX_BYTES)
    except OSError as error:
        raise InputError(f"Can't read the report {path}: {error.strerror}. {_REMEDY}") from error
    if content is None:
        raise InputError(f"{path} is over {MAX_BYTES // 1_000_000} MB, too large for a report. {_REMEDY}")
    try:
        fields = json.loads(content, parse_int=_whole_number)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is not JSON: {error}. {_REMEDY}") from error

    stored_format = fields.get("format") if isinstance(fields, dict) else None
    if not isinstance(stored_format, int) or stored_format < 1:
        raise InputError(f"{path} is not a report of hil: it has no format number. {_REMEDY}")
    if stored_format > FORMAT:
        raise InputError(
            f"{path} has report format {stored_format}, and this hil reads up to {FORMAT}. Upgrade hil."
        )
    try:
        # Encoding first refuses what `json` lets through: NaN, and text that is not Unicode.
        return msgspec.json.decode(msgspec.json.encode(fields), type=Report)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The report {path} is damaged: {error}. Restore it, or write it again.") from error
