"""From files to labelled recordings."""

import os
from collections import Counter, defaultdict

from msgspec.structs import replace

from hil.data.formats.contents import Sheet, Stack
from hil.data.formats.edge_impulse import LABEL_INDEX
from hil.data.inventory import check_no_class_is_lost, is_paperwork, read_files
from hil.data.label import choose_label, is_column, labels_at
from hil.data.logs import aligned, read_logs
from hil.data.naming import names_at, recurring_names
from hil.data.options import DataOptions, Expect
from hil.data.recording import Corpus, Recording, stated_task
from hil.data.run_to_failure import is_run_to_failure, read_run_to_failure
from hil.data.sensors import join_sensors
from hil.data.series import as_stack, as_targets, holds_series, read_stacks
from hil.data.sides import names_a_side, refuse_a_file_for_each_axis, remaining_life_files, without_side
from hil.data.sources import Source
from hil.data.wording import Notes, class_key, listed
from hil.errors import InputError
from hil.progress import Progress


def read_corpus(
    files: list[Source], beside: list[Source], options: DataOptions, expect: Expect, progress: Progress
) -> Corpus:
    if not (options.label or expect.labels):
        refuse_a_file_for_each_axis(files)
    parts, skipped = read_files(files, beside, progress)
    notes: Notes = []
    sheets = [part for part in parts if isinstance(part, Sheet)]
    if cut_off := [f"{sheet.source.short_name} row {sheet.cut_off}" for sheet in sheets if sheet.cut_off]:
        notes.append(("Left out", f"a last line that is cut off: {listed(cut_off, 3)}"))
    sheets, side_files = join_sensors(sheets, options.channels or expect.channel_names or (), notes)
    stacks = [part for part in parts if isinstance(part, Stack)]
    sources = list(dict.fromkeys(part.source for part in (*stacks, *sheets)))

    if (
        not stacks
        and (len(sources) == 1 or names_a_side(sources[0]))
        and is_run_to_failure(sheets[0], options, expect)
    ):
        _require_one_set(sources)
        answers = remaining_life_files(sources, beside).get(sources[0])
        corpus = read_run_to_failure(sheets[0], answers, options, expect)
    else:
        corpus, where = _logs_or_series(sheets, stacks, sources, options, expect)
        if where and (not is_column(where) and not (sheets and where in sheets[0].names)):
            labels, stored_place = labels_at(sources, where, expect)
            if not any(topic == "Joined" for topic, _ in notes):
                check_no_class_is_lost(skipped, labels, where)
            _label_by_name(corpus.recordings, labels, stated_task(options, expect) == "regression")
            notes.append(("Labels", f"from the names, as with --label {where}"))
            where = stored_place
        elif where:
            notes.append(("Labels", f"from {where if where == LABEL_INDEX else f'the column {where}'}"))
        corpus.reading = replace(corpus.reading, label=where)
    if unread := [
        file.short_name for file in (*skipped, *side_files) if not is_paperwork(file) or file.suffix == ".csv"
    ]:
        corpus.notes.append(("Skipped", f"{listed(unread, 5)}, with no signal that hil reads"))
    corpus.notes[:0] = notes
    common = os.path.commonpath([source.name for source in sources]) or "."
    corpus.files = common if len(sources) == 1 else f"{len(sources):,} files in {common}"
    return corpus


def _logs_or_series(
    sheets: list[Sheet], stacks: list[Stack], sources: list[Source], options: DataOptions, expect: Expect
) -> tuple[Corpus, str | None]:
    """The recordings, and where their labels are."""
    if not stacks and not holds_series(max(sheets, key=lambda sheet: len(sheet.values)), options, expect):
        sheets = aligned(sheets)
        where = choose_label(sources, sheets, options, expect)
        return read_logs(sheets, where if where in sheets[0].names else None, options, expect), where
    where = None
    for sheet in sheets:
        if (
            stacks
            and stacks[0].source.suffix != sheet.source.suffix
            and not holds_series(sheet, options, expect)
        ):
            raise InputError(
                f"{stacks[0].source.name} holds ready-cut windows, and {sheet.source.name} is a continuous "
                "recording. Keep one kind in the folder, or say what a row is with --rows."
            )
        stack, where = as_stack(sheet, options, expect)
        stacks.append(stack)
    if len(set(map(without_side, sources))) > 1 and all(
        names_a_side(s.source) and s.answers is not None for s in stacks
    ):
        _require_one_set(sources)
    if any(stack.answers is None for stack in stacks) or (options.label and not is_column(options.label)):
        where = choose_label(sources, [], options, expect)
    return read_stacks(stacks, options, expect), where


def _require_one_set(files: list[Source]) -> None:
    if len(files) > 1:
        raise InputError(
            f"The folder holds several data sets: {listed(file.path.name for file in files)}. "
            f"Give one of them, such as {files[0].name}."
        )


def _label_by_name(recordings: list[Recording], labels: dict[Source, str], regression: bool) -> None:
    for each in recordings:
        name = labels[each.source]
        each.label, each.targets = (None, as_targets(each.place, name)) if regression else (name, None)


def unify_spelling(recordings: list[Recording], known: tuple[str, ...]) -> None:
    """Gives every spelling of a class, such as `Walk` and `walk`, the model's or else the commonest."""
    samples: Counter[str] = Counter()
    for each in recordings:
        samples[each.label or ""] += len(each)
    spelling = {class_key(label): label for label, _ in reversed(samples.most_common())}
    spelling |= {class_key(label): label for label in known}
    renamed = {label: label if label in known else spelling[class_key(label)] for label in samples}
    for each in recordings:
        each.label = each.label and renamed[each.label]


def group_by_name(recordings: list[Recording], where: str | None) -> None:
    """Names each recording's group after its path, unless a column has done so."""
    if where == "none" or is_column(where) or (not where and len({each.group for each in recordings}) > 1):
        return
    classes = defaultdict(set)
    for each in recordings:
        # Without classes, a name counts if it recurs at all.
        classes[each.source].add(each.label or str(id(each.source)))
    files = list(classes)
    names = names_at(files, where) if where else recurring_names(files, list(classes.values()))
    groups = dict(zip(files, names or (), strict=False))
    for each in recordings:
        each.group = groups.get(each.source) or None
        if where and not each.group:
            raise InputError(
                f"The path of {each.source.name} has nothing at --group {where}. Rename or move it."
            )
