"""Chooses the window and the hop, and cuts recordings into windows."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import median_high

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hil.data.clips import fitted, fitting_window, training_lengths
from hil.data.dataset import ORIGIN, Windows
from hil.data.rate import gives_a_window, length_at
from hil.data.recording import Corpus, Recording
from hil.data.sources import MAX_BYTES
from hil.data.spec import Spec
from hil.data.wording import counted
from hil.errors import InputError

USUAL_WINDOWS = (128, 512)
FRAMES_WINDOW = 4
"""How many times longer a window is that a front end cuts into frames."""
LONGEST_TAKE = 400
STUB_RATIO = 10
TIMED_SHARE, WHOLE_TAKE = 0.8, 0.9
LIFE_WINDOW, LIFE_CAP = 30, 125.0
ENOUGH_WINDOWS, ENOUGH_SOUNDS = 2000, 500
OVERLAP_BYTES = 256 << 20


def usable(corpus: Corpus, spec: Spec) -> tuple[list[Recording], int | None]:
    """The recordings that give windows, and the window that slides over them: None if each is one window."""
    lengths = {each: length_at(each, corpus.reading.rate) for each in corpus.recordings}
    if _are_whole(corpus, list(lengths.values()), spec):
        window, short = None, [] if corpus.kind == "series" else _broken_takes(corpus.recordings, spec)
        why = "far shorter than the others, or cut off"
        _check_test_length(corpus)
    else:
        window = spec.window or spec.before.window or corpus.reading.window or _sliding_window(corpus, spec)
        short = [each for each in lengths if not gives_a_window(each, corpus.reading.rate, window)]
        if clips := [each for each in lengths if each.is_clip]:
            stub = median_high(lengths[each] for each in clips) / STUB_RATIO
            short += [each for each in clips if lengths[each] < stub]
        why = f"{'far ' if clips else ''}shorter than the window of {window}"
    for each in short:
        del lengths[each]
    remaining = {(each.label, each.is_test) for each in lengths}
    for each in (each for each in short if (each.label, each.is_test) not in remaining):
        name = "the recording" if each.label is None else f"the recording of {each.label!r}"
        raise InputError(
            f"{each.place}: {name} has {counted(len(each), 'sample')}, {why}, and there is no longer one. "
            "Record more, use a shorter --window, or correct the label if it is misspelt."
        )
    if short:
        spec.note("Left out", f"{counted(len(short), 'recording')} {why}, the first at {short[0].place}")
    return list(lengths), window


def _are_whole(corpus: Corpus, lengths: list[int], spec: Spec) -> bool:
    """Whether each recording is one window, as a gesture is."""
    typical, equal, wanted = median_high(lengths), len(set(lengths)) == 1, spec.window
    resampled = spec.model.resampled
    if (
        corpus.reading.sound
        or corpus.kind in ("stretches", "lives")
        or (spec.before.hop and typical != wanted)
    ):
        return False
    if corpus.kind == "series" and equal and not resampled:
        return wanted in (None, typical)
    if spec.flags.window or spec.flags.hop or resampled is False:
        return False
    if corpus.kind == "series" or resampled:
        return corpus.kind == "series" or typical <= 3 * (wanted or LONGEST_TAKE)
    if wanted:
        return typical == wanted if equal else wanted / 2.5 <= typical <= min(wanted * 1.5, LONGEST_TAKE)
    several = min(Counter(each.label for each in corpus.recordings if not each.is_test).values()) >= 3
    return several and typical <= LONGEST_TAKE and max(lengths) <= 4 * typical


def _check_test_length(corpus: Corpus) -> None:
    trained, tested = ([each for each in corpus.recordings if each.is_test == side] for side in (False, True))
    lengths = [set(map(len, side)) for side in (trained, tested)]
    if len(tested) > 1 and len(lengths[0]) == len(lengths[1]) == 1 and lengths[0] != lengths[1]:
        raise InputError(
            f"{tested[0].place} has {len(tested[0])} samples where the training data has {len(trained[0])}. "
            "Check that the files belong together, or cut all of them with --window."
        )


def _broken_takes(takes: list[Recording], spec: Spec) -> list[Recording]:
    """Those of under a tenth of the usual length, a file's last if only that one is shorter, and `_parts`."""
    typical, by_file = median_high(map(len, takes)), defaultdict(list)
    stubs = [each for each in takes if STUB_RATIO * len(each) < typical]
    for each in (each for each in takes if STUB_RATIO * len(each) >= typical):
        by_file[each.source].append(each)
    regular = (own for own in by_file.values() if len(own) > 2 and set(map(len, own[:-1])) == {typical})
    cut_off = [own[-1] for own in regular if len(own[-1]) < typical]
    return list(dict.fromkeys([*stubs, *cut_off, *([] if spec.model.resampled else _parts(takes))]))


