"""Text tables. pandas parses them a block at a time, and each row keeps its line number for messages."""

import csv
import re
from collections.abc import Callable, Iterator
from io import BytesIO, TextIOWrapper
from typing import Any

import numpy as np

from hil.data.formats.contents import NoSignalError, Sheet, unnamed_columns
from hil.data.formats.dialect import (
    COMMENT,
    MISSING,
    NUMBER,
    Dialect,
    has_decimal_commas,
    sniff,
    split_line,
    undecorated,
)
from hil.data.sources import Source
from hil.data.wording import as_number, counted
from hil.errors import InputError

BLOCK_CHARACTERS = 1 << 22
MAX_LINE_CHARACTERS = 1 << 24
SNIFF_LINES = 400
_FILLER = ' \t,;|"\u00a0\x1a'
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
_ONE_DIGIT = r":(?=\d(?!\d))"
# Swapping the marks makes a point among decimal commas, which may group thousands, unreadable.
_SWAP_MARKS = str.maketrans(",.", ".,")


def text_blocks(source: Source) -> Iterator[tuple[int, str]]:
    """Whole lines, a block at a time, with the number of the first."""
    first = 1
    # Once it has freed this much, glibc reuses each block's memory and stops asking the system for more.
    np.empty(7 * BLOCK_CHARACTERS, np.uint8)
    with source.open() as binary:
        stream = TextIOWrapper(binary, encoding="utf-8-sig", errors="surrogateescape")
        while text := stream.read(BLOCK_CHARACTERS):
            text += (rest := stream.readline(MAX_LINE_CHARACTERS))
            if ("\0" in text or not text.isascii()) and (bad := _NOT_TEXT.search(text)):
                row = first + text.count("\n", 0, bad.start())
                raise InputError(
                    f"{source.name}, row {row}: this is not UTF-8 text. Save the file as CSV in UTF-8, or "
                    "delete the row if it is noise."
                )
            if len(rest) == MAX_LINE_CHARACTERS:
                raise InputError(
                    f"{source.name} has a row that is longer than the limit of {MAX_LINE_CHARACTERS:,} "
                    "characters. Write one sample a row."
                )
            yield first, text
            first += text.count("\n")


def read_delimited(source: Source, advance: Callable[[int], None] = lambda characters: None) -> Sheet:
    """`advance` is told how much text has been read."""
    parser, waiting, read = None, (0, ""), 0
    try:
        for first, text in text_blocks(source):
            advance(read := read + len(text))
            if parser is not None:
                parser.add(*waiting)
            else:
                lines = text.split("\n", 4 * SNIFF_LINES)
                head = [at for at, line in enumerate(lines[: 4 * SNIFF_LINES]) if line.strip(_FILLER)]
                dialect = sniff(source.name, [lines[at] for at in head[:SNIFF_LINES]])
                start = [*head, len(lines)][dialect.first_data]
                parser, first, text = _Parser(source, dialect), first + start, "\n".join(lines[start:])
            waiting = first, text
        if parser is None:
            raise NoSignalError(f"{source.name} is empty")
        return parser.finish(*waiting)
    except csv.Error as error:
        raise InputError(f"{source.name} is not a table: {error}. Check its quotes.") from error


