"""Keeps a baseline safe from the run that writes its reports over it."""

import logging
from contextlib import suppress
from pathlib import Path

from hil.errors import InputError
from hil.files import PathLike, write_file
from hil.formats.report import Report
from hil.formats.report_file import KEPT_BASELINE, REPORT_FILE, read_report, report_path


def keep_baseline(baseline: Report | PathLike | None, out: PathLike | None) -> Path | None:
    """Copy a baseline that `out` is about to replace, unless it is itself what a failed run left."""
    if out is None or baseline is None or isinstance(baseline, Report):
        return None
    path, kept = report_path(baseline), Path(out, KEPT_BASELINE)
    try:
        if not path.samefile(Path(out, REPORT_FILE)):
            return None
    except OSError:
        return None
    with suppress(InputError):
        if not read_report(path).passed and kept.exists():
            return kept
    try:
        write_file(kept, path.read_bytes())
    except OSError as error:
        raise InputError(f"Can't read the baseline {path}: {error.strerror}.") from error
    return kept


def check_passed(kept: Path) -> None:
    if not read_report(kept.with_name(REPORT_FILE)).passed:
        raise InputError(
            f"The baseline {kept.with_name(REPORT_FILE)} is the report of the last run, which failed, so "
            f"running again would pass the same fault. Give the earlier one, {kept}, "
            "or leave out --baseline once to start anew."
        )


def release(kept: Path, report: Report) -> None:
    if report.passed:
        kept.unlink(missing_ok=True)
    else:
        logging.getLogger("hil").info("This run's report replaced the baseline, which is kept as %s", kept)
