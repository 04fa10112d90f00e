"""Fingerprints of a model's training samples, by which it recognises them however they are cut again.

The array holds the tokens in a fingerprint, the tokens from one to the next, and then the fingerprints. Each
is a 64-bit hash of many samples, and those of a recording don't overlap, so one gives no start on the next.
They can confirm samples that someone has already, and can't give any back.
"""

from collections.abc import Sequence

import numpy as np

from hil.data.sample_hashes import Tokens

MOST_FINGERPRINTS = 16_384
USUAL_TOKENS, FEWEST_TOKENS = 16, 6


def fingerprints(
    train: Sequence[np.ndarray], test: Sequence[np.ndarray], window: int, match: int
) -> np.ndarray:
    """`match` is `Overlaps.match`, which unrelated data must be well short of."""
    length = max(min(USUAL_TOKENS, window // 3), FEWEST_TOKENS, match + match // 2)
    tokens = Tokens(train)
    places = np.flatnonzero(tokens.fits(length))
    stride = max(length, -(-len(places) // MOST_FINGERPRINTS))
    prints = np.unique(tokens.grams(length, places[::stride]))
    # What held-out data has too, such as a test tone, is no mark of the training data.
    others = Tokens(test)
    prints = np.setdiff1d(prints, others.grams(length, _hits(others, length, prints)))
    return np.concatenate([np.array([length, stride], np.uint64), prints])


def trained_on(recordings: Sequence[np.ndarray], seen: np.ndarray) -> list[np.ndarray]:
    """For each recording, which samples may have been trained on."""
    length, stride = map(int, seen[:2])
    tokens = Tokens(recordings)
    hits = _hits(tokens, length, seen[2:])
    # Training may have gone on up to where the next fingerprint would be.
    reach = length + stride
    owners = tokens.owners(hits)
    starts = np.maximum(tokens.starts.take(hits - reach, mode="clip"), tokens.origins[owners])
    stops = np.minimum(tokens.starts.take(hits + reach, mode="clip"), tokens.origins[owners + 1])
    marked = np.zeros(tokens.origins[-1], bool)
    for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
        marked[start:stop] = True
    masks = np.split(marked, tokens.origins[1:-1])
    # Among training data, a recording that could lie between two fingerprints can't be cleared.
    return [mask | (len(hits) > 0 and len(mask) < reach) for mask in masks]


def _hits(tokens: Tokens, length: int, prints: np.ndarray) -> np.ndarray:
    grams, shift = tokens.grams(length, slice(None)), np.uint64(42)
    likely = np.zeros(1 << 22, bool)
    likely[prints >> shift] = True
    places = np.flatnonzero(likely[grams >> shift] & tokens.fits(length))
    return places[np.isin(grams[places], prints)]
