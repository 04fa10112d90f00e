"""Text files with one whole series a row: UCR tables and the `.ts` format."""

import re

import numpy as np

from hil.data.columns import find_label_column, is_time_name
from hil.data.folder_layout import LONG_RUN, SHORT_RUN, mean_run
from hil.data.options import DataOptions, Expect
from hil.data.recording import (
    Corpus,
    Kind,
    answered,
    as_number,
    counted,
    is_regression,
    looks_like_classes,
    median,
)
from hil.data.sources import Source, names_a_side
from hil.data.table import Table, numbered_blocks, unnamed_columns
from hil.errors import InputError

WIDE = 15
"""The shortest series of the UCR archive; few loggers write as many unnamed channels."""
_CHANNEL_STEM = re.compile(r"ch|sens|eeg|emg|acc|elec|axis|adc", re.I)


def holds_series(table: Table, options: DataOptions, expect: Expect, alone: bool) -> bool:
    """Whether each row is a whole window. `alone` says that no other file could supply another class."""
    if options.rows:
        return options.rows == "series"
    width = len(table.names) - len(table.words)
    fits_as_log = (channels := expect.channels or 1) > 1 and width <= max(4 * WIDE, 2 * channels)
    if options.channels or fits_as_log or width < 4:
        return False
    if table.has_header:
        numbered = [re.sub(r"\d+", "", name) for name in table.names if re.search(r"\d", name)]
        one_stem = len(numbered) >= max(2 * WIDE, width - 2) and len(set(numbered)) == 1
        return one_stem and not _CHANNEL_STEM.search(numbered[0])
    if expect.length in (width, width - 1) or width > 4 * WIDE:
        return True
    column = _label_column(table, options, expect, alone) if alone else None
    if column is None:
        return False
    run = mean_run(table.values[:, column])
    from_archive = names_a_side(table.source) and column == 0
    if width > WIDE:
        return from_archive or run < LONG_RUN
    return run < SHORT_RUN or (from_archive and width > 7 and run < LONG_RUN)


def read_series_table(table: Table, options: DataOptions, expect: Expect, alone: bool) -> Corpus:
    label = _label_column(table, options, expect, alone)
    if label is None and alone and not table.has_header and _first_column_is_target(table, options, expect):
        label = 0
    columns = [index for index in range(len(table.names)) if index != label and index not in table.words]
    if len(columns) > 1 and (
        _is_row_number(table.values[:, columns[0]]) or is_time_name(table.names[columns[0]])
    ):
        del columns[0]
    if not columns:
        raise InputError(f"{table.source.name} has a label and no series in each row. Leave out --rows.")
    x = table.values[:, columns]

    # The archive pads its shorter series with NaN.
    present = ~np.isnan(x)
    lengths = x.shape[1] - present[:, ::-1].argmax(axis=1)
    bad = ~np.isfinite(x) & (np.arange(x.shape[1]) < lengths[:, None])
    remedy = "Fill it in or delete the row"
    if bad.any():
        row, column = np.unravel_index(bad.argmax(), bad.shape)
        raise table.bad_cell(int(row), columns[column], remedy)
    for column in set(table.unreadable) & set(columns):
        row = np.searchsorted(np.asarray(table.lines), table.unreadable[column][0])
        raise table.bad_cell(int(row), column, remedy)
    # One row that is one value short has lost it.
    if np.count_nonzero(lengths < x.shape[1]) == 1 and lengths.min() == x.shape[1] - 1:
        raise table.bad_cell(int(lengths.argmin()), columns[-1], remedy)

    answers, regression = None, False
    if label is not None:
        table.require_values(label)
        answers = table.values[:, label]
        if label in table.words:
            answers = np.array(table.words[label])[answers.astype(int)]
            regression = options.task == "regression"
        else:
            regression = is_regression(answers, options, expect)
    places = [table.place(row) for row in range(len(x))]
    series = [values[:length, None] for values, length in zip(x, lengths.tolist(), strict=True)]
    kind = Kind.SERIES if present.all() else Kind.UNEQUAL_SERIES
    corpus = Corpus(
        "one series a row", kind, unnamed_columns(1), answered(places, series, answers, regression)
    )
    if label is not None:
        corpus.notes.append(("Labels", f"from {table.names[label]}"))
    return corpus


