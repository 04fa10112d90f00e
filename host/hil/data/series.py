"""Ready-cut series: whether a sheet's rows are any, which axis is time, and the recordings that they make."""

import re
from collections import Counter

import numpy as np

from hil.data import columns
from hil.data.clock import tells_time
from hil.data.formats.contents import Sheet, Stack, find_column, is_unnamed, position, unnamed_columns
from hil.data.naming import is_column
from hil.data.reading import Reading
from hil.data.recording import Corpus, Recording, looks_like_classes, mean_run
from hil.data.sides import names_a_side
from hil.data.spec import Spec
from hil.data.wording import as_number, class_name, in_doubt, natural_order
from hil.errors import InputError

USUAL_CHANNELS, MOST_CHANNELS = 16, 128
SHORTEST_WINDOW = 10


def holds_series(sheet: Sheet, spec: Spec) -> bool:
    """Whether each row is a whole window, and not one moment of every channel."""
    width, count = len(_numbered_columns(sheet)), spec.channel_count or 0
    if spec.flags.rows or spec.flags.channels or width < 4:
        return spec.flags.rows == "series"
    if count == 1 and spec.model.length in (width, width - 1):
        return True
    if count > 1 and width <= max(60, 2 * count):
        return False
    label, wide = next(iter(_label_columns(sheet, spec)), None), width > USUAL_CHANNELS
    has_classes = label is not None and (label in sheet.words or looks_like_classes(sheet.values[:, label]))
    # No log changes its class every few samples.
    if has_classes and mean_run(sheet.values[:, label]) < columns.SHORTEST_RUN * (4 if wide else 2):
        return True
    if not wide or any(tells_time(sheet, at) for at, n in enumerate(sheet.names) if not re.search(r"\d", n)):
        return False
    if width > MOST_CHANNELS or (names_a_side(sheet.source) and label == 0) or spec.before.rows:
        return spec.before.rows != "samples"
    readings = {"samples": "a row is one moment of every channel", "series": "a row is a whole window"}
    raise InputError(in_doubt(f"The rows of {sheet.source.name} can be read in two ways", "--rows", readings))


def _numbered_columns(sheet: Sheet) -> list[int]:
    """Columns like t0, t1, t2, t10, in that order, if nearly all are."""
    numeric = [at for at in range(len(sheet.names)) if at not in (*sheet.words, *sheet.times)]
    stems = {at: re.sub(r"\d+", "0", sheet.names[at]) for at in numeric}
    usual, count = Counter(stems.values()).most_common(1)[0]
    found = [at for at in numeric if stems[at] == usual and len(numeric) - count <= min(4, count)]
    return sorted(found, key=lambda at: natural_order(sheet.names[at]))


