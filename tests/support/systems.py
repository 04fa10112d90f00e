"""Skips for what a system lacks."""

import os

import pytest

_NO_SIMULATOR = "Windows has no simulator"

needs_simulator = pytest.mark.skipif(os.name != "posix", reason=_NO_SIMULATOR)


def require_simulator():
    if os.name != "posix":
        pytest.skip(_NO_SIMULATOR)
