"""The network for data that comes with no config, from the data's shape alone."""

from hil.errors import InputError
from hil.graph.config import CNN1DConfig

MAX_PARAMETERS, MAX_MACS = 25_000, 5_000_000

# The first layer strides until it leaves at most this many steps, which bounds the MACs of all the others.
_LONGEST = 256
# In a window this short, as in a regression, where a feature is tends to matter: flatten, don't average.
_SHORT = 32
# Filters of the first block and of the others, widest first.
_WIDTHS = (16, 32), (16, 24), (8, 24), (8, 16), (4, 16), (4, 8), (2, 8), (1, 4)


def choose_config(**from_data: int) -> CNN1DConfig:
    """The widest network within those limits, for the keys that `fit.data_keys` gives."""
    length = from_data["signal_length"]
    keeps_position = length <= _SHORT or "outputs" in from_data
    stride = 1
    while length > stride * _LONGEST:
        stride *= 2
    pools = _pools(-(-length // stride), shortest=3 if keeps_position else 8)
    wide_kernels = [max(9, 2 * stride + 1), *[7] * (len(pools) - 1)]
    for first, others in _WIDTHS:
        config = CNN1DConfig(
            **from_data,
            filters=[first, *[others] * (len(pools) - 1)],
            kernels=3 if length <= _SHORT else wide_kernels,
            strides=[stride, *[1] * (len(pools) - 1)],
            paddings="same",
            pool_size=pools,
            global_pool=None if keeps_position else "avg",
            fc_units=0,
            batch_norm=True,
        )
        if config.parameters <= MAX_PARAMETERS and config.macs < MAX_MACS:
            return config
    shape = ", ".join(f"{name} = {value:,}" for name, value in from_data.items())
    raise InputError(
        f"No network of at most {MAX_PARAMETERS:,} parameters fits data with {shape}. "
        "Use fewer channels or classes or a shorter window, or give a config."
    )


def _pools(length: int, shortest: int) -> list[int]:
    """Halve up to three times, then end with unpooled blocks: one, or enough to make three in all."""
    halvings = sum(length >> times >= shortest for times in range(1, 4))
    return [2] * halvings + [1] * max(1, 3 - halvings)
