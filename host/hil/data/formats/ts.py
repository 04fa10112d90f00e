"""The format of aeon and sktime: `@` tags, then a series a line, its channels and label between colons."""

import re
from collections import Counter

import numpy as np

from hil.data.formats.contents import Stack
from hil.data.formats.delimited import text_blocks
from hil.data.sources import Source
from hil.data.wording import as_number, counted
from hil.errors import InputError


def read_ts(source: Source) -> Stack:
    tags: dict[str, list[str]] = {}
    places, series, answers = [], [], []

    def is_on(tag: str) -> bool:
        return tags.get(tag, [])[:1] == ["true"]

    for first, text in text_blocks(source):
        for number, line in enumerate(map(str.strip, text.split("\n")), first):
            if line.startswith("@"):
                tag, *words = line.lower().split()
                tags[tag] = words
            elif "@data" in tags and line and line[0] not in "#%":
                places.append(f"{source.name}, row {number}")
                if is_on("@classlabel") or is_on("@targetlabel"):
                    line, _, answer = line.rpartition(":")
                    answers.append(_answer(places[-1], answer.strip(), tags.get("@classlabel", [])[1:]))
                if is_on("@timestamps"):
                    line = re.sub(r"\([^()]*,([^(),]*)\)", r"\1", line)
                series.append(_series(places[-1], line))
    if not series:
        raise InputError(f"{source.name} has no series after an @data line. Check that the file is whole.")
    length, channels = Counter(values.shape for values in series).most_common(1)[0][0]
    for place, values in zip(places, series, strict=True):
        if values.shape[1] != channels or (is_on("@equallength") and len(values) != length):
            raise InputError(
                f"{place}: the series has {counted(values.shape[1], 'channel')} of {len(values)} values "
                f"where the others have {channels} of {length}. Complete it or delete it."
            )
    task = "regression" if is_on("@targetlabel") else "classification"
    return Stack(source, series, places, np.array(answers) if answers else None, task)


def _answer(place: str, answer: str, declared: list[str]) -> str:
    if answer in ("", "?") or "," in answer:
        raise InputError(f"{place}: the series has no label after its last colon. Add it or delete the row.")
    if declared and answer.lower() not in declared and as_number(answer) is None:
        raise InputError(f"{place}: the label {answer[:40]!r} is not listed in @classLabel. Correct either.")
    return answer


def _series(place: str, line: str) -> np.ndarray:
    try:
        return np.array([channel.split(",") for channel in line.split(":")], np.float32).T
    except ValueError as error:
        raise InputError(
            f"{place}: a value is missing or not a number, or the channels differ in length. "
            "Correct the series or delete it."
        ) from error
