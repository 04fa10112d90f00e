"""Run-to-failure tables, as in NASA's C-MAPSS: a unit, its cycle, then sensors, until the unit fails."""

import re
from dataclasses import replace

import numpy as np

from hil.data.columns import label_columns
from hil.data.formats.contents import Sheet, is_unnamed
from hil.data.formats.delimited import read_delimited
from hil.data.logs import read_logs
from hil.data.recording import Corpus, changes
from hil.data.sides import is_test_name, names_a_side
from hil.data.sources import Source
from hil.data.spec import Spec
from hil.data.wording import counted, plain_name
from hil.errors import InputError


def is_run_to_failure(sheet: Sheet, spec: Spec) -> bool:
    labels = list(map(plain_name, [spec.flags.label] if spec.flags.label else label_columns(sheet)))
    if min(sheet.values.shape) < 3 or sheet.words or labels not in ([], ["rul"]):
        return False
    named = is_unnamed(*sheet.names) or labels or re.search("unit|engine|cycle", str(sheet.names[:2]).lower())
    if not named or spec.task == "classification" or spec.flags.rows == "series":
        return False
    same, steps = np.diff(sheet.values[:, 0]) == 0, np.diff(sheet.values[:, 1])
    if same.mean() < 0.8 or (steps[~same] > 0).any() or (steps[same] == 1).mean() <= 0.95:
        return False
    units = np.count_nonzero(~same) + 1
    return bool(units == len(np.unique(sheet.values[:, 0])) and (units > 1 or spec.model.outputs))


def read_run_to_failure(sheet: Sheet, answers: Source | None, spec: Spec) -> Corpus:
    """Test units stop before they fail, and `answers` says how long each had left."""
    label, is_test = next(iter(label_columns(sheet)), None), is_test_name(sheet.source)
    answers = answers if not label and (is_test or not names_a_side(sheet.source)) else None
    if not label:
        unit, cycle = sheet.numbers([0, 1]).T
        ends = np.append(changes(unit), len(unit))
        failures = cycle[ends - 1] + (_remaining_lives(answers, sheet, len(ends)) if answers else 0)
        sheet = sheet.with_column("rul", np.repeat(failures, np.diff(ends, prepend=0)) - cycle)
        spec.note("Targets", f"the cycles left, by {answers.name}" if answers else "the cycles left")
    flags = replace(spec.flags, task="regression", group="1", blank_lines="ignore")
    sheet = replace(sheet, names=("unit", "cycle", *sheet.names[2:]))
    corpus = read_logs([sheet], label or "rul", replace(spec, flags=flags))
    for each in corpus.recordings if not label and (is_test or answers) else ():
        each.last_window_only, each.targets = True, each.targets if answers else None
    return replace(corpus, kind="lives")


def _remaining_lives(source: Source, test: Sheet, units: int) -> np.ndarray:
    sheet = read_delimited(source)
    if len(sheet.values) != units:
        raise InputError(
            f"{source.name} has {counted(len(sheet.values), 'row')}, and {test.source.name} has "
            f"{counted(units, 'unit')}. Give one remaining life for each unit, in order."
        )
    return sheet.numbers([len(sheet.names) - 1])[:, 0]
