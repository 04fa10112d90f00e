"""Limits as people type them: `2ms`, `5%`, `0.95`, `64kB`."""

import re
from decimal import Decimal

from hil.errors import InputError

_QUANTITY = re.compile(r"\s*((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?)\s*(\S*)\s*")
_MICROSECONDS = {"us": 1, "\N{GREEK SMALL LETTER MU}s": 1, "ms": 1000, "s": 1_000_000}
_BYTES = {"b": 1, "k": 1000, "kb": 1000, "mb": 1_000_000, "kib": 1 << 10, "mib": 1 << 20}


def _split(text: str) -> tuple[Decimal, str | None]:
    """The number and its unit. Decimal keeps 1.1ms at exactly 1100 us."""
    found = _QUANTITY.fullmatch(text.casefold())
    return (Decimal(found[1]), found[2]) if found else (Decimal(0), None)


def parse_latency(text: str) -> float:
    """Microseconds."""
    number, unit = _split(text)
    if not number or unit not in _MICROSECONDS:
        raise InputError(f"{text!r} is not a time above 0 with its unit. Write it as 800us, 2.5ms or 1s.")
    return float(number * _MICROSECONDS[unit])


def parse_regression(text: str) -> float:
    """A share, such as 0.05. A bare 5 could mean 5% or five times, so it is refused."""
    number, unit = _split(text)
    if unit == "%":
        return float(number / 100)
    if unit != "" or number >= 1:
        raise InputError(f"{text!r} is not a percentage or a share below 1. Write it as 5% or 0.05.")
    return float(number)


def parse_accuracy(text: str) -> float:
    """A share from 0 to 1. A bare number above 1 can only be a percentage."""
    number, unit = _split(text)
    if unit not in ("", "%") or number > 100:
        raise InputError(f"{text!r} is not an accuracy. Write it as 95% or 0.95.")
    return float(number / 100 if unit or number > 1 else number)


def parse_size(text: str) -> float:
    """Bytes."""
    number, unit = _split(text)
    if not number or unit not in _BYTES:
        raise InputError(f"{text!r} is not a size above 0 with its unit. Write it as 64kB, 64KiB or 1.5MB.")
    return float(number * _BYTES[unit])


def parse_rmse(text: str) -> float:
    number, unit = _split(text)
    if unit != "":
        raise InputError(f"{text!r} is not a number from 0 up. Give it in the targets' units, as in 12.5.")
    return float(number)
