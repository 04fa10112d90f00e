"""The network for data that comes with no config, from the data's shape alone."""

from collections.abc import Iterator
from typing import Any

from hil.errors import InputError
from hil.graph.config import CNN1DConfig
from hil.graph.config_keys import DEFAULTS
from hil.graph.front_end import FrontEnd, front_end_of
from hil.graph.tensor import Shape

MAX_PARAMETERS, MAX_MACS = 25_000, 5_000_000

# The first layer strides until it leaves at most this many steps, which bounds the MACs of all the others.
_LONGEST = 256
# From this many steps there is room for a fifth block, which sees all of the window.
_DEEP = 128
_FINE_VALUES = 1024
# In a window this short, as in a regression, where a feature is tends to matter: flatten, don't average.
_SHORT = 32
# Filters of the first block and of the others, widest first.
_WIDTHS = (16, 32), (16, 24), (8, 24), (8, 16), (4, 16), (4, 8), (2, 8), (1, 4)
_WIDTHS_ON_SPECTRA = (32, 32), (24, 32), *_WIDTHS
# Kernels and pools without padding, those that reach furthest first.
_UNPADDED = ([9, 7, 7, 7], [2, 2, 2, 1]), ([9, 7, 7], [2, 2, 1]), ([9, 5, 5], [2, 1, 1])
_ON_FRAMES = (
    ([5, 5, 5, 5], [2, 2, 1, 1]),
    ([3, 3, 3, 3], [2, 2, 1, 1]),
    ([3, 3, 3], [2, 1, 1]),
    ([3, 3, 1], [1, 1, 1]),
    ([1, 1, 1], [1, 1, 1]),
)
_FEWEST_STEPS = 4

Keys = dict[str, Any]


def choose_config(*, continuous: bool = False, **keys: Any) -> CNN1DConfig:
    """The widest network within those limits, for the keys that `fit.data_keys` gives and a front end's.

    For `continuous` recordings it has no padding, so that a stream computes only what is new.
    """
    length, channels = keys["signal_length"], keys.get("in_channels", 1)
    front_end = front_end_of(DEFAULTS | keys, length)
    for own in (
        _on_spectra(front_end, length, "outputs" in keys)
        if front_end
        else _on_samples(length, channels, "outputs" in keys, continuous)
    ):
        config = CNN1DConfig(**keys, **own, fc_units=0, batch_norm=True)
        if is_small(config):
            return config
    shape = ", ".join(f"{name} = {value:,}" for name, value in keys.items() if isinstance(value, int))
    raise InputError(
        f"No network of at most {MAX_PARAMETERS:,} parameters fits data with {shape}. "
        "Use fewer channels or classes or a shorter window, or give a config."
    )


def is_small(config: CNN1DConfig) -> bool:
    return config.parameters <= MAX_PARAMETERS and config.macs - config.front_end_macs < MAX_MACS


def stride_for(length: int, most_steps: int) -> int:
    """The least power of two that leaves no more."""
    return 1 << ((length - 1) // most_steps).bit_length()


def _on_samples(length: int, channels: int, is_regression: bool, continuous: bool) -> Iterator[Keys]:
    keeps_position = length <= _SHORT or is_regression
    stride = stride_for(length, _LONGEST)
    steps = -(-length // stride)
    pools = _pools(steps, shortest=3 if keeps_position else 8)
    kernels = [9, *[7] * (len(pools) - 1)]
    unpadded = _fitting(_UNPADDED, steps) if continuous and length > _SHORT else None
    kernels, pools = unpadded or (kernels, pools)
    if not (continuous or keeps_position) and steps >= _DEEP:
        # A maximum keeps the fine detail that a stride would drop, so it takes over where that is cheap.
        fine = min(stride_for(length * channels, _FINE_VALUES), stride)
        kernels, pools, stride = [9, 7, 7, 5, 5], [2 * stride // fine, 2, 2, 2, 1], fine
    for first, others in _WIDTHS:
        yield {
            "filters": [first, *[others] * (len(pools) - 1)],
            "kernels": 3 if length <= _SHORT else [max(kernels[0], 2 * stride + 1), *kernels[1:]],
            "strides": [stride, *[1] * (len(pools) - 1)],
            "paddings": 0 if unpadded else "same",
            "pool_size": pools,
            "global_pool": None if keeps_position else "avg",
        }


def _on_spectra(front_end: FrontEnd, length: int, is_regression: bool) -> Iterator[Keys]:
    """A sound may fill any part of its window, so its strongest sign counts. A vibration fills it all."""
    kernels, pools = _fitting(_ON_FRAMES, front_end.result(Shape(length, 1)).length) or _ON_FRAMES[-1]
    for first, others in _WIDTHS_ON_SPECTRA:
        yield {
            "filters": [first, *[others] * (len(pools) - 1)],
            "kernels": kernels,
            "pool_size": pools,
            "global_pool": "max" if front_end.frontend == "mel" else None if is_regression else "avg",
        }


def _fitting(
    stacks: tuple[tuple[list[int], list[int]], ...], length: int
) -> tuple[list[int], list[int]] | None:
    """The first that leaves a few steps without padding."""
    for kernels, pools in stacks:
        left = length
        for kernel, pool in zip(kernels, pools, strict=True):
            left = (left - kernel + 1) // pool
        if left >= _FEWEST_STEPS:
            return kernels, pools
    return None


def _pools(length: int, shortest: int) -> list[int]:
    """Halve up to three times, then end with unpooled blocks: one, or enough to make three in all."""
    halvings = sum(length >> times >= shortest for times in range(1, 4))
    return [2] * halvings + [1] * max(1, 3 - halvings)