def _parts(takes: list[Recording]) -> list[Recording]:
    """The clearly shorter ones, where most takes of every class were timed to the longest length."""
    longest, whole = max(map(len, takes)), defaultdict(list)
    for each in takes:
        whole[each.label, each.is_test].append(len(each) == longest)
    timed = (
        sum(map(sum, whole.values())) >= TIMED_SHARE * len(takes) and min(map(np.mean, whole.values())) >= 0.5
    )
    return [each for each in takes if timed and len(each) < WHOLE_TAKE * longest]


def _sliding_window(corpus: Corpus, spec: Spec) -> int:
    typical = median_high(length for own in training_lengths(corpus) for length in own)
    if corpus.kind == "lives":
        return min(LIFE_WINDOW, typical)
    # Long recordings come from fast sensors, whose patterns span more samples.
    window = int(np.clip(2 ** round(math.log2(4 * math.sqrt(typical))), *USUAL_WINDOWS))
    return fitting_window(corpus, window * (FRAMES_WINDOW if spec.model.front_end else 1))


def whole_window(recordings: list[Recording]) -> int:
    return min(max(map(len, recordings)), 2 * median_high(map(len, recordings)))


def choose_hop(corpus: Corpus, recordings: list[Recording], window: int) -> int:
    """More overlap for less data, and never so much that it fills the memory."""
    if corpus.kind == "lives":
        return min(window, math.ceil(sum(each.values.nbytes for each in recordings) * window / OVERLAP_BYTES))
    if any(each.is_clip for each in recordings):
        return window // 2
    samples, hops = sum(map(len, recordings)), [max(1, window // overlap) for overlap in (1, 2, 4, 8)]
    enough = ENOUGH_SOUNDS if corpus.reading.sound else ENOUGH_WINDOWS
    return next((hop for hop in hops if samples // hop >= enough), hops[-1])


def target_cap(corpus: Corpus, spec: Spec) -> float:
    caps = (spec.flags.target_cap, spec.before.target_cap, LIFE_CAP if corpus.kind == "lives" else 0)
    return next(cap for cap in caps if cap is not None)


def capped(windows: Windows, cap: float) -> Windows:
    if not cap or windows.y is None or windows.y.ndim == 1:
        return windows
    return replace(windows, y=np.minimum(windows.y, np.float32(cap)))


def resample(values: np.ndarray, length: int) -> np.ndarray:
    """Linear interpolation that keeps the first and the last sample."""
    at = np.linspace(0, len(values) - 1, length)
    before = at.astype(int)
    after = np.minimum(before + 1, len(values) - 1)
    share = (at - before)[:, None]
    return values[before] * (1 - share) + values[after] * share


def cut(recordings: list[Recording], window: int, hop: int | None, labels: Sequence[str]) -> Windows:
    """Windows at every `hop` samples. With no hop, each recording is resampled to one window."""
    counts = [
        1 if hop is None or each.is_one_window else max(0, (len(each) - window) // hop + 1)
        for each in recordings
    ]
    shape = (sum(counts), window, recordings[0].values.shape[1])
    if 4 * math.prod(shape) > 2 * MAX_BYTES:
        raise InputError(
            f"{shape[0]:,} windows of {window} samples would take {4 * math.prod(shape) / 2**30:.0f} GiB, "
            f"and the limit is {2 * MAX_BYTES >> 30} GiB. Give a larger --hop or a shorter --window."
        )
    x = np.empty(shape, np.float32)
    targets = []
    for each, count, stop in zip(recordings, counts, np.cumsum(counts).tolist(), strict=True):
        values, ends = each.values, slice(-1, None)
        if hop is None or len(values) == window:
            x[stop - 1] = values if len(values) == window else resample(values, window)
        elif each.is_clip:
            x[stop - 1] = fitted(values, window)
        elif each.last_window_only:
            x[stop - 1] = np.pad(values[-window:], ((max(0, window - len(values)), 0), (0, 0)), mode="edge")
        else:
            ends = slice(window - 1, None, hop)
            if count:
                x[stop - count : stop] = sliding_window_view(values, window, axis=0)[::hop].transpose(0, 2, 1)
        if (own := each.targets) is not None:
            targets.append(own[ends] if own.ndim == 2 else np.tile(own, (count, 1)))

    y = np.concatenate(targets) if targets else None
    if recordings[0].label is not None:
        indices = {label: index for index, label in enumerate(labels)}
        y = np.repeat([indices[each.label or ""] for each in recordings], counts).astype(np.int64)
    numbers: dict[object, int] = {}
    groups = [numbers.setdefault(each.group or each.signal or each, len(numbers)) for each in recordings]
    return Windows(x, y, np.repeat(groups, counts), _origins(recordings, counts, hop))


def _origins(recordings: list[Recording], counts: list[int], hop: int | None) -> np.ndarray:
    places = [
        (each.place, -1 if hop is None or each.is_one_window else each.skipped + index * hop)
        for each, count in zip(recordings, counts, strict=True)
        for index in range(count)
    ]
    return np.array(places, ORIGIN)
