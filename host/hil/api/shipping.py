"""Puts the stand-alone module in a folder, or on a device."""

from pathlib import Path

from hil.costs.estimate import MOST_MODELLED_MACS
from hil.costs.room import naming_what_fits
from hil.engines.build import build_program
from hil.engines.catalogue import check_engine, engine_named
from hil.errors import CheckError
from hil.files import PathLike, write_file
from hil.formats.results import Deployment
from hil.graph.model import Model
from hil.module_names import module_path
from hil.program import ESP32S3
from hil.progress import Progress, silent
from hil.targets.base import Target
from hil.targets.deployment import check_name, install
from hil.targets.emu import Emu
from hil.verify.driver import Driver
from hil.verify.proof import first_difference, load_proven


def export(
    model: Model, folder: PathLike, name: str = "model", *, engine: str = "viper", arch: str | None = ESP32S3
) -> Path:
    """Write `name.mpy`, which holds the code and the weights. With no `arch` it is bytecode."""
    path, program = module_path(folder, name), build_program(model, engine, arch)
    if arch == ESP32S3 and model.quantized.macs <= MOST_MODELLED_MACS:
        # No board has run this code yet, and a fault in it would crash the one that imports it.
        with Emu() as target:
            target.load(program)
            if found := first_difference(Driver(target, program), model.probes[0]):
                raise CheckError(
                    f"The code for {found.layer} is wrong in the cycle model. Please report this."
                )
    write_file(path, program.file)
    return path


def deploy(
    model: Model, target: Target, name: str = "model", *, engine: str = "viper", progress: Progress = silent
) -> Deployment:
    """Install the stand-alone module. Any earlier one stays until this one has passed its self-check."""
    check_engine(engine, target.info)
    program = build_program(model, engine, target.info.arch)
    if engine_named(engine).uses_vector_unit:
        # A layer at a time first, so that a panic names the layer.
        check_name(target, name)
        load_proven(target, program, progress)
    with naming_what_fits(program, target.info):
        installed = install(target, program, name, progress)
    return Deployment(
        name=name,
        bytes=len(program.file),
        sha256=program.sha256,
        engine=engine,
        target=target.info,
        **installed._asdict(),
    )
