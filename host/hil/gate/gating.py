"""Limits that decide whether a run passes."""

import math

from hil.errors import InputError
from hil.files import PathLike
from hil.formats.replay_records import Detection
from hil.formats.report import Check, Quality, Report
from hil.gate.change import compare, conflicts, finished
from hil.gate.regression import regression_checks
from hil.gate.speed import Speed, exact_time, speed
from hil.graph.task import Metric
from hil.targets.info import TargetInfo

DEFAULT_MAX_REGRESSION = 0.05


class Gate:
    """Shares run from 0 to 1. A limit that can't be evaluated raises `InputError`: it never passes.

    `compare_anyway` accepts a baseline from another engine, target, chip, clock or firmware.
    """

    def __init__(
        self,
        *,
        baseline: Report | PathLike | None = None,
        max_regression: float | None = None,
        max_latency_us: float | None = None,
        min_accuracy: float | None = None,
        max_rmse: float | None = None,
        min_recall: float | None = None,
        max_ram: float | None = None,
        compare_anyway: bool = False,
    ) -> None:
        for name, limit, highest in (
            ("max_regression", max_regression, math.inf),
            ("max_latency_us", max_latency_us, math.inf),
            ("min_accuracy", min_accuracy, 1),
            ("max_rmse", max_rmse, math.inf),
            ("min_recall", min_recall, 1),
            ("max_ram", max_ram, math.inf),
        ):
            if limit is not None and not (isinstance(limit, int | float) and 0 <= limit <= highest):
                raise InputError(f"{name} must be a number from 0 to {highest}, not {limit!r}.")
        if baseline is None and max_regression is not None:
            raise InputError("--max-regression needs a report to compare with. Give --baseline REPORT.json.")
        self.baseline = None if baseline is None else finished(baseline, "The baseline")
        if self.baseline and self.baseline.vectors.mismatches:
            raise InputError(
                "The baseline is from a run that gave wrong answers, so its latency means nothing. "
                "Use the report of a run with no mismatches."
            )
        self.max_regression = DEFAULT_MAX_REGRESSION if max_regression is None else max_regression
        self.max_latency_us, self.min_accuracy, self.max_rmse = max_latency_us, min_accuracy, max_rmse
        self.min_recall, self.max_ram, self.compare_anyway = min_recall, max_ram, compare_anyway

    def require_metric(self, report: Report, labelled: bool) -> None:
        """Raise unless a run of this model, on vectors with or without labels, yields what is limited."""
        model = report.model
        for flag, limit, fits, otherwise in (
            ("--min-accuracy", self.min_accuracy, bool(model.labels), "a regression. Use --max-rmse"),
            ("--min-recall", self.min_recall, bool(model.labels), "a regression. Use --max-rmse"),
            ("--max-rmse", self.max_rmse, not model.labels, "a classifier. Use --min-accuracy"),
        ):
            if limit is None:
                continue
            if not model.trained:
                raise InputError(f"{flag} needs a trained model, and a config has random weights. Train it.")
            if not fits:
                raise InputError(f"{flag} does not apply: {model.name} is {otherwise}.")
            if report.replay and not (labelled or (flag == "--min-recall" and _has_fresh_events(report))):
                raise InputError(
                    f"{flag} needs whole windows with one label, and the recording ({report.vectors.source}) "
                    "has none, or was trained on. Replay a new one, with a label column or a folder a label."
                )
            if not (labelled or report.replay):
                raise InputError(
                    f"{flag} needs labelled vectors, and these ({report.vectors.source}) have no labels, "
                    "or were trained on. "
                    "Keep the model's .vectors.npz file beside it, or give --vectors."
                )

    def require_setup(self, engine: str, target: TargetInfo) -> None:
        """Raise unless a run on this setup can be compared with the baseline."""
        if self.baseline and not self.compare_anyway and (found := conflicts(self.baseline, engine, target)):
            raise InputError(
                f"The baseline is from another setup. {' '.join(found)} "
                "Record a baseline on this setup, or give --compare-anyway."
            )

    def apply(self, report: Report) -> Report:
        """Add a check for each limit to a finished run's report, and return that report."""
        finished(report, "The report")
        self.require_metric(report, report.quality is not None)
        self.require_setup(report.engine, report.target)
        before = self.baseline and self.baseline.replay
        if before and report.replay and before.hop != report.replay.hop and not self.compare_anyway:
            raise InputError(
                f"The baseline was replayed at a hop of {before.hop}, and this run at {report.replay.hop}. "
                f"Give --hop {before.hop}, or --compare-anyway."
            )
        if (self.max_latency_us and not report.predict_us) or (
            self.min_recall and not (report.replay or (report.quality and report.quality.recall))
        ):
            raise InputError("This report is from hil 0.1.0, and lacks a figure that is limited. Run again.")
        if (quality := report.quality) and quality.device is not None:
            limit = self.min_accuracy if quality.metric == "accuracy" else self.max_rmse
            if limit is not None:
                report.add_check(_quality_check(quality.metric, quality.device, quality.count, limit))
            if self.min_recall is not None:
                report.add_check(_recall_check(quality, self.min_recall))
        detection = report.replay.detection if report.replay and _has_fresh_events(report) else None
        if self.min_recall is not None and detection:
            if check := _events_check(detection, self.min_recall):
                report.add_check(check)
            elif not report.quality:
                raise InputError("--min-recall needs labelled events, and the recording is all background.")
        if self.max_latency_us is not None and (found := speed(report)):
            report.add_check(budget_check(found, self.max_latency_us))
        if self.max_ram is not None and (needed := report.memory_bytes):
            detail = f"{needed:,} bytes of code and data; the limit is {self.max_ram:,.0f}."
            report.add_check(Check(name="memory within budget", passed=needed <= self.max_ram, detail=detail))
        if self.baseline:
            report.baseline = compare(self.baseline, report)
            checks, report.drift = regression_checks(
                self.baseline, report, report.baseline, self.max_regression
            )
            for check in checks:
                report.add_check(check)
        return report


