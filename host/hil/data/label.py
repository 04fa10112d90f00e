"""Decides where the labels are: in a column, or in the names of folders or files."""

from collections.abc import Sequence

import numpy as np

from hil.data.clock import time_columns
from hil.data.formats.contents import Sheet, find_column, is_unnamed, position
from hil.data.naming import PLACE, file_readings, folder_readings, is_session, names_at
from hil.data.options import DataOptions, Expect
from hil.data.recording import changes, stored
from hil.data.sources import Source
from hil.data.spec import class_like_columns, label_columns
from hil.data.wording import class_key, in_doubt, listed, plain_name
from hil.errors import InputError


def choose_label(
    files: list[Source], sheets: list[Sheet], options: DataOptions, expect: Expect
) -> str | None:
    """A column's name, or a place in the files' paths. `sheets` is empty for ready-cut series."""
    columns = sheets[0].names if sheets else ()
    if options.label:
        if options.label in columns or PLACE.fullmatch(options.label):
            return options.label
        return columns[find_column(files[0], columns, options.label, "--label")] if sheets else None

    earlier = stored(expect).label or ""
    at = position(columns, earlier)
    # Without a header, a file that has only the channels has another column in the label's place.
    if at is not None and not (is_unnamed(earlier) and len(columns) == expect.channels):
        return columns[at]
    if PLACE.fullmatch(earlier) and (not expect.labels or _names_a_class(files, earlier, expect.labels)):
        return earlier
    named = (
        [name for name in label_columns(sheets) if _says_something(sheets, name, expect)] if sheets else []
    )
    if expect.labels:
        return next(iter(named), None) or _for_model(files, sheets, options, expect)

    folders = folder_readings(files)
    in_names = {where: classes(names) for where, names in (folders or file_readings(files)).items()}
    if named and not _may_be_a_signal(sheets[0], named[0], bool(in_names), bool(folders)):
        return named[0]
    found = named[:1] or _unnamed_columns(sheets, options, expect)
    if in_names and not named:
        # A column that doesn't say it is the label is a rival only to files' names, and only as text or last.
        found = (
            [] if folders else [n for n in found if n == columns[-1] or columns.index(n) in sheets[0].words]
        )
    if len(in_names) + len(found) > 1:
        in_columns = {_flag_for(sheets[0], name): classes(_cells(sheets, name)) for name in found}
        doubt = f"The classes of {files[0].name}{' and the others' * (len(files) > 1)} can be read in several ways"
        raise in_doubt(doubt, "--label", in_names | in_columns)
    return next(iter([*in_names, *found]), None)


def labels_at(files: list[Source], where: str, expect: Expect) -> tuple[dict[Source, str], str]:
    """Each file's class, and the place as a model stores it."""
    names = names_at(files, where, expect.labels or ())
    for file in (file for file, name in zip(files, names, strict=True) if not name):
        if where.startswith("file"):
            raise InputError(f"The name of {file.name} has no word for --label {where}. Rename it.")
        raise InputError(
            f"{file.name} lies beside the folders of the classes, so it has none. "
            "Move it into one, or out of the data."
        )
    depths, level = {len(file.folders) for file in files}, where.removeprefix("folder:")
    if level.isdecimal() and len(depths) == 1:
        where = f"folder:{int(level) - depths.pop() - 1}"
    return dict(zip(files, names, strict=True)), where.replace("folder:-1", "folder")


def classes(names: Sequence[str]) -> str:
    return listed(dict.fromkeys(filter(None, names)), 6)


def _names_a_class(files: list[Source], where: str, labels: Sequence[str]) -> bool:
    return not set(map(class_key, labels)).isdisjoint(map(class_key, names_at(files, where, labels)))


def _for_model(files: list[Source], sheets: list[Sheet], options: DataOptions, expect: Expect) -> str | None:
    """A part of the data may not show by itself which name is the class, but the model knows its classes."""
    places = [f"folder:-{level + 1}" for level in range(max(len(file.folders) for file in files) + 1)]
    # Where folders give the class, a file's name doesn't overrule them.
    sorted_by_folder = any(not is_session(name) for file in files for name in file.folders[-1:])
    earlier = stored(expect).label or ""
    places += [] if earlier.startswith("folder") or (sorted_by_folder and not earlier) else ["file"]
    known = (where for where in places if _names_a_class(files, where, expect.labels or ()))
    others = [*_unnamed_columns(sheets, options, expect), *folder_readings(files)]
    return next(known, others[0] if others else None)


def _unnamed_columns(sheets: list[Sheet], options: DataOptions, expect: Expect) -> list[str]:
    if not sheets or len(sheets[0].names) == expect.channels:
        return []
    first = sheets[0]
    asked = [find_column(first.source, first.names, name, "--channels") for name in options.channels or ()]
    asked += (
        [find_column(first.source, first.names, options.group, "--group")] if is_column(options.group) else []
    )
    taken = [first.names[at] for at in (*asked, *time_columns(first))]
    return class_like_columns(sheets, (*taken, *(expect.channel_names or ())))


def is_column(where: str | None) -> bool:
    return where not in (None, "none") and not PLACE.fullmatch(where or "")


def _cells(sheets: list[Sheet], name: str) -> list[str]:
    """What a column holds at the start of its first runs in each file."""
    found = ((sheet, position(sheet.names, name)) for sheet in sheets)
    return [
        sheet.text(row, column)
        for sheet, column in found
        if column is not None
        for row in np.append(0, changes(sheet.values[:, column])[:100])
    ]


def _says_something(sheets: list[Sheet], name: str, expect: Expect) -> bool:
    """A logger may leave its label column empty, or at one value in every file."""
    values = set(_cells(sheets, name)) - {""}
    return len(values) > 1 or bool(values and (len(sheets) == 1 or values <= set(expect.labels or ())))


def _may_be_a_signal(sheet: Sheet, name: str, names_differ: bool, in_folders: bool) -> bool:
    """Numbers under `target` may be a setpoint, and under `activity` a count."""
    words = plain_name(name)
    doubtful = "target" in words if not in_folders else "label" not in words and "class" not in words
    return names_differ and doubtful and sheet.column(name) not in sheet.words


def _flag_for(sheet: Sheet, name: str) -> str:
    return str(sheet.column(name) + 1) if is_unnamed(name) else name
