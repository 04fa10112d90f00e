"""Chooses the window and the hop, and cuts recordings into windows."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median_high

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hil.data.dataset import Windows
from hil.data.options import DataOptions, Expect
from hil.data.rate import length_at
from hil.data.recording import Corpus, Recording
from hil.data.sources import MAX_BYTES
from hil.data.wording import Notes, counted, listed
from hil.errors import InputError

USUAL_WINDOWS = (128, 512)
SHORTEST_WINDOW = 8
LONGEST_TAKE = 400
LIFE_WINDOW = 30
ENOUGH_WINDOWS = 2000
OVERLAP_BYTES = 256 << 20


def are_whole(corpus: Corpus, rate: float | None, options: DataOptions, expect: Expect) -> bool:
    """Whether each recording is one window, as a gesture is. Otherwise windows slide over them."""
    if options.window and expect.length not in (None, options.window):
        raise InputError(f"--window is {options.window}, and the model takes {expect.length}. Leave it out.")
    lengths = [length_at(each, rate) for each in corpus.recordings]
    typical, equal, wanted = median_high(lengths), len(set(lengths)) == 1, options.window or expect.length
    if corpus.is_continuous or (corpus.is_ready_cut and equal and not expect.resampled):
        return not corpus.is_continuous and wanted in (None, typical)
    if options.window or options.hop or expect.resampled is False:
        return False
    if corpus.is_ready_cut or expect.resampled:
        return corpus.is_ready_cut or typical <= 3 * (wanted or LONGEST_TAKE)
    if wanted:
        return typical == wanted if equal else wanted / 2.5 <= typical <= min(wanted * 1.5, LONGEST_TAKE)
    several = min(Counter(each.label for each in corpus.recordings if not each.is_test).values()) >= 3
    return several and typical <= LONGEST_TAKE and max(lengths) <= 4 * typical


def sliding_window(corpus: Corpus, rate: float | None) -> int:
    by_class = defaultdict(list)
    for each in corpus.recordings:
        by_class[each.label] += [] if each.is_test else [length_at(each, rate)]
    typical = median_high(length for own in by_class.values() for length in own)
    if corpus.runs_to_failure:
        return min(LIFE_WINDOW, typical)
    # Long recordings come from fast sensors, whose patterns span more samples.
    window = int(np.clip(2 ** round(math.log2(4 * math.sqrt(typical))), *USUAL_WINDOWS))
    room = min(median_high(own) / (2 if len(own) > 1 else 10) for own in by_class.values() if own)
    while window > max(room, SHORTEST_WINDOW):
        window //= 2
    return window


def whole_window(recordings: list[Recording]) -> int:
    return min(max(map(len, recordings)), 2 * median_high(map(len, recordings)))


def choose_hop(corpus: Corpus, recordings: list[Recording], window: int) -> int:
    """More overlap for less data, and never so much that it fills the memory."""
    if corpus.runs_to_failure:
        return min(window, math.ceil(sum(each.values.nbytes for each in recordings) * window / OVERLAP_BYTES))
    samples, hops = sum(map(len, recordings)), [max(1, window // overlap) for overlap in (1, 2, 4, 8)]
    return next((hop for hop in hops if samples // hop >= ENOUGH_WINDOWS), hops[-1])


def complete_takes(corpus: Corpus, notes: Notes) -> list[Recording]:
    """Without takes of under a tenth of the usual length, and a file's last if all its others are longer."""
    takes = corpus.recordings
    if corpus.is_ready_cut:
        return takes
    typical, by_file = median_high(map(len, takes)), defaultdict(list)
    for each in takes:
        by_file[each.source].append(each)
    short = {each: None for each in takes if 10 * len(each) < typical}
    for *others, last in by_file.values():
        if len(others) > 1 and len(last) < typical and all(len(e) == typical or e in short for e in others):
            short[last] = None
    return _without(takes, list(short), f"far shorter than the usual {typical} samples, or cut off", notes)


def long_enough(
    recordings: list[Recording], window: int, rate: float | None, notes: Notes
) -> list[Recording]:
    short = [each for each in recordings if length_at(each, rate) < window and not each.last_window_only]
    return _without(recordings, short, f"shorter than the window of {window}", notes)


def _without(recordings: list[Recording], short: list[Recording], why: str, notes: Notes) -> list[Recording]:
    gone = set(short)
    kept = [each for each in recordings if each not in gone]
    remaining = {(each.label, each.is_test) for each in kept}
    for each in (each for each in short if (each.label, each.is_test) not in remaining):
        stretch = "the recording" if each.label is None else f"the recording of {each.label!r}"
        raise InputError(
            f"{each.place}: {stretch} has {counted(len(each), 'sample')}, {why}, and there is no longer one. "
            "Record more, use a shorter --window, or correct the label if it is misspelt."
        )
    if short:
        notes.append(
            ("Left out", f"{counted(len(short), 'recording')} {why}: {listed((e.place for e in short), 2)}")
        )
    return kept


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
        1 if hop is None or each.last_window_only else max(0, (len(each) - window) // hop + 1)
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
    groups = [numbers.setdefault(each.group or each, len(numbers)) for each in recordings]
    return Windows(x, y, np.repeat(groups, counts))
