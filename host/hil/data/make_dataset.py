"""Splits labelled recordings, cuts them into windows, and says what was done."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from hil.data.clips import cutting_of, with_clips
from hil.data.dataset import Dataset, Windows
from hil.data.healthy import train_on_healthy
from hil.data.landmarks import sound_fingerprints, sound_overlaps
from hil.data.overlap import find_overlaps
from hil.data.recording import Corpus
from hil.data.seen import fingerprints
from hil.data.sound import as_heard
from hil.data.spec import Spec
from hil.data.split import make_split
from hil.data.window import capped, choose_hop, cut, target_cap, usable, whole_window
from hil.data.wording import counted, listed


def make_dataset(read: Corpus, labels: tuple[str, ...], tested: str, given: Spec) -> Dataset:
    """`tested` names the data's own test set, if it has one."""
    spec, rate = replace(given, notes=list(given.notes)), read.reading.rate
    corpus = with_clips(read, spec)
    recordings, sliding = usable(corpus, spec)
    # Samples are compared as the files have them, before a filter makes copies differ.
    find, remember = (
        (sound_overlaps, sound_fingerprints) if corpus.reading.sound else (find_overlaps, fingerprints)
    )
    overlaps = find([each.values for each in recordings])
    for each, origin in zip(recordings, overlaps.origins.tolist(), strict=False):
        each.origin = origin
    split = make_split(replace(corpus, recordings=recordings), overlaps, sliding, spec)
    if spec.finds_anomalies:
        train_on_healthy(split, corpus.reading.normal, any(each.is_test for each in recordings), spec)

    sides = [as_heard(side, corpus.reading) for side in (split.train, split.test)]
    window = sliding or spec.window or whole_window(sides[0])
    hop = spec.flags.hop or (window == spec.before.window and spec.before.hop)
    hop = (hop or choose_hop(corpus, sides[0], window)) if sliding else None
    train, test = (cut(side, window, hop, labels) for side in sides)
    lengths = {len(each) for side in sides for each in side}
    resampled = not sliding and lengths != {window}
    # A vectors file has windows as the model takes them, so resampled ones must be recognised too.
    trained = [each.values for each in dict.fromkeys(split.train + sides[0])]
    held = [each.values for each in dict.fromkeys(split.test + sides[1])]
    seen = remember(trained + (list(train.x) if resampled else []), held, window, overlaps.match)

    cap, pinned = 0 if labels else target_cap(corpus, spec), tuple(sorted(split.pinned.items()))
    reading = structs.replace(corpus.reading, window=window, hop=hop, resampled=resampled)
    reading = structs.replace(reading, target_cap=cap, pinned=pinned)
    cutting = cutting_of(sides[0] + sides[1], window, hop) if hop else "each a whole series"
    if resampled:
        cutting = (
            f"resampled linearly from series of {min(lengths)} to {max(lengths)}; the model does the same"
        )
    how = "; ".join(split.how) or f"tested on {tested}"
    understood = (
        ("Data", f"{corpus.files}: {counted(len(recordings), 'recording')}"),
        *_answers(train, test, labels, cap),
        ("Channels", f"{len(reading.channels)}: {listed(reading.channels, 24)}"),
        *spec.notes,
        ("Rate", f"{rate:g} Hz" if rate else "not stated, so taken to be the same in all files; see --rate"),
        ("Window", f"{window} samples, {cutting}"),
        ("Split", f"{len(train):,} training and {len(test):,} test windows; {how}"),
    )

    def recut(length: int) -> Dataset:
        return make_dataset(read, labels, tested, replace(given, model=replace(given.model, length=length)))

    uncapped, train, test = test.y if cap else None, capped(train, cap), capped(test, cap)
    return Dataset(
        train, test, labels, reading.channels, understood, uncapped, resampled, reading, seen, recut
    )


def _answers(train: Windows, test: Windows, labels: tuple[str, ...], cap: float) -> list[tuple[str, str]]:
    assert train.y is not None and test.y is not None
    if not labels:
        text = f"{counted(train.y.shape[1], 'output')}, from {train.y.min():g} to {train.y.max():g}"
        return [("Regression", text + (f", capped at {cap:g}" if cap else ""))]
    trained, tested = (np.bincount(y, minlength=len(labels)).tolist() for y in (train.y, test.y))
    counts = [f"{label} ({a:,} + {b:,})" for label, a, b in zip(labels, trained, tested, strict=True)]
    rows = [("Classes", f"{len(labels)}, with training + test windows: {listed(counts, 40)}")]
    if untested := [label for label, count in zip(labels, tested, strict=True) if not count]:
        rows.append(("Not tested", f"the test data has no window of {listed(untested)}"))
    return rows
