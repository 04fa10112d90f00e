"""Ready-cut series: whether a sheet's rows are any, which axis is time, and the recordings that they make."""

import re
from collections import defaultdict
from contextlib import suppress

import numpy as np

from hil.data.clock import time_columns
from hil.data.formats.contents import Sheet, Stack, find_column, is_unnamed, position, unnamed_columns
from hil.data.label import is_column
from hil.data.logs import dropped_note
from hil.data.options import DataOptions, Expect
from hil.data.reading import Reading
from hil.data.recording import Corpus, Recording, looks_like_classes, mean_run, stated_task, stored
from hil.data.sides import names_a_side
from hil.data.spec import (
    SHORTEST_RUN,
    check_channel_count,
    is_subject_name,
    label_columns,
    requested_channels,
)
from hil.data.wording import class_name, in_doubt, natural_order
from hil.errors import InputError

USUAL_CHANNELS, MOST_CHANNELS = 16, 128
SHORTEST_WINDOW = 10


def holds_series(sheet: Sheet, options: DataOptions, expect: Expect) -> bool:
    """Whether each row is a whole window, and not one moment of every channel."""
    if options.rows or options.channels:
        return options.rows == "series"
    channels = _series_columns(sheet, None)
    width = sum(map(len, channels.values()))
    if not channels or min(map(len, channels.values())) < 4:
        return False
    if expect.length and width - expect.length * len(channels) in (0, 1) and expect.channels == len(channels):
        return True
    if (expect.channels or 0) > len(channels) and width <= max(60, 2 * (expect.channels or 0)):
        return False
    label = _label_column(sheet, options, expect)
    answers = None if label is None else sheet.values[:, label]
    if answers is not None and (label in sheet.words or looks_like_classes(answers)):
        # No log changes its class every few samples.
        from_archive = names_a_side(sheet.source) and label == 0 and width > USUAL_CHANNELS
        if mean_run(answers) < SHORTEST_RUN * (2 if width <= USUAL_CHANNELS else 4) or from_archive:
            return True
    if width <= USUAL_CHANNELS or width > MOST_CHANNELS or stored(expect).rows:
        return width > MOST_CHANNELS or (width > USUAL_CHANNELS and stored(expect).rows == "series")
    if any(column in sheet.times or not is_unnamed(sheet.names[column]) for column in time_columns(sheet)):
        return False
    if names_a_side(sheet.source) and label == 0:
        return True
    count = width - (label is not None and is_unnamed(sheet.names[label]))
    readings = {"samples": f"a row is one moment of {count} channels", "series": "a row is a whole window"}
    raise in_doubt(f"The rows of {sheet.source.name} can be read in two ways", "--rows", readings)


def _series_columns(sheet: Sheet, label: int | None) -> dict[str, list[int]]:
    """The numbered columns by their stem, in order: t0, t1, t2, t10. Empty unless they are most columns."""
    numeric = [at for at in range(len(sheet.names)) if at != label and at not in (*sheet.words, *sheet.times)]
    stems = defaultdict(list)
    for column in sorted(numeric, key=lambda at: natural_order(sheet.names[at])):
        if re.search(r"\d", sheet.names[column]):
            stems[re.sub(r"\d+(?=\D*$)", "", sheet.names[column])].append(column)
    length = max(map(len, stems.values()), default=0)
    found = sorted(
        ((stem, own) for stem, own in stems.items() if len(own) == length), key=lambda each: each[1]
    )
    return dict(found) if len(numeric) - length * len(found) <= min(4, length) else {}


