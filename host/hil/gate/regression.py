"""Whether a run is slower, larger or less accurate than its baseline, or than the baselines before that."""

import math
from typing import NamedTuple

from hil.formats.replay_records import Replay
from hil.formats.report import Z_95, Change, Check, Drift, Quality, Report
from hil.gate.change import compare, memory, most_slowed
from hil.gate.speed import exact_time

_BOARDS = "without_psram", "with_wifi", "with_psram", "with_psram_and_wifi"


class _Judgement(NamedTuple):
    loss: float
    limit: float
    noise: float
    detail: str
    carried: bool = True
    """False where the change is another seed's luck, which the next seed undoes."""

    @property
    def tolerance(self) -> float:
        return max(self.limit, self.noise)

    @property
    def passed(self) -> bool:
        return self.loss <= self.tolerance


def regression_checks(
    baseline: Report, report: Report, change: Change, limit: float
) -> tuple[list[Check], Drift]:
    """`change` is `compare(baseline, report)`."""
    judgements = {
        "latency": _latency(change, limit),
        "memory": _memory(baseline, report, limit, retrained=change.retrained),
        "quality": _quality(baseline.quality, report.quality),
        "events": _events(baseline.replay, report.replay),
    }
    checks, drift = [], Drift(max_regression=limit, losses={})
    # A failed report, or a limit that was raised to let one change through, starts a new chain.
    chained = baseline.drift and baseline.passed and baseline.drift.max_regression == limit
    earlier = baseline.drift.losses if baseline.drift and chained else {}
    for name, found in judgements.items():
        if not found:
            continue
        total, passed, detail = earlier.get(name, 0), found.passed, found.detail
        if found.carried and passed:
            # A real gain is banked. One that may be noise is expected back.
            total = max(total + found.loss, -found.noise)
            if total > found.tolerance:
                passed = False
                detail += (
                    " With the losses that earlier baselines let through, that is too much. "
                    "To accept them all, run once without --baseline."
                )
        checks.append(Check(name=f"{name} against the baseline", passed=passed, detail=detail))
        drift.losses[name] = total
    return checks, drift


def comparison_checks(old: Report, new: Report, limit: float) -> list[Check]:
    """For two stored reports. One that failed its own run fails here too."""
    failed = [check.name for check in new.checks if not check.passed]
    own = Check(name="its own checks", passed=not failed, detail=f"It failed: {', '.join(failed)}.")
    return [own] * bool(failed) + regression_checks(old, new, compare(old, new), limit)[0]


def _latency(change: Change, limit: float) -> _Judgement:
    slowdown, latency = change.slowdown, change.latency
    spell = exact_time if latency.unit == "us" else f"{{:,.0f}} {latency.unit}".format
    verdict = f"{abs(slowdown):.2%} {'slower' if slowdown > 0 else 'faster'}" if slowdown else "Unchanged"
    noise = f", +/- {change.noise:.2%}" if latency.unit == "us" else ""
    sentences = [
        f"{verdict}{noise}: {spell(latency.old or 0)} to {spell(latency.new or 0)}, {change.basis}; "
        f"the limit is {limit * 100:g}%."
    ]
    tolerance = max(limit, change.noise)
    if limit < slowdown <= tolerance:
        sentences.append(
            f"It is the same network with other weights or kernels, which can cost {change.noise:.0%}."
            if change.retrained
            else "The repeats vary too much to tell this from noise."
        )
    if slowdown > tolerance and (layer := most_slowed(change)):
        sentences.append(f"{layer.name} grew the most, by {spell(layer.growth)}.")
    return _Judgement(slowdown, limit, change.noise, " ".join(sentences), carried=not change.retrained)


def _memory(old: Report, new: Report, limit: float, *, retrained: bool) -> _Judgement:
    pair = memory(old, new)
    growth = pair.growth / (pair.old or 1)
    detail = f"{growth:+.1%}: {pair.old:,.0f} to {pair.new:,.0f} bytes; the limit is {limit * 100:g}%."
    was, now = old.fits.get(old.engine), new.fits.get(new.engine)
    lost_a_board = was and now and any(getattr(was, board) > getattr(now, board) for board in _BOARDS)
    if retrained and not lost_a_board:
        # Other weights change which code is worth its bytes.
        return _Judgement(0, limit, 0, f"{detail} It is the same network, and fits the same boards.")
    return _Judgement(growth, limit, 0, detail)


def _quality(was: Quality | None, now: Quality | None) -> _Judgement | None:
    if not was:
        return None
    if not now or now.metric != was.metric:
        detail = "The baseline has a score, and this run has none like it. Give it labelled vectors."
        return _Judgement(math.inf, 0, 0, detail)
    if now.metric == "rmse":
        noise = Z_95 * math.hypot(*(_rmse_error(each) for each in (was, now)))
        detail = f"RMSE {was.quantized:.4g} to {now.quantized:.4g}; sampling noise is {noise:.3g}."
        return _Judgement(now.quantized - was.quantized, 0, noise, detail)
    whole = _shares("Accuracy", (was.quantized, was.count), (now.quantized, now.count), Z_95)
    # With many classes, one of them is bound to look worse, so each has to be plainer.
    classes = [
        _shares(
            f"Recall of {name!r}",
            (was.recall[name], was.class_counts[name]),
            (share, now.class_counts[name]),
            1.5 * Z_95,
        )
        for name, share in now.recall.items()
        if name in was.recall
    ]
    return next((each for each in (whole, *classes) if not each.passed), whole)


def _events(old: Replay | None, new: Replay | None) -> _Judgement | None:
    was, now = (each and each.detection and each.detection.total for each in (old, new))
    if not (old and was):
        return None
    if not (new and now):
        return _Judgement(math.inf, 0, 0, "The baseline counts events. Give --replay a labelled recording.")
    had, has = (each.found + each.missed for each in (was, now))
    found = _shares("Events found", (was.found / max(had, 1), had), (now.found / max(has, 1), has), Z_95)
    hours = [each.samples / each.rate / 3600 for each in (old, new)]
    pooled = (was.false_alarms + now.false_alarms) / sum(hours)
    before, after = was.false_alarms_an_hour, now.false_alarms_an_hour
    noise = Z_95 * math.sqrt(pooled * sum(1 / each for each in hours))
    detail = f"False alarms an hour {before:,.1f} to {after:,.1f}; sampling noise is {noise:,.1f}."
    alarms = _Judgement(after - before, 0, noise, detail)
    return found if alarms.passed else alarms


def _shares(name: str, old: tuple[float, int], new: tuple[float, int], deviations: float) -> _Judgement:
    (was, before), (now, after) = old, new
    pooled = min(max((was * before + now * after) / max(before + after, 1), 0), 1)
    noise = deviations * math.sqrt(pooled * (1 - pooled) * (1 / max(before, 1) + 1 / max(after, 1)))
    return _Judgement(
        was - now, 0, noise, f"{name} {was:.1%} to {now:.1%}; sampling noise is {noise * 100:.1f} points."
    )


def _rmse_error(quality: Quality) -> float:
    """A report of 0.1.0 has no interval, so its errors are taken to be normal."""
    if quality.interval:
        return (quality.interval[1] - quality.quantized) / Z_95
    return quality.quantized / math.sqrt(2 * max(quality.count, 1))
