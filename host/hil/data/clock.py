"""Finds the time of a log's rows: its unit, which way it runs, and where it stops."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hil.data.formats.contents import Sheet, is_unnamed
from hil.data.wording import plain_name

PAUSE_STEPS = 50
OWN_RATE_TICKS = 100
"""A stretch with fewer takes its file's rate, which jitter disturbs less."""
_HALF_DAY = 43_200
_UNITS = {
    r"hours?|hh?|hr": 3600.0,
    r"minutes?|min|mm": 60.0,
    r"s|ss|secs?|seconds?": 1.0,
    r"ms|msecs?|millis|milli ?seconds?": 1e-3,
    r"us|[\u00b5\u03bc]s|usecs?|micros|micro ?seconds?": 1e-6,
    r"ns|nsecs?|nanos|nanosecs?|nano ?seconds?": 1e-9,
}
_TIME = re.compile(
    r"^(t|ts)\b|\b(time|timestamp|zeit|epoch|uptime|elapsed|ticks?|date(time)?|year|month|day)\b"
)
_COUNT = re.compile(
    r"(index|idx|samples?|seq|counter|frame|row|cycles?|step|unnamed)( (no|nr|num|number|\d+))?"
)


@dataclass(frozen=True)
class Clock:
    times: np.ndarray
    unit: float | None
    """In seconds, where the file says it."""
    columns: tuple[int, ...]
    """Every column that tells the time, from the one that is used."""

    @cached_property
    def steps(self) -> np.ndarray:
        steps = np.diff(self.times)
        # A counter that overflows has not restarted.
        for size in 2**8, 2**16, 2**32:
            rows = np.flatnonzero(steps < 0)
            steps[rows[(steps[rows] + size > 0) & (steps[rows] + size <= 2 * steps[rows - 1])]] += size
        return steps

    @cached_property
    def tick(self) -> float:
        """The usual step, where the time does change."""
        rises = self.steps[self.steps > 0]
        return float(np.median(rises[:: 1 + len(rises) // 100_000])) if len(rises) else np.inf

    @cached_property
    def stops(self) -> np.ndarray:
        """The rows before which it restarts or pauses."""
        return np.flatnonzero((self.steps < -5 * self.tick) | (self.steps > PAUSE_STEPS * self.tick)) + 1

    @cached_property
    def mean_step(self) -> float | None:
        return self._step(0, len(self.times), 2)

    def pace(self, start: int, stop: int) -> tuple[float | None, float | None]:
        """These rows' rate in Hz or else, if the unit is unknown, their step."""
        step = self._step(start, stop, OWN_RATE_TICKS) or self.mean_step
        return (1 / (step * self.unit), None) if step and self.unit else (None, step)

    def _step(self, start: int, stop: int, least: int) -> float | None:
        """The mean time from row to row, if the time changes `least` times among these rows."""
        steps = self.steps[start : stop - 1]
        running = steps[(steps >= -5 * self.tick) & (steps <= PAUSE_STEPS * self.tick)]
        # A coarse clock is exact only where it changes.
        moves = np.flatnonzero(running)
        if len(moves) < least:
            return None
        mean = float(running[moves[0] + 1 : moves[-1] + 1].mean())
        return mean if mean > 0 else None


def in_time_order(sheet: Sheet, spared: Collection[str | None] = ()) -> tuple[Sheet, Clock | None]:
    """The sheet, turned round if it was saved newest first, and its clock. `spared` columns are none."""
    columns = [at for at, name in enumerate(sheet.names) if name not in spared and tells_time(sheet, at)]
    in_parts = _in_parts(sheet)
    if not (columns or in_parts):
        return sheet, None
    if in_parts:
        clock = replace(in_parts, columns=(*in_parts.columns, *columns))
    else:
        units = {at: _unit(sheet, at) for at in columns}
        moving = [at for at in columns if (sheet.values[:, at] != sheet.values[0, at]).any()] or columns
        best = max(
            moving, key=lambda at: (bool(units[at]), not _COUNT.fullmatch(plain_name(sheet.names[at])))
        )
        times = sheet.values[:, best].astype(np.float64, copy=False)
        times = _over_midnight(times, _HALF_DAY) if best in sheet.times else times
        clock = Clock(times, units[best], (best, *columns))
    # Cycles may be those that are left.
    falls = np.count_nonzero(clock.steps < 0) > np.count_nonzero(clock.steps > 0)
    if not falls or "cycle" in sheet.names[clock.columns[0]].lower():
        return sheet, clock
    lines = None if sheet.lines is None else sheet.lines[::-1]
    return replace(sheet, values=sheet.values[::-1], lines=lines), replace(clock, times=clock.times[::-1])


def tells_time(sheet: Sheet, column: int) -> bool:
    """Whether a column is named as a time and runs one way, or holds Unix time, or counts up."""
    name, values = sheet.names[column], sheet.values[:, column]
    if column in sheet.times or column in sheet.words or len(sheet.names) == 1:
        return column in sheet.times
    for steps in map(np.diff, (values[:1000], values)):
        rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
        if min(rises, falls) > 0.2 * len(steps):
            return False
    words = plain_name(name)
    # `T` is a temperature, and `s` or `h` may be anything.
    if (_TIME.search(words) and name != "T") or _COUNT.fullmatch(words) or (words[1:] and _named_unit(name)):
        return True
    if values[0] > 1e9 or len(steps) < 4 or rises < 0.9 * len(steps):
        return bool(values[0] > 1e9 and min(rises, falls) < 0.01 * (rises + falls))
    low, usual, high = np.percentile(steps[steps > 0][:: 1 + rises // 100_000], (20, 50, 80))
    steady = high - low <= usual / 2 if is_unnamed(name) else low == high == 1
    return bool(steady and (steps[steps < 0] < -5 * usual).all())


def _named_unit(name: str) -> float | None:
    words = plain_name(name)
    # In `m/s` and `accel_min`, the last word is no unit of time.
    where = r"\b(?:{})\b" if _TIME.search(words) else r"^(?:{0})$|(?<=\w\w) (?:{0})$"
    units = (unit for spelling, unit in _UNITS.items() if re.search(where.format(spelling), words))
    return next((unit for unit in units if "/" not in name and (unit < 60 or " " not in words)), None)


def _unit(sheet: Sheet, column: int) -> float | None:
    if named := 1.0 if column in sheet.times else _named_unit(sheet.names[column]):
        return named
    times = sheet.values[:1000, column]
    step = abs(np.diff(times).mean()) if len(times) > 1 else 0
    for unit in (1.0, 1e-3, 1e-6, 1e-9):
        if 1.2e9 < times[0] * unit < 2.2e9 and step * unit <= 10:
            return unit
    # Whole numbers may count any unit. Fractions of one are seconds, unless they may be a spreadsheet's days.
    may_be_days = 36_500 < times[0] < 73_000 and step < 1e-4
    return 1.0 if 0 < step < 1 and (times % 1 > 0).any() and not may_be_days else None


def _in_parts(sheet: Sheet) -> Clock | None:
    """Seconds from columns like hour, minute, second and ms, each of which rolls over into the one before."""
    units = dict.fromkeys(sheet.times, 1.0)
    for column, name in enumerate(sheet.names):
        part = plain_name(name).removeprefix("time ")
        if " " not in part and column not in sheet.words and (unit := _named_unit(part)):
            units.setdefault(column, unit)
    parts: list[int] = []
    for column in sorted(units, key=lambda each: -units[each]) if len(units) > 1 else ():
        values = sheet.values[:, column]
        rolls_over = parts and 0 <= values.min() <= values.max() * units[column] < units[parts[-1]]
        if not parts or (rolls_over and not (sheet.values[:, [parts[-1], column]] % 1).any()):
            parts.append(column)
    if len(parts) < 2:
        return None
    times = sheet.values[:, parts] @ [units[column] for column in parts]
    return Clock(_over_midnight(times, 3600 if units[parts[0]] == 60 else _HALF_DAY), 1.0, tuple(parts))


def _over_midnight(times: np.ndarray, period: int) -> np.ndarray:
    """Midnight, or one o'clock on a 12-hour clock, is no restart."""
    return np.unwrap(times, 0.95 * period, period=period) if times.max() <= 2 * period else times
