"""Decides what a log's columns are: the label, the subject, housekeeping, or channels."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from hil.data.formats.contents import Sheet, find_column, is_unnamed, position
from hil.data.formats.dialect import INTERLEAVED_HINT
from hil.data.options import DataOptions, Expect
from hil.data.recording import changes, looks_like_classes, mean_run
from hil.data.sources import Source
from hil.data.wording import counted, listed, plain_name
from hil.errors import InputError

SHORTEST_RUN = 8
WHO = "subject|subj|user|participant|person|patient|machine|unit|engine|device|session|day|group"
TAKE = (
    "recording|record|rec|trial|run|take|sample|series|sequence|segment|window|experiment|exp|rep|repetition"
)
_NUMBERED = "( (id|no|nr|num|number|name))?"
_LABELS = ("info label", "label", "class", "activity", "gesture", "target", "rul")
_LABEL = re.compile(rf"(true )?({'|'.join(_LABELS)})s?( (id|name|type|code|no|num|label))?")
_UNIT = r"( (ms|us|s|hz|v|mv|pct|percent|dbm|c|f|deg c))?"
# docs/data.md has both lists.
_HOUSEKEEPING = re.compile(
    rf"(v?batt?|battery( (level|voltage))?|soc|rssi|(free )?heap|crc|checksum|latency|(loop|delta|dt)( ?time)?){_UNIT}"
)
_CHIP_TEMPERATURE = re.compile(rf"temp(erature)?{_UNIT}")
_MOTION = re.compile(r"(acc|accel|gyr|gyro|a|g) ?[xyz]\b")
_DATE_OR_TIME = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}|(?<![\d.])\d\d?(:\d\d)+([.,:]\d+)?")
_NUMBER = re.compile(r"(?<![\w.])(?:0x[0-9a-fA-F]+|[-+]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?)")
_CONSTANT, _KEEPING = "never changes within a recording", "housekeeping"

Spans = list[tuple[Sheet, int, int]]


def is_label_name(name: str) -> bool:
    return bool(_LABEL.fullmatch(plain_name(name)))


def is_subject_name(name: str) -> bool:
    return bool(re.fullmatch(rf"({WHO}){_NUMBERED}|id", plain_name(name)))


def label_columns(sheets: list[Sheet]) -> list[str]:
    """The columns that are named like a label, the likeliest first."""
    first = sheets[0]
    ranks = {
        name: (_LABELS.index(match[2]), column not in first.words)
        for column, name in enumerate(first.names)
        if (match := _LABEL.fullmatch(plain_name(name)))
    }
    return sorted(ranks, key=ranks.__getitem__)


def class_like_columns(sheets: list[Sheet], taken: Sequence[str]) -> list[str]:
    """The columns that hold text, or else a few whole numbers, in long runs."""
    first = sheets[0]

    def could_be(sheet: Sheet, name: str) -> bool:
        column = position(sheet.names, name)
        if column is None or mean_run(sheet.values[:2000, column]) < 2:
            return False
        values, rows = sheet.values[:, column], changes(sheet.values[:, column])
        if not len(rows) or len(values) < SHORTEST_RUN * (len(rows) + 1):
            return False
        if column in sheet.words:
            return not any(map(_DATE_OR_TIME.search, sheet.words[column]))
        placed = not is_unnamed(name) or column in (0, len(sheet.names) - 1)
        return placed and len(sheet.names) > 1 and looks_like_classes(values)

    ruled_out = (*taken, *divider_columns(sheets), *filter(_is_housekeeping, first.names))
    found = [name for name in first.names if name not in ruled_out and all(could_be(s, name) for s in sheets)]
    return [name for name in found if first.column(name) in first.words] or found


def divider_columns(sheets: list[Sheet]) -> list[str]:
    """The columns that name a subject or a take, and stay the same for a while."""
    named = re.compile(rf"({WHO}|{TAKE}|file){_NUMBERED}|(\w+ )?id").fullmatch
    return [
        name
        for name in sheets[0].names
        if named(plain_name(name)) and not is_label_name(name)
        if all(position(sheet.names, name) is not None for sheet in sheets)
        if all(mean_run(s.values[:, s.column(name)]) >= min(SHORTEST_RUN, len(s.values)) for s in sheets)
    ]


def requested_channels(
    source: Source, names: Sequence[str], options: DataOptions, expect: Expect
) -> list[int] | None:
    """The columns that `--channels` or the model's channel names ask for, if either does."""
    if options.channels:
        chosen = [find_column(source, names, wanted, "--channels") for wanted in options.channels]
        check_channel_count(source, [names[index] for index in chosen], expect.channels)
        return chosen
    wanted = expect.channel_names or ()
    found = [index for name in wanted if (index := position(names, name)) is not None]
    if wanted and len(found) == len(wanted):
        return found
    own = [name for name in names if not is_label_name(name) and not name.isdecimal()]
    if wanted and not is_unnamed(*wanted) and not is_unnamed(*own) and not len(wanted) == len(names) == 1:
        absent = listed(name for name in wanted if position(names, name) is None)
        raise InputError(
            f"{source.name} has no column named {absent}; it has {listed(names, 30)}. "
            f"Rename them, or give the columns for {listed(wanted)} with --channels."
        )
    return None


