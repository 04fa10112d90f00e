"""What a model costs, and whether it fits a board, before any board is involved."""

from typing import NamedTuple

from msgspec.structs import replace

from hil.choices import ENGINES
from hil.costs.estimate import estimate
from hil.costs.hop import stream_cycles
from hil.costs.room import fit
from hil.engines.build import build_program
from hil.engines.kernels import Refusal
from hil.engines.model_program import ModelProgram
from hil.formats.report import Estimate, Fit
from hil.graph.model import Model
from hil.progress import Progress, silent


class Forecast(NamedTuple):
    """Each by engine. An engine is in the first two, or in the last."""

    costs: dict[str, Estimate]
    fits: dict[str, Fit]
    refusals: dict[str, str]


def forecast(
    model: Model, built: ModelProgram | None = None, progress: Progress = silent, hop: int | None = None
) -> Forecast:
    """`built` saves building that program again."""
    found = Forecast({}, {}, {})
    for done, engine in enumerate(ENGINES):
        progress("Modelling the ESP32-S3", done, len(ENGINES))
        try:
            program = built if built and built.engine == engine else build_program(model, engine)
        except Refusal as refusal:
            found.refusals[engine] = str(refusal)
        else:
            cost = estimate(program)
            if hop is not None and not cost.counted:
                cost = replace(cost, stream_cycles=stream_cycles(program, hop, cost.cycles))
            found.costs[engine], found.fits[engine] = cost, fit(program)
    progress("Modelling the ESP32-S3", len(ENGINES), len(ENGINES))
    return found
