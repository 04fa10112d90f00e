"""Decides what a log's columns are: the label, the subject, housekeeping, or channels."""

import re
from collections.abc import Iterable, Sequence
from itertools import combinations, islice
from shlex import quote

import numpy as np

from hil.data.clock import tells_time
from hil.data.formats.contents import Sheet, find_column, is_unnamed, position
from hil.data.formats.dialect import INTERLEAVED_HINT
from hil.data.naming import TAKE, WHO, is_column
from hil.data.recording import changes, looks_like_classes, mean_run
from hil.data.sources import Source
from hil.data.spec import Spec
from hil.data.wording import counted, listed, plain_name
from hil.errors import InputError

SHORTEST_RUN = 8
LABEL, CONSTANT, _KEEPING = "the label", "never changes within a recording", "housekeeping"
_NUMBERED = "( (id|no|nr|num|number|name))?"
_SUBJECT = re.compile(rf"({WHO}){_NUMBERED}|(\w+ )?id")
_TAKE = re.compile(rf"({TAKE}|repetition|file){_NUMBERED}")
_SENSOR_ID = re.compile(r"(sensor|imu|node|device) (id|no|nr|number|type)")
# docs/data.md has these lists.
_LABELS = ("info label", "label", "class", "activity", "gesture", "target", "rul")
_LABEL = re.compile(rf"(true )?({'|'.join(_LABELS)})s?( (id|name|type|code|no|num|label))?")
_CHORES = (
    "v?batt?|battery( level| voltage)?|soc|rssi|(free )?heap|crc|checksum|latency|(loop|delta|dt)( ?time)?"
)
_UNIT = "( (ms|us|s|hz|v|mv|pct|percent|dbm|c|f|deg c))?"
_HOUSEKEEPING, _CHIP_TEMPERATURE = re.compile(f"({_CHORES}){_UNIT}"), re.compile(f"temp(erature)?{_UNIT}")
_MOTION = re.compile(r"(acc|accel|gyr|gyro|a|g) ?[xyz]\b")
_DATE = re.compile(r"\d([-/.])\d\d?\1\d|\d:\d\d")

Spans = dict[Sheet, list[tuple[int, int]]]
"""The rows of each recording."""


def is_label_name(name: str) -> bool:
    return bool(_LABEL.fullmatch(plain_name(name)))


def is_subject_name(name: str) -> bool:
    words = plain_name(name)
    return bool(_SUBJECT.fullmatch(words) and not (_TAKE.fullmatch(words) or _LABEL.fullmatch(words)))


def label_columns(sheet: Sheet) -> list[str]:
    """The columns that are named like a label, the likeliest first."""
    matches = {name: match for name in sheet.names if (match := _LABEL.fullmatch(plain_name(name)))}
    return sorted(matches, key=lambda n: (_LABELS.index(matches[n][2]), sheet.column(n) not in sheet.words))


def class_like_columns(sheets: list[Sheet], taken: Sequence[str]) -> list[str]:
    """The columns that hold text, or else a few whole numbers, in long runs."""
    first = sheets[0]

    def could_be(sheet: Sheet, name: str) -> bool:
        column = position(sheet.names, name)
        if column is None or not SHORTEST_RUN <= mean_run(sheet[name]) < len(sheet.values):
            return False
        if column in sheet.words:
            return not any(map(_DATE.search, sheet.words[column]))
        placed = not is_unnamed(name) or column in (0, len(sheet.names) - 1)
        return placed and looks_like_classes(sheet[name]) and not tells_time(sheet, column)

    ruled_out = (*taken, *divider_columns(sheets))
    names = [n for n in first.names if n not in ruled_out and not _HOUSEKEEPING.fullmatch(plain_name(n))]
    found = [name for name in names if all(could_be(sheet, name) for sheet in sheets)]
    return [name for name in found if first.column(name) in first.words] or found


def divider_columns(sheets: list[Sheet]) -> list[str]:
    """The columns that name a subject or a take, and stay the same for a while."""
    return [
        name
        for name in sheets[0].names
        if is_subject_name(name) or _TAKE.fullmatch(plain_name(name))
        if all(name in s and mean_run(s[name]) >= min(SHORTEST_RUN, len(s.values)) for s in sheets)
    ]


def group_columns(sheet: Sheet, names: Iterable[str], flag: str | None) -> list[str]:
    """The column that `--group` gives, or else those of `names` that are named like a subject."""
    if flag:
        return (
            [sheet.names[find_column(sheet.source, sheet.names, flag, "--group")]] if is_column(flag) else []
        )
    return list(filter(is_subject_name, names))


def fixed_columns(spans: Spans, names: Iterable[str]) -> list[str]:
    """Those that every file has, and that change only between recordings."""
    return [name for name in names if all(name in sheet for sheet in spans) and not _varies(spans, name)]


def requested_channels(source: Source, names: Sequence[str], spec: Spec) -> list[str]:
    """The columns that `--channels` or the model's channel names ask for, if either does."""
    if spec.flags.channels:
        return [names[find_column(source, names, wanted, "--channels")] for wanted in spec.flags.channels]
    wanted = spec.channel_names
    found = [names[at] for name in wanted if (at := position(names, name)) is not None]
    own = [name for name in names if not is_label_name(name) and not name.isdecimal()]
    if len(found) < len(wanted) and not (is_unnamed(*wanted) or is_unnamed(*own) or len(names) == 1):
        absent = listed(name for name in wanted if position(names, name) is None)
        raise InputError(
            f"{source.name} has no column named {absent}; it has {listed(names, 30)}. "
            f"Rename them, or give the columns for {listed(wanted)} with --channels."
        )
    return found if len(found) == len(wanted) else []


