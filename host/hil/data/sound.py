"""Tells sound from other signals, and brings it to what a board's microphone gives."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from hil.data.clips import SHORTEST_WINDOW
from hil.data.formats.contents import Sheet, unnamed_columns
from hil.data.rate import TOLERANCE, at_rate
from hil.data.reading import Reading
from hil.data.recording import Corpus, Recording
from hil.data.spec import Spec
from hil.data.wording import counted

LOWEST_RATE, USUAL_RATE = 4000, 16_000
_LEAST_CORRELATION = 0.3
_SAMPLED_FILES, _SAMPLED_VALUES = 16, 1 << 20
_FEWEST_COUNTS, _MOST_COUNTS = 128, 1.5 * 2**15


def is_sound(sheets: list[Sheet], spec: Spec) -> bool:
    """A model that was trained on WAVs as on any other log keeps reading them so, as does a plain config."""
    if not _are_wavs(sheets):
        return False
    if spec.before.channels:
        return spec.before.sound
    if spec.window < SHORTEST_WINDOW if spec.window else spec.model.front_end is False:
        return False
    return all((sheet.rate or 0) >= LOWEST_RATE and len(sheet.names) <= 2 for sheet in sheets)


def _are_wavs(sheets: list[Sheet]) -> bool:
    return bool(sheets) and all(sheet.source.suffix == ".wav" for sheet in sheets)


def wants_mono(sheets: list[Sheet], spec: Spec) -> bool:
    """Not where channels were chosen, nor where all files have two that differ as two sensors do."""
    if spec.flags.channels or spec.channel_names:
        return spec.before.mono and not spec.flags.channels and _are_wavs(sheets)
    if spec.model.stereo or not is_sound(sheets, spec):
        return False
    if spec.channel_count or any(len(sheet.names) == 1 for sheet in sheets):
        return spec.channel_count in (None, 1)
    some = sheets[:: len(sheets) // _SAMPLED_FILES + 1]
    return bool(
        np.median([_correlation(sheet.values[:_SAMPLED_VALUES]) for sheet in some]) > _LEAST_CORRELATION
    )


def _correlation(pair: np.ndarray) -> float:
    left, right = (pair - pair.mean(axis=0, dtype=np.float64)).T
    return float(left @ right / (np.linalg.norm(left) * np.linalg.norm(right) or 1))


def in_mono(sheets: list[Sheet], spec: Spec) -> list[Sheet]:
    def mixed(sheet: Sheet) -> Sheet:
        # A recorder with one microphone may leave the other channel empty.
        live = sheet.values[:, sheet.values.any(axis=0) | ~sheet.values.any()]
        return replace(sheet, values=live.mean(axis=1, keepdims=True), names=unnamed_columns(1))

    if count := sum(len(sheet.names) > 1 for sheet in sheets):
        spec.note("Stereo", f"{counted(count, 'file')} mixed to one channel")
    return [mixed(sheet) if len(sheet.names) > 1 else sheet for sheet in sheets]


def lowered_rate(corpus: Corpus, spec: Spec) -> float | None:
    """The usual rate for faster sound, unless a length in samples is set or a class would be lost."""
    if not corpus.reading.sound or spec.window or spec.flags.file_rates:
        return None
    if any((each.rate or 0) <= USUAL_RATE * TOLERANCE for each in corpus.recordings):
        return None
    classes = defaultdict(list)
    for each in corpus.recordings:
        classes[each.label].append(each)
    shrill = any(np.mean(list(map(_is_shrill, own[:_SAMPLED_FILES]))) >= 0.5 for own in classes.values())
    return None if shrill else USUAL_RATE


def _is_shrill(recording: Recording) -> bool:
    """Whether its strongest tone, by far, is too high for the usual rate."""
    from scipy.signal import welch

    values = recording.values[:_SAMPLED_VALUES, 0]
    hertz, power = welch(values, recording.rate, nperseg=min(256, len(values)), noverlap=0)
    kept = hertz < 0.47 * USUAL_RATE
    return bool(power[~kept].max(initial=0) > 4 * power[kept].max())


def as_heard(recordings: list[Recording], reading: Reading) -> list[Recording]:
    """At the model's rate. Sound is then in whole counts, unless it is too faint or too large for that."""
    recordings = [at_rate(each, reading.rate) for each in recordings]
    peak = max((np.abs(each.values).max() for each in recordings), default=0) if reading.sound else 0
    if not _FEWEST_COUNTS <= peak <= _MOST_COUNTS:
        return recordings
    counts = [np.rint(each.values).clip(-(2**15), 2**15 - 1) for each in recordings]
    pairs = zip(recordings, counts, strict=True)
    return [each if np.array_equal(each.values, own) else replace(each, values=own) for each, own in pairs]
