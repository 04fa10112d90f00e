"""Turns sheets with one sample a row into recordings."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np

from hil.data import columns
from hil.data.clock import Clock, in_time_order
from hil.data.formats.contents import Sheet, is_unnamed
from hil.data.reading import Reading
from hil.data.recording import Corpus, Recording, changes, looks_like_classes
from hil.data.spec import Spec
from hil.data.wording import class_key, counted, listed
from hil.errors import InputError


def aligned(sheets: list[Sheet]) -> list[Sheet]:
    """Columns are matched by name, or by place where a file has no header or only one column."""
    names = next((sheet.names for sheet in sheets if not is_unnamed(*sheet.names)), sheets[0].names)
    alike = {s for s in sheets if len(s.names) == len(names) and (len(names) == 1 or is_unnamed(*s.names))}
    return [replace(sheet, names=names) if sheet in alike else sheet for sheet in sheets]


def read_logs(saved: list[Sheet], label: str | None, spec: Spec) -> Corpus:
    """`label` is a column, if one holds the labels."""
    first, flags = saved[0], spec.flags
    dividers = [name for name in columns.divider_columns(saved) if name not in (label, *spec.channel_names)]
    tags = columns.group_columns(first, dividers, flags.group)
    dividers += tags
    clocks = dict(in_time_order(sheet, (label, *dividers)) for sheet in saved)
    regression = label is not None and _is_regression(saved, label, spec.task)
    spans, are_takes = _spans(clocks, label, regression, dividers, spec)
    if turned := [new.source.short_name for new, old in zip(clocks, saved, strict=True) if new is not old]:
        spec.note("Order", f"read from the last row up, as the time runs backwards: {listed(turned, 5)}")

    timed = Counter(s.names[at] for s, clock in clocks.items() if clock for at in set(clock.columns))
    roles = {name: "time or index" for name, count in timed.items() if 2 * count > len(clocks)}
    roles |= dict.fromkeys(columns.label_columns(first), "named like a label")
    roles |= dict.fromkeys(dividers, "names the recording") | ({label: columns.LABEL} if label else {})
    channels = columns.choose_channels(spans, roles, spec, classes=not regression)
    if not flags.group:
        # Whatever its name, a column that changes only between recordings may tell who or what was recorded.
        tags += columns.fixed_columns(spans, (n for n in first.names if n not in (*roles, *channels)))

    recordings, keeps = [], spec.keeps_unlabelled or spec.finds_anomalies
    for sheet, own in spans.items():
        clock, labelled = clocks[sheet], True if label is None else ~np.isnan(sheet[label])
        values = sheet.numbers(list(map(sheet.column, channels)), keeps or labelled)
        targets = sheet.numbers([sheet.column(label)], labelled) if label and regression else None
        for start, stop in own:
            place = sheet.place(start) if stop - start < len(values) else sheet.source.name
            each = Recording(sheet.source, place, values[start:stop], rate=sheet.rate, is_test=sheet.is_test)
            each.targets = None if targets is None else targets[start:stop]
            if label and not regression and not np.isnan(sheet[label][start]):
                each.label = sheet.text((start + stop) // 2, sheet.column(label))
            each.tags = {name: sheet.text(start, sheet.column(name)) for name in tags}
            if clock and not each.rate:
                each.rate, each.step = clock.pace(start, stop)
            recordings.append(each)
    blank_lines = flags.blank_lines or spec.before.blank_lines
    reading = Reading(channels=tuple(channels), rows="samples", blank_lines=blank_lines)
    return Corpus(recordings, reading, "takes" if are_takes and not regression else "stretches")


def _spans(
    clocks: dict[Sheet, Clock | None], label: str | None, regression: bool, dividers: list[str], spec: Spec
) -> tuple[columns.Spans, bool]:
    """The labelled recordings, and whether more than a change of label sets each apart."""
    turns = {sheet: _label_changes(sheet, label, regression) if label else set() for sheet in clocks}
    blanks = _blank_line_breaks(clocks, turns, spec)
    spans: columns.Spans = {}
    unlabelled, are_takes = [], True
    for sheet, clock in clocks.items():
        bounds = {0, len(sheet.values), *blanks.get(sheet, ()), *_after_asides(sheet)}
        bounds.update(clock.stops.tolist() if clock else (), *(changes(sheet[n]).tolist() for n in dividers))
        are_takes &= turns[sheet] <= bounds
        own = list(pairwise(sorted(bounds | turns[sheet])))
        gaps = {span: None for span in own if label and np.isnan(sheet[label][span[0]])}
        if gaps and spec.keeps_unlabelled:
            spec.note("No label", f"where {label} is empty, nothing happens")
        gaps = {} if spec.keeps_unlabelled or spec.finds_anomalies else gaps
        unlabelled += [(sheet.place(start), stop - start) for start, stop in gaps]
        spans |= {sheet: [span for span in own if span not in gaps]} if len(gaps) < len(own) else {}
    if not spans:
        raise InputError(f"{sheet.source.name} has no labelled rows. Fill in {label}, or change --label.")
    if unlabelled:
        rows = counted(sum(count for _, count in unlabelled), "row")
        spec.note("Left out", f"{rows} with no label, the first at {unlabelled[0][0]}")
    if asides := [f"{sheet.source.short_name} row {line}" for sheet in clocks for line in sheet.asides]:
        spec.note("Left out", f"rows without numbers, each of which ends a recording: {listed(asides, 3)}")
    return spans, are_takes


def _is_regression(sheets: list[Sheet], label: str, task: str | None) -> bool:
    for sheet in (sheet for sheet in sheets if sheet.words.get(sheet.column(label))):
        if task == "regression":
            raise InputError(f"{sheet.place(0)}: {label} holds text, and regression needs numbers.")
        return False
    return task == "regression" if task else not looks_like_classes(np.hstack([s[label] for s in sheets]))


def _label_changes(sheet: Sheet, label: str, regression: bool) -> set[int]:
    column, values = sheet.column(label), sheet[label]
    if column in sheet.unreadable:
        raise sheet.bad_cell(int(np.argmax(sheet.lines == sheet.unreadable[column][0])), column)
    rows = changes(np.isnan(values) if regression else values)
    if column in sheet.words:
        keys = np.array([*map(class_key, sheet.words[column]), ""])
        before, after = (np.nan_to_num(values[at], nan=-1).astype(int) for at in (rows - 1, rows))
        rows = rows[keys[before] != keys[after]]
    if len(rows) > 8 and len(rows) * columns.SHORTEST_RUN > 2 * len(values):
        raise InputError(
            f"{sheet.place(rows[0])}: {label} changes in {len(rows):,} of {len(values):,} rows, so they "
            "can't be samples of labelled recordings. Put the rows in time order and label each, or give "
            "--rows series if each is a whole window, or --task regression if the label is a quantity."
        )
    return set(rows.tolist())


def _after_asides(sheet: Sheet) -> set[int]:
    if sheet.lines is None or not sheet.asides:
        return set()
    above = np.searchsorted(np.sort(sheet.lines), sheet.asides)
    return set((above if sheet.lines[0] <= sheet.lines[-1] else len(sheet.lines) - above).tolist())


def _blank_line_breaks(
    clocks: dict[Sheet, Clock | None], turns: dict[Sheet, set[int]], spec: Spec
) -> dict[Sheet, list[int]]:
    """The rows before which a blank line ends a take.

    Stray blank lines must change nothing. So they count only where they mark out takes of a like length,
    within which no label changes, and between which no clock runs on.
    """
    blanks = {sheet: _after_blank_lines(sheet) for sheet in clocks}
    if (choice := spec.flags.blank_lines or spec.before.blank_lines) or not any(blanks.values()):
        return blanks if choice == "split" else {}

    def lengths() -> np.ndarray:
        return np.hstack([np.diff([0, *rows, len(sheet.values)]) for sheet, rows in blanks.items()])

    usual, count = Counter(lengths().tolist()).most_common(1)[0]
    if 2 * count > len(lengths()):
        blanks = {sheet: _without_strays(rows, len(sheet.values), usual) for sheet, rows in blanks.items()}
    typical = np.median(lengths())
    alike = np.mean(np.abs(np.log2(lengths() / typical)) < 1) >= 0.8 and len(lengths()) >= 3 * len(clocks)
    for sheet, clock in clocks.items():
        if clock and blanks[sheet]:
            alike &= not 0 <= np.median(clock.steps[np.array(blanks[sheet]) - 1]) <= 2 * clock.tick
        alike &= turns[sheet] <= set(blanks[sheet])
    if not alike or typical < columns.SHORTEST_RUN:
        return {}
    spec.note("Blank lines", "each ends a recording; if not, give --blank-lines ignore")
    return blanks


def _after_blank_lines(sheet: Sheet) -> list[int]:
    if sheet.lines is None or abs(sheet.line(-1) - sheet.line(0)) == len(sheet.lines) - 1:
        return []
    steps = np.abs(np.diff(sheet.lines))
    # A doubled line ending puts a blank line after every row.
    return sorted(set((np.flatnonzero(steps > steps.min()) + 1).tolist()) - _after_asides(sheet))


def _without_strays(rows: list[int], length: int, usual: int) -> list[int]:
    """Rejoins the pieces of a take that add up to the usual length."""
    ends, kept = {*rows, length}, [0]
    for row in rows:
        if row >= kept[-1] + usual or kept[-1] + usual not in ends:
            kept.append(row)
    return kept[1:]
