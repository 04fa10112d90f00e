"""Finds the stretches that recordings share, from their samples alone.

Equal values prove nothing by themselves: a quiet sensor repeats them all day. A match by chance soon breaks
off, and a copy runs on to the ends of the recordings. So the search asks for longer and longer
matches, until chance gives none.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

LONGEST_MATCH = 32
SPLICE = 64
"""A match this long is a copy even if it breaks off."""
THINNED_MATCH = 16
TRIAL_TOKENS = 1 << 19
# Models store fingerprints made with these constants, so they can't change.
_ODD, _MIX = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)


def _mixed(numbers: np.ndarray) -> np.ndarray:
    for _ in range(2):
        numbers ^= numbers >> np.uint64(31)
        numbers *= _MIX
    return numbers


def stretches(mask: np.ndarray) -> np.ndarray:
    """(start, stop) of each run of True."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


class Tokens:
    """Recordings end to end, with a hash for each run of equal samples."""

    def __init__(self, recordings: Sequence[np.ndarray]) -> None:
        samples = np.concatenate(recordings, dtype=np.float32)
        weights = _mixed(np.arange(1, samples.shape[1] + 1, dtype=np.uint64) * _ODD) | np.uint64(1)
        self.rows = np.empty(len(samples), np.uint64)
        for start in range(0, len(samples), 8192):
            # Adding 0 turns -0.0 into 0.0.
            block = (samples[start : start + 8192] + np.float32(0)).view(np.uint32)
            self.rows[start : start + 8192] = _mixed(block @ weights)
        del samples
        self.origins = np.cumsum([0, *map(len, recordings)])
        new = np.ones(len(self.rows) + 1, bool)
        new[1:-1] = self.rows[1:] != self.rows[:-1]
        new[self.origins] = True
        self.starts = np.flatnonzero(new)
        """Each token's first sample, and then the number of samples."""
        self.hashes = self.rows[new[:-1]]
        self.hashes += np.diff(self.starts).view(np.uint64) * _ODD
        self.is_first = np.zeros(len(self.starts) + 1, bool)
        self.is_first[np.searchsorted(self.starts, self.origins)] = True

    def fits(self, length: int) -> np.ndarray:
        """Whether `length` tokens from each one on lie within a recording."""
        fits = np.ones(len(self.hashes), bool)
        ends = np.flatnonzero(self.is_first)[1:]
        for back in range(1, length):
            fits[np.maximum(ends - back, 0)] = False
        return fits

    def grams(self, length: int, at: np.ndarray | slice) -> np.ndarray:
        """A hash of `length` tokens from each of `at` on."""
        padded = np.append(self.hashes, np.zeros(length, np.uint64))
        grams = self.hashes[at].copy()
        for ahead in range(1, length):
            grams *= _ODD
            grams += padded[ahead : ahead + len(self.hashes)][at]
        return _mixed(grams)


@dataclass(frozen=True)
class Overlaps:
    origins: np.ndarray
    """Where each recording starts when they are laid end to end, and where the last one stops."""
    links: list[list[int]]
    """(start, stop) of a stretch, and (start, stop) of a later copy of it."""
    match: int
    """The fewest tokens that chance doesn't repeat in this data."""

    def spread(self, marked: np.ndarray) -> np.ndarray:
        """The marked samples, and every copy of one."""
        marked, count = marked.copy(), -1
        while self.links and count < (count := int(np.count_nonzero(marked))):
            for start, stop, copy_start, copy_stop in (*reversed(self.links), *self.links):
                one, other = marked[start:stop], marked[copy_start:copy_stop]
                if len(one) == len(other):
                    one |= other
                    other |= one
                else:
                    one[:] = other[:] = one.any() or other.any()
        return marked


