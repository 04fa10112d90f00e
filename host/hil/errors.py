"""Failures that a user can act on. Each message names the cause and the remedy."""

from typing import Any


class HilError(Exception):
    """Base of every failure that the CLI reports without a traceback."""

    exit_code = 2
    report: Any = None
    """From `run_job`: the `Report` of the run that this ended."""


class InputError(HilError, ValueError):
    """A file, config, flag or argument that can't be used."""


class DeviceError(HilError):
    """The device, the link or the code running there failed."""

    exit_code = 3


class CheckError(HilError):
    """The device gave a wrong answer, and it is not safe to go on."""

    exit_code = 1
