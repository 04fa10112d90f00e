"""From a path to windows: the two calls that the rest of `hil` uses."""

import logging
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from hil.data.assemble import assemble, capped, target_cap
from hil.data.corpus import group_by_name, read_corpus, unify_spelling
from hil.data.dataset import Dataset, Windows
from hil.data.formats.contents import is_unnamed
from hil.data.formats.edge_impulse import LABEL_INDEX
from hil.data.label import classes
from hil.data.naming import word_readings
from hil.data.options import DEFAULT_OPTIONS, NO_MODEL, DataOptions, Expect
from hil.data.rate import at_rate, length_at, settle_rate
from hil.data.recording import Corpus, Recording, stored
from hil.data.seen import trained_on
from hil.data.sides import split_sides, without_files
from hil.data.sources import list_files
from hil.data.split import clear_parts
from hil.data.window import (
    are_whole,
    choose_hop,
    complete_takes,
    cut,
    long_enough,
    sliding_window,
    whole_window,
)
from hil.data.wording import Notes, as_number, choices, counted, listed, natural_order
from hil.errors import InputError
from hil.files import PathLike
from hil.progress import Progress, silent

log = logging.getLogger("hil")


class UnlabelledError(InputError):
    """The data has neither classes nor targets."""


def load_dataset(
    path: PathLike,
    *,
    test: PathLike | None = None,
    options: DataOptions = DEFAULT_OPTIONS,
    expect: Expect = NO_MODEL,
    earlier: Expect | None = None,
    progress: Progress = silent,
) -> Dataset:
    """Labelled training and test windows. The same files always give the same split.

    `earlier` is a model that is being trained again. If this is its data, it is read and split as before,
    except where `options` or `expect` say otherwise.
    """
    if earlier and (again := _as_before(earlier, options, expect)):
        with suppress(InputError):
            data, recordings = _load(path, test, *again, progress)
            alike = (data.labels, data.channel_names) == (earlier.labels or (), earlier.channel_names)
            if (alike and not is_unnamed(*data.channel_names)) or _recognises(earlier, recordings):
                note = (
                    "As before",
                    "read and split as for the model that this replaces; flags override that",
                )
                return _with_note(data, note)
    return _load(path, test, options, expect, progress)[0]


def _with_note(data: Dataset, note: tuple[str, str]) -> Dataset:
    return replace(
        data, understood=(note, *data.understood), recut=lambda n: _with_note(data.cut_to(n), note)
    )


def _as_before(earlier: Expect, options: DataOptions, expect: Expect) -> tuple[DataOptions, Expect] | None:
    before = earlier.reading
    if before is None or options.task not in (None, before.task) or options.rows not in (None, before.rows):
        return None
    if before.resampled and not (options.window or options.hop):
        expect = replace(expect, length=expect.length or before.window, resampled=True)
    options = replace(options, group=options.group or before.group, rate=options.rate or before.rate)
    return options, replace(
        expect, reading=before, channel_names=None if options.channels else before.channels
    )


def _recognises(model: Expect, recordings: list[Recording]) -> bool:
    return model.seen is not None and any(
        m.any() for m in trained_on([e.values for e in recordings], model.seen)
    )


def _load(
    path: PathLike, test: PathLike | None, options: DataOptions, expect: Expect, progress: Progress
) -> tuple[Dataset, list[Recording]]:
    expect = replace(expect, channels=expect.channels or len(expect.channel_names or ()) or None)
    with ExitStack() as open_zips:
        files, beside = list_files(Path(path), open_zips)
        files, test_files = split_sides(files, beside)
        beside_test = beside
        if test is not None:
            given, beside_test = list_files(Path(test), open_zips)
            test_files = split_sides(given, given)[1] or given
            files = without_files(files, test_files)
        corpus = read_corpus(files, beside, options, expect, progress)
        unify_spelling(corpus.recordings, expect.labels or corpus.class_order)
        labels = _labels(corpus, expect)
        tested = "the file's own test set"
        if test_files:
            like = _like(corpus, labels, expect)
            # A folder's level counts from the path that was given, and the stored place from the file.
            flags = replace(options, label=None) if (options.label or "").startswith("folder:") else options
            other = read_corpus(test_files, beside_test, flags, like, progress)
            tested = other.files + ("" if test else ", found with the training data")
            _add_test(corpus, other, labels, like)
    corpus.recordings = _of_known_classes(corpus, labels)
    group_by_name(corpus.recordings, options.group)
    rate = settle_rate(corpus.recordings, options, stored(expect), options.rate, corpus.notes)
    file_rates = tuple((dict(stored(expect).file_rates) | dict(options.file_rates)).items())
    task = "classification" if labels else "regression"
    corpus.reading = structs.replace(
        corpus.reading, task=task, rate=rate, file_rates=file_rates, group=options.group
    )
    return assemble(corpus, labels, tested, options, expect), corpus.recordings


