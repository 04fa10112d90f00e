"""Holds out test data so that no sample is on both sides, and new files move no old ones.

A side follows from a name alone, whatever else is in the data. Where that would leave a class untested or
untrained, the exception is pinned, as is each group and file of a small set, and retraining keeps the pins.
"""

import hashlib
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from hil.data.overlap import Overlaps
from hil.data.rate import gives_a_window, length_at
from hil.data.recording import Corpus, Recording
from hil.data.sample_hashes import stretches
from hil.data.spec import Spec
from hil.data.wording import counted, listed, natural_order
from hil.errors import InputError

TEST_SHARE, LEAST_TESTED, MOST_TESTED = 0.2, 0.15, 0.7
MOST_PINNED = 2000
MOST_REPEATED = 0.25
"""The share of a set's own test series that may be repeats, which are then not trained on."""
Places = dict[Recording, tuple[Recording, int]]


@dataclass
class Split:
    train: list[Recording]
    test: list[Recording]
    how: list[str] = field(default_factory=list)
    pinned: dict[str, str] = field(default_factory=dict)


class _Unit(NamedTuple):
    """What stays on one side. Its name decides which."""

    key: str
    name: str


def make_split(corpus: Corpus, overlaps: Overlaps, window: int | None, spec: Spec) -> Split:
    """`window` is None where each recording is one window, which can't be divided."""
    recordings, places = corpus.recordings, _places(corpus.recordings, overlaps)
    for each, (lead, _) in places.items():
        each.signal = lead.origin + 1
    split = Split([e for e in recordings if not e.is_test], [e for e in recordings if e.is_test])
    if split.train and split.test:
        _check_own_split(split, overlaps, corpus.kind == "series", spec)
    else:
        split = _hold_out(corpus, places, window, spec)
    # Whatever made the split, this takes every test sample out of the training data.
    tested = _shared_with(split.test, overlaps)
    if touched := [each for each in split.train if tested[each.span].any()]:
        what = f"{'parts of ' if window else ''}{counted(len(touched), 'training recording')}"
        spec.note("Left out", f"{what} that the test data repeats, such as {touched[0].place}")
    split.train = [part for each in split.train for part in clear_parts(each, tested[each.span], not window)]
    trained = {each.label for each in split.train if gives_a_window(each, corpus.reading.rate, window)}
    for each in (each for each in touched if each.label not in trained):
        raise InputError(
            f"{each.place} and the rest of its class repeat samples of the test data, which leaves nothing "
            "to train on. Check that no recording was saved under two classes, or record more."
        )
    return split


def clear_parts(recording: Recording, marked: np.ndarray, whole: bool) -> list[Recording]:
    """The parts of a recording that have no marked sample. A `whole` one can't be divided."""
    if not marked.any():
        return [recording]
    return [] if whole or recording.is_one_window else [recording.part(*at) for at in stretches(~marked)]


def _shared_with(recordings: list[Recording], overlaps: Overlaps) -> np.ndarray:
    marked = np.zeros(overlaps.origins[-1], bool)
    for each in recordings:
        marked[each.span] = True
    return overlaps.spread(marked)


def _check_own_split(split: Split, overlaps: Overlaps, ready_cut: bool, spec: Spec) -> None:
    remedy = "Test on other recordings, or give all the data as one set, for hil to split."
    trained = _shared_with(split.train, overlaps)
    leaky = [each for each in split.test if trained[each.span].any()]
    repeats = ready_cut and all(trained[each.span].all() for each in leaky)
    if leaky and not (repeats and len(leaky) <= MOST_REPEATED * len(split.test)):
        shared = _shared_with(leaky[:1], overlaps)
        original = next(each for each in split.train if shared[each.span].any())
        raise InputError(
            f"{len(leaky):,} of {counted(len(split.test), 'test recording')} share samples with the training "
            f"data, as {leaky[0].place} does with {original.place}. {remedy}"
        )
    both = {each.group for each in split.train} & {each.group for each in split.test if each.group}
    if both and spec.flags.group not in (None, "none"):
        raise InputError(f"The test data has groups of the training data: {listed(map(str, both))}. {remedy}")


