"""Finds the stretches that recordings share, from their samples alone.

Equal values prove nothing by themselves: a quiet sensor repeats them all day. A match by chance soon breaks
off, and a copy runs on to the ends of the recordings. So the search asks for longer and longer
matches, until chance gives none.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hil.data.sample_hashes import Tokens, repeats
from hil.data.scattered import scattered_copies

LONGEST_MATCH = 32
SPLICE = 64
"""A match this long is a copy even if it breaks off."""
TRIAL_TOKENS = 1 << 19


@dataclass(frozen=True)
class Overlaps:
    origins: np.ndarray
    """Where each recording starts when they are laid end to end, and where the last one stops."""
    links: list[list[int]]
    """(start, stop) of a stretch, and (start, stop) of a later copy of it."""
    scattered: list[list[int]]
    """The same for copies that don't line up sample by sample."""
    match: int
    """The fewest tokens that chance doesn't repeat in this data."""

    def spread(self, marked: np.ndarray) -> np.ndarray:
        """The marked samples, and every copy of one."""
        marked, count = marked.copy(), -1
        while count < (count := int(np.count_nonzero(marked))):
            for start, stop, copy_start, copy_stop in (*reversed(self.links), *self.links):
                one, other = marked[start:stop], marked[copy_start:copy_stop]
                one |= other
                other |= one
            for start, stop, copy_start, copy_stop in self.scattered:
                one, other = marked[start:stop], marked[copy_start:copy_stop]
                one[:] = other[:] = one.any() or other.any()
        return marked


def find_overlaps(recordings: Sequence[np.ndarray]) -> Overlaps:
    tokens = Tokens(recordings)
    match, total = 1, len(tokens.hashes)
    # What chance repeats in a part of the data, it repeats in the whole.
    for count in sorted({min(TRIAL_TOKENS, total), total}):
        links, by_chance = _search(tokens, match, count)
        while by_chance:
            # With a margin, as the longest match by chance may lie at a recording's end.
            match = min(max(by_chance + 1 + by_chance // 2, match * 3 // 2), LONGEST_MATCH)
            links, by_chance = _search(tokens, match, count)
    exact = tokens.starts[links].tolist()
    return Overlaps(tokens.origins, exact, scattered_copies(recordings, tokens, exact), match)


def _search(tokens: Tokens, match: int, count: int) -> tuple[np.ndarray, int]:
    """The links of `match` tokens or more among the first `count`, and the longest match by chance."""
    earlier, later = repeats(tokens.grams(match, slice(count)), tokens.fits(match)[:count])
    earlier, later, length = _runs(tokens, earlier, later, match)
    links = np.column_stack([earlier, earlier + length, later, later + length])
    broken = _is_broken(tokens, earlier, later, length)
    # A recording that ends as it began is no copy of itself.
    broken[~broken] = tokens.owners(earlier[~broken]) == tokens.owners(later[~broken])
    if by_chance := int(length.max(where=broken & (length < LONGEST_MATCH), initial=0)):
        return links, by_chance
    return links[(~broken | (length >= SPLICE)) & ~_is_pattern(tokens, earlier, later, length)], 0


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
