"""Latency on the target's own clock, after a warm-up, and on the host for comparison."""

import timeit

import numpy as np

from hil.engines.catalogue import engine_named
from hil.formats.report import Latency
from hil.graph.model import Model
from hil.graph.tensor import INPUT
from hil.verify.driver import Driver

_ROUNDS = 7
_SLOW_SECONDS = 0.5


def warm_up(driver: Driver) -> None:
    """Fill the caches. The cycle model has none to fill."""
    if not driver.target.info.models_time:
        list(driver.infer(driver.model.probes[:2]))


def repeated_times(driver: Driver) -> list[float]:
    """The mean microseconds over the probe windows, for each of several rounds."""
    probes, count = _probes(driver), rounds(driver)
    times = [inference.time_us for inference in driver.infer(np.concatenate([probes] * count))]
    return np.reshape(times, (count, -1)).mean(axis=1).tolist()


def layer_times(driver: Driver) -> list[float]:
    probes = _probes(driver)
    if driver.target.info.models_time:
        return driver.time_layers(probes).mean(axis=0).tolist()
    return np.median(driver.time_layers(probes[np.arange(rounds(driver)) % len(probes)]), axis=0).tolist()


def latency(driver: Driver, samples: list[float]) -> Latency:
    return Latency(
        basis=driver.target.info.basis,
        median=float(np.median(samples)),
        p95=float(np.percentile(samples, 95)),
        max=float(max(samples)),
        host_reference=_host_time(driver.model),
        samples=[round(float(sample), 2) for sample in samples],
        repeats=repeated_times(driver),
    )


def _probes(driver: Driver) -> np.ndarray:
    all_alike = driver.target.info.models_time and not engine_named(driver.program.engine).data_dependent
    return driver.model.probes[: 1 if all_alike or driver.program.expected_seconds > _SLOW_SECONDS else None]


def rounds(driver: Driver) -> int:
    if driver.target.info.models_time:
        return 1
    return 3 if driver.program.expected_seconds > _SLOW_SECONDS else _ROUNDS


def _host_time(model: Model) -> float:
    seconds = timeit.repeat(lambda: model.quantized.scores(model.probes[:1], INPUT), number=1, repeat=_ROUNDS)
    return float(np.median(seconds)) * 1e6
