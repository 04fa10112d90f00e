"""Joins the files that an app writes for each sensor into one recording, by their clocks."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from hil.data.clock import Clock, clock_of, oldest_first, time_columns
from hil.data.formats.contents import Sheet, position
from hil.data.sources import Source
from hil.data.spec import is_label_name
from hil.data.wording import Notes, listed, plain_name
from hil.errors import InputError

_SENSOR = re.compile(
    r"\b((linear|total|user) )?(acc|accel|accelerometer|acceleration|gyro?|gyroscope|mag|magnetometer|gravity"
    r"|orientation|barometer)( uncalibrated)?\b"
)


def join_sensors(
    sheets: list[Sheet], wanted: tuple[str, ...], notes: Notes
) -> tuple[list[Sheet], list[Source]]:
    """The recordings, and the side files that lay among the sensors. `wanted` names channels, if known."""
    by_folder = defaultdict(list)
    for sheet in sheets:
        by_folder[sheet.source.path.parent].append(sheet)
    prefixes = tuple({name.partition(".")[0] for name in wanted if "." in name})
    joined: list[Sheet] = []
    aside: list[Source] = []
    taken: set[PurePosixPath] = set()
    for folder, members in sorted(by_folder.items(), key=lambda item: len(item[0].parts)):
        if taken.intersection(folder.parents):
            aside += [sheet.source for sheet in members]
            continue
        for name, sensors in _sets(members, prefixes).items():
            if len(sensors) == 1 and not prefixes:
                joined += sensors.values()
                continue
            taken |= set() if name else {folder}
            asked = {key: sheet for key, sheet in sensors.items() if position(prefixes, key) is not None}
            joined.append(
                _joined(asked or sensors, name, aside) if len(sensors) > 1 else sensors.popitem()[1]
            )
            if len(sensors) > 1 and not any(topic == "Joined" for topic, _ in notes):
                notes.append(("Joined", f"the files of {listed(asked or sensors)}, by their clocks"))
    return joined, aside


def _sets(sheets: list[Sheet], prefixes: tuple[str, ...]) -> dict[str, dict[str, Sheet]]:
    """A folder's files by recording and sensor. The recording has no name where it is the whole folder."""
    stems = {sheet.source.path.stem: sheet for sheet in sheets}
    whole = [stem for stem in stems if _SENSOR.fullmatch(plain_name(stem))]
    if (
        len(whole) > 1
        or any(position(prefixes, stem) is not None for stem in stems)
        or _share_no_channel(sheets)
    ):
        return {"": stems}
    sets: dict[str, dict[str, Sheet]] = defaultdict(dict)
    for sheet in sheets:
        name = plain_name(sheet.source.path.stem)
        sensor = _SENSOR.search(name)
        rest = "_".join(_SENSOR.sub("", name, count=1).split()) if sensor else ""
        if sensor and rest and sensor[0] not in sets[rest]:
            sets[rest][sensor[0]] = sheet
        else:
            sets[sheet.source.path.name][name] = sheet
    return sets


def _share_no_channel(sheets: list[Sheet]) -> bool:
    """Whether each file has a clock, and columns of its own."""
    if len(sheets) < 2 or len({sheet.names for sheet in sheets}) < len(sheets):
        return False
    clocks = [time_columns(sheet) for sheet in sheets]
    own = [
        plain_name(name)
        for sheet, clock in zip(sheets, clocks, strict=True)
        for column, name in enumerate(sheet.names)
        if column not in clock and not is_label_name(name)
    ]
    return all(clocks) and len(set(own)) == len(own)


def _joined(sensors: dict[str, Sheet], name: str, aside: list[Source]) -> Sheet:
    """At the times of the fastest sensor, so that none needs a filter. The others are interpolated."""
    timed: dict[str, tuple[Sheet, Clock, list[int]]] = {}
    for key, sheet in sensors.items():
        columns = time_columns(sheet)
        sheet = oldest_first(sheet, columns)
        clock = clock_of(sheet, list(columns))
        if clock and clock.step() and (clock.steps >= 0).all():
            timed[key] = sheet, clock, [at for at in range(len(sheet.names)) if at not in columns]
        elif len(sheet.values) > 16 or _SENSOR.search(plain_name(key)):
            raise InputError(
                f"{sheet.source.name} is one of the sensors {listed(sensors)}, and has no clock that runs "
                "forward to join them by. Add a time column, or save the sensors as columns of one file."
            )
        else:
            aside.append(sheet.source)
    if not timed:
        raise InputError(f"{sheet.source.name} has no clock to join it by. Add a time column.")
    stated = all(clock.unit for _, clock, _ in timed.values())
    units = {key: clock.unit or 1 if stated else 1 for key, (_, clock, _) in timed.items()}
    steps = {key: (clock.step() or 0) * units[key] for key, (_, clock, _) in timed.items()}
    lead = next(key for key, step in steps.items() if step <= 1.1 * min(steps.values()))
    first, times = timed[lead][0], timed[lead][1].times * units[lead]
    kept = np.ones(len(times), bool)
    names, cells, words = ["time (s)" if stated else "time"], [times], {}
    for key, (sheet, clock, others) in timed.items():
        own = clock.times * units[key]
        before = np.searchsorted(own, times, side="right") - 1
        in_pause = np.isin(before + 1, clock.stops) & (times > own[before])
        kept &= (before >= 0) & (times <= own[-1]) & ~in_pause
        if 2 * np.count_nonzero(kept) < len(times):
            raise InputError(
                f"{sheet.source.name} covers less than half the time of {first.source.name}. Check that they "
                f"belong together, or name the sensors to use, as in --channels {lead}.{first.names[-1]}"
            )
        for column in others:
            title, values = sheet.names[column], sheet.values[:, column]
            if column in sheet.words:
                words[len(names)] = sheet.words[column]
            held = column in sheet.words or is_label_name(title)
            cells.append(values if key == lead else values[before] if held else np.interp(times, own, values))
            names.append(title if is_label_name(title) and title not in names else f"{key}.{title}")
    source = first.source
    path = source.path.parent / name if name else source.path.parent
    folders = source.folders if name else source.folders[:-1]
    source = replace(source, path=path.with_name(f"{path.name}{source.suffix}"), folders=folders)
    lines = None if first.lines is None else first.lines[kept]
    return Sheet(source, np.column_stack(cells)[kept], tuple(names), words, lines=lines)
