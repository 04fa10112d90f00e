"""Finds copies of sound from about one sample in sixteen, since all of them would take gigabytes.

Which samples count follows from their values, so a copy has the same landmarks wherever it was cut.
"""

from collections.abc import Sequence

import numpy as np

from hil.data.overlap import Overlaps, find_overlaps
from hil.data.seen import fingerprints, trained_on

# Models store fingerprints made with these constants, so they can't change.
_MIX, _SPARSITY = np.uint32(0x9E3779B1), 16


def landmarks(values: np.ndarray) -> np.ndarray:
    """Where they are. Silence has none, but every recording has at least one."""
    # Adding 0 turns -0.0 into 0.0. Whole numbers have all their digits in the upper bits.
    bits = (values[:, 0].astype(np.float32) + np.float32(0)).view(np.uint32)
    hashes = (bits ^ bits >> 15) * _MIX
    pairs = (hashes[1:] ^ hashes[:-1] >> 7) * _MIX
    places = 1 + np.flatnonzero((pairs < 2**32 // _SPARSITY) & (bits[1:] != bits[:-1]))
    return places if len(places) else np.zeros(1, np.intp)


def _thinned(recordings: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [each[landmarks(each)] for each in recordings]


def sound_overlaps(recordings: Sequence[np.ndarray]) -> Overlaps:
    """As `find_overlaps`. A copy is taken to go on up to the nearest landmarks that it lacks."""
    origins = np.cumsum([0, *map(len, recordings)])
    places = np.concatenate([landmarks(each) + at for each, at in zip(recordings, origins, strict=False)])
    found = find_overlaps(_thinned(recordings))
    spans = np.array([*found.links, *found.scattered], np.intp).reshape(-1, 2, 2)
    firsts, lasts = places[spans[..., 0]], places[spans[..., 1] - 1]
    borders = np.union1d(places, origins)
    before = firsts - borders[np.searchsorted(borders, firsts).clip(1) - 1]
    before[np.isin(firsts, origins)] = 0
    after = borders[np.searchsorted(borders, lasts, side="right")] - lasts
    ends = firsts - before.min(axis=1, keepdims=True), lasts + after.min(axis=1, keepdims=True)
    links = np.stack(ends, axis=2).reshape(-1, 4)
    lined_up = links[:, 1] - links[:, 0] == links[:, 3] - links[:, 2]
    return Overlaps(origins, links[lined_up].tolist(), links[~lined_up].tolist(), found.match)


def sound_fingerprints(
    train: Sequence[np.ndarray], test: Sequence[np.ndarray], window: int, match: int
) -> np.ndarray:
    return fingerprints(_thinned(train), _thinned(test), window // _SPARSITY, match)


def sound_trained_on(recordings: Sequence[np.ndarray], seen: np.ndarray) -> list[np.ndarray]:
    """As `trained_on`. A sample goes with the landmark before it."""
    marks = trained_on(_thinned(recordings), seen)
    return [
        np.repeat(marked, np.diff([0, *landmarks(each)[1:].tolist(), len(each)]))
        for each, marked in zip(recordings, marks, strict=True)
    ]