def check_channel_count(source: Source, names: Sequence[str], count: int | None) -> None:
    if count not in (None, len(names)):
        raise InputError(
            f"{source.name} gives {counted(len(names), 'channel')} ({listed(names)}) where {count} "
            f"{'is' if count == 1 else 'are'} needed. Choose with --channels, or check the file."
        )


def choose_channels(
    spans: Spans, roles: dict[str, str], options: DataOptions, expect: Expect, classes: bool
) -> tuple[tuple[str, ...], dict[str, str]]:
    """The channels, and the reason for each other column. `roles` has those that are in use already."""
    sheets = list(dict.fromkeys(sheet for sheet, _, _ in spans))
    first = sheets[0]
    asked = [first.names[at] for at in requested_channels(first.source, first.names, options, expect) or ()]
    # A model's column numbers don't hold for a file that has a clock in one of them.
    if not options.channels and is_unnamed(*asked) and roles.keys() & asked:
        asked = []
    for name in (name for name in asked if roles.get(name) == "the label"):
        raise InputError(f"{name} is the label of {first.source.name}. Leave it out of --channels.")
    if asked:
        dropped = {name: roles.get(name, "not asked for") for name in first.names if name not in asked}
    else:
        every = [*first.names]
        for names in dict.fromkeys(sheet.names for sheet in sheets):
            every += [name for name in names if position(every, name) is None]
        dropped = {
            name: why for name in every if (why := roles.get(name) or _why_no_channel(sheets, spans, name))
        }
        kept = [name for name in first.names if name not in dropped]
        moves = any(_MOTION.match(plain_name(name)) for name in kept)
        chores = [
            n for n in kept if _is_housekeeping(n) or (moves and _CHIP_TEMPERATURE.fullmatch(plain_name(n)))
        ]
        dropped |= dict.fromkeys(chores if classes and chores != kept else (), _KEEPING)
        dropped |= {name: why for name in kept if (why := _broken_magnitude(sheets, name, kept))}
        asked = _as_many_as_needed(first, dropped, expect.channels)
    for sheet in sheets:
        _check_text(sheet, dropped)
    return tuple(asked), {name: why for name, why in dropped.items() if name not in asked}


def _as_many_as_needed(first: Sheet, dropped: dict[str, str], count: int | None) -> list[str]:
    """An imported model's channels may include columns that training would leave out."""
    sets = [
        [name for name in first.names if name not in dropped or dropped[name] in spared]
        for spared in ((), (_CONSTANT,), (_KEEPING,), (_CONSTANT, _KEEPING))
    ]
    names = next((each for each in sets if len(each) == count), sets[0])
    if not names:
        reasons = listed(f"{name} ({reason})" for name, reason in dropped.items())
        raise InputError(f"{first.source.name} has no signal column: {reasons}. Choose some with --channels.")
    check_channel_count(first.source, names, count)
    return names


def _is_housekeeping(name: str) -> bool:
    return bool(_HOUSEKEEPING.fullmatch(plain_name(name)))


