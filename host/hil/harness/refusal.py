"""Which engines a target can run."""

import re

from hil.errors import InputError
from hil.targets.base import TargetInfo


def engine_refusal(engine: str, info: TargetInfo) -> str | None:
    """Why a target can't run an engine."""
    if engine == "simd" and info.kind == "sim":
        return "A PC can't run the simd engine: it is machine code for the ESP32-S3's vector unit. Use --emu."
    if (
        engine == "simd"
        and info.kind == "board"
        and not re.search(r"ESP32-?S3", info.chip or "", re.IGNORECASE)
    ):
        return f"The simd engine needs an ESP32-S3, and this chip is {info.chip}. Use --engine viper."
    if engine == "bytecode" and info.kind == "emu":
        return "The cycle model runs machine code, not bytecode. Use --sim or a board."
    return None


def check_engine(engine: str, info: TargetInfo) -> None:
    if refusal := engine_refusal(engine, info):
        raise InputError(refusal)
