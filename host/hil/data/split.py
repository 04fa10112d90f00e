"""Holds out test data so that no sample is on both sides, and new files move no old ones.

A side follows from a name alone, whatever else is in the data. Where that would leave a class untested or
untrained, the exception is pinned, and retraining keeps the pins.
"""

import hashlib
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from hil.data.overlap import Overlaps, stretches
from hil.data.recording import Recording
from hil.data.wording import Notes, counted, listed, natural_order
from hil.errors import InputError

TEST_SHARE = 0.2
MOST_TESTED, LEAST_TESTED = 0.7, 0.15
MOST_REPEATED = 0.25
"""The share of a set's own test series that may be repeats, which are then not trained on."""


@dataclass
class Split:
    train: list[Recording] = field(default_factory=list)
    test: list[Recording] = field(default_factory=list)
    how: list[str] = field(default_factory=list)
    pinned: dict[str, str] = field(default_factory=dict)


@dataclass(eq=False)
class _Unit:
    """Recordings that stay on one side."""

    name: str
    members: list[Recording]
    pin: str
    is_test: bool = False


Naming = Callable[[Recording], tuple[object, str]]
"""Gives a recording's unit, and the name that decides its side."""


def hold_out(
    recordings: list[Recording],
    overlaps: Overlaps,
    window: Callable[[Recording], int] | None,
    pinned: dict[str, str],
    ready_cut: bool,
    strict: bool,
) -> Split:
    """Each class by the largest units that it has several of: groups, files, recordings, stretches of time.

    `window` gives a window's length in a recording's own samples, unless each recording is one window.
    """
    split, places = Split(pinned=dict(pinned)), _timelines(recordings, overlaps)
    counters: dict[object, Iterator[int]] = defaultdict(lambda: count(1))
    numbers = {each: next(counters[each.source, each.label]) for each in recordings}
    levels: dict[str, Naming] = {
        "group": lambda each: (each.group or each.source, each.group or _file_name(each)),
        "file": lambda each: (each.source, _file_name(each)),
        # Saved windows come in any order, so only their samples can name them.
        "recording": lambda each: (
            each,
            _digest(each.values.tobytes()) + "x" if ready_cut else str(numbers[each]),
        ),
    }
    rest = recordings
    for level, naming in levels.items():
        if level == "group" and not any(each.group for each in rest):
            continue
        rest = _settle(split, level, _units(rest, level, naming, places), rest)
        if rest and level == "group" and strict:
            raise InputError(
                f"With each group on one side, {_class_of(rest[0])} can't be both trained on and tested: see "
                f"{rest[0].group}. Record it in another group, or choose another --group."
            )
    by_timeline = defaultdict(list)
    for each in rest:
        by_timeline[places[each][0]].append(each)
    for members in by_timeline.values():
        _divide(split, members, [places[each][1] for each in members], window)
    if rest:
        which = listed(dict.fromkeys(each.label or "the data" for each in rest))
        split.how.append(
            f"held out the last {TEST_SHARE:.0%} of the only recording of {which}; a second would test more fairly"
        )
    return split


def _digest(content: bytes | str) -> str:
    data = content.encode(errors="replace") if isinstance(content, str) else content
    return hashlib.blake2b(data, digest_size=6).hexdigest()


def _file_name(recording: Recording) -> str:
    source = recording.source
    name = "/".join((*source.folders[-1:], source.path.stem)).casefold()
    return name.replace((recording.label or "").casefold(), "", 1).lstrip("/")


def _is_test(name: str) -> bool:
    """Takes 2, 7, 12 and so on, which is a fifth of even a few. Other names go by their hash."""
    numbers = re.findall(r"[0-9]+(?![^\W_])", name)
    if len(numbers) == 1 and len(numbers[0]) < 5:
        return int(numbers[0]) % 5 == 2
    return int(_digest(name), 16) % 5 == 2


