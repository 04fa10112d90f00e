"""All of `hil run`. However it ends, `out` is left with this run's reports."""

import logging
import time
from collections.abc import Callable, Mapping
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hil.api import kept_baseline
from hil.api.prepare import prepare
from hil.api.replay import prepare_replay
from hil.choices import ENGINES
from hil.data.dataset import Windows
from hil.data.options import DEFAULT_OPTIONS, DataOptions
from hil.engines.catalogue import check_engine
from hil.errors import HilError, InputError
from hil.files import PathLike
from hil.formats.own_files import check_folder
from hil.formats.report import Report, unstarted
from hil.formats.report_file import REPORT_FILE
from hil.gate.gating import Gate
from hil.graph.model import Model
from hil.link.consent import Ask
from hil.printable import printable
from hil.progress import Progress, silent
from hil.targets.connect import connect, expected_target
from hil.verify.verification import Run

log = logging.getLogger("hil")


def run_job(
    model: Model | PathLike | None = None,
    *,
    out: PathLike | None = None,
    vectors: Windows | np.ndarray | PathLike | None = None,
    replay: np.ndarray | PathLike | None = None,
    events: Mapping[str, Any] | None = None,
    options: DataOptions = DEFAULT_OPTIONS,
    engine: str = "viper",
    count: int | None = None,
    seed: int = 0,
    sim: bool = False,
    emu: bool = False,
    port: str | None = None,
    micropython: PathLike | None = None,
    timeout: float | None = None,
    freq_mhz: int | None = None,
    ask: Ask | None = None,
    progress: Progress = silent,
    **limits: Any,
) -> Report:
    """Connect as `connect` does, verify, apply `Gate(**limits)`, and write the reports into `out`.

    With `replay`, that recording goes through the module's `Stream` at `options.hop`, and `events` are the
    arguments of its `Events`. A `HilError` that ends the run has the report so far as its `report`.
    """
    start, expected = time.monotonic(), expected_target(sim or micropython is not None, emu, port)
    name = "model" if isinstance(model, Model) else Path(model or "demo").stem
    report = unstarted(printable(name), engine, expected, seed, freq_mhz)
    if out is not None:
        check_folder(out)
    kept = kept_baseline.keep_baseline(limits.get("baseline"), out)
    try:
        if kept:
            kept_baseline.check_passed(kept)
        gate = Gate(**limits)
        # A job that is killed must not leave the last run's verdict standing.
        _write(_failed(report, "The run was stopped before it finished."), out, step_summary=False)
        if not expected.measures:
            check_engine(engine, expected)
        if replay is not None and vectors is not None:
            raise InputError("A run takes --vectors or --replay, not both. Run once with each.")
        if replay is None and events:
            raise InputError(f"--{next(iter(events))} is for a replay's events. Give --replay RECORDING.")
        prepared: Callable[..., Run] = (
            partial(prepare, vectors=vectors)
            if replay is None
            else partial(prepare_replay, recording=replay, events=events)
        )
        run = prepared(
            model,
            options=options,
            engine=engine,
            count=count,
            seed=seed,
            save_to=out or ".",
            gate=gate,
            expected=expected,
            freq_mhz=freq_mhz,
            progress=progress,
        )
        report = run.report
        # The simulator has no clock to set: there `freq_mhz` only turns modelled cycles into time.
        clock = freq_mhz if expected.measures or expected.models_time else None
        where = partial(connect, sim=sim, emu=emu, port=port, micropython=micropython)
        run.on_new(partial(where, timeout=timeout, freq_mhz=clock, ask=ask))
    except HilError as error:
        error.report = report if report.error else _failed(report, str(error))
        _finish(error.report, start, out, kept, progress)
        raise
    _finish(report, start, out, kept, progress)
    return report


def void_reports(out: PathLike, message: str) -> None:
    """Replace any reports in `out` with those of a run that could not start. They may be its baseline."""
    if Path(out, REPORT_FILE).exists():
        check_folder(out)
        kept_baseline.keep_baseline(out, out)
        report = unstarted("model", ENGINES[0], expected_target(False, False, None), seed=0)
        _write(_failed(report, message), out, step_summary=True)


def _failed(report: Report, message: str) -> Report:
    failed = copy(report)
    failed.checks = []
    failed.add_error(printable(message))
    return failed


def _finish(
    report: Report, start: float, out: PathLike | None, kept: Path | None, progress: Progress
) -> None:
    report.seconds = round(time.monotonic() - start, 3)
    if change := report.baseline:
        for note in (*change.conflicts, *change.notes):
            log.info("Against the baseline: %s", note)
    if out is not None:
        progress("Writing reports", 0, 1)
        _write(report, out, step_summary=True)
        log.info("Wrote %s and the other reports beside it.", Path(out, "report.html"))
    if kept:
        kept_baseline.release(kept, report)


def _write(report: Report, out: PathLike | None, step_summary: bool) -> None:
    if out is not None:
        # The plots' library is slow to import.
        from hil.render.folder import write_reports

        write_reports(report, out, step_summary=step_summary)
