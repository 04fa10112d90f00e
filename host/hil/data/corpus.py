"""From files to labelled recordings."""

import os

from msgspec.structs import replace

from hil.data import inventory, series, sides
from hil.data.formats.contents import Sheet, Stack
from hil.data.formats.edge_impulse import LABEL_INDEX
from hil.data.label import choose_label, labels_at, unify_spelling
from hil.data.logs import aligned, read_logs
from hil.data.naming import PLACE
from hil.data.recording import Corpus
from hil.data.run_to_failure import is_run_to_failure, read_run_to_failure
from hil.data.sensors import join_sensors
from hil.data.sound import in_mono, is_sound, wants_mono
from hil.data.sources import Source
from hil.data.spec import Spec
from hil.data.wording import counted, listed
from hil.errors import InputError
from hil.progress import Progress


def read_corpus(files: list[Source], beside: list[Source], spec: Spec, progress: Progress) -> Corpus:
    if not (spec.flags.label or spec.before.label or spec.classes):
        sides.refuse_a_file_for_each_axis(files)
    parts, skipped = inventory.read_files(files, beside, progress)
    if unread := [file.short_name for file in skipped if file.suffix not in ("", ".md")]:
        spec.note("Skipped", f"{listed(unread, 5)}, with no signal that hil reads")
    sheets, stacks = [p for p in parts if isinstance(p, Sheet)], [p for p in parts if isinstance(p, Stack)]
    if cut_off := [f"{sheet.source.short_name} row {sheet.cut_off}" for sheet in sheets if sheet.cut_off]:
        spec.note("Left out", f"a last line that is cut off: {listed(cut_off, 3)}")
    if short := [sheet.source.short_name for sheet in sheets if sheet.ends_early]:
        spec.note("Cut off", f"read as far as they go: {listed(short, 3)}")
    sound, mono = not stacks and is_sound(sheets, spec), not stacks and wants_mono(sheets, spec)
    sheets = in_mono(sheets, spec) if mono else sheets if sound else join_sensors(sheets, spec)
    files = list(dict.fromkeys([stack.source for stack in stacks] + [sheet.source for sheet in sheets]))

    where = None
    if (
        not stacks
        and (len(files) == 1 or sides.names_a_side(files[0]))
        and is_run_to_failure(sheets[0], spec)
    ):
        _require_one_set(files)
        corpus = read_run_to_failure(sheets[0], sides.remaining_life_files(files, beside).get(files[0]), spec)
    elif stacks or series.holds_series(max(sheets, key=lambda sheet: len(sheet.values)), spec):
        corpus, where = _ready_cut(sheets, stacks, files, spec)
    else:
        where = choose_label(files, sheets := aligned(sheets), spec)
        corpus = read_logs(sheets, where if where in sheets[0].names else None, spec)
    if where:
        spec.note("Labels", f"from {where}" if where == LABEL_INDEX else f"as with --label {where}")
    if where and PLACE.fullmatch(where) and not (sheets and where in sheets[0].names):
        labels, stored = labels_at(files, where, spec)
        inventory.check_no_class_is_lost(skipped, labels, where)
        for each in corpus.recordings:
            series.set_answer(each, labels[each.source], spec.task)
        where = stored
    unify_spelling(corpus.recordings, spec.classes or corpus.class_order)
    corpus.reading = replace(corpus.reading, label=where, sound=sound, mono=mono)
    common = os.path.commonpath([file.name for file in files]) or "."
    corpus.files = common if len(files) == 1 else f"{counted(len(files), 'file')} in {common}"
    return corpus


def _ready_cut(
    sheets: list[Sheet], stacks: list[Stack], files: list[Source], spec: Spec
) -> tuple[Corpus, str | None]:
    """The recordings, and where their labels are, unless the format has a place for them."""
    where = None
    for sheet in sheets:
        if stacks and stacks[0].source.suffix != sheet.source.suffix and not series.holds_series(sheet, spec):
            raise InputError(
                f"{stacks[0].source.name} holds ready-cut windows, and {sheet.source.name} is a continuous "
                "recording. Keep one kind in the folder, or say what a row is with --rows."
            )
        stack, where = series.as_stack(sheet, spec)
        stacks.append(stack)
    labelled = all(stack.answers is not None for stack in stacks)
    if labelled and all(map(sides.names_a_side, files)) and len(set(map(sides.without_side, files))) > 1:
        _require_one_set(files)
    if not labelled or PLACE.fullmatch(spec.flags.label or ""):
        where = choose_label(files, [], spec)
    return series.read_stacks(stacks, spec), where


def _require_one_set(files: list[Source]) -> None:
    if len(files) > 1:
        names = listed(file.path.name for file in files)
        raise InputError(f"The folder holds several data sets: {names}. Give one, such as {files[0].name}.")
