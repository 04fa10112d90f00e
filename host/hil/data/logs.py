"""Turns sheets with one sample a row into recordings."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np

from hil.data.clock import Clock, clock_of, oldest_first, time_columns
from hil.data.formats.contents import Sheet, find_column, is_unnamed
from hil.data.label import is_column
from hil.data.options import DataOptions, Expect
from hil.data.reading import Reading
from hil.data.recording import Corpus, Recording, changes, looks_like_classes, stated_task, stored
from hil.data.spec import (
    SHORTEST_RUN,
    Spans,
    choose_channels,
    divider_columns,
    is_subject_name,
    label_columns,
    varies,
)
from hil.data.wording import Notes, class_key, counted, listed
from hil.errors import InputError

OWN_RATE_TICKS = 100
"""A stretch with fewer takes its file's rate, which jitter disturbs less."""


def aligned(sheets: list[Sheet]) -> list[Sheet]:
    """Columns are matched by name, or by place where a file has no header or only one column."""
    named = next((sheet.names for sheet in sheets if not is_unnamed(*sheet.names)), sheets[0].names)
    by_place = (len(s.names) == len(named) and (len(named) == 1 or is_unnamed(*s.names)) for s in sheets)
    return [
        replace(sheet, names=named) if same else sheet for sheet, same in zip(sheets, by_place, strict=True)
    ]


def read_logs(saved: list[Sheet], label: str | None, options: DataOptions, expect: Expect) -> Corpus:
    """`label` is a column, if one holds the labels."""
    first, blank_lines = saved[0], options.blank_lines or stored(expect).blank_lines
    dividers = [name for name in divider_columns(saved) if name not in (label, *(options.channels or ()))]
    group = next(filter(is_subject_name, dividers), None) if options.group is None else None
    if options.group and is_column(options.group):
        group = first.names[find_column(first.source, first.names, options.group, "--group")]
        dividers.append(group)
    times = [
        {at: way for at, way in time_columns(s).items() if s.names[at] not in (label, *dividers)}
        for s in saved
    ]
    sheets = [oldest_first(sheet, own) for sheet, own in zip(saved, times, strict=True)]
    clocks = [clock_of(sheet, list(own)) for sheet, own in zip(sheets, times, strict=True)]
    blanks = _blank_line_breaks(sheets, clocks, blank_lines)
    regression = label is not None and _is_regression(sheets, label, stated_task(options, expect))

    spans: Spans = []
    takes = 0
    for sheet, clock, breaks in zip(sheets, clocks, blanks, strict=True):
        bounds = {
            0,
            len(sheet.values),
            *breaks,
            *_after_asides(sheet),
            *(clock.stops.tolist() if clock else ()),
        }
        bounds.update(*(changes(sheet.values[:, sheet.column(name)]).tolist() for name in dividers))
        takes += len(bounds) - 1
        bounds.update(_label_changes(sheet, label, regression) if label else ())
        spans += [(sheet, start, stop) for start, stop in pairwise(sorted(bounds))]
    stretches = len(spans)
    spans = [span for span in spans if not label or span[0].text(span[1], span[0].column(label))]
    if not spans:
        raise InputError(
            f"{first.source.name} has no labelled rows. Fill in {label}, or give another --label."
        )

    timed = Counter(
        sheet.names[column]
        for sheet, own, clock in zip(sheets, times, clocks, strict=True)
        for column in {*own, *sheet.times, *(clock.columns if clock else ())}
    )
    roles = {name: "time or index" for name, count in timed.items() if 2 * count > len(sheets)}
    roles |= dict.fromkeys(label_columns(sheets), "named like a label")
    roles |= dict.fromkeys(dividers, "names the recording") | ({label: "the label"} if label else {})
    names, dropped = choose_channels(spans, roles, options, expect, classes=not regression)
    # Without a header, a subject's number is a first column that changes only between recordings.
    if is_unnamed(lead := first.names[0]) and lead in dropped.keys() - roles and options.group is None:
        group = group or (None if varies(spans, lead) else lead)

    recordings = []
    by_sheet: dict[Sheet, list[tuple[int, int]]] = {sheet: [] for sheet in sheets}
    for sheet, start, stop in spans:
        by_sheet[sheet].append((start, stop))
    for sheet, clock in zip(sheets, clocks, strict=True):
        recordings += _recordings(sheet, by_sheet[sheet], clock, names, label, regression, group)
    reading = Reading(channels=names, rows="samples", blank_lines=options.blank_lines)
    notes = dropped_note(dropped) + _notes(saved, sheets, spans, any(blanks))
    return Corpus(recordings, reading, notes, is_continuous=stretches > takes or regression)


def _recordings(
    sheet: Sheet,
    spans: list[tuple[int, int]],
    clock: Clock | None,
    channels: tuple[str, ...],
    label: str | None,
    regression: bool,
    group: str | None,
) -> list[Recording]:
    answers = sheet.column(label) if label else None
    labelled = True if answers is None else ~np.isnan(sheet.values[:, answers])
    values = sheet.numbers([sheet.column(name) for name in channels], labelled) if spans else sheet.values
    targets = sheet.numbers([answers], labelled) if answers is not None and regression else None
    usual_step = clock.step() if clock else None
    recordings = []
    for start, stop in spans:
        place = sheet.place(start) if stop - start < len(values) else sheet.source.name
        each = Recording(sheet.source, place, values[start:stop], rate=sheet.rate, is_test=sheet.is_test)
        if targets is not None:
            each.targets = targets[start:stop]
        elif answers is not None:
            each.label = sheet.text(start, answers)
        each.group = f"{group} {sheet.text(start, sheet.column(group))}" if group else None
        if clock and not each.rate and (step := clock.step(start, stop, OWN_RATE_TICKS) or usual_step):
            each.rate, each.step = (1 / (step * clock.unit), None) if clock.unit else (None, step)
        recordings.append(each)
    return recordings


