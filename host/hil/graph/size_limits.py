"""How large a network may be. Each limit is far above what fits a board."""

from hil.errors import InputError

MAX_BLOCKS = 64
MAX_CONFIG_BYTES = 1 << 16
MAX_PARAMETERS = 20_000_000
MAX_MACS = 2_000_000_000
MAX_TENSOR_VALUES = 16_000_000


def check_size(parameters: int, macs: int, largest_tensor: int) -> None:
    for count, limit, what in (
        (largest_tensor, MAX_TENSOR_VALUES, "values in one tensor"),
        (parameters, MAX_PARAMETERS, "parameters"),
        (macs, MAX_MACS, "MACs"),
    ):
        if count > limit:
            raise InputError(
                f"The network has {count:,} {what}, and the limit is {limit:,}. "
                "Use fewer filters, more pooling or a shorter signal."
            )