def budget_check(found: Speed, limit_us: float) -> Check:
    """A budget is a promise, so it has to hold the spread too."""
    return Check(
        name="latency within budget",
        passed=found.microseconds + found.spread <= limit_us,
        detail=f"{found}; the limit is {exact_time(limit_us)}.",
    )


def _recall_check(quality: Quality, limit: float) -> Check:
    worst = min(quality.recall, key=quality.recall.__getitem__)
    detail = (
        f"The lowest is {quality.recall[worst]:.2%}, of {quality.class_counts[worst]:,} windows of "
        f"{worst!r}; the least allowed is {limit * 100:g}%."
    )
    return Check(name="recall", passed=quality.recall[worst] >= limit, detail=detail)


def _has_fresh_events(report: Report) -> bool:
    return bool(report.replay and report.replay.labelled and not report.replay.trained_on)


def _events_check(detection: Detection, limit: float) -> Check | None:
    counts = {name: (each.found, each.found + each.missed) for name, each in detection.classes.items()}
    shares = {name: found / total for name, (found, total) in counts.items() if total}
    if not shares:
        return None
    worst = min(shares, key=shares.__getitem__)
    detail = (
        f"The lowest is {counts[worst][0]:,} of {counts[worst][1]:,} events of {worst!r}; "
        f"the least allowed is {limit * 100:g}%."
    )
    return Check(name="events found", passed=shares[worst] >= limit, detail=detail)


def _quality_check(metric: Metric, value: float, count: int, limit: float) -> Check:
    windows = f"over {count:,} windows"
    if metric == "accuracy":
        detail = f"{value:.2%} {windows}; the least allowed is {limit * 100:g}%."
        return Check(name="accuracy", passed=value >= limit, detail=detail)
    return Check(name="RMSE", passed=value <= limit, detail=f"{value:.6g} {windows}; the limit is {limit:g}.")
