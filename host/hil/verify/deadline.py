"""The longest that a program waits for `predict`, over a run's vectors. Viper's time depends on the data."""

import numpy as np

from hil.costs.estimate import predict_cycles
from hil.engines.catalogue import engine_named
from hil.engines.model_program import ModelProgram
from hil.formats.report import Estimate, Wait
from hil.gate.speed import spread_of
from hil.targets.emu import ModelledModule
from hil.verify import timing
from hil.verify.driver import Driver
from hil.verify.expected import Expected

_MEASURED = 2
_MODELLED_INSTRUCTIONS, _FEWEST_MODELLED = 30_000_000, 2
_CLOSE = 0.95
"""Within this much of a budget, a ranking is not trusted, and every vector is run."""


def likeliest_slow(program: ModelProgram, cost: Estimate, expected: Expected) -> np.ndarray:
    """The vectors that may differ in time, from the slowest down, going by the zeros that layers skip."""
    if not engine_named(program.engine).data_dependent:
        return np.arange(1)
    weights = [layer.cycles * (layer.name in program.kernels.skipping) for layer in cost.layers]
    return np.argsort(-(expected.busy @ weights), kind="stable")


def measured_wait(driver: Driver, expected: Expected, suspects: np.ndarray, times: dict[int, float]) -> Wait:
    """`times` are the network's on the vectors that were streamed."""
    slowest = sorted(times, key=times.__getitem__, reverse=True)[: min(_MEASURED, len(suspects))]
    chosen = [*slowest, *(index for index in suspects[:_MEASURED].tolist() if index not in times)]
    probe = driver.model.quantized.conversion.to_raw(driver.model.probes[:1])
    *found, typical = driver.time_predict(
        np.concatenate([expected.windows[chosen], probe]), timing.rounds(driver)
    )
    worst = int(np.median(found, axis=1).argmax())
    return Wait(
        basis="measured on the board",
        mhz=driver.target.info.clock_mhz or 0,
        slowest=float(np.median(found[worst])),
        slowest_vector=chosen[worst],
        spread=spread_of(found[worst].tolist()),
        timed=len({*times, *chosen}),
        repeats=typical.tolist(),
    )


def modelled_wait(
    program: ModelProgram,
    cost: Estimate,
    expected: Expected,
    suspects: np.ndarray,
    *,
    mhz: int,
    needs_psram: bool,
    budget_us: float | None,
) -> Wait:
    penalty, module = cost.psram_penalty_cycles * needs_psram, ModelledModule(program)
    enough, times = max(_MODELLED_INSTRUCTIONS // cost.instructions, _FEWEST_MODELLED), {}
    for index in [] if cost.counted else suspects.tolist():
        times[index] = (
            predict_cycles(module, program, program.as_given(expected.windows[index])) + penalty
        ) / mhz
        if len(times) >= enough and not (budget_us and _CLOSE * budget_us < max(times.values()) <= budget_us):
            break
    in_floats = program.as_given(expected.windows[:1]).dtype == np.float32
    typical = ((cost.predict_cycles if in_floats else cost.predict_int16_cycles or 0) + penalty) / mhz
    worst = max(times, key=times.__getitem__, default=0)
    return Wait(
        basis="modelled",
        mhz=mhz,
        slowest=times.get(worst, typical),
        slowest_vector=worst,
        spread=0,
        timed=len(times) if len(suspects) > 1 or not times else len(expected.windows),
        repeats=[typical],
    )
