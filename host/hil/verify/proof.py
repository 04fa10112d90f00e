"""Runs a program a layer at a time, to prove its kernels or to find where it goes wrong."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from hil.costs.room import naming_what_fits
from hil.engines.catalogue import engine_named
from hil.engines.known_rows import trying_rows
from hil.engines.model_program import ModelProgram
from hil.errors import CheckError, DeviceError
from hil.formats.report import Check
from hil.graph.tensor import INPUT
from hil.progress import Progress, silent
from hil.targets.base import PanicError, Target
from hil.verify.driver import Driver

_REMEDY = "Use --engine viper, and please report this."


class Difference(NamedTuple):
    layer: str
    step: int
    channel: int
    device: int | float
    reference: int | float


def difference(layer: str, device: np.ndarray, wanted: np.ndarray) -> Difference | None:
    """The first place where two `(T, C)` tensors differ."""
    if np.array_equal(device, wanted):
        return None
    step, channel = np.argwhere(device != wanted)[0].tolist()
    return Difference(layer, step, channel, device[step, channel].item(), wanted[step, channel].item())


@contextmanager
def _blaming(driver: Driver, stage: str) -> Iterator[None]:
    try:
        yield
    except PanicError as error:
        raise PanicError(
            f"The {driver.program.engine} kernel of {stage} crashed the device. {error}"
        ) from error


def first_difference(driver: Driver, levels: np.ndarray) -> Difference | None:
    """Run one window, and compare each layer's output with the reference."""
    graph = driver.model.quantized
    wanted, results = graph.activations(levels[None], INPUT), driver.trace(levels)
    for node in graph.layers:
        with _blaming(driver, node.name):
            outputs = next(results)
        for name, output in outputs.items():
            if found := difference(node.name, output, wanted[name][0]):
                return found
    return None


def _conversion_difference(driver: Driver, raw: np.ndarray) -> Difference | None:
    place = f"the input's conversion from {raw.dtype}"
    with _blaming(driver, place):
        return difference(place, driver.convert(raw), driver.model.levels(raw[None])[0])


def prove_kernels(driver: Driver) -> None:
    """Test each kernel on known answers: a typical window, one that saturates, and raw ones of both types."""
    probe, scale = driver.model.probes[0], driver.model.quantized.conversion
    ends = np.array([-1, 1], probe.dtype) * scale.highest
    trials: list[tuple[Callable[[Driver, np.ndarray], Difference | None], np.ndarray]]
    trials = [
        (first_difference, levels) for levels in (probe, np.random.default_rng(0).choice(ends, probe.shape))
    ]
    trials += [
        (_conversion_difference, raw)
        for raw in trying_rows(scale, len(probe))
        if raw.nbytes <= driver.program.input_bytes
    ]
    for trial, window in trials:
        try:
            found = trial(driver, window)
        except DeviceError as error:
            raise type(error)(f"The known-answer test did not finish. {error}\n{_REMEDY}") from error
        if found:
            raise CheckError(
                f"The {driver.program.engine} kernel of {found.layer} failed its known-answer test at step "
                f"{found.step}, channel {found.channel}: the device gave {found.device}, not "
                f"{found.reference}. {_REMEDY}"
            )


def intact(damaged: list[str]) -> Check:
    """The check that no kernel wrote outside the arena."""
    detail = (
        f"A kernel wrote to or beside {', '.join(damaged)}. Please report this."
        if damaged
        else "No stray write."
    )
    return Check(name="memory intact", passed=not damaged, detail=detail)


def load_proven(target: Target, program: ModelProgram, progress: Progress = silent) -> Driver:
    """Load a program. Vector code has to prove itself on each device before it is trusted."""
    with naming_what_fits(program, target.info):
        target.load(program, progress)
    driver = Driver(target, program)
    if engine_named(program.engine).uses_vector_unit:
        prove_kernels(driver)
    return driver
