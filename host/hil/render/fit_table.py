"""A trained or imported model on the terminal."""

from hil.formats.results import FitResult
from hil.render import text
from hil.render.console import facts, say, table

_FORMATS = {
    "float32": "float32",
    "int8": "int8, as on the device",
    "fp8_e4m3": "FP8 E4M3, host only",
    "fp8_e5m2": "FP8 E5M2, host only",
}


def show_fit(result: FitResult, path: str) -> None:
    facts([("Model", text.model_line(result.model))])
    quality = result.quality
    metric = quality.metric if quality else "accuracy"
    table(
        f"On {quality.count:,} held-out windows"
        if quality
        else "The data has no labels, so there is no score",
        ("Weights", "Size", text.metric_name(metric)),
        (
            (_FORMATS[name], text.size(each.weight_bytes), text.score(metric, each.quality))
            for name, each in result.formats.items()
        ),
    )
    if result.uncapped_rmse is not None:
        say(f"Against the uncapped targets, the int8 RMSE is {text.score('rmse', result.uncapped_rmse)}.")
    say()
    say(f"Wrote {path} and its vectors. Next: hil run {path} --sim")
