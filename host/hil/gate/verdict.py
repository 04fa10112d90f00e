"""The checks that every run gets, with no flag: the model is of some use, and it fits a board."""

from collections.abc import Iterator

from hil.formats.report import Check, Quality, Report

_FEWEST_OF_A_CLASS, _FEWEST_WINDOWS = 5, 30
_ONE_SIDED_Z = 1.645


def default_checks(report: Report) -> Iterator[Check]:
    if (quality := report.quality) and report.model.trained:
        if any(count >= _FEWEST_OF_A_CLASS for count in quality.class_counts.values()):
            yield _finds_every_class(quality)
        if (better := _beats_guess(quality, len(report.model.labels))) is not None:
            yield Check(name="better than a guess", passed=better, detail=_against_guess(quality, better))
    # A board that has run it needs no forecast.
    if not report.target.measures and (fit := report.fits.get(report.engine)):
        fits = fit.without_psram or fit.with_psram
        where = "any board" if fit.without_psram else "only a board with PSRAM" if fits else "no board"
        why = "" if fit.without_psram else f" {fit.shortage} Use a smaller model, or see `hil summary`."
        yield Check(
            name="fits a board", passed=fits, detail=f"Its {fit.needed_bytes:,} bytes fit {where}.{why}"
        )


def _beats_guess(quality: Quality, classes: int) -> bool | None:
    """None where the windows can't tell."""
    if quality.count < _FEWEST_WINDOWS or not quality.guess:
        return None
    if quality.metric == "rmse":
        return quality.quantized < quality.guess
    counts = {name: count for name, count in quality.class_counts.items() if count >= _FEWEST_OF_A_CLASS}
    if len(counts) > 1:
        # Classes count alike, or missing a rare one would cost nothing.
        chance, windows = 1 / len(counts), len(counts) ** 2 / sum(1 / count for count in counts.values())
        score = sum(quality.recall[name] for name in counts) / len(counts)
    else:
        # Where nearly all are of one class, to know which would be no guess.
        chance, windows, score = 1 / classes, quality.count, quality.quantized
    return score > chance + _ONE_SIDED_Z * (chance * (1 - chance) / windows) ** 0.5


def _finds_every_class(quality: Quality) -> Check:
    missed = [
        f"0 of {count:,} {name!r}"
        for name, count in quality.class_counts.items()
        if count >= _FEWEST_OF_A_CLASS and not quality.recall[name]
    ]
    worst = min(quality.recall, key=quality.recall.__getitem__)
    detail = (
        f"It finds {', '.join(missed[:5])}. Train on more of them, or check their labels."
        if missed
        else f"The lowest recall is {quality.recall[worst]:.1%}, of {worst!r}."
    )
    return Check(name="finds every class", passed=not missed, detail=detail)


def _against_guess(quality: Quality, better: bool) -> str:
    remedy = "" if better else " Check that the vectors are scaled and labelled as in training."
    if quality.metric == "rmse":
        return f"RMSE {quality.quantized:.4g}; always answering the mean gives {quality.guess:.4g}.{remedy}"
    if len(quality.recall) == 1:
        return f"It gets {quality.quantized:.1%} right, of vectors that are all of one class.{remedy}"
    mean = sum(quality.recall.values()) / len(quality.recall)
    return (
        f"It gets {quality.quantized:.1%} right, and its mean recall is {mean:.1%}. Always answering the "
        f"commonest class gives {quality.guess:.1%} and {1 / len(quality.recall):.1%}.{remedy}"
    )
