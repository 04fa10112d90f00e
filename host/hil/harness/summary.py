"""What a model costs, and whether it fits a board, before any board is involved."""

from hil.choices import ENGINES
from hil.engines.build import build_program
from hil.engines.program import Program
from hil.harness.facts import model_facts
from hil.harness.results import Fit, ModelFacts, Record
from hil.harness.room import fit
from hil.model.describe import LayerRow, describe
from hil.progress import Progress, silent
from hil.quant.model import Model
from hil.targets.estimate import Estimate, estimate


class Summary(Record, kw_only=True):
    model: ModelFacts
    layers: list[LayerRow]
    esp32s3: dict[str, Estimate]
    fits: dict[str, Fit]


def summarize(model: Model, name: str = "model", progress: Progress = silent) -> Summary:
    """A model's layers, and each engine's modelled cost and memory on an ESP32-S3."""
    costs, fits = forecast(model, progress=progress)
    return Summary(model=model_facts(model, name), layers=describe(model.graph), esp32s3=costs, fits=fits)


def forecast(
    model: Model, built: Program | None = None, progress: Progress = silent
) -> tuple[dict[str, Estimate], dict[str, Fit]]:
    """Each engine's modelled cost and fit on an ESP32-S3. `built` saves building that program again."""
    costs, fits = {}, {}
    for done, engine in enumerate(ENGINES):
        progress("Modelling the ESP32-S3", done, len(ENGINES))
        program = built if built and built.engine == engine else build_program(model, engine)
        costs[engine], fits[engine] = estimate(program), fit(program)
    progress("Modelling the ESP32-S3", len(ENGINES), len(ENGINES))
    return costs, fits
