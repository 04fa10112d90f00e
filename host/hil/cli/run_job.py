"""The steps of `hil run`. However they end, `--out` is left with this run's reports."""

import argparse
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path

from hil.cli import flags, gate_flags
from hil.cli.data_flags import data_options
from hil.errors import HilError, InputError
from hil.files import write_file
from hil.harness.gate import Gate
from hil.harness.prepare import prepare
from hil.harness.refusal import check_engine
from hil.harness.results import Report, unstarted
from hil.harness.stored import REPORT_FILE, read_report, report_path
from hil.progress import Progress
from hil.report.console import print_json, working
from hil.report.terminal import show_run
from hil.report.text import printable
from hil.targets.base import Target, TargetInfo

log = logging.getLogger("hil")

KEPT_BASELINE = "report.previous.json"
_STOPPED = "The run was stopped before it finished."


class Job:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        sim = args.sim or args.micropython is not None
        self.expected = TargetInfo(kind="sim" if sim else "emu" if args.emu else "board", port=args.port)
        self.report = self._unstarted()

    def main(self) -> int:
        failure, start = None, time.monotonic()
        with working() as progress:
            kept = self._keep_baseline()
            try:
                self._run(progress)
            except HilError as error:
                failure = error
                if self.report.error is None:
                    self.report.add_error(printable(str(error)))
            self.report.freq_mhz, self.report.seconds = self.args.freq, round(time.monotonic() - start, 3)
            if self.args.out:
                progress("Writing reports", 0, 1)
                self._write(self.report, step_summary=True)
                log.info("Wrote %s and the other reports beside it.", Path(self.args.out, "report.html"))
            if kept and self.report.passed:
                kept.unlink(missing_ok=True)
            elif kept:
                log.info("This run's report replaced the baseline, which is kept as %s", kept)
        self._show(failure)
        if failure:
            raise failure
        return 0 if self.report.passed else 1

    def _run(self, progress: Progress) -> None:
        args, gate = self.args, self._gate()
        if args.out:
            # A job that is killed must not leave the last run's verdict standing.
            stopped = self._unstarted()
            stopped.add_error(_STOPPED)
            self._write(stopped, step_summary=False)
        if self.expected.kind == "sim":
            check_engine(args.engine, self.expected)
        run = prepare(
            args.model,
            vectors=args.vectors,
            options=data_options(args),
            engine=args.engine,
            count=args.count,
            seed=args.seed,
            save_to=args.out or ".",
            progress=progress,
        )
        # A file's name need not be valid Unicode, and JSON has to be.
        run.report.model.name = self.report.model.name
        run.report.vectors.source = printable(run.report.vectors.source)
        self.report = run.report
        self.report.target, self.report.freq_mhz = self.expected, args.freq
        gate.require_metric(self.report, labelled=run.windows.y is not None)
        gate.apply(run.on_new(self.expected, lambda: self._connect(gate)))
        if change := self.report.baseline:
            for note in (*change.conflicts, *change.notes):
                log.info("Against the baseline: %s", note)

    def _gate(self) -> Gate:
        gate = gate_flags.gate(self.args)
        if gate.baseline and not gate.baseline.passed and self._replaces_baseline():
            raise InputError(
                f"The baseline {self.args.baseline} is the report of the last run, which failed, so "
                "running again would pass the same fault. Give the earlier one, "
                f"{Path(self.args.out, KEPT_BASELINE)}, or leave out --baseline once to start anew."
            )
        return gate

    @contextmanager
    def _connect(self, gate: Gate) -> Iterator[Target]:
        args = copy(self.args)
        if self.expected.kind != "board":
            # There is no clock to set: --freq only turns modelled cycles into time.
            args.freq = None
        with flags.connect_target(args) as target:
            self.report.target = target.info
            gate.require_setup(self.args.engine, target.info)
            yield target

    def _replaces_baseline(self) -> bool:
        args = self.args
        try:
            return bool(
                args.out
                and args.baseline
                and report_path(args.baseline).samefile(Path(args.out, REPORT_FILE))
            )
        except OSError:
            return False

    def _keep_baseline(self) -> Path | None:
        """Copy a baseline that `--out` is about to replace, unless it is itself what a failed run left."""
        if not self._replaces_baseline():
            return None
        baseline, kept = report_path(self.args.baseline), Path(self.args.out, KEPT_BASELINE)
        with suppress(InputError):
            if not read_report(baseline).passed and kept.exists():
                return kept
        try:
            write_file(kept, baseline.read_bytes())
        except OSError as error:
            raise InputError(f"Can't read the baseline {baseline}: {error.strerror}.") from error
        return kept

    def _unstarted(self) -> Report:
        args = self.args
        return unstarted(printable(Path(args.model or "demo").stem), args.engine, self.expected, args.seed)

    def _write(self, report: Report, step_summary: bool) -> None:
        from hil.report.folder import write_reports

        write_reports(report, self.args.out, step_summary=step_summary)

    def _show(self, failure: HilError | None) -> None:
        report = self.report
        if self.args.json:
            if not isinstance(failure, InputError):
                print_json(report)
        elif not failure or report.vectors.count or report.events:
            show_run(report)
