"""Finds copies whose samples no longer line up: thinned, shuffled, or saved with fewer decimals.

If two recordings repeat `a` and `b` of their own samples, chance gives them at most about `2 * sqrt(a * b)`
in common (Cauchy-Schwarz). Those that have far more are copies.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from hil.data.sample_hashes import Tokens, repeats

FEWEST_SHARED = 12
LEAST_SHARE = 2 / 3
"""Of the shorter stretch. Two computed tones can have every other sample in common."""
FEWEST_CROSSINGS = 4
MOST_DECIMALS = 6


def scattered_copies(
    recordings: Sequence[np.ndarray], tokens: Tokens, exact: list[list[int]]
) -> list[list[int]]:
    """Links as in `Overlaps`, besides the `exact` ones."""
    compared = np.ones(tokens.origins[-1], bool)
    for _, _, start, stop in exact:
        compared[start:stop] = False
    links = list(_links(recordings, tokens, compared))
    for decimals in _decimals(recordings)[:-1]:
        links += _links(recordings, Tokens([_rounded(each, decimals) for each in recordings]), compared)
    return links


def _links(recordings: Sequence[np.ndarray], tokens: Tokens, compared: np.ndarray) -> Iterator[list[int]]:
    firsts, count = tokens.starts[:-1], len(recordings)
    earlier, later = repeats(tokens.rows[firsts], compared[firsts])
    one, other = tokens.owners(earlier), tokens.owners(later)
    own = 1 + np.bincount(one[one == other], minlength=count)
    between = np.flatnonzero(one != other)
    between = between[np.argsort(one[between], kind="stable")]
    _, starts, shared = np.unique(
        one[between] * count + other[between], return_index=True, return_counts=True
    )
    by_chance = 2 * np.sqrt(own[one[between[starts]]] * own[other[between[starts]]])
    for pair in np.flatnonzero(shared >= FEWEST_SHARED + 2 * by_chance):
        at = between[starts[pair] :][: shared[pair]]
        ends = [earlier[at].min(), earlier[at].max() + 1, later[at].min(), later[at].max() + 1]
        shorter = min(ends[1] - ends[0], ends[3] - ends[2])
        if len(at) >= LEAST_SHARE * shorter and not _is_sweep(recordings[one[at[0]]]):
            yield tokens.starts[ends].tolist()


def _is_sweep(values: np.ndarray) -> bool:
    """A signal that passes each level once or twice has little chance to repeat its own samples."""
    some = values[:: 1 + len(values) // 1000]
    return bool(np.abs(np.diff(some, axis=0)).sum() < FEWEST_CROSSINGS * np.ptp(some, axis=0).sum())


def _rounded(values: np.ndarray, decimals: int) -> np.ndarray:
    return values.astype(np.float64).round(decimals).astype(np.float32)


def _decimals(recordings: Sequence[np.ndarray]) -> list[int]:
    """The numbers of decimals that the recordings were saved with, in order."""
    spread = np.arange(32)
    some = np.array([each[spread * len(each) // len(spread), 0] for each in recordings])
    too_few = [(_rounded(some, decimals) != some).any(axis=1) for decimals in range(MOST_DECIMALS)]
    return np.unique(np.sum(too_few, axis=0)[np.ptp(some, axis=1) > 0]).tolist()