def find_overlaps(recordings: Sequence[np.ndarray]) -> Overlaps:
    tokens = Tokens(recordings)
    match, total = 1, len(tokens.hashes)
    # What chance repeats in a part of the data, it repeats in the whole.
    for count in sorted({min(TRIAL_TOKENS, total), total}):
        links, by_chance = _search(tokens, match, count)
        thinned = links[links[:, 1] - links[:, 0] != links[:, 3] - links[:, 2]]
        while by_chance:
            # With a margin, as the longest match by chance may lie at a recording's end.
            match = min(max(by_chance + 1 + by_chance // 2, match * 3 // 2), LONGEST_MATCH)
            links, by_chance = _search(tokens, match, count)
            links = np.vstack([links, thinned])
    return Overlaps(tokens.origins, tokens.starts[links].tolist(), match)


def _search(tokens: Tokens, match: int, count: int) -> tuple[np.ndarray, int]:
    """The links of `match` tokens or more among the first `count`, and the longest match by chance."""
    earlier, later = _repeats(tokens, match, count)
    thinned, rest = _thinned(tokens, earlier, later) if match == 1 else (np.empty((0, 4), int), slice(None))
    earlier, later, length = _runs(tokens, earlier[rest], later[rest], match)
    broken = _is_broken(tokens, earlier, later, length)
    # A recording that ends as it began is no copy of itself.
    owners = (np.searchsorted(tokens.origins, tokens.starts[at[~broken]], "right") for at in (earlier, later))
    broken[~broken] = np.equal(*owners)
    if by_chance := int(length.max(where=broken & (length < LONGEST_MATCH), initial=0)):
        return thinned, by_chance
    copied = (~broken | (length >= SPLICE)) & ~_is_pattern(tokens, earlier, later, length)
    return np.vstack(
        [np.column_stack([earlier, earlier + length, later, later + length])[copied], thinned]
    ), 0


def _repeats(tokens: Tokens, match: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Where `match` tokens came last, for each place at which they come again."""
    grams, fits = tokens.grams(match, slice(count)), tokens.fits(match)[:count]
    # Sorting numbers that carry their own place is several times as fast as argsort.
    place = np.uint64((1 << count.bit_length()) - 1)
    keys = ((grams & ~place) | np.arange(count, dtype=np.uint64))[fits]
    keys.sort()
    pairs = np.flatnonzero((keys[1:] ^ keys[:-1]) <= place)
    earlier, later = keys[pairs] & place, keys[pairs + 1] & place
    both = np.sort((later << np.uint64(32) | earlier)[grams[earlier] == grams[later]]).view(np.int64)
    return both & 0xFFFFFFFF, both >> 32


def _runs(tokens: Tokens, earlier: np.ndarray, later: np.ndarray, match: int) -> tuple[np.ndarray, ...]:
    """Repeats that follow each other, as where each run starts in both places, and its length."""
    goes_on = (np.diff(earlier, prepend=-2) == 1) & (np.diff(later, prepend=-2) == 1)
    first = np.flatnonzero(~goes_on | tokens.is_first[earlier] | tokens.is_first[later])
    return earlier[first], later[first], np.diff(first, append=len(later)) + match - 1


def _is_broken(tokens: Tokens, earlier: np.ndarray, later: np.ndarray, length: np.ndarray) -> np.ndarray:
    """Whether the samples beyond either end of each run differ."""
    broken = np.zeros(len(length), bool)
    for offset, border, far_border in (-1, 1, 0), (length, 0, 1):
        one, other = earlier + offset, later + offset
        ends = tokens.is_first[one + border] | tokens.is_first[other + border]
        outermost = tokens.is_first[one + far_border] | tokens.is_first[other + far_border]
        same = tokens.hashes.take(one, mode="clip") == tokens.hashes.take(other, mode="clip")
        # A cut may have shortened the first or last run of equal samples.
        values = (tokens.rows.take(tokens.starts[each[outermost]], mode="clip") for each in (one, other))
        same[outermost] = np.equal(*values)
        broken |= ~(ends | same)
    return broken


def _is_pattern(tokens: Tokens, earlier: np.ndarray, later: np.ndarray, length: np.ndarray) -> np.ndarray:
    """Whether each run is of a signal that repeats itself, as a flat one or a test tone does."""
    periodic = np.zeros(len(tokens.hashes), bool)
    cycles = length >= 3 * (later - earlier)
    for start, stop in zip(earlier[cycles].tolist(), (later + length)[cycles].tolist(), strict=True):
        periodic[max(start - 1, 0) : stop + 1] = True
    heads = np.sort(tokens.hashes[later[:, None] + np.arange(LONGEST_MATCH) % length[:, None]])
    distinct = 1 + np.count_nonzero(np.diff(heads), axis=1)
    flat = (length == 1) & (tokens.starts[later + 1] - tokens.starts[later] > 1)
    return periodic[earlier] | periodic[later] | flat | (8 * distinct < np.minimum(length, LONGEST_MATCH))


def _thinned(tokens: Tokens, earlier: np.ndarray, later: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Links to copies that kept every nth sample, and which of the repeats belong to none."""
    steps = np.diff([earlier, later])
    steady = (np.diff(steps) == 0).all(axis=0) & (steps.min(axis=0) == 1)[1:] & (steps.max(axis=0) > 1)[1:]
    if steady.any():
        owners = np.cumsum(tokens.is_first)[[earlier, later]]
        steady &= (owners[:, 2:] == owners[:, :-2]).all(axis=0)
    found = stretches(steady)
    first, last = (found[np.diff(found)[:, 0] >= THINNED_MATCH - 2] + (0, 1)).T
    rest = np.ones(len(later), bool)
    for start, stop in zip(first, last + 1, strict=True):
        rest[start:stop] = False
    return np.column_stack([earlier[first], earlier[last] + 1, later[first], later[last] + 1]), rest
