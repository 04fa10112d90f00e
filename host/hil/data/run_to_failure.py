"""Run-to-failure tables, as in NASA's C-MAPSS: a unit, its cycle, then sensors, until the unit fails."""

import re
from itertools import pairwise

import numpy as np

from hil.data.formats.contents import Sheet, is_unnamed
from hil.data.formats.delimited import read_delimited
from hil.data.logs import dropped_note
from hil.data.options import DataOptions, Expect
from hil.data.reading import Reading
from hil.data.recording import Corpus, Recording, changes, stated_task
from hil.data.sides import is_test_name, names_a_side
from hil.data.sources import Source
from hil.data.spec import choose_channels, label_columns
from hil.data.wording import counted, plain_name
from hil.errors import InputError


def is_run_to_failure(sheet: Sheet, options: DataOptions, expect: Expect) -> bool:
    labels = [plain_name(options.label)] if options.label else list(map(plain_name, label_columns([sheet])))
    if len(sheet.names) < 3 or sheet.words or labels not in ([], ["rul"]) or options.rows == "series":
        return False
    named = is_unnamed(*sheet.names) or labels or re.search("unit|engine|cycle", str(sheet.names[:2]).lower())
    if not named or stated_task(options, expect) == "classification" or len(sheet.values) < 3:
        return False
    unit, cycle = sheet.values[:, 0], sheet.values[:, 1]
    same, steps = np.diff(unit) == 0, np.diff(cycle)
    if same.mean() < 0.8 or (steps[~same] > 0).any() or (steps[same] == 1).mean() <= 0.95:
        return False
    units = len(changes(unit)) + 1
    return units == len(np.unique(unit)) and (units > 1 or bool(expect.outputs))


def read_run_to_failure(sheet: Sheet, answers: Source | None, options: DataOptions, expect: Expect) -> Corpus:
    """Test units stop before they fail, and `answers` says how long each had left."""
    label = next(iter(label_columns([sheet])), None)
    roles = {sheet.names[0]: "the unit", sheet.names[1]: "the cycle"} | (
        {label: "the label"} if label else {}
    )
    unit, cycle, *given = sheet.numbers(list(map(sheet.column, roles))).T
    units = list(pairwise([0, *changes(unit).tolist(), len(unit)]))
    names, dropped = choose_channels([(sheet, 0, len(unit))], roles, options, expect, classes=False)
    values = sheet.numbers(list(map(sheet.column, names)))
    is_test = is_test_name(sheet.source)
    answers = answers if not label and (is_test or not names_a_side(sheet.source)) else None
    stops_early = not label and (is_test or answers is not None)
    left = _remaining_lives(answers, sheet, len(units)) if answers else np.zeros(len(units), np.float32)
    recordings = []
    for (start, stop), at_end in zip(units, left, strict=True):
        life = given[0][start:stop] if given else cycle[stop - 1] - cycle[start:stop] + at_end
        name = f"unit {sheet.text(start, 0)}"
        each = Recording(sheet.source, f"{sheet.place(start)} ({name})", values[start:stop], group=name)
        each.targets = None if stops_early and not answers else life[:, None]
        each.last_window_only = stops_early
        recordings.append(each)
    note = ("Labels", f"from {label}" if label else "cycles until each unit's last row")
    note = ("Test targets", f"{answers.name}, for the last window of each unit") if answers else note
    reading = Reading(label, channels=names)
    return Corpus(
        recordings, reading, [note, *dropped_note(dropped)], is_continuous=True, runs_to_failure=True
    )


def _remaining_lives(source: Source, test: Sheet, units: int) -> np.ndarray:
    sheet = read_delimited(source)
    if len(sheet.values) != units:
        raise InputError(
            f"{source.name} has {counted(len(sheet.values), 'row')}, and {test.source.name} has "
            f"{counted(units, 'unit')}. Give one remaining life for each unit, in order."
        )
    return sheet.numbers([len(sheet.names) - 1])[:, 0]
