"""Finds copies of sound from about one sample in sixteen, since all of them would take gigabytes.

Which samples count follows from their values, so a copy has the same landmarks wherever it was cut.
"""

from collections.abc import Sequence

import numpy as np

from hil.data.overlap import Overlaps, find_overlaps
from hil.data.seen import fingerprints, trained_on

# Models store fingerprints made with these constants, so they can't change.
_MIX, _CONTEXT, _SPARSITY = np.uint32(0x9E3779B1), 4, 16


def _hashes(values: np.ndarray) -> np.ndarray:
    """Of each sample with the few that follow it, which vary even where a quiet signal takes few values."""
    # Adding 0 turns -0.0 into 0.0.
    bits = (values[:, 0].astype(np.float32) + np.float32(0)).view(np.uint32)
    hashes = np.ones(max(len(bits) - _CONTEXT + 1, 0), np.uint32)
    for ahead in range(_CONTEXT):
        hashes ^= bits[ahead:][: len(hashes)]
        hashes ^= hashes >> 15
        hashes *= _MIX
    return hashes


def _landmarks(recordings: Sequence[np.ndarray]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Where each recording has them, and their hashes as a signal. Silence has one, at its start."""
    places, signals = [], []
    for values in recordings:
        hashes = _hashes(values)
        found = np.flatnonzero((hashes[:-1] < 2**32 // _SPARSITY) & (hashes[1:] != hashes[:-1]))
        places.append(found if len(found) else np.zeros(1, np.intp))
        signals.append((hashes[found] >> 4 if len(found) else np.zeros(1)).astype(np.float32)[:, None])
    return places, signals


def sound_overlaps(recordings: Sequence[np.ndarray]) -> Overlaps:
    """As `find_overlaps`. A copy is taken to go on up to the nearest landmarks that it lacks."""
    origins = np.cumsum([0, *map(len, recordings)])
    own, signals = _landmarks(recordings)
    places = np.concatenate([each + at for each, at in zip(own, origins, strict=False)])
    found = find_overlaps(signals)
    spans = np.array([*found.links, *found.scattered], np.intp).reshape(-1, 2, 2)
    firsts, lasts = places[spans[..., 0]], places[spans[..., 1] - 1]
    owners, borders = np.searchsorted(origins, firsts, side="right"), np.r_[0, places, origins[-1]]
    before = firsts - np.maximum(borders[spans[..., 0]], origins[owners - 1])
    after = np.minimum(borders[spans[..., 1] + 1] + _CONTEXT, origins[owners]) - lasts
    ends = firsts - before.min(axis=1, keepdims=True), lasts + after.min(axis=1, keepdims=True)
    links = np.stack(ends, axis=2).reshape(-1, 4)
    lined_up = links[:, 1] - links[:, 0] == links[:, 3] - links[:, 2]
    return Overlaps(origins, links[lined_up].tolist(), links[~lined_up].tolist(), found.match)


def sound_fingerprints(
    train: Sequence[np.ndarray], test: Sequence[np.ndarray], window: int, match: int
) -> np.ndarray:
    return fingerprints(_landmarks(train)[1], _landmarks(test)[1], window // _SPARSITY, match)


def sound_trained_on(recordings: Sequence[np.ndarray], seen: np.ndarray) -> list[np.ndarray]:
    """As `trained_on`. A sample goes with the landmark before it."""
    places, signals = _landmarks(recordings)
    return [
        np.repeat(marked, np.diff(own[1:], prepend=0, append=len(each)))
        for each, own, marked in zip(recordings, places, trained_on(signals, seen), strict=True)
    ]
