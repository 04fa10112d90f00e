"""Finds the time of a log's rows: its unit, which way it runs, and where it stops."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hil.data.formats.contents import Sheet, is_unnamed
from hil.data.wording import plain_name

PAUSE_STEPS = 50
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

    @cached_property
    def steps(self) -> np.ndarray:
        steps = np.diff(self.times)
        # A counter that overflows has not restarted.
        for row in np.flatnonzero(steps < 0):
            wrapped = [steps[row] + size for size in (2**8, 2**16, 2**32)]
            steps[row] = next((each for each in wrapped if 0 < each <= 2 * steps[row - 1]), steps[row])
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

    def step(self, start: int = 0, stop: int | None = None, least: int = 2) -> float | None:
        """The mean time from row to row, if the time changes `least` times among these rows."""
        steps = self.steps[start : stop and stop - 1]
        running = steps[(steps >= -5 * self.tick) & (steps <= PAUSE_STEPS * self.tick)]
        # A coarse clock is exact only where it changes.
        moves = np.flatnonzero(running)
        if len(moves) < least:
            return None
        mean = float(running[moves[0] + 1 : moves[-1] + 1].mean())
        return mean if mean > 0 else None


def time_columns(sheet: Sheet) -> dict[int, int]:
    """The columns of times or sample numbers, each with its direction: 1 or -1."""
    found = {}
    for column, name in enumerate(sheet.names):
        words, values = plain_name(name), sheet.values[:, column]
        # `T` is a temperature, and `s` or `h` may be anything.
        timed = (_TIME.search(words) and name != "T") or (len(words) > 1 and _named_unit(name))
        named = bool(timed or _COUNT.fullmatch(words) or column in sheet.times)
        if column in sheet.words or len(sheet.names) == 1 or not _is_one_way(np.diff(values[:1000])):
            continue
        steps = np.diff(values)
        direction = 1 if np.count_nonzero(steps > 0) >= np.count_nonzero(steps < 0) else -1
        is_unix = values[0] > 1e9 and (steps * direction >= 0).mean() > 0.99 and steps.any()
        if named or is_unix:
            if _is_one_way(steps):
                found[column] = 1 if "cycle" in words else direction
        elif _counts_up(steps, is_unnamed(name)):
            found[column] = 1
    return found


def _is_one_way(steps: np.ndarray) -> bool:
    return bool(min(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)) <= 0.2 * len(steps))


def _counts_up(steps: np.ndarray, unnamed: bool) -> bool:
    """Whether a column counts the rows or, without a name to say what it is, rises as steadily as a clock."""
    rises = steps[steps > 0]
    if len(steps) < 4 or len(rises) < 0.9 * len(steps):
        return False
    low, usual, high = np.percentile(rises[:: 1 + len(rises) // 100_000], (20, 50, 80))
    steady = high - low <= usual / 2 if unnamed else low == high == 1
    return bool(steady and (steps[steps < 0] < -5 * usual).all())


def oldest_first(sheet: Sheet, columns: dict[int, int]) -> Sheet:
    """The sheet, turned round if its time runs backwards."""
    if -1 not in columns.values():
        return sheet
    clock = clock_of(sheet, list(columns))
    if clock is None or np.count_nonzero(clock.steps < 0) <= np.count_nonzero(clock.steps > 0):
        return sheet
    return replace(sheet, values=sheet.values[::-1], lines=None if sheet.lines is None else sheet.lines[::-1])


def clock_of(sheet: Sheet, columns: list[int]) -> Clock | None:
    """The time that several columns give together, or else the best of `columns`."""
    clocks = [_in_parts(sheet)]
    for column in columns:
        times = sheet.values[:, column].astype(np.float64, copy=False)
        if column in sheet.times:
            clocks.append(Clock(_over_midnight(times, _HALF_DAY), 1.0, (column,)))
        else:
            clocks.append(Clock(times, _unit(sheet.names[column], times), (column,)))

    def merit(clock: Clock) -> tuple[bool, bool]:
        counts = _COUNT.fullmatch(plain_name(sheet.names[clock.columns[0]]))
        return clock.unit is not None, not counts

    return max((each for each in clocks if each and each.steps.any()), key=merit, default=None)


def _named_unit(name: str) -> float | None:
    words = plain_name(name)
    # In `m/s` and `accel_min`, the last word is no unit of time.
    where = r"\b(?:{})\b" if _TIME.search(words) else r"^(?:{0})$|(?<=\w\w) (?:{0})$"
    units = (unit for spelling, unit in _UNITS.items() if re.search(where.format(spelling), words))
    return next((unit for unit in units if "/" not in name and (unit < 60 or " " not in words)), None)


def _unit(name: str, times: np.ndarray) -> float | None:
    if named := _named_unit(name):
        return named
    step = abs(np.diff(times[:1000]).mean()) if len(times) > 1 else 0
    for unit in (1.0, 1e-3, 1e-6, 1e-9):
        if 1.2e9 < times[0] * unit < 2.2e9 and step * unit <= 10:
            return unit
    # Whole numbers may count any unit. Fractions of one are seconds.
    return 1.0 if 0 < step < 1 and (times[:1000] % 1 > 0).any() else None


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
    if not times.max() <= 2 * period:
        return times
    steps = np.diff(times, prepend=times[:1])
    return times - np.cumsum(np.round(steps / period) * (np.abs(steps) > 0.95 * period)) * period