def _timelines(recordings: list[Recording], overlaps: Overlaps) -> dict[Recording, tuple[int, int]]:
    """For each recording, the signal of its class that it was cut from, and where in that it starts."""
    origins = overlaps.origins.tolist()
    at_origin = {each.origin: each for each in recordings}
    neighbours = defaultdict(list)
    for start, _, copy_start, _ in overlaps.links:
        one, other = (at_origin[origins[bisect_right(origins, at) - 1]] for at in (start, copy_start))
        if one.label == other.label:
            shift = (start - one.origin) - (copy_start - other.origin)
            neighbours[one].append((other, shift))
            neighbours[other].append((one, -shift))
    places: dict[Recording, tuple[int, int]] = {}
    for number, first in enumerate(recordings):
        waiting = [(first, 0)]
        for each, start in waiting:
            if each not in places:
                places[each] = number, start
                waiting += [(other, start + shift) for other, shift in neighbours.get(each, ())]
    return places


def _units(
    recordings: list[Recording], level: str, naming: Naming, places: dict[Recording, tuple[int, int]]
) -> list[_Unit]:
    """Units that share samples are one, named after the longest recording in it."""
    joined: dict[object, object] = {}

    def root(key: object) -> object:
        while joined.setdefault(key, key) != key:
            joined[key] = joined[joined[key]]
            key = joined[key]
        return key

    names = {each: naming(each) for each in recordings}
    for each in recordings:
        joined[root(places[each][0])] = root(names[each][0])
    members = defaultdict(list)
    for each in recordings:
        members[root(names[each][0])].append(each)
    units = []
    for own in members.values():
        lead = (
            min(own, key=lambda each: (-len(each), names[each][1]))
            if len({names[e][0] for e in own}) > 1
            else own[0]
        )
        name = names[lead][1]
        place = "" if level == "group" and lead.group else "/".join(lead.source.path.parts[-2:])
        units.append(
            _Unit(name, own, _digest(f"{level}/{place}/{lead.label if level == 'recording' else ''}/{name}"))
        )
    return units


def _settle(split: Split, level: str, units: list[_Unit], recordings: list[Recording]) -> list[Recording]:
    """Adds the classes that these units put on both sides to the split, and returns the other recordings."""

    def within(unit: _Unit, label: str | None) -> str:
        return _digest(f"{unit.pin}/{label}")

    sizes: dict[str | None, Counter[_Unit]] = defaultdict(Counter)
    for unit in units:
        unit.is_test = split.pinned[unit.pin] == "test" if unit.pin in split.pinned else _is_test(unit.name)
        for each in unit.members:
            sizes[each.label][unit] += len(each)
    for label, own in sizes.items():
        for unit in [unit for unit in own if split.pinned and within(unit, label) in split.pinned]:
            del own[unit]
    for unit in _balance({label: own for label, own in sizes.items() if len(own) > 1}, split.pinned):
        split.pinned[unit.pin] = "test" if unit.is_test else "train"

    settled = {label for label, own in sizes.items() if len({unit.is_test for unit in own}) == 2}
    is_test, held = {}, []
    for unit in units:
        for each in unit.members:
            if each.label in settled and unit in sizes[each.label]:
                is_test[each] = unit.is_test
                held += [unit] * unit.is_test
            else:
                split.pinned[within(unit, each.label)] = "divided"
    for each in filter(is_test.__contains__, recordings):
        (split.test if is_test[each] else split.train).append(each)
    if held := list(dict.fromkeys(held)):
        names = (unit.members[0].group if level == "group" else None for unit in held)
        shown = sorted(
            (n or u.members[0].source.short_name for n, u in zip(names, held, strict=True)), key=natural_order
        )
        total = counted(sum(unit.members[0] in is_test for unit in units), level)
        split.how.append(
            f"held out {len(held):,} of {total}" + ("" if level == "recording" else f": {listed(shown, 4)}")
        )
    return [each for each in recordings if each not in is_test]


