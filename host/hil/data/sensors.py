"""Joins the files that an app writes for each sensor into one recording, by their clocks."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from hil.data.clock import Clock, in_time_order
from hil.data.columns import is_label_name
from hil.data.formats.contents import Sheet, position
from hil.data.spec import Spec
from hil.data.wording import listed, plain_name
from hil.errors import InputError

SIDE_FILE_ROWS = 16
_SENSOR = re.compile(
    r"\b((linear|total|user) )?(acc|accel|accelerometer|acceleration|gyro?|gyroscope|mag|magnetometer|gravity"
    r"|orientation|barometer)( uncalibrated)?\b"
)


def join_sensors(sheets: list[Sheet], spec: Spec) -> list[Sheet]:
    """Joins files that are named after sensors, or after the channels' prefixes, as in `left.x`."""
    prefixes = tuple(name.partition(".")[0] for name in spec.channel_names if "." in name)
    whole_folders = Counter(s.source.path.parent for s in sheets if _SENSOR.fullmatch(_words(s)))
    folders = {folder for folder, count in whole_folders.items() if count > 1}
    folders |= {s.source.path.parent for s in sheets if position(prefixes, s.source.path.stem) is not None}
    sets: dict[PurePosixPath, dict[str, Sheet]] = defaultdict(dict)
    for sheet in sheets:
        path, sensor = sheet.source.path, _SENSOR.search(_words(sheet))
        rest = "_".join(_SENSOR.sub("", _words(sheet), count=1).split())
        if path.parent in folders:
            sets[path.parent][path.stem] = sheet
        elif sensor and rest and sensor[0] not in sets[path.with_name(rest)]:
            sets[path.with_name(rest)][sensor[0]] = sheet
        else:
            sets[path][""] = sheet
    joined: list[Sheet] = []
    for path, sensors in sets.items():
        asked = {key: sheet for key, sheet in sensors.items() if position(prefixes, key) is not None}
        joined += [_joined(asked or sensors, path, spec)] if asked or len(sensors) > 1 else sensors.values()
    return joined


def _words(sheet: Sheet) -> str:
    return plain_name(sheet.source.path.stem)


def _joined(sensors: dict[str, Sheet], path: PurePosixPath, spec: Spec) -> Sheet:
    """At the times of the fastest sensor, so that none needs a filter. The others are interpolated."""
    timed: dict[str, tuple[Sheet, Clock]] = {}
    for key, saved in sensors.items():
        sheet, clock = in_time_order(saved)
        if clock and clock.mean_step and (clock.steps >= 0).all():
            timed[key] = sheet, clock
        elif len(sheet.values) > SIDE_FILE_ROWS or _SENSOR.search(plain_name(key)) or len(sensors) == 1:
            raise InputError(
                f"{sheet.source.name} is one of the sensors {listed(sensors)}, and has no clock that runs "
                "forward to join them by. Add a time column, or save the sensors as columns of one file."
            )
        else:
            spec.note("Skipped", f"each {sheet.source.path.name}, which describes a recording")
    spec.note("Joined", f"the files of {listed(timed)}, by their clocks")
    stated = all(clock.unit for _, clock in timed.values())
    units = {key: (stated and clock.unit) or 1 for key, (_, clock) in timed.items()}
    steps = {key: (clock.mean_step or 0) * units[key] for key, (_, clock) in timed.items()}
    lead = next(key for key, step in steps.items() if step <= 1.1 * min(steps.values()))
    first, times = timed[lead][0], timed[lead][1].times * units[lead]
    kept = np.ones(len(times), bool)
    names, cells = ["time (s)" if stated else "time"], [times]
    words: dict[int, list[str]] = {}
    for key, (sheet, clock) in timed.items():
        own = clock.times * units[key]
        before = np.searchsorted(own, times, side="right") - 1
        in_pause = np.isin(before + 1, clock.stops) & (times > own[before])
        kept &= (before >= 0) & (times <= own[-1]) & ~in_pause
        if 2 * np.count_nonzero(kept) < len(times):
            raise InputError(
                f"{sheet.source.name} covers less than half the time of {first.source.name}. Check that "
                f"they belong together, or name the sensors to use, as in --channels {lead}.{first.names[-1]}"
            )
        for column in (column for column in range(len(sheet.names)) if column not in clock.columns):
            name, values = sheet.names[column], sheet.values[:, column]
            words |= {len(names): sheet.words[column]} if column in sheet.words else {}
            held = column in sheet.words or is_label_name(name)
            cells.append(values if key == lead else values[before] if held else np.interp(times, own, values))
            names.append(name if is_label_name(name) and name not in names else f"{key}.{name}")
    folders = first.source.folders[: -1 if path == first.source.path.parent else None]
    source = replace(first.source, path=path.with_name(f"{path.name}.joined"), folders=folders)
    lines = None if first.lines is None else first.lines[kept]
    return Sheet(source, np.column_stack(cells)[kept], tuple(names), words, lines=lines)
