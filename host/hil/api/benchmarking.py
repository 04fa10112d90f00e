"""The engines and the baselines side by side, on one target in one run."""

import time
from collections.abc import Mapping

import numpy as np

from hil.choices import ENGINES
from hil.costs.estimate import check_modellable, estimate
from hil.engines.build import build_program, for_arch
from hil.engines.catalogue import BASELINES, engine_refusal
from hil.engines.kernels import Refusal
from hil.errors import CheckError
from hil.formats.results import Bench, ModelBench, Timing
from hil.graph.model import Model
from hil.graph.tensor import INPUT
from hil.progress import Progress, silent
from hil.targets.base import Target
from hil.verify.driver import Driver
from hil.verify.facts import model_facts
from hil.verify.proof import intact, load_proven

_MOST_ROUNDS, _ENOUGH_SECONDS = 15, 1.0


def bench(models: Mapping[str, Model], target: Target, progress: Progress = silent) -> Bench:
    """Time every engine and baseline that `target` can run. A wrong answer raises `CheckError`."""
    results, engines = [], (*reversed(ENGINES), *BASELINES)
    for name, model in models.items():
        if target.info.models_time:
            check_modellable(model)
        timings = {}
        for done, engine in enumerate(engines):
            progress(f"Timing {name}", done, len(engines))
            timings[engine] = _measure(model, engine, target, progress)
        progress(f"Timing {name}", len(engines), len(engines))
        for timing in timings.values():
            if timing.time_us and (textbook := timings["textbook"].time_us):
                timing.speedup = textbook / timing.time_us
        results.append(ModelBench(model=model_facts(model, name), engines=timings))
    return Bench(target=target.info, basis=target.info.basis, models=results)


def _measure(model: Model, engine: str, target: Target, progress: Progress) -> Timing:
    try:
        program = build_program(model, engine)
    except Refusal as refusal:
        return Timing(refusal=str(refusal))
    timing = Timing(esp32s3=estimate(program) if program.arch else None)
    if not engine_refusal(engine, target.info):
        program = for_arch(program, program.arch and target.info.arch)
        timing.time_us = _time(load_proven(target, program, progress))
        if not (check := intact(target.inspect().damaged)).passed:
            raise CheckError(check.detail)
    return timing


def _time(driver: Driver) -> float:
    program = driver.program
    # A baseline's time does not depend on the data, and one window of it can take seconds.
    probes = program.model.probes[: 1 if program.engine in BASELINES else None]
    wanted, rounds = program.model.quantized.scores(probes, INPUT), []
    deadline = time.monotonic() + _ENOUGH_SECONDS
    for _ in range(1 if driver.target.info.models_time else _MOST_ROUNDS):
        scores, times = zip(*driver.infer(probes), strict=True)
        if not np.array_equal(scores, wanted):
            raise CheckError(f"{program.engine} gave a wrong answer, so its time means nothing. Try hil run.")
        rounds.append(np.mean(times))
        if time.monotonic() > deadline:
            break
    return float(min(rounds))