def _like(corpus: Corpus, labels: tuple[str, ...], expect: Expect) -> Expect:
    """What test data must match."""
    first, names = corpus.recordings[0], corpus.reading.channels
    equal = corpus.is_ready_cut and len(set(map(len, corpus.recordings))) == 1
    outputs = None if first.targets is None else first.targets.shape[-1]
    return Expect(len(first) if equal else None, len(names), names, labels, outputs, reading=corpus.reading)


def _add_test(corpus: Corpus, other: Corpus, labels: tuple[str, ...], like: Expect) -> None:
    recordings = [each for each in other.recordings if each.is_test] or other.recordings
    for each in recordings:
        each.is_test = True
        if each.label is None and each.targets is None:
            remedy = (
                "Put its RUL file beside it" if other.runs_to_failure else "Label it as the training data is"
            )
            missing = f"none of the classes {listed(labels)}" if labels else "no targets"
            raise InputError(f"The test data at {each.place} has {missing}. {remedy}.")
    _check_task(other.files, recordings[0], like)
    unify_spelling(recordings, labels)
    corpus.recordings = [each for each in corpus.recordings if not each.is_test] + recordings
    corpus.is_continuous |= other.is_continuous
    corpus.notes += [note for note in other.notes if note[0] in ("Test targets", "Skipped", "Left out")]


def _labels(corpus: Corpus, expect: Expect) -> tuple[str, ...]:
    """The class names, or none for regression."""
    if any(each.label is None and each.targets is None for each in corpus.recordings):
        words = word_readings(list(dict.fromkeys(each.source for each in corpus.recordings)))
        offer = choices("--label", {where: classes(names) for where, names in words.items()})
        raise UnlabelledError(
            f"{corpus.files} has no labels, so it is one class only. Give a folder with a file or a folder for "
            "each class, name the labels' column with --label, or save them as y beside x."
            + (f" If the files' names have the classes, give:{offer}" if offer else "")
        )
    _check_task(corpus.files, corpus.recordings[0], expect)
    found = _classes([each for each in corpus.recordings if not each.is_test] or corpus.recordings, corpus)
    if len(found) == 1 and not expect.labels:
        raise InputError(
            f"{corpus.files} has one class only, {found[0]!r}. A classifier needs two or more: give a folder "
            "with every class, or say where the labels are, as with --label COLUMN or --label file."
        )
    return found and (expect.labels or found)


def _classes(recordings: list[Recording], corpus: Corpus) -> tuple[str, ...]:
    found = sorted({each.label for each in recordings if each.label is not None})
    found.sort(key=float if None not in map(as_number, found) else natural_order)  # type: ignore[arg-type]
    return tuple(dict.fromkeys([*(label for label in corpus.class_order if label in found), *found]))


def _of_known_classes(corpus: Corpus, labels: tuple[str, ...]) -> list[Recording]:
    """Edge Impulse calls a test sample `testing` until someone labels it. Elsewhere, that is a mistake."""
    known = {None, *labels}
    strays = [each for each in corpus.recordings if each.label not in known]
    tested = sum(each.is_test for each in corpus.recordings) or len(corpus.recordings)
    if strays and (corpus.reading.label != LABEL_INDEX or len(strays) >= tested):
        raise InputError(
            f"{strays[0].place}: the class {strays[0].label!r} is not one of the model's ({listed(labels)}). "
            "Rename it or remove it."
        )
    if strays:
        names = listed((f"{each.source.short_name} ({each.label})" for each in strays), 3)
        corpus.notes.append(
            ("Left out", f"{counted(len(strays), 'sample')} of no class that is trained: {names}")
        )
    return [each for each in corpus.recordings if each.label in known]


def _check_task(name: str, recording: Recording, expect: Expect) -> None:
    if recording.label is not None and expect.outputs and not expect.labels:
        raise InputError(f"{name} has classes, and the model predicts quantities. Give data with targets.")
    if recording.targets is not None:
        count = recording.targets.shape[-1]
        if expect.labels or expect.outputs not in (None, count):
            needed = "is a classifier" if expect.labels else f"has {counted(expect.outputs or 0, 'output')}"
            raise InputError(
                f"{name} has {counted(count, 'target')} a window, and the model {needed}. "
                "Check that the data and the model belong together."
            )


