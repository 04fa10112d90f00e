"""The distance that only a given share of known windows pass, from a sample that may be small."""

import numpy as np

FALSE_ALARMS = 0.01

_TAIL_SHARE, _FEWEST_IN_TAIL = 0.25, 3
_BOTCHED, _MOST_BOTCHED = 20, 0.02
_COUNTED_BEYOND = 3
"""With this many expected beyond the limit, the sample's own quantile serves."""


def limit_for(distances: np.ndarray, share: float) -> int:
    """In a small sample, the distances beyond the top quarter are taken to thin out exponentially."""
    ordered = np.sort(distances)
    # A few botched recordings would otherwise hide everything that is less strange than they are.
    botched = np.count_nonzero(
        ordered > _BOTCHED * (np.quantile(ordered, 1 - _TAIL_SHARE, method="lower") + 1)
    )
    size = len(ordered) - (int(botched) if botched <= max(_MOST_BOTCHED * len(ordered), 1) else 0)
    ordered = ordered[:size]
    count = min(max(round(_TAIL_SHARE * size), _FEWEST_IN_TAIL), size - 1)
    limit = np.quantile(ordered, 1 - share) if count else 2 * ordered[0]
    if count and share * size < _COUNTED_BEYOND:
        start = ordered[-count - 1]
        onward = np.mean(ordered[-count:] - start) * np.log((count + 1) / (size + 1) / share)
        limit = max(limit, start + onward)
    return max(int(np.ceil(limit)), 1)
