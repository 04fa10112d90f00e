"""What the names of files and folders could say about the class."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from hil.data.sources import Source
from hil.data.wording import class_key, class_name, words_in

PLACE = re.compile(r"(folder)(?::(-?[1-9]\d*))?|(file)(?::([1-9]\d*)(?:-([1-9]\d*))?)?")
SIDE = re.compile(r"train(ing)?|test(ing)?|val(id|idation)?", re.I)

WHO = "subject|subj|user|participant|person|patient|machine|unit|engine|device|session|day|group"
TAKE = "recording|record|rec|trial|run|take|sample|series|sequence|segment|window|experiment|exp|rep"
DATE = re.compile(r"(?<!\d)(\d{4})[-_.]?(\d\d)[-_.]?(\d\d)([-_T ]\d\d[-_.:]?\d\d([-_.:]?\d\d)?)?(?!\d)")
NUMBERED = re.compile(rf"(?<![^\W_])({WHO}|{TAKE.replace('|run', '')}|[spu])[-_ ]?(\d+)(?![^\W_])", re.I)
_SESSION = re.compile(rf"({WHO}|{TAKE}|[spu])[\W_]*\d+|\d{{4}}-?\d\d-?\d\d.*", re.I)
_COPY = re.compile(r"\s*\(\d+\)$|[\s-]+copy( \d+)?$", re.I)

Readings = dict[str, list[str]]
"""For each place, as `--label` takes it, what every file has there."""


def names_at(files: Sequence[Source], where: str, known: Sequence[str] = ()) -> list[str]:
    """Each file's name at a place, or "" if it has none. With `file`, a name may spell a `known` class."""
    place = PLACE.fullmatch(where)
    assert place is not None
    if place[1]:
        level = int(place[2] or -1)
        parts = (file.folders if level > 0 else file.path.parts[1:-1] for file in files)
        return [class_name("".join(each[level - (level > 0) :][:1])) for each in parts]
    if place[4]:
        span = slice(int(place[4]) - 1, int(place[5] or place[4]))
        return [class_name("_".join(words_in(file.path.stem)[span])) for file in files]
    phrases = ["_".join(words) for words in _own_words(files)]
    if len(set(phrases)) == 1 or not all(phrases):
        phrases = [class_name(file.path.stem) for file in files]
    return [_spelled(file, known) or phrase for file, phrase in zip(files, phrases, strict=True)]


def is_column(where: str | None) -> bool:
    """Whether `--label` or `--group` names a column."""
    return bool(where and where != "none" and not PLACE.fullmatch(where))


def is_session(name: str) -> bool:
    return bool(_SESSION.fullmatch(name) or SIDE.fullmatch(name))


def folder_readings(files: Sequence[Source]) -> Readings:
    """The levels of folders that could be classes."""
    places = (f"folder:{level + 1}" for level in range(max(len(file.folders) for file in files)))
    readings = ((where, names_at(files, where)) for where in places)
    return _distinct({at: names for at, names in readings if not all(map(is_session, filter(None, names)))})


def file_readings(files: Sequence[Source]) -> Readings:
    """One reading of the files' names where they allow no other, and otherwise each that they allow."""
    words = _own_words(files)
    phrases = ["_".join(own).casefold() for own in words]
    if len(set(phrases)) == 1 or not all(phrases):
        # Numbers alone are classes, unless they count the takes or give their times.
        numbers = [int(file.path.stem) for file in files if re.fullmatch(r"[0-9]{1,4}", file.path.stem)]
        are_classes = len(numbers) == len(files) and max(numbers) > 2 * len(files)
        return _distinct({"file:1": names_at(files, "file:1")}) if are_classes else {}
    only = {"file": names_at(files, "file")}
    in_doubt = _words_disagree(words, phrases) or _numbers_may_be_classes(files, phrases)
    return _distinct(only | word_readings(files)) if in_doubt else only


