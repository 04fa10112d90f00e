"""Limits that decide whether a run passes."""

import math

from hil.errors import InputError
from hil.files import PathLike
from hil.formats.report import Change, Check, Report
from hil.gate.change import compare, conflicts, finished, most_slowed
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
        compare_anyway: bool = False,
    ) -> None:
        for name, limit, highest in (
            ("max_regression", max_regression, math.inf),
            ("max_latency_us", max_latency_us, math.inf),
            ("min_accuracy", min_accuracy, 1),
            ("max_rmse", max_rmse, math.inf),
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
        self.compare_anyway = compare_anyway

    def require_metric(self, report: Report, labelled: bool) -> None:
        """Raise unless a run of this model, on vectors with or without labels, yields what is limited."""
        model = report.model
        for flag, limit, fits, otherwise in (
            ("--min-accuracy", self.min_accuracy, bool(model.labels), "a regression. Use --max-rmse"),
            ("--max-rmse", self.max_rmse, not model.labels, "a classifier. Use --min-accuracy"),
        ):
            if limit is None:
                continue
            if not model.trained:
                raise InputError(f"{flag} needs a trained model, and a config has random weights. Train it.")
            if not fits:
                raise InputError(f"{flag} does not apply: {model.name} is {otherwise}.")
            if not labelled:
                raise InputError(
                    f"{flag} needs labelled vectors, and these ({report.vectors.source}) have no labels. "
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
        if (quality := report.quality) and quality.device is not None:
            limit = self.min_accuracy if quality.metric == "accuracy" else self.max_rmse
            if limit is not None:
                report.add_check(_quality_check(quality.metric, quality.device, quality.count, limit))
        if self.max_latency_us is not None and (found := speed(report)):
            check = budget_check(found, self.max_latency_us)
            if check.passed and (late := _late_vectors(report, self.max_latency_us)):
                check.detail += f" Time depends on the data: {late:,} of this run's vectors took longer."
            report.add_check(check)
        if self.baseline:
            report.baseline = compare(self.baseline, report)
            report.add_check(regression_check(report.baseline, self.max_regression))
        return report


def budget_check(found: Speed, limit_us: float) -> Check:
    """A budget is a promise, so it has to hold the spread too."""
    return Check(
        name="latency within budget",
        passed=found.microseconds + found.spread <= limit_us,
        detail=f"{found}; the limit is {exact_time(limit_us)}.",
    )


def regression_check(change: Change, limit: float) -> Check:
    """A slowdown fails when it is past the limit, and more than the spread of the repeats explains."""
    slowdown, latency = change.slowdown, change.latency
    passed = slowdown <= max(limit, change.noise)
    spell = exact_time if latency.unit == "us" else f"{{:,.0f}} {latency.unit}".format
    verdict = f"{abs(slowdown):.2%} {'slower' if slowdown > 0 else 'faster'}" if slowdown else "Unchanged"
    noise = f", +/- {change.noise:.2%}" if latency.unit == "us" else ""
    sentences = [
        f"{verdict}{noise}: {spell(latency.old or 0)} to {spell(latency.new or 0)}, {change.basis}; "
        f"the limit is {limit * 100:g}%."
    ]
    if passed and slowdown > limit:
        sentences.append("The repeats vary too much to tell this from noise.")
    if not passed and (layer := most_slowed(change)):
        sentences.append(f"{layer.name} grew the most, by {spell(layer.growth)}.")
    return Check(name="latency against the baseline", passed=passed, detail=" ".join(sentences))


def _late_vectors(report: Report, limit_us: float) -> int:
    """How many vectors took longer, where their times are a board's or the cycle model's."""
    if not report.latency_us or not report.target.clock_mhz:
        return 0
    limit_us *= report.clock_mhz / report.target.clock_mhz
    return sum(sample > limit_us for sample in report.latency_us.samples)


def _quality_check(metric: Metric, value: float, count: int, limit: float) -> Check:
    windows = f"on the device over {count:,} windows"
    if metric == "accuracy":
        detail = f"{value:.2%} {windows}; the least allowed is {limit * 100:g}%."
        return Check(name="accuracy", passed=value >= limit, detail=detail)
    return Check(name="RMSE", passed=value <= limit, detail=f"{value:.6g} {windows}; the limit is {limit:g}.")
