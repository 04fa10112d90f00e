"""The folder of report files that `--out` names."""

import os
from pathlib import Path

from hil.errors import InputError
from hil.files import PathLike, write_files
from hil.formats.own_files import check_folder
from hil.formats.report import Report
from hil.formats.report_file import REPORT_FILE
from hil.render.benchmark import benchmark_entries
from hil.render.console import to_json
from hil.render.html import render_html
from hil.render.junit import render_junit
from hil.render.markdown import render_markdown


def write_reports(report: Report, folder: PathLike, *, step_summary: bool = True) -> None:
    """Write `report.json`, `junit.xml`, `summary.md`, `benchmark.json` and `report.html` into `folder`.

    With `step_summary`, the summary is also appended to the file that `$GITHUB_STEP_SUMMARY` names, if any.
    """
    check_folder(folder)
    summary = render_markdown(report).encode()
    contents = {
        REPORT_FILE: to_json(report),
        "junit.xml": render_junit(report),
        "summary.md": summary,
        "benchmark.json": to_json(benchmark_entries(report)),
        "report.html": render_html(report).encode(),
    }
    write_files({Path(folder, name): content for name, content in contents.items()})
    if step_summary and (path := os.environ.get("GITHUB_STEP_SUMMARY")):
        try:
            with Path(path).open("ab") as file:
                file.write(b"\n" + summary)
        except OSError as error:
            raise InputError(
                f"Can't append to {path}: {error.strerror}. Correct or unset GITHUB_STEP_SUMMARY."
            ) from error
