"""A trained or imported model on the terminal."""

from hil.formats.results import FitResult, Likeness
from hil.render import text
from hil.render.console import facts, say, table
from hil.render.terminal import show_quality


def show_fit(result: FitResult, path: str) -> None:
    if quality := result.quality:
        show_quality(quality)
    if result.worst:
        rows = ((miss.place, miss.truth, miss.answer) for miss in result.worst)
        table("Most wrong", ("Where", "Is", "Taken for"), rows, left=3)
    say()
    metric, formats = quality.metric if quality else "accuracy", result.formats
    eights = " and ".join(text.score(metric, each.quality) for name, each in formats.items() if "fp8" in name)
    lines = {
        "Score": None if quality else "none, since the data has no labels",
        "Agreement": _likeness(result, "the float network"),
        "Original": result.original and _likeness(result.original, f"the file in {result.original.runtime}"),
        "Uncapped": result.uncapped_rmse and f"RMSE {text.score('rmse', result.uncapped_rmse)}",
        "Model": text.model_line(result.model),
        "Weights": ", from ".join(text.size(formats[name].weight_bytes) for name in ("int8", "float32")),
        "FP8": quality and f"{eights} with E4M3 and E5M2 weights, on the host only",
    }
    if quality and quality.raises_alarms:
        # It was fitted in integers, so there is no float original to compare with.
        lines = {"Model": lines["Model"]}
    facts((topic, line) for topic, line in lines.items() if line)
    say()
    say(f"Wrote {path} and its vectors. Next: hil run {path} --sim")


def _likeness(found: FitResult | Likeness, other: str) -> str:
    if found.agreement is None:
        return f"{found.deviation:.3g} RMS from {other}"
    return f"{found.agreement:.1%} of the answers equal those of {other}"