def dropped_note(dropped: dict[str, str]) -> Notes:
    reasons = {why: [name for name in dropped if dropped[name] == why] for why in dropped.values()}
    text = "; ".join(f"{listed(names)} ({why})" for why, names in reasons.items())
    return [("Dropped", text)] if text else []


def _notes(saved: list[Sheet], sheets: list[Sheet], spans: Spans, blanks: bool) -> Notes:
    notes = [("Blank lines", "each ends a recording; if not, give --blank-lines ignore")] if blanks else []
    if turned := [
        one.source.short_name for one, other in zip(saved, sheets, strict=True) if one is not other
    ]:
        notes.append(("Order", f"read from the last row up, as the time runs backwards: {listed(turned, 5)}"))
    if asides := [f"{sheet.source.short_name} row {line}" for sheet in sheets for line in sheet.asides]:
        notes.append(
            ("Left out", f"rows without numbers, each of which ends a recording: {listed(asides, 3)}")
        )
    if rows := sum(len(sheet.values) for sheet in sheets) - sum(stop - start for _, start, stop in spans):
        notes.append(("Left out", f"{counted(rows, 'row')} with no label"))
    return notes


def _is_regression(sheets: list[Sheet], label: str, task: str | None) -> bool:
    for sheet in sheets:
        if sheet.words.get(sheet.column(label)):
            if task == "regression":
                raise InputError(f"{sheet.place(0)}: {label} holds text, and regression needs numbers.")
            return False
    answers = np.concatenate([sheet.values[:, sheet.column(label)] for sheet in sheets])
    return task == "regression" if task else not looks_like_classes(answers)


def _label_changes(sheet: Sheet, label: str, regression: bool) -> list[int]:
    column = sheet.column(label)
    values = sheet.values[:, column]
    if column in sheet.unreadable:
        line, text = sheet.unreadable[column]
        raise InputError(
            f"{sheet.source.name}, row {line}: {label} holds {text[:40]!r} among numbers. Correct it."
        )
    rows = changes(np.isnan(values) if regression else values)
    if column in sheet.words:
        keys = np.array([*map(class_key, sheet.words[column]), ""])
        before, after = (np.nan_to_num(values[at], nan=-1).astype(int) for at in (rows - 1, rows))
        rows = rows[keys[before] != keys[after]]
    if len(rows) > 8 and len(rows) * SHORTEST_RUN > 2 * len(values):
        raise InputError(
            f"{sheet.place(rows[0])}: {label} changes in {len(rows):,} of {len(values):,} rows, so they "
            "can't be samples of labelled recordings. Put the rows in time order and label each, or give "
            "--rows series if each is a whole window, or --task regression if the label is a quantity."
        )
    return list(map(int, rows))


def _after_asides(sheet: Sheet) -> list[int]:
    if sheet.lines is None or not sheet.asides:
        return []
    above = np.searchsorted(np.sort(sheet.lines), sheet.asides)
    rows: list[int] = (above if sheet.lines[0] <= sheet.lines[-1] else len(sheet.lines) - above).tolist()
    return rows


def _blank_line_breaks(
    sheets: list[Sheet], clocks: list[Clock | None], choice: str | None
) -> list[list[int]]:
    """For each sheet, the rows before which a blank line ends a take.

    Stray blank lines must change nothing, so they count only where they mark out takes of a like length.
    """
    blanks = [_after_blank_lines(sheet) for sheet in sheets]
    nothing: list[list[int]] = [[] for _ in sheets]
    if choice or not any(blanks):
        return blanks if choice == "split" else nothing

    def lengths() -> np.ndarray:
        return np.concatenate(
            [np.diff([0, *rows, len(s.values)]) for s, rows in zip(sheets, blanks, strict=True)]
        )

    usual, count = Counter(lengths().tolist()).most_common(1)[0]
    if 2 * count > len(lengths()):
        blanks = [_without_strays(rows, len(s.values), usual) for s, rows in zip(sheets, blanks, strict=True)]
    typical = np.median(lengths())
    alike = np.mean(np.abs(np.log2(lengths() / typical)) < 1) >= 0.8 and len(lengths()) >= 3 * len(sheets)
    runs_through = any(
        clock and rows and 0 <= np.median(clock.steps[np.array(rows) - 1]) <= 2 * clock.tick
        for clock, rows in zip(clocks, blanks, strict=True)
    )
    return blanks if alike and typical >= SHORTEST_RUN and not runs_through else nothing


def _after_blank_lines(sheet: Sheet) -> list[int]:
    if sheet.lines is None or abs(sheet.line(-1) - sheet.line(0)) == len(sheet.lines) - 1:
        return []
    steps = np.abs(np.diff(sheet.lines))
    # A doubled line ending puts a blank line after every row.
    return sorted(set((np.flatnonzero(steps > steps.min()) + 1).tolist()) - set(_after_asides(sheet)))


def _without_strays(rows: list[int], length: int, usual: int) -> list[int]:
    """Rejoins the pieces of a take that add up to the usual length."""
    ends, kept = {*rows, length}, [0]
    for row in rows:
        if row >= kept[-1] + usual or kept[-1] + usual not in ends:
            kept.append(row)
    return kept[1:]
