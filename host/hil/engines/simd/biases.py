"""The two ways to start the 20-bit lanes at their biases: as an image in memory, or as a few products."""

from functools import cache

import numpy as np

from hil.engines.simd.sums import LANES
from hil.graph.tensor import HIGHEST, LOWEST
from hil.xtensa.assembler import Line

LANE_BITS = 20
IMAGE_BYTES = 4 * LANES

_LEVELS = np.arange(LOWEST, HIGHEST + 1)
_LARGEST_PRODUCT = LOWEST**2


def load_lanes(pointer: int, onward: int = IMAGE_BYTES) -> list[Line]:
    """Read an image, and leave the pointer `onward` bytes from its start."""
    moves = {"l.l.128": LANES, "l.h.32": LANES, "h.l.128": LANES, "h.h.32": onward - 3 * LANES}
    return [("ee.zero.qacc",), *((f"ee.ld.qacc_{part}.ip", pointer, move) for part, move in moves.items())]


def lane_images(bias: np.ndarray) -> np.ndarray:
    """`(columns, 16)` sums as the 64 bytes that `load_lanes` reads: two halves of 20 bytes, 32 apart."""
    bits = (bias[:, :, None] >> np.arange(LANE_BITS) & 1).astype(np.uint8)
    halves = np.packbits(bits.reshape(len(bias), 2, -1), axis=2, bitorder="little")
    return np.pad(halves, ((0, 0), (0, 0), (0, 12))).reshape(len(bias), -1)


def as_products(bias: np.ndarray) -> list[np.ndarray] | None:
    """As `a * b`, `c * c + a * b` or `c * c + 2 * a * b`, if all fit: int8 `(2, channels)` a product."""
    for times, roots in ((1, _LEVELS[_LEVELS == 0]), (1, _LEVELS[_LEVELS <= 0]), (2, _LEVELS[_LEVELS <= 0])):
        products, left = np.divmod(bias[:, None] - roots**2, times)
        factors = _factors()[:, products.clip(-_LARGEST_PRODUCT, _LARGEST_PRODUCT) + _LARGEST_PRODUCT]
        exact = (factors.prod(axis=0, dtype=int) == products) & (left == 0)
        if exact.any(axis=1).all():
            first = exact.argmax(axis=1)
            square = [np.array([roots[first]] * 2, np.int8)] if roots.any() else []
            return square + [factors[:, np.arange(len(bias)), first]] * times
    return None


@cache
def _factors() -> np.ndarray:
    """For each number from `-_LARGEST_PRODUCT` up, two levels of which it is the product, or else zeros."""
    pairs = np.reshape(np.meshgrid(_LEVELS, _LEVELS), (2, -1))
    products, first = np.unique(pairs.prod(axis=0), return_index=True)
    table = np.zeros((2, 2 * _LARGEST_PRODUCT + 1), np.int8)
    table[:, products + _LARGEST_PRODUCT] = pairs[:, first]
    return table
