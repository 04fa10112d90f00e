"""Works out from its first lines how a text table is written: separator, decimal mark, title and header."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from hil.data.formats.contents import RATE_NAME, NoSignalError
from hil.errors import InputError

BODY_LINES = 24
INTERLEAVED_HINT = "Write one row for each moment, with columns for each sensor, or a file for each sensor."
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-")
NUMBER = r"[-+\u2212]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][-+]?\d+)?"
# A spreadsheet's `#DIV/0!` is no comment.
COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A|###)|#{4,} ")

_SEPARATORS = ("\t", ";", "|", ",", None)
_NUMBER = re.compile(rf"(?!\d{{1,4}}\.\d\d?\.\d{{1,4}}$)({NUMBER}|[-+]?(?i:nan|inf))")
_DRESSED_NUMBER = re.compile(
    r"\([\d.,]+\)|[\d.,]+-|[-+]?\d{1,3}([\s'\u2019]\d{3})+([.,]\d+)?|[-+]?[\d.,]+ ?%"
)
_TIME = re.compile(
    r"([\w./, -]{6,24}[ T])?\d\d?:\d\d?:\d\d?([.,:]\d+)? ?([-+A-Z][\w:]*)?|\d{4}-\d\d-\d\d( [\d:]+)?"
)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_UNIT = re.compile(r"[(\[].*[)\]]|[mu\u00b5n]?[sgvat]|sec|hz|k?pa|rpm|m?dps|deg|%|-|\S+/\S+|\u00b0.?|", re.I)
_RATE = re.compile(rf"(?:^\W*|[,;] *){RATE_NAME}\W*(?:(k?)hz\W*)?(\d+(?:\.\d+)?) ?(?:(k?)hz|[,;\s]*$)", re.I)
# What serial tools write around the values: a time of arrival, names for a plotter, a closing semicolon.
_PLOTTER_NAME = re.compile(r"(?<![^\s,;])[A-Za-z]\w*[:=] ?(?=[-+]?\d[\d.]*(?:[\s,;]|$))", re.M)
_DECORATIONS = (
    re.compile(r"^\d\d:\d\d:\d\d\.\d+ -> ", re.M),
    # A printed tuple or list, and the quotes of its strings. `(1.5)` alone may be a negative number.
    re.compile(r"^ *[(\[](?=[^()\[\]\n]*,)([^()\[\]\n]*+)[)\]],? *$", re.M),
    re.compile(r"(?<![^\s,(\[])'([^',\n]*+)'(?![^\s,)\]])"),
    _PLOTTER_NAME,
    re.compile(r"^([^;\n]*+); *$", re.M),
)


@dataclass
class Dialect:
    separator: str | None
    """None is any run of white space."""
    decimal_comma: bool | None
    """None while only whole numbers have been seen."""
    width: int
    header: list[str]
    text_columns: list[int]
    time_columns: list[int]
    first_data: int
    """Where the data starts among the lines that were looked at."""
    decorations: list[re.Pattern[str]]
    rate: float | None
    """From a title row such as `Sample rate: 100 Hz`."""


def undecorated(text: str, decorations: list[re.Pattern[str]]) -> str:
    for pattern in decorations:
        text = pattern.sub(r"\1" if pattern.groups else "", text)
    return text


def split_line(line: str, separator: str | None) -> list[str]:
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    text = line if separator else line.strip()
    cells = next(csv.reader([text], delimiter=separator or " ", skipinitialspace=True))
    return [cell.strip() for cell in cells]


def sniff(name: str, lines: list[str]) -> Dialect:
    """`lines` are the first of a file, without the blank ones."""
    later = lines[len(lines) // 2 :]
    body = [line for line in later if re.search(r"\d", line) and not COMMENT.match(line)][-BODY_LINES:]
    decorations: list[re.Pattern[str]] = []
    for pattern in _DECORATIONS:
        found = [match[0] for line in body if (match := pattern.search(line))]
        if 2 * len(found) > len(body):
            if pattern is _PLOTTER_NAME and sum(a != b for a, b in pairwise(found)) > max(2, len(found) // 4):
                names = " and ".join(repr(each.strip()) for each in list(dict.fromkeys(found))[:4])
                raise InputError(f"{name} has rows named {names} in turn. {INTERLEAVED_HINT}")
            decorations.append(pattern)
            body = [undecorated(line, [pattern]) for line in body]
    lines = undecorated("\n".join(lines), decorations).split("\n")
    separator = max(_SEPARATORS, key=lambda candidate: _fit(body[-6:], candidate))
    if separator == "," and _is_one_column_with_commas(lines):
        separator = ";"
    rows = [split_line(line, separator) for line in body]
    width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    numeric = {index for index, cells in enumerate(columns) if _mostly_numbers(cells)}
    if not numeric or 2 * count < min(len(later), BODY_LINES):
        raise NoSignalError(f"{name} has no rows of numbers near its start")

    filled = 1 + max(index for index, cells in enumerate(columns) if any(cells))
    header, first_data = _heading(lines, separator, numeric, range(filled, width + 1))
    # A separator at the end of each row makes no column.
    while width > filled and not any(header[width - 1 :]):
        width -= 1
    others = [index for index in range(width) if index not in numeric]
    times = [index for index in others if all(map(_TIME.fullmatch, columns[index][:-1] or columns[index]))]
    text = [index for index in others if index not in times]
    stated = next(filter(None, map(_RATE.search, lines[:first_data])), None)
    rate = float(stated[2]) * (1000 if stated[1] or stated[3] else 1) if stated else None
    comma = has_decimal_commas(name, lines[first_data:], separator)
    return Dialect(separator, comma, width, header[:width], text, times, first_data, decorations, rate)


def _heading(
    lines: list[str], separator: str | None, numeric: set[int], widths: range
) -> tuple[list[str], int]:
    """The header, if there is one, and the first line of data. Anything else above that is a title."""
    header: list[str] = []
    first_data = None
    for index, line in enumerate(lines):
        comment = COMMENT.match(line)
        row = split_line(line.lstrip("#") if comment else line, separator)
        if not comment and _is_data(row, numeric) and (header or not _counts_columns(row)):
            first_data = index if first_data is None and header else first_data
            if len(row) >= widths[0] and sum(map(bool, row)) > len(numeric) // 2:
                return header, index if first_data is None else first_data
        elif _could_be_header(row, widths) and not (header and (comment or all(map(_UNIT.fullmatch, row)))):
            header, first_data = row, None
    return header, len(lines)


def _is_meant_as_number(cell: str) -> bool:
    """Also `(1.5)` or `1 500`, which are refused at their row rather than passed over as text."""
    return bool(_NUMBER.fullmatch(cell) or _DRESSED_NUMBER.fullmatch(cell))


def _mostly_numbers(cells: tuple[str, ...]) -> bool:
    present = [cell for cell in cells if cell.lower() not in MISSING or cell.lower() == "nan"]
    return 2 * sum(map(_is_meant_as_number, present)) > len(present)


def _fit(lines: list[str], separator: str | None) -> float:
    """The share of cells that are numbers, when the separator does separate something."""
    rows = [[cell for cell in split_line(line, separator) if cell] for line in lines]
    cells = [cell for row in rows if len(row) > 1 for cell in row[:64]]
    if 2 * sum(len(row) > 1 for row in rows) <= len(rows):
        # A column on its own may hold spaces or end in a separator.
        return 0.001 * sum(
            len(row) == 1 and "," not in row[0] and _is_meant_as_number(row[0]) for row in rows
        )
    share = sum(bool(_NUMBER.fullmatch(cell)) and not cell.endswith(",") for cell in cells) / len(cells)
    # Commas and spaces also occur inside cells; the others hardly do.
    return share + (1 if share and separator not in (",", None) else 0)


def _is_one_column_with_commas(lines: list[str]) -> bool:
    """Rows like `0,25`, under one name or with zeros that whole numbers wouldn't have."""
    rows = [line.strip() for line in lines[len(lines) // 2 :]]
    if not all(re.fullmatch(r"[-+]?\d+(,\d+)?", row) for row in rows):
        return False
    named = re.fullmatch(r"[^\W\d]\w*", lines[0].strip()) and lines[1][-1].isdigit()
    return bool(named) or any(re.search(r"^-0,|,0\d", row) for row in rows)


def _is_data(row: list[str], numeric: set[int]) -> bool:
    numbers = {index for index, cell in enumerate(row) if _is_meant_as_number(cell)}
    if numbers and all(index in numbers or cell.lower() in MISSING for index, cell in enumerate(row)):
        return True
    return 2 * len(numbers & numeric) > len(numeric)


def _counts_columns(row: list[str]) -> bool:
    """A header like `0,1,2,label`, as pandas writes for unnamed columns, in order or sorted as text."""
    numbers = [cell for cell in row if _NUMBER.fullmatch(cell)]
    first = 1 if len(numbers) > 8 and numbers[0] == "1" else 0
    counting = [str(first + index) for index in range(len(numbers))]
    return len(numbers) > 2 and numbers in (counting, sorted(counting))


def _could_be_header(row: list[str], widths: range) -> bool:
    # A title is padded with empty cells after it; pandas leaves the cell above its index empty.
    named = sum(cell not in ("", "-") for cell in row) + (row[:1] == [""])
    return len(row) >= widths[0] and not any(row[widths[-1] :]) and 2 * named > widths[0]


def has_decimal_commas(name: str, lines: list[str], separator: str | None) -> bool | None:
    if separator == "," and not any('"' in line for line in lines):
        return False
    marked = (
        cell for line in lines for cell in split_line(line, separator)[:64] if "," in cell or "." in cell
    )
    numbers = list(filter(_NUMBER.fullmatch, marked))
    with_commas, points = [cell for cell in numbers if "," in cell], any("." in cell for cell in numbers)
    # Semicolons are written because the comma is the decimal mark.
    european = separator == ";" and not points and all(cell.count(",") == 1 for cell in with_commas)
    if with_commas and not european and all(map(_THOUSANDS.fullmatch, with_commas)):
        raise InputError(
            f"{name} has numbers like {with_commas[0]}, whose comma may mark thousands or decimals. "
            "Save it with decimal points and no thousands separators."
        )
    # One stray cell doesn't make a dialect.
    if len(with_commas) > (len(lines) // 10 if points else 0):
        return True
    return False if points else None
