"""Finds the person, machine or day of each recording: in a column, or in a name that several paths share."""

import re
from collections import defaultdict
from collections.abc import Sequence

from hil.data.columns import is_subject_name
from hil.data.formats.contents import find_column, is_unnamed
from hil.data.label import some
from hil.data.naming import DATE, NUMBERED, SIDE, TAKE, bare_stem, is_column, names_at, partition, recurs
from hil.data.recording import Recording
from hil.data.sources import Source
from hil.data.wording import class_key, class_name, in_doubt, spaced, words_in
from hil.errors import InputError

_TAKE = re.compile(rf"({TAKE})_?\d{{1,7}}")
_COUNTER = re.compile(r"\d{0,7}|.")
_NAMED_TAKE, _NUMBER, _NAME = range(3)
"""From the least likely to be a person: `take2`, a bare number or letter, any other word."""

Field = list[str]
"""What each file has at one place in its path, or each recording in one column, or ""."""


def assign_groups(recordings: list[Recording], where: str | None, is_split: bool) -> None:
    """`where` is `--group`. Data that `is_split` already raises no question."""
    classes = defaultdict(set)
    for each in recordings:
        classes[each.source].add(each.label or "")
    files, labels = list(classes), list(classes.values())

    def of_recordings(names: Field) -> Field:
        by_file = dict(zip(files, names, strict=True))
        return [by_file[each.source] for each in recordings]

    if where == "none":
        return
    if where and is_column(where):
        # A table has only the column that was asked for, and an array file all that it holds.
        tags = list(recordings[0].tags)
        if not tags:
            raise InputError(f"{files[0].name} has no {where} for --group. Save it in an .npz as groups.")
        column = tags[0 if len(tags) == 1 else find_column(files[0], tags, where, "--group")]
        groups = [each.tags.get(column, "") for each in recordings]
    elif where:
        groups = of_recordings(names_at(files, where))
        for each in (each for each, name in zip(recordings, groups, strict=True) if not name):
            raise InputError(f"The path of {each.source.name} has nothing at --group {where}. Rename it.")
    elif not (columns := _columns(recordings)) or is_split:
        groups = next(iter(columns.values()), []) if is_split else of_recordings(_recurring(files, labels))
    else:
        for names in _fields(files, labels):
            if _kind(names) == _NAME and recurs(names, labels) and (place := _place(files, names)):
                columns[place] = of_recordings(names)
        largest = [own for own in columns.values() if all(_lies_in(each, own) for each in columns.values())]
        if not largest:
            raise _question(f"Several columns or names of {files[0].name}", columns)
        groups = largest[0]
    for each, name in zip(recordings, groups, strict=False):
        each.group = class_key(name) or None


def _columns(recordings: list[Recording]) -> dict[str, Field]:
    """Those that recur across classes, and subjects that divide a class."""
    classes, found = [{each.label or ""} for each in recordings], {}
    for column in recordings[0].tags:
        names = [class_key(each.tags.get(column, "")) for each in recordings]
        is_subject = is_subject_name(column) or is_unnamed(column)
        if recurs(names, classes) or (is_subject and not _lies_in(list(map(min, classes)), names)):
            found[column] = names
    return found


def _recurring(files: Sequence[Source], classes: Sequence[set[str]]) -> Field:
    """Of the fields that repeat, the one that keeps the most others together. A tie is a question."""
    fields = [names for names in _fields(files, classes) if 1 < len(set(names)) < len(files)]
    ranked: dict[tuple[int, bool, int], list[Field]] = defaultdict(list)
    for names in fields:
        crosses = recurs(names, classes) or classes[0] == {""}
        # A patient has one class, and is as much a person.
        divides = not _lies_in(list(map(min, classes)), names)
        if crosses or (divides and all(names) and _kind(names) == _NAME):
            ranked[_kind(names), crosses, sum(_lies_in(other, names) for other in fields)].append(names)
    best = ranked[max(ranked)] if ranked else [[""] * len(files)]
    if len(best) > 1:
        places = {where: names for names in best if (where := _place(files, names))}
        raise _question(f"Several names in paths like {files[0].name}", places)
    return best[0]


def _lies_in(inner: Field, outer: Field) -> bool:
    return len(set(zip(inner, outer, strict=True))) == len(set(inner))


def _question(what: str, fields: dict[str, Field]) -> InputError:
    readings = {where: f"keeps together: {some(names)}" for where, names in fields.items()}
    doubt = f"{what} could be the person, machine or day"
    return InputError(in_doubt(doubt, "--group", readings | {"none": "holds out single files"}))


def _kind(names: Field) -> int:
    if all(map(_TAKE.fullmatch, filter(None, names))):
        return _NAMED_TAKE
    return _NUMBER if all(map(_COUNTER.fullmatch, names)) else _NAME


def _fields(files: Sequence[Source], classes: Sequence[set[str]]) -> list[Field]:
    """One for each way in which a folder or a word, other than the class, sorts the files."""
    fields: dict[tuple[str, int], Field] = defaultdict(lambda: [""] * len(files))
    words_of = [_words(bare_stem(file), own) for file, own in zip(files, classes, strict=True)]
    for index, (file, own, words) in enumerate(zip(files, classes, words_of, strict=True)):
        for level, name in enumerate(file.folders):
            fields["folder", level][index] = "" if SIDE.fullmatch(name) else "_".join(_words(name, own))
        for at, word in enumerate(words):
            fields["word", at][index] = fields["word", at - len(words)][index] = word
            # The 2 of ann2 may be her take.
            stem = word if NUMBERED.fullmatch(word) else word.rstrip("0123456789")
            fields["stem", at][index] = stem if stem != word else ""
    distinct: dict[tuple[int, ...], Field] = {}
    for (kind, _), names in sorted(fields.items(), key=lambda item: (item[0][0], item[0][1] < 0)):
        # Where names differ in length, a count from the wrong end mixes `slow` with `ann`.
        values = {name for name in names if not _COUNTER.fullmatch(name)}
        if kind != "word" or all(values & set(own) <= {n} for n, own in zip(names, words_of, strict=True)):
            distinct.setdefault(partition(names), names)
    return list(distinct.values())


def _words(name: str, classes: set[str]) -> list[str]:
    """In lower case, without the class, and with a date or `subject 3` as one word."""
    words = words_in(NUMBERED.sub(r"\1\2", DATE.sub(r"\1\2\3", spaced(name))).casefold())
    spent = words_in(spaced(min(classes)).casefold()) if len(classes) == 1 else []
    # A class that is a number takes its word once: in 3_ann_3, the second is the take.
    for word in spent:
        if same := [each for each in words if class_name(each) == word]:
            words.remove(same[0])
    return [word[len(stem) :] if (stem := word.rstrip("0123456789")) in spent else word for word in words]


def _place(files: Sequence[Source], names: Field) -> str | None:
    """The `--group` that sorts the files as `names` does."""
    folders, words = len(files[0].folders), len(words_in(files[0].path.stem))
    places = [f"folder:{level + 1}" for level in range(folders)]
    places += [f"file:{first + 1}" for first in range(words)]
    places += [f"file:{first + 1}-{first + count}" for count in (2, 3) for first in range(words - 1)]
    return next((at for at in places if partition(names_at(files, at)) == partition(names)), None)