def _balance(sizes: dict[str | None, Counter[_Unit]], pinned: dict[str, str]) -> Iterator[_Unit]:
    """Moves units until each class is mostly trained on, and tested. Yields those that it moves."""
    totals = {label: own.total() for label, own in sizes.items()}
    shares = {
        label: sum(own[unit] for unit in own if unit.is_test) / totals[label] for label, own in sizes.items()
    }

    def after_moving(unit: _Unit) -> dict[str | None, float]:
        sign = -1 if unit.is_test else 1
        labels = {each.label for each in unit.members} & sizes.keys()
        return {label: shares[label] + sign * sizes[label][unit] / totals[label] for label in labels}

    for label in [label for label in sizes if shares[label] > MOST_TESTED]:
        for unit, _ in sizes[label].most_common():
            if unit.is_test and unit.pin not in pinned and shares[label] > 2 * TEST_SHARE:
                shares |= after_moving(unit)
                unit.is_test = False
                yield unit
    for label, own in sizes.items():
        untested = not any(unit.is_test for unit in own)
        for unit in sorted(own, key=lambda unit: _digest(unit.name)) if untested else ():
            if shares[label] < LEAST_TESTED and max((moved := after_moving(unit)).values()) <= MOST_TESTED:
                shares |= moved
                unit.is_test = True
                yield unit


def _class_of(recording: Recording) -> str:
    return "the data" if recording.label is None else f"the class {recording.label!r}"


def _divide(
    split: Split, members: list[Recording], starts: list[int], window: Callable[[Recording], int] | None
) -> None:
    """The end of one signal is tested, and its start trained on. `starts` places each recording in it."""
    first, stop = members[0], max(start + len(each) for each, start in zip(members, starts, strict=True))
    length, size = stop - min(starts), window(first) if window else len(first)
    border = stop - max(size, round(length * TEST_SHARE))
    if window is None and length < 2 * size:
        raise InputError(
            f"{first.place} is the only recording of {_class_of(first)}, not counting copies and overlapping "
            "ones, so it can't be both trained on and tested. Add more, remove it, or give test data with --test."
        )
    if window and length < 3 * size:
        raise InputError(
            f"{first.place} is the only recording of {_class_of(first)}, and its {length} samples can't hold a "
            f"training window, a gap and a test window of {size} each. Record more, or give --window "
            f"{max(1, length // 5)}."
        )
    for each, start in zip(members, starts, strict=True):
        if window is None:
            split.test += [each] * (start >= border)
            split.train += [each] * (start + len(each) <= border)
        else:
            split.train += [each.part(0, border - size - start)] if start < border - size else []
            split.test += [each.part(max(0, border - start), len(each))] if start + len(each) > border else []


def shared_with(recordings: list[Recording], overlaps: Overlaps) -> np.ndarray:
    marked = np.zeros(overlaps.origins[-1], bool)
    for each in recordings:
        marked[each.span] = True
    return overlaps.spread(marked)


def clear_parts(recording: Recording, marked: np.ndarray, whole: bool) -> list[Recording]:
    """The parts of a recording that have no marked sample. A `whole` one can't be divided."""
    if not marked.any():
        return [recording]
    return (
        [] if whole or recording.last_window_only else [recording.part(*span) for span in stretches(~marked)]
    )


def check_own_split(split: Split, overlaps: Overlaps, ready_cut: bool) -> None:
    trained = shared_with(split.train, overlaps)
    leaky = [each for each in split.test if trained[each.span].any()]
    repeats = ready_cut and all(trained[each.span].all() for each in leaky)
    if leaky and not (repeats and len(leaky) <= MOST_REPEATED * len(split.test)):
        shared = shared_with(leaky[:1], overlaps)
        original = next(each for each in split.train if shared[each.span].any())
        raise InputError(
            f"{len(leaky):,} of {counted(len(split.test), 'test recording')} share samples with the training "
            f"data, as {leaky[0].place} does with {original.place}, so the test would say nothing about new "
            "data. Test on other recordings, or give all the data as one set, for hil to split."
        )


def remove_shared(split: Split, overlaps: Overlaps, whole: bool) -> Notes:
    """Whatever made the split, this takes every test sample out of the training data."""
    tested = shared_with(split.test, overlaps)
    touched = [each for each in split.train if tested[each.span].any()]
    split.train = [part for each in split.train for part in clear_parts(each, tested[each.span], whole)]
    what = f"{'' if whole else 'parts of '}{counted(len(touched), 'training recording')}"
    return (
        [("Left out", f"{what}, for sharing samples with the test data: {touched[0].place}")]
        if touched
        else []
    )