def check_channel_count(source: Source, names: Sequence[str], count: int | None) -> None:
    if count not in (None, len(names)):
        raise InputError(
            f"{source.name} gives {counted(len(names), 'channel')} ({listed(names)}) where {count} "
            f"{'is' if count == 1 else 'are'} needed. Choose with --channels, or check the file."
        )


def choose_channels(spans: Spans, roles: dict[str, str], spec: Spec, classes: bool) -> list[str]:
    """`roles` has the columns that are in use already, each with the reason."""
    first = next(iter(spans))
    names = requested_channels(first.source, first.names, spec)
    dropped = {name: roles.get(name, "not asked for") for name in first.names}
    # A model's column numbers don't hold for a file that has a clock in one of them.
    if not names or (not spec.flags.channels and is_unnamed(*names) and roles.keys() & names):
        dropped = _no_channels(spans, roles, classes)
        # An imported model's channels may include columns that training would leave out.
        sets = [
            [name for name in first.names if name not in dropped or dropped[name] in spared]
            for spared in ((), (CONSTANT,), (_KEEPING,), (CONSTANT, _KEEPING))
        ]
        names = next((each for each in sets if len(each) == spec.channel_count), sets[0])
        for sheet in spans:
            _refuse_busy_text(sheet, roles, names)
    for name in (name for name in names if roles.get(name) == LABEL):
        raise InputError(f"{name} is the label of {first.source.name}. Leave it out of --channels.")
    dropped = {name: why for name, why in dropped.items() if name not in names and why != LABEL}
    reasons = {why: listed(name for name in dropped if dropped[name] == why) for why in dropped.values()}
    text = "; ".join(f"{columns} ({why})" for why, columns in reasons.items())
    if not names:
        raise InputError(f"{first.source.name} has no signal column: {text}. Choose some with --channels.")
    check_channel_count(first.source, names, spec.channel_count)
    if text:
        spec.note("Dropped", text)
    return names


def _no_channels(spans: Spans, roles: dict[str, str], classes: bool) -> dict[str, str]:
    every: list[str] = []
    for names in dict.fromkeys(sheet.names for sheet in spans):
        every += [name for name in names if position(every, name) is None]
    dropped = {name: why for name in every if (why := roles.get(name) or _why_no_channel(spans, name))}
    kept = [name for name in every if name not in dropped]
    chores = [name for name in kept if _HOUSEKEEPING.fullmatch(plain_name(name))]
    if any(_MOTION.match(plain_name(name)) for name in kept):
        chores += [name for name in kept if _CHIP_TEMPERATURE.fullmatch(plain_name(name))]
    dropped |= dict.fromkeys(chores if classes and chores != kept else (), _KEEPING)
    return dropped | {name: why for name in kept if (why := _broken_magnitude(list(spans), name, kept))}


def _why_no_channel(spans: Spans, name: str) -> str | None:
    having = next(sheet for sheet in spans if name in sheet)
    for sheet in (sheet for sheet in spans if name not in sheet):
        if len(sheet.names) == len(having.names) or is_unnamed(name):
            raise InputError(
                f"{sheet.source.name} has the columns {listed(sheet.names)}, and {having.source.name} has "
                f"{listed(having.names)}. Give them the same columns, or choose with --channels."
            )
        return f"not in {sheet.source.short_name}"
    if all(sheet.column(name) in sheet.words for sheet in spans):
        return "text"
    damaged = any(sheet.column(name) in sheet.unreadable for sheet in spans)
    return None if damaged or _varies(spans, name) else CONSTANT


def _varies(spans: Spans, name: str) -> bool:
    cells = (sheet[name][start:stop] for sheet, own in spans.items() for start, stop in own)
    return any(np.fmin.reduce(each) < np.fmax.reduce(each) for each in cells)


def _broken_magnitude(sheets: list[Sheet], name: str, names: list[str]) -> str | None:
    """A column with gaps would stop the reading, and one that three others give can go without loss."""
    at = names.index(name)
    for sheet in islice((sheet for sheet in sheets if at >= 3 and np.isnan(sheet[name]).any()), 1):
        for parts in combinations(names[max(0, at - 6) : at], 3):
            magnitude = np.linalg.norm([sheet[part] for part in parts], axis=0)
            if np.isclose(magnitude, sheet[name], rtol=0.01).mean() > 0.9:
                return f"has gaps, and is only the magnitude of {listed(parts)}"
    return None


def _refuse_busy_text(sheet: Sheet, roles: dict[str, str], channels: list[str]) -> None:
    """Text that changes from row to row may be a value with its unit, or say whose row it is."""
    for column, name in enumerate(sheet.names):
        if name not in roles and (column in sheet.words or _SENSOR_ID.fullmatch(plain_name(name))):
            rows = changes(sheet[name])
            if len(busy := rows[:-16][rows[16:] - rows[:-16] <= 16 * SHORTEST_RUN / 2]):
                cells = dict.fromkeys(repr(sheet.text(row, column)[:40]) for row in range(*busy[0] + (-1, 3)))
                rest = quote(",".join(each for each in channels if each != name))
                raise InputError(
                    f"{sheet.place(busy[0])}: {name} changes from row to row: {listed(cells)}. If it is a "
                    f"value, write the number alone. If it names sensors: {INTERLEAVED_HINT} If it doesn't "
                    f"matter, give --channels {rest}"
                )