def _label_columns(sheet: Sheet, spec: Spec) -> list[int]:
    """The columns that could be the label of a series in each row."""
    if flag := spec.flags.label:
        return [find_column(sheet.source, sheet.names, flag, "--label")] if is_column(flag) else []
    if named := columns.label_columns(sheet):
        return [sheet.column(named[0])]
    from_archive, last = names_a_side(sheet.source), len(sheet.names) - 1
    if spec.model.length == len(sheet.names) and not sheet.words:
        return []
    if (earlier := position(sheet.names, spec.before.label or "")) is not None:
        return [earlier]

    def could_be(column: int, inner: int) -> bool:
        values = sheet.values[:, column]
        if column in sheet.words or np.isnan(values).mean() > 0.5 or _counts_rows(values):
            return 0 < len(sheet.words.get(column, ())) <= max(3, len(values) // 2)
        # Series of whole numbers, as an ADC gives, may start with few distinct values too.
        stands_out = (from_archive and column == 0) or not looks_like_classes(sheet.values[:, inner])
        return stands_out and looks_like_classes(values)

    groups = columns.group_columns(sheet, sheet.names, spec.flags.group)
    ends = {0: min(1, last), last: last - 1}
    found = [at for at, inner in ends.items() if sheet.names[at] not in groups and could_be(at, inner)]
    # A last sample that is always 0 is padding.
    found = found[:1] if len(np.unique(sheet.values[:, last])) == 1 else found
    has_answers = spec.flags.task and not spec.finds_anomalies
    has_target = spec.model.length == last if spec.model.length else from_archive or has_answers
    return found or ([0] if has_target and is_unnamed(*sheet.names) else [])


def _counts_rows(values: np.ndarray) -> bool:
    return len(values) > 2 and bool((np.diff(values) == 1).all())


def as_stack(sheet: Sheet, spec: Spec) -> tuple[Stack, str | None]:
    """A sheet with a series in each row, and the name of its label column."""
    label = next(iter(labels := _label_columns(sheet, spec)), None)
    if len(labels) > 1:
        ends = {"1": "the first column", str(len(sheet.names)): "the last column"}
        doubt = f"Either end of {sheet.source.name} could be the label, and the other a subject for --group"
        raise InputError(in_doubt(doubt, "--label", ends))
    tags = {name: sheet.column(name) for name in columns.group_columns(sheet, sheet.names, spec.flags.group)}
    used = _numbered_columns(sheet) or range(len(sheet.names))
    used = [at for at in used if at not in (label, *tags.values(), *sheet.words)]
    used = used[1:] if used[1:] and _counts_rows(sheet.values[:, used[0]]) else used
    if not used:
        raise InputError(f"{sheet.source.name} has a label and no series in each row. Leave out --rows.")
    x = sheet.numbers(used, rows=False)
    # The UCR archive pads its shorter series with NaN. A single row that is one value short has lost it.
    lengths = len(used) - (~np.isnan(x))[:, ::-1].argmax(axis=1)
    lengths[:] = len(used) if np.sum(len(used) - lengths) == 1 else lengths
    bad = ~np.isfinite(x) & (np.arange(len(used)) < lengths[:, None])
    for column in sheet.unreadable.keys() & used:
        bad[sheet.lines == sheet.unreadable[column][0], used.index(column)] = True
    for row, at in np.argwhere(bad)[:1]:
        raise sheet.bad_cell(row, used[at])

    def cells(column: int) -> np.ndarray:
        if np.isnan(values := sheet.values[:, column]).any():
            raise sheet.bad_cell(int(np.isnan(values).argmax()), column)
        return np.array(sheet.words[column])[values.astype(int)] if column in sheet.words else values

    series = [values[:length, None] for values, length in zip(x, lengths.tolist(), strict=True)]
    stack = Stack(sheet.source, series, list(map(sheet.place, range(len(x)))), is_test=sheet.is_test)
    stack.answers = None if label is None else cells(label)
    stack.tags = {name: cells(column) for name, column in tags.items()}
    for at in () if spec.flags.group else sorted(sheet.words.keys() - {label, *tags.values()}):
        stack.tags[sheet.names[at]] = np.array([sheet.text(row, at) for row in range(len(x))])
    stack.rate = sheet.rate
    return stack, None if label is None else sheet.names[label]


def read_stacks(stacks: list[Stack], spec: Spec) -> Corpus:
    layout = next((spec.flags.layout or _layout(stack, spec) for stack in stacks if not stack.layout), None)
    task = spec.task if spec.flags.task else stacks[0].task or spec.task
    answers = [stack.answers for stack in stacks if stack.answers is not None]
    if not task and answers and all(each.dtype.kind not in "US" for each in answers):
        task = "classification" if looks_like_classes(np.concatenate(answers)) else "regression"
    recordings: list[Recording] = []
    channels: list[str] = []
    for stack in stacks:
        series = [each.T if (stack.layout or layout) == "nct" else each for each in stack.series]
        names = spec.channel_names if stack.is_vectors else stack.names
        names = names if len(names) == series[0].shape[1] else unnamed_columns(series[0].shape[1])
        chosen = columns.requested_channels(stack.source, names, spec) or list(names)
        chosen = channels if set(channels) == set(chosen) else chosen
        columns.check_channel_count(stack.source, chosen, len(channels) or spec.channel_count)
        channels, order = channels or chosen, list(map(names.index, chosen))
        for index, (place, values) in enumerate(zip(stack.places, series, strict=True)):
            values = values if tuple(chosen) == names else values[:, order]
            if not np.isfinite(values).all():
                raise InputError(f"{place} has a missing or infinite value. Fill it in or delete the series.")
            recordings.append(each := Recording(stack.source, place, values, is_test=stack.is_test))
            each.rate = stack.rate
            each.tags = {name: class_name(cells[index]) for name, cells in stack.tags.items()}
            if stack.answers is not None:
                answer = stack.answers[index]
                is_index = stack.is_vectors and np.ndim(answer) == 0 and answer in range(len(spec.classes))
                set_answer(each, spec.classes[int(answer)] if is_index else answer, task)
    if layout:
        spec.note("Layout", f"(windows, {'time, channels' if layout == 'ntc' else 'channels, time'})")
    reading = Reading(channels=tuple(channels), rows="series", layout=layout)
    return Corpus(recordings, reading, "series", tuple(map(class_name, stacks[0].class_order)))


def set_answer(recording: Recording, answer: np.ndarray | str, task: str | None) -> None:
    if task != "regression" and np.ndim(answer) == 0:
        recording.label, recording.targets = class_name(answer), None
        return
    if task != "regression":
        raise InputError(f"{recording.place} has {len(answer)} labels. A classifier takes one.")
    targets = np.array([as_number(class_name(each)) for each in np.atleast_1d(answer)], np.float32)
    if not np.isfinite(targets).all():
        raise InputError(f"{recording.place}: the label {answer!s} is not a number, as regression needs.")
    recording.label, recording.targets = None, targets


def _layout(stack: Stack, spec: Spec) -> str:
    shape, count = stack.series[0].shape, len(stack.names) or (not spec.flags.channels and spec.channel_count)
    readings = {"ntc": shape, "nct": shape[::-1]}
    fitting = [layout for layout, (_, channels) in readings.items() if not count or count == channels]
    if not fitting:
        raise InputError(
            f"{stack.source.name} holds windows of shape {shape}, which have {count} channels in neither "
            "order. Check that the data and the model belong together."
        )
    fitting = [layout for layout in fitting if readings[layout][0] == spec.model.length] or fitting
    # Without a model, an order is ruled out only where no 1-D CNN could use it.
    usable = [key for key, (t, c) in readings.items() if c <= 256 and (t >= SHORTEST_WINDOW or c < 3 * t)]
    for layouts in fitting, [layout for layout in fitting if layout == spec.before.layout], usable:
        if len(layouts) == 1 or shape == (1, 1):
            return layouts[0]
    meanings = {
        layout: f"{length} samples of {width} channels" for layout, (length, width) in readings.items()
    }
    raise InputError(in_doubt(f"Either last axis of {stack.source.name} could be time", "--layout", meanings))
