"""Splits labelled recordings, cuts them into windows, and says what was done."""

import math
from dataclasses import replace

import numpy as np
from msgspec import structs

from hil.data.dataset import Dataset, Windows
from hil.data.options import DataOptions, Expect
from hil.data.overlap import find_overlaps
from hil.data.rate import at_rate, length_at
from hil.data.reading import Reading
from hil.data.recording import Corpus, Recording, stored
from hil.data.seen import fingerprints
from hil.data.split import Split, check_own_split, hold_out, remove_shared
from hil.data.window import (
    are_whole,
    choose_hop,
    complete_takes,
    cut,
    long_enough,
    sliding_window,
    whole_window,
)
from hil.data.wording import Notes, counted, listed
from hil.errors import InputError

LIFE_CAP = 125.0


def assemble(
    corpus: Corpus, labels: tuple[str, ...], tested: str, options: DataOptions, expect: Expect
) -> Dataset:
    """`tested` names the data's own test set, if it has one."""
    before, rate, notes = stored(expect), corpus.reading.rate, list(corpus.notes)
    whole = are_whole(corpus, rate, options, expect) and not before.hop
    window = options.window or expect.length or (0 if whole else before.hop and before.window) or 0
    window = window or (0 if whole else sliding_window(corpus, rate))
    recordings = (
        complete_takes(corpus, notes) if whole else long_enough(corpus.recordings, window, rate, notes)
    )

    # Samples are compared as the files have them, before a filter makes copies differ.
    overlaps = find_overlaps([each.values for each in recordings])
    recordings = [
        replace(each, origin=at) for each, at in zip(recordings, overlaps.origins.tolist(), strict=False)
    ]
    split = Split(*([each for each in recordings if each.is_test == side] for side in (False, True)))
    if split.train and split.test:
        check_own_split(split, overlaps, corpus.is_ready_cut)
        _check_sides(corpus, split, whole, bool(options.group))
        split.how = [f"tested on {tested}"]
    else:

        def own_window(each: Recording) -> int:
            return math.ceil(window * len(each) / length_at(each, rate))

        strict = options.group not in (None, "none")
        split = hold_out(
            recordings,
            overlaps,
            None if whole else own_window,
            dict(before.pinned),
            corpus.is_ready_cut,
            strict,
        )
    notes += remove_shared(split, overlaps, whole)
    _check_trained(split, recordings, 0 if whole else window, rate)

    sides = [[at_rate(each, rate) for each in side] for side in (split.train, split.test)]
    window = window or whole_window(sides[0])
    same_hop = before.hop if window == before.window else None
    hop = None if whole else options.hop or same_hop or choose_hop(corpus, sides[0], window)
    train, test = (cut(side, window, hop, labels) for side in sides)
    lengths = [len(each) for side in sides for each in side]
    resampled = whole and set(lengths) != {window}
    # A vectors file holds windows as the model takes them, so those must be recognised too.
    changed = (
        list(train.x)
        if resampled
        else [new.values for new, old in zip(sides[0], split.train, strict=True) if new is not old]
    )
    seen = fingerprints(
        [each.values for each in split.train] + changed,
        [each.values for each in split.test],
        window,
        overlaps.match,
    )

    cap = target_cap(corpus, options, before) if not labels else 0
    pinned = tuple(sorted(split.pinned.items()))
    reading = structs.replace(
        corpus.reading, window=window, hop=hop, resampled=resampled, target_cap=cap, pinned=pinned
    )
    understood = (
        (
            "Data",
            f"{corpus.files}: {counted(len(recordings), 'series' if corpus.is_ready_cut else 'recording')}",
        ),
        *_describe_answers(train, test, labels, cap),
        ("Channels", f"{len(reading.channels)}: {listed(reading.channels, 24)}"),
        *notes,
        ("Window", _describe_window(reading, lengths)),
        ("Split", f"{len(train):,} training and {len(test):,} test windows; {'; '.join(split.how)}"),
    )
    return Dataset(
        capped(train, cap),
        capped(test, cap),
        labels,
        reading.channels,
        understood,
        test.y if cap else None,
        resampled,
        reading,
        seen,
        lambda length: assemble(corpus, labels, tested, options, replace(expect, length=length)),
    )


def target_cap(corpus: Corpus, options: DataOptions, before: Reading) -> float:
    caps = (options.target_cap, before.target_cap, LIFE_CAP if corpus.runs_to_failure else 0)
    return next(cap for cap in caps if cap is not None)


def capped(windows: Windows, cap: float) -> Windows:
    if not cap or windows.y is None or windows.y.ndim == 1:
        return windows
    return replace(windows, y=np.minimum(windows.y, np.float32(cap)))


def _check_sides(corpus: Corpus, split: Split, whole: bool, grouped: bool) -> None:
    """That the data's own test set is of a kind with the training data, and of other groups."""
    trained, tested = (sorted(set(map(len, side))) for side in (split.train, split.test))
    if (
        whole
        and corpus.is_ready_cut
        and (
            tested[0] > 3 * trained[-1]
            or len(trained) == len(tested) == 1 != len({*trained, *tested})
            and len(split.test) > 1
        )
    ):
        raise InputError(
            f"{split.test[0].place} has {tested[0]} samples where the training series have {trained[-1]}. "
            "Check that the files belong together, or cut all of them with --window."
        )
    both = ({each.group for each in split.train} & {each.group for each in split.test}) - {None}
    if grouped and both and not corpus.runs_to_failure:
        raise InputError(
            f"--group keeps each group on one side, and the test data shares {listed(sorted(map(str, both)))} "
            "with the training data. Move those files, or give all the data as one set, for hil to split."
        )


def _check_trained(split: Split, recordings: list[Recording], window: int, rate: float | None) -> None:
    trained = {each.label for each in split.train if length_at(each, rate) >= window}
    for each in (each for each in recordings if each.label not in trained and not each.is_test):
        raise InputError(
            f"{each.place} and the rest of its class repeat samples of the test data, which leaves nothing to "
            "train on. Check that no recording was saved under two classes, or record more."
        )


def _describe_answers(train: Windows, test: Windows, labels: tuple[str, ...], cap: float) -> Notes:
    assert train.y is not None and test.y is not None
    if not labels:
        text = (
            f"regression, {counted(train.y.shape[1], 'output')}, from {train.y.min():g} to {train.y.max():g}"
        )
        return [("Targets", text + (f", capped at {cap:g}" if cap else ""))]
    trained, tested = (np.bincount(y, minlength=len(labels)).tolist() for y in (train.y, test.y))
    counts = [f"{label} ({a:,} + {b:,})" for label, a, b in zip(labels, trained, tested, strict=True)]
    rows = [("Classes", f"{len(labels)}, with training + test windows: {listed(counts, 40)}")]
    if untested := [label for label, count in zip(labels, tested, strict=True) if not count]:
        rows.append(("Not tested", f"the test data has no window of {listed(untested)}"))
    return rows


def _describe_window(reading: Reading, lengths: list[int]) -> str:
    if reading.hop or not reading.resampled:
        return f"{reading.window} samples, " + (
            f"one every {reading.hop}" if reading.hop else "each a whole series"
        )
    return (
        f"{reading.window} samples; series of {min(lengths)} to {max(lengths)} are resampled to it by linear "
        "interpolation, so do the same on the device"
    )