class _Parser:
    def __init__(self, source: Source, dialect: Dialect) -> None:
        self.dialect = dialect
        names = list(unnamed_columns(dialect.width))
        for index, name in enumerate(dialect.header):
            names[index] = f"{name} ({index + 1})" if name in names[:index] else name or names[index]
        self.sheet = Sheet(
            source, np.empty((0, len(names))), tuple(names), times=frozenset(dialect.time_columns)
        )
        self.codes: dict[int, dict[str, int]] = {column: {} for column in dialect.text_columns}
        self.numeric = [at for at in range(dialect.width) if at not in (*self.codes, *dialect.time_columns)]
        self.lines: list[np.ndarray] = []
        self.rows = 0

    def add(self, first: int, text: str) -> None:
        text = undecorated(text, self.dialect.decorations).removesuffix("\n")
        frame = None if "#" in text else self._parse(text, float)
        frame = self._parse_untidy(first, text) if frame is None else frame
        block = self._room_for(len(frame) - 1, len(text))
        for column in range(self.dialect.width):
            block[:, column] = self._numbers(frame[column], column)[1:]
        numbers = np.arange(first, first + len(block), dtype=np.int32)
        if len(gaps := np.flatnonzero(np.isnan(block[:, self.numeric[0]]) | np.isnan(block[:, -1]))):
            lines, empty = text.split("\n"), np.isnan(block[gaps][:, self.numeric]).all(axis=1)
            for at in gaps[~empty].tolist():
                self._check_row(first + at, lines[at], least=self.dialect.width)
            said = (at for at in gaps[empty].tolist() if lines[at].strip(_FILLER))
            self.sheet.asides += [first + at for at in said if not COMMENT.match(lines[at])]
            numbers = np.delete(numbers, gaps[empty])
            block[: len(numbers)] = np.delete(block, gaps[empty], axis=0)
        self.rows += len(numbers)
        self.lines.append(numbers)

    def _room_for(self, rows: int, characters: int) -> np.ndarray:
        if self.rows + rows > len(kept := self.sheet.values):
            # Memory that is never written costs nothing, and a second copy of a large table does.
            blocks = self.sheet.source.size / characters if characters > BLOCK_CHARACTERS // 2 else 0
            self.sheet.values = np.empty(
                (self.rows + int(rows * (1 + 1.2 * blocks)), kept.shape[1]), order="F"
            )
            self.sheet.values[: self.rows] = kept[: self.rows]
        return self.sheet.values[self.rows : self.rows + rows]

    def finish(self, first: int, text: str) -> Sheet:
        sheet, whole = self.sheet, text.rstrip("\n").rpartition("\n")[0]
        if whole and self._ends_early(undecorated(text[-20_000:], self.dialect.decorations), len(text)):
            sheet.cut_off, text = first + whole.count("\n") + 1, whole
        self.add(first, text)
        sheet.lines, sheet.rate = np.concatenate(self.lines), self.dialect.rate
        if not len(sheet.lines):
            raise NoSignalError(f"{sheet.source.name} has no rows of numbers")
        sheet.values = sheet.values[: self.rows]
        for column, codes in self.codes.items():
            numbers = [
                np.nan if word.lower() in MISSING else as_number(self._pointed(word)) for word in codes
            ]
            if None in numbers or np.isnan(np.array(numbers, float)).all():
                sheet.words[column] = list(codes)
            else:
                # A column of numbers that was empty in the first rows.
                found = np.nan_to_num(sheet.values[:, column], nan=-1).astype(int)
                sheet.values[:, column] = np.array([*numbers, np.nan])[found]
        return sheet

    def _ends_early(self, tail: str, size: int) -> bool:
        """Whether the last line stops short, as when a logger loses power."""
        lines = tail.rstrip("\n").split("\n")[size > 20_000 :][-20:]
        if len(lines) < 2 or not re.search(r"\d", lines[-1]) or COMMENT.match(lines[-1]):
            return False
        *above, last = (split_line(line, self.dialect.separator) for line in lines)
        end = self.dialect.width - 1
        ends = [row[end] for row in above if len(row) > end]
        if len(last) <= end or tail.endswith("\n") or not ends:
            return len(last) <= end
        if end not in self.numeric:
            return last[end] not in ends and ends[-1].startswith(last[end]) and not last[end].isdecimal()
        decimals = [len(self._pointed(cell).partition(".")[2]) for cell in (*ends, last[end])]
        return last[end] in ("", "-") or (
            len(ends) > 10 and min(decimals[:-1]) == max(decimals) > decimals[-1]
        )

    def _parse(self, text: str, kind: type) -> Any:
        """A row for each line, blank or not. None if a line doesn't fit."""
        import pandas as pd

        dialect = self.dialect
        kinds = dict.fromkeys(self.numeric, np.dtype(kind)) | dict.fromkeys(dialect.time_columns, object)
        try:
            frame = pd.read_csv(
                # pandas would take a first row that is too long for one with an index.
                BytesIO(f"\n{text}\n".encode()),
                sep=dialect.separator or r"\s+",
                decimal="," if dialect.decimal_comma else ".",
                names=range(dialect.width + 1),
                dtype=kinds | dict.fromkeys(self.codes, "category"),
                keep_default_na=False,
                na_values=["", "nan", "NaN"],
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
            )
        except ValueError:
            return None
        merged = '"' in text and len(frame) != text.count("\n") + 2
        return None if merged or frame[dialect.width].notna().any() else frame

    def _parse_untidy(self, first: int, text: str) -> Any:
        """Blanks the lines without a number, and notes the first cell of each column that is none."""
        import pandas as pd

        name, dialect, separator = self.sheet.source.name, self.dialect, self.dialect.separator
        edge = re.escape(separator) if separator else r"\s"
        has_number = re.compile(rf'(?:^|{edge})[ "]*+{NUMBER}[ "]*+(?:{edge}|$)').search
        lines = text.replace("\u2212", "-").replace("\u00a0", " ").split("\n")
        lines = [line.rstrip(f" {separator or ''}") if has_number(line) else "" for line in lines]
        lines = ["" if line[:1] == "#" and COMMENT.match(line) else line for line in lines]
        if dialect.decimal_comma is None:
            dialect.decimal_comma = has_decimal_commas(name, lines, separator)
        if (frame := self._parse(text := "\n".join(lines), float)) is not None:
            return frame
        if (frame := self._parse(text, object)) is None:
            for number, line in enumerate(lines, first):
                self._check_row(number, line, least=0)
            raise InputError(f"{name} is not a table from row {first} on. Save it as CSV.")
        for column in self.numeric:
            cells = frame[column].fillna("").str.strip()
            frame[column] = pd.to_numeric(cells.map(self._pointed), errors="coerce").astype(float)
            bad = cells[frame[column].isna() & ~cells.str.lower().isin(MISSING)]
            if len(bad):
                self.sheet.unreadable.setdefault(column, (first + bad.index[0] - 1, bad.iloc[0]))
        return frame

    def _check_row(self, number: int, line: str, least: int) -> None:
        separator, width = self.dialect.separator, self.dialect.width
        if separator and line.count(separator) == width - 1 and '"' not in line:
            return
        cells = split_line(line, separator)
        if len(cells) < least or any(cells[width:]) or line.count('"') % 2:
            problem = f"{counted(len(cells), 'value')} where the others have {width}"
            problem = "a quote that is not closed" if line.count('"') % 2 else problem
            raise InputError(f"{self.sheet.source.name}, row {number}: the row has {problem}. Correct it.")

    def _numbers(self, cells: Any, column: int) -> np.ndarray:
        if (codes := self.codes.get(column)) is None:
            return _seconds(cells) if column in self.sheet.times else cells.to_numpy(float)
        found = (w if isinstance(w, str) else self._pointed(str(w)) for w in cells.cat.categories.tolist())
        words = (word.strip().strip('"') for word in found)
        known = [codes.setdefault(word, len(codes)) if word else np.nan for word in words]
        return np.array([*known, np.nan])[cells.cat.codes]

    def _pointed(self, text: str) -> str:
        return text.translate(_SWAP_MARKS) if self.dialect.decimal_comma else text


