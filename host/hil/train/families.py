"""The networks that a search chooses from: families of one shape each, from narrow to wide."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from hil.errors import InputError
from hil.graph.config import CNN1DConfig
from hil.graph.config_keys import DATA_KEYS, FRONT_END_KEYS
from hil.graph.front_end import SHORTEST_FRAME
from hil.train.default_network import Keys, is_small, stride_for

_WIDTHS = 4, 6, 8, 10, 12, 14, 16, 20, 24, 32
_MOST_STEPS = 256, 128, 64, 32
"""What the first block's stride leaves of a window."""


class Family(NamedTuple):
    name: str
    configs: list[CNN1DConfig]


def families(default: CNN1DConfig, *, keep_front_end: bool, rate: float | None) -> list[Family]:
    """Variations on the network that the data would get with no budget, which is the widest of the first."""
    keys = default.as_keys()
    shapes = _on_frames(default, keep_front_end) if default.front_end else _on_samples(default, rate)
    common = {name: keys[name] for name in (*DATA_KEYS, *FRONT_END_KEYS, "global_pool") if name in keys}
    common |= {"fc_units": 0, "batch_norm": True, "paddings": default.paddings[0]}
    found = [Family("default", _ladder(keys, partial(_narrowed, default)))]
    found += [Family(name, _ladder(common, shape)) for name, shape in shapes]
    return [family for family in found if family.configs]


def _ladder(common: Keys, shape: Callable[[int], Keys]) -> list[CNN1DConfig]:
    configs: list[CNN1DConfig] = []
    for width in _WIDTHS:
        # A shape may need a longer window than the data has.
        with suppress(InputError):
            if is_small(config := CNN1DConfig(**common | shape(width))) and config not in configs:
                configs.append(config)
    return configs


def _narrowed(default: CNN1DConfig, width: int) -> Keys:
    return {
        "filters": [min(max(count * width // _WIDTHS[-1], _WIDTHS[0]), count) for count in default.filters]
    }


def _on_samples(default: CNN1DConfig, rate: float | None) -> Iterator[tuple[str, Callable[[int], Keys]]]:
    length = default.signal_length
    strides = {stride_for(length, most) for most in _MOST_STEPS} | {1 + (length >= 8)}
    strides = set(sorted(strides)[-len(_MOST_STEPS) :])
    for stride in sorted(strides):
        for name, shape in ("deep", _deep), ("separable", _separable), ("shallow", _shallow):
            yield f"{name}, stride {stride}", partial(shape, stride, length // stride)
    middle = sorted(strides)[len(strides) // 2]
    for name, pool in ("average", "avg"), ("maximum", "max"), ("flat", None):
        if pool != default.global_pool:
            yield f"deep, stride {middle}, {name}", partial(_deep, middle, length // middle, global_pool=pool)
    if length >= 2 * SHORTEST_FRAME:
        spectrum: Keys = {"frontend": "spectrum", "sample_rate": rate, "paddings": 0, "global_pool": "avg"}
        yield "spectrum", partial(_over_frames, [3, 1], [1, 1], **spectrum)
        sparse: Keys = {"frame_length": SHORTEST_FRAME, "frame_hop": SHORTEST_FRAME, "frame_bins": 32}
        yield "spectrum, short frames", partial(_over_frames, [1, 1], [1, 1], **spectrum, **sparse)


def _on_frames(default: CNN1DConfig, keep_front_end: bool) -> Iterator[tuple[str, Callable[[int], Keys]]]:
    """The front end is much of the cost, so it is tried with fewer frames and bands too."""
    usual = default.front_end
    assert usual
    length, hop, bins = usual.frame_length, usual.frame_hop, usual.frame_bins
    shorter = max(length // 2, SHORTEST_FRAME)
    frames: dict[str, Keys] = {"": {}}
    if not keep_front_end:
        frames = {
            f", hop {step}, {bands} bands": {"frame_length": size, "frame_hop": step, "frame_bins": bands}
            for size, step, bands in (
                (length, min(2 * hop, length), bins),
                (length, length, bins // 2),
                (shorter, shorter, bins // 2),
            )
        }
    for name, keys in frames.items():
        yield f"deep{name}", partial(_over_frames, [3, 3, 3, 3], [2, 1, 1, 1], **keys)
        yield f"shallow{name}", partial(_over_frames, [3, 3], [2, 1], **keys)
    yield f"pointwise{name}", partial(_over_frames, [1, 1], [1, 1], **keys)


def _blocks(stride: int, steps: int, rows: list[tuple[int, int, int, int]]) -> Keys:
    """From each block's filters, kernel, groups and pool. Kernels and pools shrink to fit."""
    kernels, pools = [], []
    for index, (_, kernel, _, pool) in enumerate(rows):
        kernels.append(max(min(kernel, steps // 4 * 2 + 1), 1 if index else 2 * stride - 1))
        steps -= (kernels[-1] - 1) // (1 if index else stride)
        pools.append(pool if steps >= 4 * pool else 1)
        steps //= pools[-1]
    return {
        "filters": [row[0] for row in rows],
        "kernels": kernels,
        "strides": [stride, *[1] * (len(rows) - 1)],
        "groups": [row[2] for row in rows],
        "pool_size": pools,
    }


def _first(width: int) -> int:
    """The first block has the most steps, so it is the dearest place for a filter."""
    return max(width // 4 * 2, _WIDTHS[0])


def _deep(stride: int, steps: int, width: int, **keys: object) -> Keys:
    rows = [(_first(width), 9, 1, 2), (width, 5, 1, 2), (width, 5, 1, 2), (width, 5, 1, 1)]
    return _blocks(stride, steps, rows) | keys


def _separable(stride: int, steps: int, width: int) -> Keys:
    first = _first(width)
    rows = [(first, 9, 1, 2), (first, 7, first, 1), (width, 1, 1, 2), (width, 7, width, 1)]
    return _blocks(stride, steps, [*rows, (2 * width, 1, 1, 1)])


def _shallow(stride: int, steps: int, width: int) -> Keys:
    return _blocks(stride, steps, [(width, 4 * stride + 1 if stride > 2 else 9, 1, 4), (width, 5, 1, 1)])


def _over_frames(kernels: list[int], pools: list[int], width: int, **keys: object) -> Keys:
    return {"filters": [width] * len(kernels), "kernels": kernels, "pool_size": pools, **keys}