def _hold_out(corpus: Corpus, places: Places, window: int | None, spec: Spec) -> Split:
    """Each class by the largest units that it has several of: groups, files, recordings, or else in time."""
    split, rest = Split([], [], pinned=dict(spec.before.pinned)), corpus.recordings
    if spec.flags.group != spec.before.group:
        split.pinned.clear()
    files = {each: _file(places[each][0]) for each in rest}
    if spec.flags.group != "none" and any(each.group for each in rest):
        # A copy goes with its original, unless the user has said where it belongs.
        groups = {each: (each if spec.flags.group else places[each][0]).group for each in rest}
        rest = _settle_groups(split, groups, files)
        if rest and spec.flags.group:
            raise InputError(
                f"With each group on one side, {_class_of(rest[0])} can't be both trained on and tested. "
                f"Record it in another group than {rest[0].group}, or change --group."
            )
    rest = _settle(split, "file", {each: files[each] for each in rest})
    counters: dict[str, Iterator[int]] = defaultdict(lambda: count(1))
    units = {}
    for each in dict.fromkeys(places[each][0] for each in rest):
        # Saved windows come in any order, so only their samples can name them.
        key = _digest(each.values.tobytes()) if corpus.kind == "series" else f"{_file(each).key}/{each.label}"
        number = next(counters[key])
        units[each] = _Unit(f"{key}/{number}", f"{key}{number}x" if corpus.kind == "series" else str(number))
    rest = _settle(split, "recording", {each: units[places[each][0]] for each in rest})
    signals = defaultdict[Recording, dict[Recording, int]](dict)
    for each in rest:
        signals[places[each][0]][each] = places[each][1]
    for lead, starts in signals.items():
        _divide(split, starts, window and -(-window * len(lead) // length_at(lead, corpus.reading.rate)))
    if rest:
        which = listed(dict.fromkeys(each.label or "the data" for each in rest))
        split.how.append(
            f"held out the last fifth of the only recording of {which}; a second would be fairer"
        )
    return split


def _settle_groups(
    split: Split, groups: dict[Recording, str | None], files: dict[Recording, _Unit]
) -> list[Recording]:
    """As `_settle`. New files can change what the groups are, so an old file's own pin comes first."""
    units, rest = {}, set()
    for each, name in groups.items():
        unit, side = _Unit(name, name) if name else files[each], split.pinned.get(_pin("file", files[each]))
        if _pin("file", files[each], each.label) in split.pinned:
            rest.add(each)
        elif side and side != split.pinned.get(_pin("group", unit)):
            (split.test if side == "test" else split.train).append(each)
        else:
            units[each] = unit
    if split.train or split.test:
        split.how.append(f"kept {counted(len(split.train + split.test), 'recording')} on their earlier side")
    rest.update(_settle(split, "group", units))
    trained, tested, open_ = ({files[each] for each in part} for part in (split.train, split.test, rest))
    for file in (trained ^ tested) - open_ if len(trained | tested) <= MOST_PINNED else ():
        split.pinned[_pin("file", file)] = "test" if file in tested else "train"
    return [each for each in groups if each in rest]


def _places(recordings: list[Recording], overlaps: Overlaps) -> Places:
    """For each recording, the longest of its class that it overlaps, through others too, and its offset."""
    origins, neighbours = overlaps.origins.tolist(), defaultdict(list)
    for start, _, copy_start, _ in (*overlaps.links, *overlaps.scattered):
        one, other = (recordings[bisect_right(origins, at) - 1] for at in (start, copy_start))
        if one.label == other.label:
            shift = (start - one.origin) - (copy_start - other.origin)
            neighbours[one].append((other, shift))
            neighbours[other].append((one, -shift))
    places: Places = {}
    for lead in sorted(recordings, key=len, reverse=True):
        waiting = [(lead, 0)]
        for each, start in waiting:
            if each not in places:
                places[each] = lead, start
                waiting += [(other, start + shift) for other, shift in neighbours.get(each, ())]
    return places


def _digest(content: bytes | str) -> str:
    data = content.encode(errors="replace") if isinstance(content, str) else content
    return hashlib.blake2b(data, digest_size=6).hexdigest()


def _file(recording: Recording) -> _Unit:
    source = recording.source
    return _Unit("/".join((*source.folders, source.path.name)), source.path.stem.casefold())


def _is_test(name: str) -> bool:
    """Takes 2, 7, 12 and so on, which is a fifth of even a few. Other names go by their hash."""
    numbers = re.findall(r"[0-9]+(?![^\W_])", name)
    return (int(numbers[0]) if len(numbers) == 1 and len(numbers[0]) < 5 else int(_digest(name), 16)) % 5 == 2


def _pin(level: str, unit: _Unit, *label: str | None) -> str:
    return _digest(f"{level}/{unit.key}/{label}")


def _settle(split: Split, level: str, units: dict[Recording, _Unit]) -> list[Recording]:
    """Adds the classes that these units put on both sides to the split, and returns the other recordings."""

    pin = partial(_pin, level)
    sizes: dict[str | None, Counter[_Unit]] = defaultdict(Counter)
    for each, unit in units.items():
        if not split.pinned or pin(unit, each.label) not in split.pinned:
            sizes[each.label][unit] += len(each)
    by_name = {unit: "test" if _is_test(unit.name) else "train" for unit in dict.fromkeys(units.values())}
    held = {unit for unit, side in by_name.items() if split.pinned.get(pin(unit), side) == "test"}
    fixed = {unit for unit in by_name if split.pinned and pin(unit) in split.pinned}
    moved = list(_balance([own for own in sizes.values() if len(own) > 1], held, fixed))
    for unit in by_name if level != "recording" and len(by_name) <= MOST_PINNED else moved:
        split.pinned[pin(unit)] = "test" if unit in held else "train"
    trained, tested = ({each.label for each in side} for side in (split.train, split.test))
    trained.update(label for label, own in sizes.items() if own.keys() - held)
    tested.update(label for label, own in sizes.items() if own.keys() & held)
    settled = {label: own for label, own in sizes.items() if label in trained and label in tested}
    rest, used = [], set()
    for each, unit in units.items():
        if unit in settled.get(each.label, ()):
            (split.test if unit in held else split.train).append(each)
            used.add(unit)
        else:
            rest.append(each)
            split.pinned[pin(unit, each.label)] = "divided"
    if names := sorted((unit.key for unit in used & held), key=natural_order):
        which = "" if level == "recording" else f": {listed(names, 4)}"
        split.how.append(f"held out {len(names):,} of {counted(len(used), level)}{which}")
    return rest


def _balance(classes: list[Counter[_Unit]], held: set[_Unit], fixed: set[_Unit]) -> Iterator[_Unit]:
    """Moves units in and out of `held` until each class is mostly trained on, and tested. Yields each."""
    parts: dict[_Unit, Counter[int]] = defaultdict(Counter)
    shares: Counter[int] = Counter()
    for index, own in enumerate(classes):
        for unit, share in zip(own, np.divide(list(own.values()), own.total()).tolist(), strict=True):
            parts[unit][index] = share
            shares[index] += share * (unit in held)
    for index, own in enumerate(classes):
        for unit, _ in own.most_common() if shares[index] > MOST_TESTED else ():
            if unit in held and unit not in fixed and shares[index] > 2 * TEST_SHARE:
                shares.subtract(parts[unit])
                held.remove(unit)
                yield unit
    for index, own in enumerate(classes):
        for unit in sorted(own, key=lambda unit: _digest(unit.key)) if held.isdisjoint(own) else ():
            fits = all(shares[other] + share <= MOST_TESTED for other, share in parts[unit].items())
            if fits and unit not in fixed and shares[index] < LEAST_TESTED:
                shares.update(parts[unit])
                held.add(unit)
                yield unit


def _class_of(recording: Recording) -> str:
    return "the data" if recording.label is None else f"the class {recording.label!r}"


def _divide(split: Split, starts: dict[Recording, int], window: int | None) -> None:
    """The end of one signal is tested, and its start trained on. `starts` places each recording in it."""
    first, stop = next(iter(starts)), max(start + len(each) for each, start in starts.items())
    length, size = stop - min(starts.values()), window or len(first)
    border = stop - max(size, round(length * TEST_SHARE))
    if length < (3 if window else 2) * size:
        shorter = f"--window {max(1, length // 5)}" if window else "test data with --test"
        raise InputError(
            f"{first.place} is the only recording of {_class_of(first)}, not counting copies, and its "
            f"{length} samples are too few for two windows of {size}. Record more, or give {shorter}."
        )
    for each, start in starts.items():
        if not window:
            split.train += [each] if start + len(each) <= border else []
            split.test += [each] if start >= border else []
        else:
            split.train += [each.part(0, border - window - start)] if start < border - window else []
            split.test += [each.part(max(0, border - start), len(each))] if start + len(each) > border else []