def _seconds(cells: Any) -> np.ndarray:
    """An ISO date as Unix time. Of any other spelling, whose day and month are in doubt, the time of day."""
    import pandas as pd

    if re.fullmatch(r"\d{4}-\d\d-\d\d(.\d\d:\d\d(:\d\d)?([^:,].*)?)?", next(iter(cells.dropna()), "")):
        dates = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
        return np.asarray((dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds())
    text = cells.fillna("").to_numpy("U48").view(np.uint32).reshape(len(cells), -1)
    colon = (text[:, :32] == ord(":")).argmax(axis=1)
    # From the hour's tens on, as in 09:30:05.250 or 9:30:05:250.
    clock = np.take_along_axis(text, colon[:, None] + np.arange(-2, 13), axis=1).astype(np.int32) - ord("0")
    is_digit = (clock >= 0) & (clock <= 9)
    if not is_digit[colon > 0][:, [4, 7]].all() and cells.str.contains(_ONE_DIGIT).any():
        return _seconds(cells.str.replace(_ONE_DIGIT, ":0", regex=True))
    whole = (clock * is_digit)[:, :8] @ [36_000, 3600, 0, 600, 60, 0, 10, 1]
    mark = clock[:, 8] + ord("0")
    places = np.logical_and.accumulate(is_digit[:, 9:], axis=1) & np.isin(mark, list(b".,:"))[:, None]
    fraction = (clock[:, 9:] * places) @ 0.1 ** np.arange(1, 7)
    fraction *= np.where(mark == ord(":"), 10.0 ** np.minimum(places.sum(axis=1) - 3, 0), 1)
    return np.where(colon > 0, whole + fraction, np.nan)
