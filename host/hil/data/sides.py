"""Finds a set's own test files, and the files that go with another."""

import re
from collections import defaultdict
from pathlib import Path

from hil.data.sources import Source
from hil.data.wording import listed, plain_name
from hil.errors import InputError

_TRAIN = re.compile(r"(?<![a-z])train(ing)?(?![a-z])", re.I)
_TEST = re.compile(r"(?<![a-z])test(ing)?(?![a-z])", re.I)
_X = re.compile(r"(?<![a-z])(x|data|windows|features)(?![a-z])", re.I)
_Y = re.compile(r"(?<![a-z])(y|labels?|targets?)(?![a-z])", re.I)


def is_test_name(source: Source) -> bool:
    return bool(_TEST.search(source.path.stem))


def without_side(source: Source) -> str:
    return _TEST.sub("", _TRAIN.sub("", source.path.stem))


def names_a_side(source: Source) -> bool:
    return without_side(source) != source.path.stem


def split_sides(files: list[Source], beside: list[Source]) -> tuple[list[Source], list[Source]]:
    """The training files and the test files, where folders or twin names (X_TRAIN, X_TEST) tell."""
    test = {file: None for file in files if any(map(_TEST.fullmatch, file.folders))}
    if not (test and any(_TRAIN.fullmatch(name) for file in files for name in file.folders)):
        pairs = _twins(files, _TRAIN, beside, _TEST)
        # An archive often carries the same set in several formats.
        if len({file.path.with_suffix("") for file in pairs}) == 1 and len(pairs) > 1:
            best = min(pairs, key=lambda file: (file.suffix != ".ts", file.suffix))
            repeats = {*pairs, *pairs.values()} - {best, pairs[best]}
            files, pairs = [file for file in files if file not in repeats], {best: pairs[best]}
        test = dict.fromkeys(pairs.values())
    return [file for file in files if file not in test], list(test)


def without_files(train: list[Source], test: list[Source]) -> list[Source]:
    """The training files, less any that were also given as test data."""
    held_out = {Path(file.name).resolve() for file in test}
    kept = [file for file in train if Path(file.name).resolve() not in held_out]
    if not kept:
        raise InputError(
            f"{train[0].name} is both the training and the test data. Leave out --test to hold out a part."
        )
    return kept


def _twins(
    files: list[Source], word: re.Pattern[str], beside: list[Source], other: re.Pattern[str]
) -> dict[Source, Source]:
    """For each file with `word` in its name, the one in its folder that has the `other` word there."""
    twins = {(file.path.parent, other.sub("*", file.path.name).lower()): file for file in beside}
    keys = {file: (file.path.parent, word.sub("*", file.path.name).lower()) for file in files}
    return {file: twins[key] for file, key in keys.items() if "*" in key[1] and key in twins}


def label_arrays(files: list[Source], beside: list[Source]) -> dict[Source, Source]:
    """The `y.npy` of each `x.npy`."""
    return _twins([file for file in files if file.suffix == ".npy"], _X, beside, _Y)


def remaining_life_files(files: list[Source], beside: list[Source]) -> dict[Source, Source]:
    """The `RUL_FD001` of each `test_FD001` or `train_FD001`."""

    def rest(file: Source) -> str:
        return re.sub(r"rul|[\W_]", "", without_side(file).lower())

    named = (file for file in beside if "rul" in plain_name(file.path.stem).split())
    answers = {rest(file): file for file in named if not _TRAIN.search(file.path.stem)}
    found = {file: answers.get(rest(file)) for file in files} if answers else {}
    return {file: twin for file, twin in found.items() if twin and twin.name != file.name}


def refuse_a_file_for_each_axis(files: list[Source]) -> None:
    """As UCI HAR has them. Their names would make the axes classes."""
    axes: dict[object, list[str]] = defaultdict(list)
    for file in files:
        name, count = re.subn(r"\b[xyz]\b", "*", plain_name(file.path.stem), count=1)
        axes[file.path.parent, name, file.suffix] += [file.name] if count and name != "*" else []
    for names in (names for names in axes.values() if len(names) == 3):
        raise InputError(
            f"{listed(names)} look like a file for each axis, as in UCI HAR, which hil doesn't read. Stack "
            "them as x, (windows, time, channels), and save that in an .npz with the labels as y and the "
            "subjects as groups. If the letters are classes, give --label file."
        )
