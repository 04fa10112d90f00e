"""The engines, and what each needs of a target."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from hil.choices import ENGINES
from hil.engines.kernels import Kernels
from hil.engines.simd.generate import generate as generate_simd
from hil.engines.viper.assemble import generate, generate_textbook
from hil.errors import InputError
from hil.graph.network import IntGraph
from hil.targets.info import TargetInfo


class Engine(NamedTuple):
    variants: Callable[[IntGraph, np.ndarray], Iterable[Kernels]]
    """From a graph and typical input levels: the fastest kernels, and then ever smaller ones.

    It raises `Refusal` for a graph that it can't run.
    """
    uses_vector_unit: bool = False
    """Such code is for the ESP32-S3 alone, and has to prove itself on each device."""
    native: bool = True
    data_dependent: bool = False
    """Whether its time depends on the input, and on the weights' values."""
    cycles_an_instruction: float = 1


_CATALOGUE = {
    "viper": Engine(generate, data_dependent=True, cycles_an_instruction=1.3),
    "simd": Engine(generate_simd, uses_vector_unit=True),
    "textbook": Engine(generate_textbook, cycles_an_instruction=1.3),
    "bytecode": Engine(generate_textbook, native=False),
}
BASELINES = tuple(name for name in _CATALOGUE if name not in ENGINES)
"""What `hil bench` measures the engines against."""


def engine_named(name: str) -> Engine:
    if name not in _CATALOGUE:
        raise InputError(f"There is no engine {name!r}. Choose one of: {', '.join(ENGINES)}.")
    return _CATALOGUE[name]


def engine_refusal(name: str, info: TargetInfo) -> str | None:
    """Why a target can't run an engine."""
    engine = engine_named(name)
    if engine.uses_vector_unit and not info.has_vector_unit:
        if info.measures:
            return f"The {name} engine needs an ESP32-S3, and this chip is {info.chip}. Use --engine viper."
        return (
            f"A PC can't run the {name} engine: it is machine code for the ESP32-S3's vector unit. Use --emu."
        )
    if not (engine.native or info.runs_python):
        return "The cycle model runs machine code, not bytecode. Use --sim or a board."
    return None


def check_engine(name: str, info: TargetInfo) -> None:
    if refusal := engine_refusal(name, info):
        raise InputError(refusal)
