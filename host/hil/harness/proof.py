"""Runs a program a layer at a time, to prove its kernels or to find where it goes wrong."""

from typing import NamedTuple

import numpy as np

from hil.engines.program import Program
from hil.errors import CheckError, DeviceError
from hil.harness.results import Check
from hil.harness.room import naming_what_fits
from hil.progress import Progress, silent
from hil.quant import reference
from hil.quant.graph import HIGHEST
from hil.targets.base import PanicError, Target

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


def first_difference(target: Target, program: Program, levels: np.ndarray) -> Difference | None:
    """Run one window through the loaded program, and compare each layer's output with the reference."""
    graph = program.model.quantized
    wanted, outputs = reference.activations(graph, levels[None]), target.trace(levels)
    for layer in graph.layers:
        try:
            output = next(outputs)
        except PanicError as error:
            raise PanicError(
                f"The {program.engine} kernel of {layer.name} crashed the device. {error}"
            ) from error
        if found := difference(layer.name, output, wanted[layer.name][0]):
            return found
    return None


def prove_kernels(target: Target, program: Program) -> None:
    """Test each kernel of the loaded program on known answers: a typical window, and one that saturates."""
    probe = program.model.probes[0]
    for levels in probe, np.random.default_rng(0).choice(np.array([-HIGHEST, HIGHEST], np.int8), probe.shape):
        try:
            found = first_difference(target, program, levels)
        except DeviceError as error:
            raise type(error)(f"The known-answer test did not finish. {error}\n{_REMEDY}") from error
        if found:
            raise CheckError(
                f"The {program.engine} kernel of {found.layer} failed its known-answer test at step "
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


def load_proven(target: Target, program: Program, progress: Progress = silent) -> None:
    """Load a program. Vector code has to prove itself on each device before it is trusted."""
    with naming_what_fits(target.info):
        target.load(program, progress)
    if program.engine == "simd":
        prove_kernels(target, program)
