"""Which boards a module fits, and what to do where it does not."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hil.choices import ENGINES
from hil.engines.build import build_program
from hil.engines.catalogue import engine_refusal
from hil.engines.model_program import ModelProgram
from hil.errors import DeviceError, InputError
from hil.formats.report import Fit
from hil.program import ESP32S3, Program
from hil.targets.base import NoRoom
from hil.targets.info import TargetInfo
from hil.xtensa import stock
from hil.xtensa.ram import Ram, shortage


def fit(program: Program) -> Fit:
    """A yes holds for every version of the stock firmware whose memory is known."""
    bare, wifi, psram, psram_and_wifi = (
        stock.shortage_on(program.footprint, boards)
        for boards in (stock.BARE, stock.WIFI, stock.PSRAM, stock.PSRAM_AND_WIFI)
    )
    why = {"With PSRAM": psram, "Without PSRAM": bare, "With Wi-Fi on and no PSRAM": wifi}
    return Fit(
        needed_bytes=program.footprint.total,
        without_psram=not bare,
        with_wifi=not (bare or wifi),
        with_psram=not psram,
        with_psram_and_wifi=not (psram or psram_and_wifi),
        shortage=next((f"{board}, {found}." for board, found in why.items() if found), None),
    )


@contextmanager
def naming_what_fits(program: ModelProgram, info: TargetInfo) -> Iterator[None]:
    """Add the remedies to a refusal for want of memory."""
    try:
        yield
    except NoRoom as error:
        remedies = " or ".join(_remedies(program, error.ram, info))
        advice = f"It would fit {remedies}. Otherwise use" if remedies else "Use"
        raise DeviceError(f"{error} {advice} a smaller model: `hil summary` says what fits.") from error


def _remedies(program: ModelProgram, ram: Ram, info: TargetInfo) -> Iterator[str]:
    for engine in ENGINES:
        if engine != program.engine and not engine_refusal(engine, info):
            with suppress(InputError):
                if not shortage(build_program(program.model, engine, info.arch).footprint, ram):
                    yield f"with --engine {engine}"
    if info.arch == ESP32S3 and info.chip == "ESP32-S3":
        found = fit(program)
        if found.with_psram if info.psram_bytes else found.without_psram:
            yield "after a hard reset, if boot.py left Wi-Fi and Bluetooth off and allocated nothing"
        if found.with_psram and not info.psram_bytes:
            yield "on a board with PSRAM"
