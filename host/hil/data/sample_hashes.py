"""Hashes of samples and of runs of them, by which copies are found."""

from collections.abc import Sequence

import numpy as np

# Models store fingerprints made with these constants, so they can't change.
_ODD, _MIX = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)
_BLOCK = 8192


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
        self.origins = np.cumsum([0, *map(len, recordings)])
        self.rows = np.empty(self.origins[-1], np.uint64)
        weights = _mixed(np.arange(1, recordings[0].shape[1] + 1, dtype=np.uint64) * _ODD) | np.uint64(1)
        for start in range(0, len(self.rows), _BLOCK):
            first, last = np.searchsorted(self.origins[:-1], (start + 1, start + _BLOCK)).tolist()
            pieces = zip(recordings[first - 1 : last], self.origins[first - 1 : last].tolist(), strict=True)
            block = np.concatenate(
                [each[max(0, start - origin) : start + _BLOCK - origin] for each, origin in pieces],
                dtype=np.float32,
            )
            # Adding 0 turns -0.0 into 0.0.
            block += np.float32(0)
            self.rows[start : start + _BLOCK] = _mixed(block.view(np.uint32) @ weights)
        new = np.ones(len(self.rows) + 1, bool)
        new[1:-1] = self.rows[1:] != self.rows[:-1]
        new[self.origins] = True
        self.starts = np.flatnonzero(new)
        """Each token's first sample, and then the number of samples."""
        self.hashes = self.rows[new[:-1]]
        self.hashes += np.diff(self.starts).view(np.uint64) * _ODD
        self.is_first = np.zeros(len(self.starts) + 1, bool)
        self.is_first[np.searchsorted(self.starts, self.origins)] = True

    def owners(self, at: np.ndarray) -> np.ndarray:
        """The recording of each of these tokens."""
        return np.searchsorted(self.origins, self.starts[at], side="right") - 1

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


def repeats(hashes: np.ndarray, counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Among the `counted` hashes, where each came last, and where it comes again."""
    # Sorting numbers that carry their own place is several times as fast as argsort.
    place = np.uint64((1 << len(hashes).bit_length()) - 1)
    keys = ((hashes & ~place) | np.arange(len(hashes), dtype=np.uint64))[counted]
    keys.sort()
    pairs = np.flatnonzero((keys[1:] ^ keys[:-1]) <= place)
    earlier, later = keys[pairs] & place, keys[pairs + 1] & place
    both = np.sort((later << np.uint64(32) | earlier)[hashes[earlier] == hashes[later]]).view(np.int64)
    return both & 0xFFFFFFFF, both >> 32
