"""From a path to windows: the two calls that the rest of `hil` uses."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs

from hil.data.clips import cutting_of, with_clips
from hil.data.corpus import read_corpus
from hil.data.dataset import Dataset, Windows
from hil.data.formats.contents import is_unnamed
from hil.data.formats.edge_impulse import LABEL_INDEX
from hil.data.grouping import assign_groups
from hil.data.healthy import as_anomalies, with_healthy_classes
from hil.data.label import some
from hil.data.landmarks import sound_trained_on
from hil.data.make_dataset import make_dataset
from hil.data.naming import word_readings
from hil.data.options import DEFAULT_OPTIONS, NO_MODEL, DataOptions, Expect
from hil.data.rate import gives_a_window, length_at, rated_files, settle_rate
from hil.data.recording import Corpus, Recording
from hil.data.seen import trained_on
from hil.data.sides import split_sides, without_files
from hil.data.sound import as_heard, lowered_rate
from hil.data.sources import list_files
from hil.data.spec import ANOMALY_LABELS, NORMAL, Spec
from hil.data.split import clear_parts
from hil.data.window import capped, choose_hop, cut, target_cap, usable, whole_window
from hil.data.wording import as_number, counted, in_doubt, listed, natural_order
from hil.errors import InputError
from hil.files import PathLike
from hil.progress import Progress, silent


class UnlabelledError(InputError):
    """The data has neither classes nor targets."""


def load_dataset(
    path: PathLike,
    *,
    test: PathLike | None = None,
    options: DataOptions = DEFAULT_OPTIONS,
    expect: Expect = NO_MODEL,
    earlier: Expect = NO_MODEL,
    progress: Progress = silent,
) -> Dataset:
    """Labelled training and test windows. The same files always give the same split.

    `earlier` is a model that is being trained again. If this is its data, it is read and split as before,
    except where `options` or `expect` say otherwise.
    """
    failure = None
    before = earlier.reading
    if before and options.task in (None, before.task):
        flags = replace(options, group=options.group or before.group, rate=options.rate or before.rate)
        again = replace(expect, reading=before)
        if before.resampled and not (options.window or options.hop):
            again = replace(again, length=expect.length or before.window, resampled=True)
        spec = Spec(flags, again, [("As before", "read and split as for the model that this one replaces")])
        try:
            corpus, labels, tested = _read(path, test, spec, progress)
            named_alike = labels == (earlier.labels or ()) and not is_unnamed(*corpus.reading.channels)
            # Any data has an anomaly model's labels.
            named_alike &= options.task == "anomaly" or not spec.finds_anomalies
            if named_alike or _has_samples_of(earlier, corpus):
                return make_dataset(corpus, labels, tested, spec)
        except InputError as error:
            failure = error
    spec = Spec(options, expect)
    corpus, labels, tested = _read(path, test, spec, progress)
    # To start afresh on the model's own data would forget its rates, and move its split.
    if failure and _has_samples_of(earlier, corpus):
        raise InputError(f"{failure}\nOr train to a new name with -o, to owe nothing to the earlier model.")
    return make_dataset(corpus, labels, tested, spec)


def _has_samples_of(model: Expect, corpus: Corpus) -> bool:
    return model.seen is not None and any(marked.any() for marked in trained_marks(model, corpus.recordings))


def trained_marks(model: Expect, recordings: list[Recording]) -> list[np.ndarray]:
    assert model.seen is not None
    find = sound_trained_on if model.reading and model.reading.sound else trained_on
    return find([each.values for each in recordings], model.seen)


def _read(
    path: PathLike, test: PathLike | None, spec: Spec, progress: Progress
) -> tuple[Corpus, tuple[str, ...], str]:
    """The recordings of both sides, the classes, and the name of any test data."""
    with ExitStack() as open_zips:
        files, beside = list_files(Path(path), open_zips)
        (files, test_files), beside_test = split_sides(files, beside), beside
        if test is not None:
            given, beside_test = list_files(Path(test), open_zips)
            test_files = split_sides(given, given)[1] or given
            files = without_files(files, test_files)
        corpus = read_corpus(files, beside, spec, progress)
        labels, tested = (
            ANOMALY_LABELS if spec.finds_anomalies else _labels(corpus, spec),
            "the file's own test set",
        )
        if test_files:
            like = _like(corpus, labels, spec)
            other = read_corpus(test_files, beside_test, like, progress)
            corpus.recordings = [each for each in corpus.recordings if not each.is_test] + _tests(other, like)
            corpus.kind = "stretches" if other.kind == "stretches" and corpus.kind == "takes" else corpus.kind
            spec.notes.extend(note for note in like.notes if note[0] in ("Skipped", "Left out"))
            tested = other.files + ("" if test else ", found with the training data")
    healthy: tuple[str, ...] = ()
    if spec.finds_anomalies:
        corpus.recordings, healthy = with_healthy_classes(corpus, spec, training=True)
        for each in filter(_is_unlabelled, corpus.recordings):
            each.label = NORMAL
    else:
        _keep_known_classes(corpus, labels, spec)
    assign_groups(corpus.recordings, spec.flags.group, any(each.is_test for each in corpus.recordings))
    file_rates = tuple(dict(spec.before.file_rates + spec.flags.file_rates).items())
    corpus.reading = structs.replace(
        corpus.reading,
        task="anomaly" if spec.finds_anomalies else "classification" if labels else "regression",
        normal=healthy,
        rate=settle_rate(corpus.recordings, spec, spec.flags.rate or lowered_rate(corpus, spec)),
        file_rates=file_rates,
        rated_files=rated_files(corpus.recordings, file_rates),
        group=spec.flags.group,
    )
    return corpus, labels, tested


def _like(corpus: Corpus, labels: tuple[str, ...], spec: Spec) -> Spec:
    """What test data must match."""
    first, names = corpus.recordings[0], corpus.reading.channels
    length = len(first) if corpus.kind == "series" and len(set(map(len, corpus.recordings))) == 1 else None
    outputs = None if first.targets is None else first.targets.shape[-1]
    # A folder's level counts from the path that was given, and the stored place from the file.
    label = None if (spec.flags.label or "").startswith("folder:") else spec.flags.label
    flags = replace(spec.flags, label=label, window=None)
    labels = () if spec.finds_anomalies else labels
    return Spec(flags, Expect(length, len(names), names, labels, outputs, reading=corpus.reading))


def _tests(corpus: Corpus, like: Spec) -> list[Recording]:
    recordings = [each for each in corpus.recordings if each.is_test] or corpus.recordings
    for each in filter(_is_unlabelled, recordings):
        remedy = (
            "Put its RUL file beside it" if corpus.kind == "lives" else "Label it as the training data is"
        )
        remedy = "Give a folder or a file for each class" if like.finds_anomalies else remedy
        missing = (
            f"none of the classes {listed(like.classes)}"
            if like.classes
            else "no labels"
            if like.finds_anomalies
            else "no targets"
        )
        raise InputError(f"The test data at {each.place} has {missing}. {remedy}.")
    check_task(corpus, like)
    return [replace(each, is_test=True) for each in recordings]


def _is_unlabelled(recording: Recording) -> bool:
    return recording.label is None and recording.targets is None


def _labels(corpus: Corpus, spec: Spec) -> tuple[str, ...]:
    """The class names, or none for regression."""
    problem = f"{corpus.files} has one class only"
    remedy = "Give a file or a folder for each class, name the labels' column with --label, or save them as y"
    remedy += ". For healthy data alone, give --task anomaly"
    if any(map(_is_unlabelled, corpus.recordings)):
        words = word_readings(list(dict.fromkeys(each.source for each in corpus.recordings)))
        offer = in_doubt(" Its names may have the classes", "--label", {k: some(v) for k, v in words.items()})
        raise UnlabelledError(f"{problem}, as it has no labels. {remedy}.{offer if words else ''}")
    check_task(corpus, spec)
    found = _classes(corpus)
    if len(found) == 1 and not spec.classes:
        raise InputError(f"{problem}, {found[0]!r}. {remedy}.")
    return found and (spec.classes or found)


def _classes(corpus: Corpus) -> tuple[str, ...]:
    trained = [each for each in corpus.recordings if not each.is_test] or corpus.recordings
    found = sorted({each.label for each in trained if each.label is not None})
    found = sorted(found, key=natural_order) if None in map(as_number, found) else sorted(found, key=float)
    return tuple(dict.fromkeys([*(label for label in corpus.class_order if label in found), *found]))


def _keep_known_classes(corpus: Corpus, labels: tuple[str, ...], spec: Spec) -> None:
    """Edge Impulse calls a test sample `testing` until someone labels it. Elsewhere, a stray is a mistake."""
    known, tested = {None, *labels}, sum(each.is_test for each in corpus.recordings)
    if strays := [each for each in corpus.recordings if each.label not in known]:
        if corpus.reading.label != LABEL_INDEX or len(strays) >= (tested or len(corpus.recordings)):
            raise InputError(
                f"{strays[0].place}: the class {strays[0].label!r} is not one of the model's "
                f"({listed(labels)}). Rename it or remove it."
            )
        names = listed((f"{each.source.short_name} ({each.label})" for each in strays), 3)
        spec.note("Left out", f"{counted(len(strays), 'sample')} of no class that is trained: {names}")
        corpus.recordings = [each for each in corpus.recordings if each.label in known]


def check_task(corpus: Corpus, spec: Spec) -> None:
    first, outputs = corpus.recordings[0], spec.model.outputs
    count = None if first.targets is None else first.targets.shape[-1]
    if (
        not _is_unlabelled(first)
        and (spec.classes or outputs)
        and count != (None if spec.classes else outputs)
    ):
        found = f"{counted(count, 'target')} a window" if count else "classes"
        needed = "is a classifier" if spec.classes else f"predicts {counted(outputs or 0, 'value')}"
        raise InputError(f"{corpus.files} has {found}, and the model {needed}. Do they belong together?")


def load_windows(
    path: PathLike,
    expect: Expect = NO_MODEL,
    options: DataOptions = DEFAULT_OPTIONS,
    progress: Progress = silent,
) -> Windows:
    """The held-out windows of a file or folder, read as the model's data was.

    `y` is None where the data has no labels, or where the model was trained on all of it.
    """
    if before := expect.reading:
        expect = replace(expect, length=expect.length or before.window, resampled=before.resampled)
    spec = Spec(options, expect)
    with ExitStack() as open_zips:
        files, beside = list_files(Path(path), open_zips)
        test_files = split_sides(files, files)[1]
        corpus = read_corpus(test_files or files, beside, spec, progress)
    if (own_test := [each for each in corpus.recordings if each.is_test]) or test_files:
        spec.note("Held out", f"only the test part of {path} is used")
    corpus.recordings = [replace(each, is_test=False) for each in own_test or corpus.recordings]
    if spec.finds_anomalies:
        corpus.recordings = as_anomalies(*with_healthy_classes(corpus, spec, training=False))
    assign_groups(corpus.recordings, None, is_split=True)
    if any(map(_is_unlabelled, corpus.recordings)):
        corpus.recordings = _unlabelled(corpus.recordings)
        if spec.task:
            place = f" with --label {spec.before.label}, as in training" if spec.before.label else ""
            spec.note("No labels", f"{path} has none of the model's{place}. If it has some, give --label")
    rate = settle_rate(corpus.recordings, spec, spec.before.rate or options.rate)
    corpus.reading = structs.replace(corpus.reading, rate=rate)
    _check_length(corpus, spec)
    check_task(corpus, spec)
    _keep_known_classes(corpus, labels := spec.classes or corpus.class_order or _classes(corpus), spec)

    recordings, sliding = usable(corpus := with_clips(corpus, spec), spec)
    recordings = as_heard(_unseen(recordings, sliding, rate, spec), corpus.reading)
    window, hop = sliding or spec.window or whole_window(recordings), None
    if sliding:
        usual = choose_hop(corpus, recordings, window) if corpus.kind == "lives" else window
        hop = options.hop or spec.before.hop or usual
    if any(len(each) != window for each in recordings):
        cutting = cutting_of(recordings, window, hop) if hop else "each a series, resampled"
        spec.note("Window", f"{window} samples, {cutting}")
    spec.log_notes()
    return capped(cut(recordings, window, hop, labels), target_cap(corpus, spec))


def _check_length(corpus: Corpus, spec: Spec) -> None:
    """Ready-cut windows can't be too short, nor too long for a model that takes whole series."""
    lengths, length = {length_at(each, corpus.reading.rate) for each in corpus.recordings}, spec.model.length
    if corpus.kind != "series" or len(lengths) > 1 or not length or spec.model.resampled:
        return
    takes_whole = spec.model.reading and not (spec.before.hop or spec.flags.window)
    if min(lengths) < length or (takes_whole and min(lengths) > length):
        raise InputError(
            f"{corpus.files} holds windows of {lengths.pop()} samples, and the model takes {length}. "
            "Give data of that length, or cut longer windows with --window."
        )


def _unlabelled(recordings: list[Recording]) -> list[Recording]:
    return [replace(each, label=None, targets=None) for each in recordings]


def _unseen(
    recordings: list[Recording], window: int | None, rate: float | None, spec: Spec
) -> list[Recording]:
    """What the model was not trained on. Failing that, everything, with no labels to be scored against."""
    if spec.model.seen is None:
        return recordings
    marks = dict(zip(recordings, trained_marks(spec.model, recordings), strict=True))
    parts = (part for each, marked in marks.items() for part in clear_parts(each, marked, not window))
    fresh = [each for each in parts if gives_a_window(each, rate, window)]
    if not fresh:
        spec.note("Not scored", "the model was trained on this data, so its labels would prove nothing")
    elif known := [each for each, marked in marks.items() if marked.any()]:
        where = f"{len(known):,} of {counted(len(recordings), 'recording')}, such as {known[0].place}"
        spec.note("Left out", f"what the model was trained on, in {where}")
    return fresh or _unlabelled(recordings)