def _label_column(table: Table, options: DataOptions, expect: Expect, alone: bool) -> int | None:
    if options.label or table.has_header:
        named = find_label_column(table, options)
        if named is not None or options.label:
            return named
    if expect.length == len(table.names) and not table.words:
        return None
    from_archive = names_a_side(table.source)
    for column, inner in ((0, 1), (len(table.names) - 1, -2)):
        values, neighbours = table.values[:, column], table.values[:, inner % len(table.names)]
        values = values[~np.isnan(values)]
        if 2 * len(values) <= len(table.values) or (not from_archive and _is_row_number(values)):
            continue
        if column in table.words and len(table.words[column]) <= max(3, len(values) // 2):
            return column
        # Series of whole numbers, as an ADC gives, may start with few distinct values too.
        stands_out = (
            (neighbours % 1 > 0).any() or from_archive or (alone and not looks_like_classes(neighbours))
        )
        if column not in table.words and looks_like_classes(values) and stands_out:
            return column
    return None


def _is_row_number(values: np.ndarray) -> bool:
    return len(values) > 2 and bool((np.diff(values) == 1).all())


def _first_column_is_target(table: Table, options: DataOptions, expect: Expect) -> bool:
    if expect.length:
        return len(table.names) == expect.length + 1
    return options.task is not None or names_a_side(table.source)


def read_ts(source: Source, options: DataOptions, expect: Expect) -> Corpus:
    """The format of aeon and sktime: `@` tags, then channels between colons with the label last."""
    tags: dict[str, list[str]] = {}
    places, series, answers = [], [], []
    with source.open_text() as stream:
        for lines, numbers in numbered_blocks(source.name, stream):
            for line, number in zip(map(str.strip, lines), numbers.tolist(), strict=True):
                if line.startswith("@"):
                    tag, *words = line.lower().split()
                    tags[tag] = words
                elif "@data" in tags and not line.startswith(("#", "%")):
                    places.append(f"{source.name}, row {number}")
                    if _is_on(tags, "@classlabel") or _is_on(tags, "@targetlabel"):
                        line, _, answer = line.rpartition(":")
                        answers.append(_ts_answer(places[-1], answer.strip(), line, tags))
                    series.append(_ts_series(places[-1], line, _is_on(tags, "@timestamps")))
    if not series:
        raise InputError(
            f"{source.name} has no series after an @data line. Check that it is a whole .ts file."
        )

    equal = _is_on(tags, "@equallength")
    usual = [median(values.shape[axis] for values in series) for axis in (0, 1)]
    for place, values in zip(places, series, strict=True):
        if values.shape[1] != usual[1] or (equal and len(values) != usual[0]):
            raise InputError(
                f"{place}: the series has {counted(values.shape[1], 'channel')} of {len(values)} values "
                f"where the others have {usual[1]} of {usual[0]}. Complete it or delete it."
            )
    unequal = tags.get("@equallength") == ["false"] or len(set(map(len, series))) > 1
    regression = options.task == "regression" if options.task else _is_on(tags, "@targetlabel")
    recordings = answered(places, series, np.array(answers) if answers else None, regression)
    kind = Kind.UNEQUAL_SERIES if unequal else Kind.SERIES
    return Corpus(".ts series", kind, unnamed_columns(usual[1]), recordings)


def _is_on(tags: dict[str, list[str]], tag: str) -> bool:
    return tags.get(tag, [])[:1] == ["true"]


def _ts_answer(place: str, answer: str, series: str, tags: dict[str, list[str]]) -> str:
    if not series or answer in ("", "?") or "," in answer:
        raise InputError(f"{place}: the series has no label after its last colon. Add it or delete the row.")
    declared = tags.get("@classlabel", [])[1:]
    if declared and answer.lower() not in declared and as_number(answer) is None:
        raise InputError(f"{place}: the label {answer[:40]!r} is not listed in @classLabel. Correct either.")
    return answer


def _ts_series(place: str, line: str, stamped: bool) -> np.ndarray:
    if stamped:
        line = re.sub(r"\([^()]*,([^(),]*)\)", r"\1", line)
    channels = line.replace("?", "nan").split(":")
    try:
        if not all(map(str.strip, channels)):
            raise ValueError("a channel is empty")
        values = np.loadtxt(channels, np.float32, delimiter=",", comments=None, ndmin=2).T
    except ValueError as error:
        raise InputError(
            f"{place}: a value is missing or not a number, or the channels differ in length. "
            "Correct the series or delete it."
        ) from error
    finite = np.isfinite(values).all(axis=1)
    if not finite.all():
        raise InputError(f"{place}: value {finite.argmin() + 1} is missing. Fill it in or delete the series.")
    return values
