"""Names and labels as text, and the phrases that the messages share."""

import re
import shlex
import unicodedata
from collections.abc import Iterable, Mapping


def as_number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def class_name(value: object) -> str:
    """One spelling for a label, so that `1`, `1.0` and `1.0e+00` are one class."""
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value).strip()
    number = None if "_" in text else as_number(text)
    whole = number is not None and number.is_integer()
    return str(int(number or 0)) if whole else unicodedata.normalize("NFC", text)


def class_key(label: str) -> str:
    """A key under which `Walk` and `walk` are one class. The letters `A` and `a` may be two."""
    return class_name(label).casefold() if len(label) > 1 else label


def natural_order(text: str) -> list[tuple[float, str]]:
    """A sort key that puts `run2` before `run10`."""
    return [(float(number or "inf"), word) for number, word in re.findall(r"([0-9]+)|([^0-9]+)", text)]


def words_in(text: str) -> list[str]:
    # `\w` leaves out the combining marks and joiners that many scripts spell with.
    letters = (
        each if each.isalnum() or unicodedata.category(each) in ("Mn", "Mc", "Me", "Cf") else " "
        for each in unicodedata.normalize("NFC", text)
    )
    return "".join(letters).split()


def spaced(name: str) -> str:
    """`accelX` as `accel X`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)


def plain_name(name: str) -> str:
    """`accelX (m/s2)` as `accel x m s2`."""
    return " ".join(re.findall(r"[^\W_]+", spaced(name))).lower()


def listed(items: Iterable[str], most: int = 12) -> str:
    items = list(items)
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 or noun.endswith('s') else 's'}"


def in_doubt(doubt: str, flag: str, readings: Mapping[str, str]) -> str:
    """A message with a line for each value of `flag`, ready to paste, and what it means."""
    lines = (f"\n  {flag} {shlex.quote(value)}   {meaning}" for value, meaning in readings.items())
    return f"{doubt}. Give one of:{''.join(lines)}"
