"""Decides where the labels are: in a column, or in the names of folders or files."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from hil.data.columns import class_like_columns, label_columns
from hil.data.formats.contents import Sheet, find_column, is_unnamed, position
from hil.data.naming import PLACE, file_readings, folder_readings, is_column, is_session, names_at
from hil.data.recording import Recording, changes
from hil.data.sources import Source
from hil.data.spec import Spec
from hil.data.wording import class_key, in_doubt, listed, plain_name
from hil.errors import InputError


def choose_label(files: list[Source], sheets: list[Sheet], spec: Spec) -> str | None:
    """A column's name, or a place in the files' paths. `sheets` is empty for ready-cut series."""
    columns, flag, earlier = sheets[0].names if sheets else (), spec.flags.label, spec.before.label or ""
    if flag and is_column(flag):
        return columns[find_column(files[0], columns, flag, "--label")] if sheets else None
    if flag or (PLACE.fullmatch(earlier) and (not spec.classes or _names_a_class(files, earlier, spec))):
        return flag or earlier
    # Without a header, a file that has only the channels has one of them in the label's place.
    has_more = len(columns) != spec.channel_count
    if (at := position(columns, earlier)) is not None and has_more:
        return columns[at]
    named = [name for name in label_columns(sheets[0]) if _is_used(sheets, name, spec)] if sheets else []
    found = named[:1] or (_unnamed_columns(sheets, spec) if sheets and has_more else [])
    folders = folder_readings(files)
    if spec.classes:
        return next(iter([*named, *_places_with_classes(files, spec), *found, *folders]), None)

    readings = {where: some(names) for where, names in (folders or file_readings(files)).items()}
    if named and not (readings and _may_be_a_signal(sheets[0], named[0], bool(folders))):
        return named[0]
    if readings and not named:
        # A column that doesn't say it is the label rivals only the files' names, as text or in last place.
        rivals = [name for name in found if name == columns[-1] or columns.index(name) in sheets[0].words]
        found = [] if folders else rivals
    if len(readings) + len(found) > 1:
        for name in found:
            readings[str(columns.index(name) + 1) if is_unnamed(name) else name] = some(_cells(sheets, name))
        doubt = f"The classes of {files[0].name} can be read in several ways"
        raise InputError(in_doubt(doubt, "--label", readings))
    return next(iter([*readings, *found]), None)


def some(names: Iterable[str]) -> str:
    return listed(dict.fromkeys(filter(None, names)), 6)


def _names_a_class(files: list[Source], where: str, spec: Spec) -> bool:
    known = spec.classes + spec.before.normal
    return not set(map(class_key, known)).isdisjoint(map(class_key, names_at(files, where, known)))


def _places_with_classes(files: list[Source], spec: Spec) -> list[str]:
    """A part of the data may not show by itself which name is the class, but the model knows its classes."""
    places = [f"folder:-{level + 1}" for level in range(max(len(file.folders) for file in files) + 1)]
    # Where folders give the class, a file's name doesn't overrule them.
    in_folders = any(not is_session(name) for file in files for name in file.folders[-1:])
    in_folders = spec.before.label.startswith("folder") if spec.before.label else in_folders
    return [where for where in places + ["file"] * (not in_folders) if _names_a_class(files, where, spec)]


def _unnamed_columns(sheets: list[Sheet], spec: Spec) -> list[str]:
    first, asked = sheets[0], [*spec.channel_names, spec.flags.group]
    by_number = (name for number, name in enumerate(first.names, 1) if str(number) in asked)
    return class_like_columns(sheets, [*filter(None, asked), *by_number]) if len(first.names) > 1 else []


def _cells(sheets: list[Sheet], name: str) -> list[str]:
    """What a column holds in its first runs in each file."""
    having = (sheet for sheet in sheets if name in sheet)
    return [s.text(row, s.column(name)) for s in having for row in np.append(0, changes(s[name])[:100])]


def _is_used(sheets: list[Sheet], name: str, spec: Spec) -> bool:
    """A logger may leave its label column empty, or at one value in every file."""
    values = set(_cells(sheets, name)) - {""}
    # The one value may mark the faults in healthy data.
    one_will_do = len(sheets) == 1 or values <= set(spec.classes) or spec.finds_anomalies
    return len(values) > 1 or bool(values and one_will_do)


def _may_be_a_signal(sheet: Sheet, name: str, in_folders: bool) -> bool:
    """Numbers under `target` may be a setpoint, and under `activity` a count."""
    words = plain_name(name)
    doubtful = "label" not in words and "class" not in words if in_folders else "target" in words
    return doubtful and sheet.column(name) not in sheet.words


def labels_at(files: list[Source], where: str, spec: Spec) -> tuple[dict[Source, str], str]:
    """Each file's class, and the place as a model stores it."""
    labels = dict(zip(files, names_at(files, where, spec.classes), strict=True))
    for file in (file for file in files if not labels[file]):
        raise InputError(
            f"{file.name} has no class at --label {where}, where the other files have. Rename it, move it "
            "into its class's folder, or move it out of the data."
        )
    depths, level = {len(file.folders) for file in files}, where.removeprefix("folder:")
    if level.isdecimal() and len(depths) == 1:
        where = f"folder:{int(level) - depths.pop() - 1}"
    return labels, "folder" if where == "folder:-1" else where


def unify_spelling(recordings: list[Recording], known: tuple[str, ...]) -> None:
    """Gives every spelling of a class, such as `Walk` and `walk`, the model's or else the commonest."""
    counts = Counter(each.label for each in recordings if each.label)
    spelling = {class_key(label): label for label in (*reversed(dict(counts.most_common())), *known)}
    renamed = {label: label if label in known else spelling[class_key(label)] for label in counts}
    for each in recordings:
        each.label = each.label and renamed[each.label]