def load_windows(
    path: PathLike,
    expect: Expect = NO_MODEL,
    options: DataOptions = DEFAULT_OPTIONS,
    progress: Progress = silent,
) -> Windows:
    """The held-out windows of a file or folder, read as the model's data was.

    `y` is None where the data has no labels, or where the model was trained on all of it.
    """
    before = stored(expect)
    names = expect.channel_names or before.channels or None
    expect = replace(expect, channel_names=names, channels=expect.channels or len(names or ()) or None)
    if expect.reading:
        expect = replace(expect, length=expect.length or before.window, resampled=before.resampled)
    with ExitStack() as open_zips:
        files, beside = list_files(Path(path), open_zips)
        test_files = split_sides(files, files)[1]
        corpus = read_corpus(test_files or files, beside, options, expect, progress)
    notes: Notes = [note for note in corpus.notes if note[0] in ("Skipped", "Left out")]
    if (own_test := [each for each in corpus.recordings if each.is_test]) or test_files:
        notes.append(("Held out", f"only the test part of {path} is used"))
    corpus.recordings = [replace(each, is_test=False) for each in own_test or corpus.recordings]
    if any(each.label is None and each.targets is None for each in corpus.recordings):
        corpus.recordings = _unlabelled(corpus.recordings)
        if expect.labels or expect.outputs:
            place = f" with --label {before.label}, as in training" if before.label else ""
            notes.append(
                (
                    "No labels",
                    f"none of the model's were found in {path}{place}. If it has some, give --label",
                )
            )
    _check_task(corpus.files, corpus.recordings[0], expect)
    unify_spelling(corpus.recordings, expect.labels or corpus.class_order)
    labels = expect.labels or corpus.class_order or _classes(corpus.recordings, corpus)
    corpus.notes = notes
    corpus.recordings = _of_known_classes(corpus, labels)
    rate_notes: Notes = []
    rate = settle_rate(corpus.recordings, options, before, before.rate or options.rate, rate_notes)
    notes += rate_notes if any(length_at(each, rate) != len(each) for each in corpus.recordings) else []

    whole = are_whole(corpus, rate, options, expect)
    window = options.window or expect.length or (None if whole else sliding_window(corpus, rate))
    recordings = (
        complete_takes(corpus, notes) if whole else long_enough(corpus.recordings, window or 0, rate, notes)
    )
    if expect.seen is not None:
        recordings = _unseen(recordings, expect, None if whole else window, rate, notes)
    recordings = [at_rate(each, rate) for each in recordings]
    window, hop = window or whole_window(recordings), None
    if not whole:
        hop = (
            options.hop
            or before.hop
            or (choose_hop(corpus, recordings, window) if corpus.runs_to_failure else window)
        )
        notes.append(("Window", f"{window} samples, one every {hop}"))
    elif any(len(each) != window for each in recordings):
        notes.append(("Window", f"each series is resampled to {window} samples"))
    for topic, text in notes:
        log.info("%s: %s.", topic, text)
    return capped(cut(recordings, window, hop, labels), target_cap(corpus, options, before))


def _unlabelled(recordings: list[Recording]) -> list[Recording]:
    return [replace(each, label=None, targets=None) for each in recordings]


def _unseen(
    recordings: list[Recording], model: Expect, window: int | None, rate: float | None, notes: Notes
) -> list[Recording]:
    """What the model was not trained on. Failing that, everything, with no labels to be scored against."""
    assert model.seen is not None
    marks = trained_on([each.values for each in recordings], model.seen)
    known = [each for each, marked in zip(recordings, marks, strict=True) if marked.any()]
    parts = [
        part for pair in zip(recordings, marks, strict=True) for part in clear_parts(*pair, window is None)
    ]
    fresh = [each for each in parts if each.last_window_only or length_at(each, rate) >= (window or 0)]
    if not fresh:
        notes.append(("Not scored", "the model was trained on this data, so its labels would prove nothing"))
    elif known:
        what = f"what the model was trained on, in {len(known):,} of {counted(len(recordings), 'recording')}"
        notes.append(("Left out", f"{what}, such as {known[0].place}"))
    return fresh or _unlabelled(recordings)