def _label_column(sheet: Sheet, options: DataOptions, expect: Expect) -> int | None:
    if options.label:
        wanted = options.label if is_column(options.label) else None
        return None if wanted is None else find_column(sheet.source, sheet.names, wanted, "--label")
    if named := label_columns([sheet]):
        return sheet.column(named[0])
    numbers = len(sheet.names) - len(sheet.words)
    if expect.length == numbers and not sheet.words:
        return None
    if (earlier := position(sheet.names, stored(expect).label or "")) is not None:
        return earlier
    from_archive, last = names_a_side(sheet.source), len(sheet.names) - 1
    for column, inner in (0, min(1, last)), (last, last - 1):
        values = sheet.values[:, column]
        if column in sheet.words and 0 < len(sheet.words[column]) <= max(3, len(values) // 2):
            return column
        if column in sheet.words or np.isnan(values).mean() > 0.5 or _counts_rows(values):
            continue
        # Series of whole numbers, as an ADC gives, may start with few distinct values too.
        if looks_like_classes(values) and (from_archive or not looks_like_classes(sheet.values[:, inner])):
            return column
    is_target = numbers - 1 == expect.length if expect.length else from_archive or options.task
    return 0 if is_target and is_unnamed(*sheet.names) else None


def _counts_rows(values: np.ndarray) -> bool:
    return len(values) > 2 and bool((np.diff(values) == 1).all())


def as_stack(sheet: Sheet, options: DataOptions, expect: Expect) -> tuple[Stack, str | None]:
    """A sheet with a series in each row, and the name of its label column."""
    label = _label_column(sheet, options, expect)
    group = next((at for at, name in enumerate(sheet.names) if is_subject_name(name)), None)
    if options.group and is_column(options.group):
        group = find_column(sheet.source, sheet.names, options.group, "--group")
    plain = [at for at in range(len(sheet.names)) if at != label and at not in sheet.words]
    channels = _series_columns(sheet, label) or {"": plain}
    columns = np.array([[at for at in own if at != group] for own in channels.values()], int).T
    if len(columns) > 1 and _counts_rows(sheet.values[:, columns[0, 0]]):
        columns = columns[1:]
    if not columns.size:
        raise InputError(f"{sheet.source.name} has a label and no series in each row. Leave out --rows.")
    x = sheet.numbers(columns.ravel().tolist(), rows=False).reshape(-1, *columns.shape)
    # The UCR archive pads its shorter series with NaN. A single row that is one value short has lost it.
    lengths = len(columns) - (~np.isnan(x).all(axis=2))[:, ::-1].argmax(axis=1)
    lengths += np.sum(len(columns) - lengths) == 1
    bad = ~np.isfinite(x) & (np.arange(len(columns)) < lengths[:, None])[..., None]
    for column in set(sheet.unreadable) & set(columns.flat):
        raise sheet.bad_cell(int(np.argmax(sheet.lines == sheet.unreadable[column][0])), column)
    if bad.any():
        row, *at = np.unravel_index(bad.argmax(), bad.shape)
        raise sheet.bad_cell(int(row), columns[tuple(at)])

    def cells(column: int) -> np.ndarray:
        if np.isnan(values := sheet.values[:, column]).any():
            raise sheet.bad_cell(int(np.isnan(values).argmax()), column)
        return np.array(sheet.words[column])[values.astype(int)] if column in sheet.words else values

    series = [values[:length] for values, length in zip(x, lengths.tolist(), strict=True)]
    stack = Stack(sheet.source, series, list(map(sheet.place, range(len(x)))), rate=sheet.rate)
    stack.answers, stack.groups = (None if at is None else cells(at) for at in (label, group))
    stack.names = tuple(stem.strip(" _-") for stem in channels) if len(channels) > 1 else ()
    stack.is_test = sheet.is_test
    return stack, None if label is None else sheet.names[label]


def read_stacks(stacks: list[Stack], options: DataOptions, expect: Expect) -> Corpus:
    first, recordings = stacks[0], []
    layout = next((_layout(stack, options, expect) for stack in stacks if not stack.layout), None)
    task = stated_task(options, expect) if options.task or not first.task else first.task
    answers = [stack.answers for stack in stacks if stack.answers is not None]
    if not task and answers and all(each.dtype.kind not in "US" for each in answers):
        classes = all(each.ndim == 1 for each in answers) and looks_like_classes(np.concatenate(answers))
        task = "classification" if classes else "regression"
    channels: tuple[str, ...] = ()
    for stack in stacks:
        series = [each.T for each in stack.series] if (stack.layout or layout) == "nct" else stack.series
        count = series[0].shape[1]
        names = (expect.channel_names or ()) if stack.is_vectors else stack.names
        names = names if len(names) == count else unnamed_columns(count)
        chosen = requested_channels(stack.source, names, options, expect) or list(range(count))
        if channels and not is_unnamed(*names) and set(channels) <= set(names):
            chosen = list(map(names.index, channels))
        check_channel_count(stack.source, [names[at] for at in chosen], len(channels) or expect.channels)
        channels = channels or tuple(names[at] for at in chosen)
        series = series if chosen == list(range(count)) else [each[:, chosen] for each in series]
        recordings += _recordings(stack, list(series), task == "regression", options, expect)
    notes = dropped_note({name: "not asked for" for at, name in enumerate(names) if at not in chosen})
    if layout:
        notes.append(("Layout", f"(windows, {'time, channels' if layout == 'ntc' else 'channels, time'})"))
    reading = Reading(channels=channels, rows="series", layout=layout)
    return Corpus(recordings, reading, notes, True, class_order=tuple(map(class_name, first.class_order)))


def _recordings(
    stack: Stack, series: list[np.ndarray], regression: bool, options: DataOptions, expect: Expect
) -> list[Recording]:
    answers = stack.answers
    if answers is not None and answers.ndim > 1 and not regression:
        raise InputError(
            f"{stack.source.name} has {answers.shape[1]} labels a window. A classifier takes one."
        )
    if answers is not None and stack.is_vectors and answers.dtype.kind in "iu" and expect.labels:
        answers = np.array(
            [dict(enumerate(expect.labels)).get(index, index) for index in answers.tolist()], str
        )
    recordings = []
    for index, (place, values) in enumerate(zip(stack.places, series, strict=True)):
        if not np.isfinite(values).all():
            raise InputError(f"{place} has a missing or infinite value. Fill it in or delete the series.")
        each = Recording(stack.source, place, values, rate=stack.rate, is_test=stack.is_test)
        if answers is not None and regression:
            each.targets = as_targets(place, answers[index])
        elif answers is not None:
            each.label = class_name(answers[index])
        if stack.groups is not None and options.group != "none":
            each.group = f"group {class_name(stack.groups[index])}"
        recordings.append(each)
    return recordings


def as_targets(place: str, answer: np.ndarray | str) -> np.ndarray:
    with suppress(ValueError):
        if np.isfinite(targets := np.atleast_1d(answer).astype(np.float32)).all():
            return targets
    raise InputError(f"{place}: the label {class_name(answer)!r} is not a number, as regression needs.")


def _layout(stack: Stack, options: DataOptions, expect: Expect) -> str:
    shape = stack.series[0].shape
    readings = {"ntc": shape, "nct": shape[::-1]}
    count = len(stack.names) or (None if options.channels else expect.channels)
    length = None if options.window else expect.length
    fitting = [layout for layout, (_, channels) in readings.items() if count in (None, channels)]
    fitting = [layout for layout in fitting if readings[layout][0] == length] or fitting
    if not fitting and not options.layout:
        raise InputError(
            f"{stack.source.name} holds windows of shape {shape}, which is not {length or 'any number of'} "
            f"samples by {count} channels in either order. Check that the data and the model belong together."
        )
    if len(fitting) > 1 and shape != (1, 1):
        # An order is ruled out only where no 1-D CNN could use it.
        usable = [key for key, (t, c) in readings.items() if c <= 256 and (t >= SHORTEST_WINDOW or c < 3 * t)]
        fitting = [layout] if (layout := stored(expect).layout) else usable if len(usable) == 1 else []
    if not fitting and not options.layout:
        meanings = {layout: f"{t} samples of {c} channels" for layout, (t, c) in readings.items()}
        raise in_doubt(f"Either of the last axes of {stack.source.name} could be time", "--layout", meanings)
    return options.layout or fitting[0]
