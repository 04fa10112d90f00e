"""Which recordings of sound are clips, each of one event, and the window that holds them."""

import math
from collections import defaultdict
from dataclasses import replace
from statistics import median_high, median_low

import numpy as np
from msgspec import structs

from hil.data.rate import length_at
from hil.data.recording import Corpus, Recording
from hil.data.spec import Spec
from hil.data.wording import counted

SHORTEST_WINDOW, LONGEST_WINDOW = 2000, 32_000
"""In samples. The longest takes 64 KB, which a board without PSRAM can hold twice."""
WORD_SECONDS, CLIP_SECONDS = 2, 6
FEWEST_WORDS, FEWEST_CLIPS = 3, 8
"""In a class. Fewer are taken to be continuous, since they would be too few examples."""
_WINDOW_STEP_SECONDS, _CROPPING_SECONDS = 0.25, 0.5
_FEWEST_SAMPLES = 8
_COVERED, _LIKE_LENGTHS, _MOST_CROPPED = 0.95, 2.5, 3


def with_clips(corpus: Corpus, spec: Spec) -> Corpus:
    """With its clips marked, and their window. In a very short window, sound is read as any other signal."""
    rate, window, before = corpus.reading.rate, spec.window or spec.before.window, spec.before
    if not (corpus.reading.sound and rate):
        return corpus
    second = min(round(rate), LONGEST_WINDOW)
    if before.sound and window == before.window:
        longest = before.longest_clip
    elif spec.finds_anomalies:
        # Silence in place of a machine's sound would be learnt as healthy, so nothing is padded.
        window, longest = window or fitting_window(corpus, second), None
    elif classes := _classes_of_clips(corpus, rate):
        usual, step = max(np.quantile(own, _COVERED) for own in classes), round(_WINDOW_STEP_SECONDS * rate)
        window = window or min(max(step * math.ceil(usual / step), SHORTEST_WINDOW), LONGEST_WINDOW)
        crops = window >= min(_CROPPING_SECONDS * rate, LONGEST_WINDOW)
        longest = max(_MOST_CROPPED * window, max(map(max, classes)) if crops else 0)
    else:
        window = window or fitting_window(corpus, second)
        longest = window if max(map(max, training_lengths(corpus))) < window else None
    if not window or window < SHORTEST_WINDOW:
        return replace(corpus, reading=structs.replace(corpus.reading, sound=False))
    longest = longest and (window if spec.flags.hop else longest)
    recordings = [
        replace(each, is_clip=length_at(each, rate) <= (longest or 0)) for each in corpus.recordings
    ]
    reading = structs.replace(corpus.reading, window=window, longest_clip=longest)
    return replace(corpus, recordings=recordings, reading=reading)


def training_lengths(corpus: Corpus) -> list[list[int]]:
    """Those of each class."""
    classes = defaultdict(list)
    for each in [each for each in corpus.recordings if not each.is_test] or corpus.recordings:
        classes[each.label].append(length_at(each, corpus.reading.rate))
    return list(classes.values())


def fitting_window(corpus: Corpus, window: int) -> int:
    """Halved until every class can be split."""
    room = min(median_high(own) / (2 if len(own) > 1 else 10) for own in training_lengths(corpus))
    while window > max(room, _FEWEST_SAMPLES):
        window //= 2
    return window


def _classes_of_clips(corpus: Corpus, rate: float) -> list[list[int]]:
    """The clips' lengths, in the classes that have enough, and are not far longer than the others."""
    short = [[length for length in own if length <= CLIP_SECONDS * rate] for own in training_lengths(corpus)]
    classes = [
        own
        for own in short
        if len(own) >= FEWEST_WORDS and (len(own) >= FEWEST_CLIPS or median_low(own) <= WORD_SECONDS * rate)
    ]
    usual = median_low(map(median_low, classes)) if classes else 0
    return [own for own in classes if median_low(own) <= _LIKE_LENGTHS * usual]


def fitted(values: np.ndarray, window: int) -> np.ndarray:
    """A clip in the middle of silence at its own level, or else its loudest stretch."""
    level, spare = values.mean(axis=0, dtype=np.float64), window - len(values)
    if spare >= 0:
        is_whole = np.array_equal(values, np.rint(values))
        padded = np.tile(np.rint(level) if is_whole else level, (window, 1))
        padded[spare // 2 :][: len(values)] = values
        return padded
    energy = np.concatenate([[0], np.square(values - level).sum(axis=1).cumsum()])
    sums = energy[window:] - energy[:-window]
    # Of the stretches that hold all of a short event, the middle one has it in its middle.
    loudest = np.flatnonzero(sums >= 0.99 * sums.max())
    return values[loudest[len(loudest) // 2] :][:window]


def cutting_of(recordings: list[Recording], window: int, hop: int | None) -> str:
    """In words."""
    clips = [each for each in recordings if each.is_clip]
    if not clips:
        return f"one every {hop}"
    padded, cropped = sum(len(each) < window for each in clips), sum(len(each) > window for each in clips)
    text = "one for each clip" + (f"; {padded:,} padded with silence" if padded else "")
    text += f"; {cropped:,} cropped to the loudest part" if cropped else ""
    long = len({each.place for each in recordings if not each.is_clip})
    return text + (f"; one every {hop} in {counted(long, 'long recording')}" if long else "")
