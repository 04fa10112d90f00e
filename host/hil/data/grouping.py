"""Finds the person, machine or day in a recording's path: a name that several files share."""

import re
from collections import defaultdict
from collections.abc import Sequence

from hil.data.columns import TAKE
from hil.data.label import some
from hil.data.naming import DATE, NUMBERED, SIDE, bare_stem, is_column, names_at, partition, recurs
from hil.data.recording import Recording
from hil.data.sources import Source
from hil.data.wording import class_key, class_name, in_doubt, spaced, words_in
from hil.errors import InputError

_TAKE = re.compile(rf"({TAKE})_?\d{{1,7}}")
_COUNTER = re.compile(r"\d{0,7}|.")
_NAMED_TAKE, _NUMBER, _NAME = range(3)
"""From the least likely to be a person: `take2`, a bare number or letter, any other word."""

Field = list[str]
"""What each file has at one place in its path, or ""."""


def group_by_name(recordings: list[Recording], where: str | None) -> None:
    """Names each recording's group after its path, unless a column has done so."""
    if where == "none" or is_column(where) or (not where and len({each.group for each in recordings}) > 1):
        return
    classes = defaultdict(set)
    for each in recordings:
        classes[each.source].add(each.label or "")
    files = list(classes)
    names = names_at(files, where) if where else _recurring(files, list(classes.values()))
    groups = dict(zip(files, names, strict=True))
    for each in recordings:
        each.group = class_key(groups[each.source]) or None
        if where and not each.group:
            raise InputError(f"The path of {each.source.name} has nothing at --group {where}. Rename it.")


def _recurring(files: Sequence[Source], classes: Sequence[set[str]]) -> Field:
    """Of the fields that repeat, the one that keeps the most others together. A tie is a question."""
    fields = [names for names in _fields(files, classes) if 1 < len(set(names)) < len(files)]
    ranked: dict[tuple[int, bool, int], list[Field]] = defaultdict(list)
    for names in fields:
        crosses = recurs(names, classes) or classes[0] == {""}
        # A patient has one class, and is as much a person.
        divides = len(set(zip(names, map(min, classes), strict=True))) > len(set(map(min, classes)))
        if crosses or (divides and all(names) and _kind(names) == _NAME):
            inside = sum(len(set(zip(other, names, strict=True))) == len(set(other)) for other in fields)
            ranked[_kind(names), crosses, inside].append(names)
    best = ranked[max(ranked)] if ranked else [[""] * len(files)]
    if len(best) > 1:
        readings = {
            where: f"keeps together: {some(names)}" for names in best if (where := _place(files, names))
        }
        doubt = f"Several names in paths like {files[0].name} could be the person, machine or day"
        raise InputError(in_doubt(doubt, "--group", readings | {"none": "holds out single files"}))
    return best[0]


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