def word_readings(files: Sequence[Source]) -> Readings:
    """Each word of the names that varies, and the first words that tell more files apart than any one."""
    most = min(8, max(len(words_in(file.path.stem)) for file in files))
    places = [*(f"file:{last}" for last in range(1, most + 1)), *(["file:1-2"] if most > 1 else [])]
    return _distinct({at: names for at in places if all(names := names_at(files, at))})


def recurs(names: Sequence[str], classes: Iterable[Iterable[str]]) -> bool:
    seen_with: dict[str, set[str]] = defaultdict(set)
    for name, own in zip(names, classes, strict=True):
        seen_with[name].update(own if name else ())
    return len(seen_with.keys() - {""}) > 1 and any(len(each) > 1 for each in seen_with.values())


def _distinct(readings: Readings) -> Readings:
    """Those with several classes, less any that sorts the files as an earlier one does."""
    first: dict[Hashable, str] = {}
    for where, names in readings.items():
        if len(set(map(class_key, filter(None, names)))) > 1:
            first.setdefault(partition(names), where)
    return {where: readings[where] for where in first.values()}


def partition(names: Iterable[str]) -> tuple[int, ...]:
    numbers: dict[str, int] = {}
    return tuple(numbers.setdefault(class_key(name), len(numbers)) for name in names)


def bare_stem(file: Source) -> str:
    stem = _COPY.sub("", file.path.stem)
    # Edge Impulse names its files label.id.json.
    label, dot, rest = stem.partition(".")
    return label if dot and not (label[-1:].isdigit() and rest[:1].isdigit()) else stem


def _tokens(file: Source) -> list[str]:
    """A name's words, less dates and subjects. The last number is a word of its own."""
    text = re.sub(r"\d{5,}", " ", DATE.sub(" ", bare_stem(file)))
    return words_in(re.sub(r"(?<=[^\d\W_])(\d+)(?![^\W_])(?=\D*$)", r" \1", NUMBERED.sub(" ", text)))


def _own_words(files: Sequence[Source]) -> list[list[str]]:
    """Each name without its numbers, and without the words that all share."""
    names = [[word for word in _tokens(file) if not word.isdecimal()] for file in files]
    shared = set.intersection(*({word.casefold() for word in words} for words in names))
    own = [[word for word in words if word.casefold() not in shared] for words in names]
    # `walk` beside `walk_fast` has nothing of its own.
    return own if all(own) else names


def _words_disagree(words: list[list[str]], phrases: list[str]) -> bool:
    """Whether one word would make other classes than all of them do, as in `walk_ann` and `walk_bob`."""
    if min(map(len, words)) > 1:
        return any(partition(own[at] for own in words) != partition(phrases) for at in (0, -1))
    pairs = [own for own in words if len(own) > 1]
    firsts, lasts = [own[0] for own in pairs], [own[-1] for own in pairs]
    return recurs(firsts, zip(lasts)) and recurs(lasts, zip(firsts))


def _numbers_may_be_classes(files: Sequence[Source], phrases: list[str]) -> bool:
    """One number in every name counts the takes. A second may not, nor one that only some classes have."""
    numbers = [[word for word in _tokens(file) if word.isdecimal()] for file in files]
    by_class = defaultdict(list)
    for phrase, own in zip(phrases, numbers, strict=True):
        by_class[phrase].append(own)
    fewest = min(max(map(len, owns)) for owns in by_class.values())
    extra = any(
        min(map(len, owns)) > fewest and len({own[0] for own in owns}) > 1 for owns in by_class.values()
    )
    slots = (["".join(own[at : at + 1]) for own in numbers] for at in range(max(map(len, numbers))))
    return extra or sum(recurs(slot, zip(phrases)) for slot in slots) > 1


def _spelled(file: Source, known: Sequence[str]) -> str | None:
    """The longest of a model's classes whose words the file's name has, in order."""
    for label in sorted(known, key=len, reverse=True):
        for words in words_in(bare_stem(file)), _tokens(file):
            # A number in a name is a class only at its start: walk_1 is a take.
            keys = iter([class_key(class_name(word)) for word in (words[:1] if label.isdecimal() else words)])
            if words_in(label) and all(class_key(class_name(word)) in keys for word in words_in(label)):
                return label
    return None