def _why_no_channel(sheets: list[Sheet], spans: Spans, name: str) -> str | None:
    having = [sheet for sheet in sheets if position(sheet.names, name) is not None]
    for sheet in (sheet for sheet in sheets if position(sheet.names, name) is None):
        if len(sheet.names) == len(having[0].names) or is_unnamed(name):
            raise InputError(
                f"{sheet.source.name} has the columns {listed(sheet.names)}, and {having[0].source.name} has "
                f"{listed(having[0].names)}. Give them the same columns, or choose with --channels."
            )
        return f"not in {sheet.source.short_name}"
    if all(sheet.column(name) in sheet.words for sheet in sheets):
        return "text"
    if any(sheet.column(name) in sheet.unreadable for sheet in sheets):
        return None
    return None if varies(spans, name) else _CONSTANT


def varies(spans: Spans, name: str) -> bool:
    cells = (sheet.values[start:stop, sheet.column(name)] for sheet, start, stop in spans)
    return any(np.fmin.reduce(each) < np.fmax.reduce(each) for each in cells)


def _broken_magnitude(sheets: list[Sheet], name: str, names: list[str]) -> str | None:
    """A column with gaps would stop the reading, and one that three others give can go without loss."""
    sheet = next((each for each in sheets if np.isnan(each.values[:, each.column(name)]).any()), None)
    at = names.index(name)
    for parts in combinations(names[max(0, at - 6) : at], 3) if sheet else ():
        assert sheet is not None
        magnitude, *axes = (sheet.values[:, sheet.column(each)] for each in (name, *parts))
        if np.isclose(np.linalg.norm(axes, axis=0), magnitude, rtol=0.01).mean() > 0.9:
            return f"has gaps, and is only the magnitude of {listed(parts)}"
    return None


def _check_text(sheet: Sheet, dropped: dict[str, str]) -> None:
    """Refuses text that can't be left out without changing what the signal means."""
    for column, name in enumerate(sheet.names):
        words = sheet.words.get(column)
        if words and dropped.get(name) == "text" and (cell := _number_in_text(words)):
            row = int(np.argmax(sheet.values[:, column] == words.index(cell)))
            raise InputError(
                f"{sheet.place(row)}: {name} holds {cell[:40]!r}, a changing number with text around it. Write "
                "the number alone, with any unit in the header, or name the columns to keep with --channels."
            )
        names_sensor = words or re.fullmatch(
            r"(sensor|imu|node|device) (id|no|nr|number|type)", plain_name(name)
        )
        if names_sensor and dropped.get(name) != "the label" and (turn := _turns(sheet.values[:, column])):
            turns = dict.fromkeys(sheet.text(row, column) for row in range(turn - 1, turn + 8))
            raise InputError(
                f"{sheet.place(turn)}: {name} goes round {listed(turns, 4)} from row to row, so the rows are "
                f"of different sensors. {INTERLEAVED_HINT}"
            )


def _turns(values: np.ndarray) -> int:
    """The row from which a few values take turns, in a pattern or more often than by chance. Otherwise 0."""
    size = min(len(values), 256)
    blocks = values[: len(values) // size * size].reshape(-1, size)
    busy = np.flatnonzero((np.abs(np.diff(blocks)) > 0).sum(axis=1) > max(0.15 * size, 16))
    for index in busy.tolist():
        block, distinct = blocks[index], len(set(blocks[index].tolist()))
        repeats = (np.mean(block[lag:] == block[:-lag]) > 0.95 for lag in range(2, 17))
        if distinct <= 16 and (any(repeats) or np.mean(block[1:] != block[:-1]) > 1 - 0.4 / distinct):
            return index * size + int(changes(block)[0])
    return 0


def _number_in_text(words: list[str]) -> str | None:
    """A cell like `0.1 g`, if many have the same text around a number that goes up and down."""
    texts = {_DATE_OR_TIME.sub("", word[:200]): word for word in words}
    forms = {text: tuple(map(str.strip, _NUMBER.split(text))) for text in texts}
    usual, count = Counter(forms.values()).most_common(1)[0]
    alike = [text for text in texts if forms[text] == usual]
    for numbers in zip(*map(_NUMBER.findall, alike), strict=True) if 4 * count >= len(texts) else ():
        steps = np.diff([float.fromhex(n) if "x" in n else float(n.replace(",", ".")) for n in numbers])
        if min(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)) > max(2, len(steps) / 5):
            return texts[alike[0]]
    return None
