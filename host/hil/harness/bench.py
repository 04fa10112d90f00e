"""The engines and the baselines side by side, on one target in one run."""

import time
from collections.abc import Mapping

import numpy as np

from hil.choices import ENGINES
from hil.engines.build import BASELINES, build_program, for_arch
from hil.engines.program import Program
from hil.errors import CheckError
from hil.harness.facts import model_facts
from hil.harness.proof import intact, load_proven
from hil.harness.refusal import engine_refusal
from hil.harness.results import ModelFacts, Record
from hil.harness.timing import BASIS
from hil.progress import Progress, silent
from hil.quant import reference
from hil.quant.model import Model
from hil.targets.base import Target, TargetInfo
from hil.targets.estimate import Estimate, estimate

_MOST_ROUNDS, _ENOUGH_SECONDS = 15, 1.0


class Timing(Record, kw_only=True):
    time_us: float | None = None
    """The mean over the probe windows, in the fastest of several rounds. None if the target can't run it."""
    speedup: float | None = None
    """Textbook viper's time over this one's."""
    esp32s3: Estimate | None = None


class ModelBench(Record, kw_only=True):
    model: ModelFacts
    engines: dict[str, Timing]


class Bench(Record, kw_only=True):
    target: TargetInfo
    basis: str
    models: list[ModelBench]


def bench(models: Mapping[str, Model], target: Target, progress: Progress = silent) -> Bench:
    """Time every engine and baseline that `target` can run. A wrong answer raises `CheckError`."""
    results, engines = [], (*reversed(ENGINES), *BASELINES)
    for name, model in models.items():
        timings = {}
        for done, engine in enumerate(engines):
            progress(f"Timing {name}", done, len(engines))
            timings[engine] = _measure(model, engine, target, progress)
        progress(f"Timing {name}", len(engines), len(engines))
        for timing in timings.values():
            if timing.time_us and (textbook := timings["textbook"].time_us):
                timing.speedup = textbook / timing.time_us
        results.append(ModelBench(model=model_facts(model, name), engines=timings))
    return Bench(target=target.info, basis=BASIS[target.info.kind], models=results)


def _measure(model: Model, engine: str, target: Target, progress: Progress) -> Timing:
    program = build_program(model, engine)
    timing = Timing(esp32s3=estimate(program) if program.arch else None)
    if not engine_refusal(engine, target.info):
        program = for_arch(program, program.arch and target.info.arch)
        load_proven(target, program, progress)
        timing.time_us = _time(target, program)
        if not (check := intact(target.inspect().damaged)).passed:
            raise CheckError(check.detail)
    return timing


def _time(target: Target, program: Program) -> float:
    # A baseline's time does not depend on the data, and one window of it can take seconds.
    probes = program.model.probes[: 1 if program.engine in BASELINES else None]
    wanted, rounds = reference.scores(program.model.quantized, probes), []
    deadline = time.monotonic() + _ENOUGH_SECONDS
    for _ in range(1 if target.info.kind == "emu" else _MOST_ROUNDS):
        scores, times = zip(*target.infer(probes), strict=True)
        if not np.array_equal(scores, wanted):
            raise CheckError(f"{program.engine} gave a wrong answer, so its time means nothing. Try hil run.")
        rounds.append(np.mean(times))
        if time.monotonic() > deadline:
            break
    return float(min(rounds))
