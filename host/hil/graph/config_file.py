"""A config as a TOML file."""

import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from hil.errors import InputError
from hil.files import PathLike, read_within
from hil.graph.config import CNN1DConfig
from hil.graph.config_keys import DATA_KEYS, FRONT_END_KEYS, canonical_keys, check_against_data, whole_number
from hil.graph.front_end import checked_rate
from hil.graph.size_limits import MAX_CONFIG_BYTES


class Stated(NamedTuple):
    """What a config says of the data, which recordings are then brought to."""

    length: int | None
    channels: int | None
    rate: float | None
    front_end: bool
    network: bool
    """False for a front end alone, which gets the default network."""


def load_config(
    path: PathLike,
    from_data: dict[str, int],
    rate: float | None = None,
    choose: Callable[..., CNN1DConfig] = CNN1DConfig,
) -> CNN1DConfig:
    """A front end gets the data's `rate`, and if the file has no more than that, a network from `choose`."""
    with _keys_of(path) as keys:
        check_against_data(keys, from_data)
        if "signal_length" not in keys | from_data:
            raise InputError(
                "The config leaves the window's shape to the data. Add signal_length, in_channels and "
                "num_classes or outputs to it, or give the data to `hil summary` with --data."
            )
        if "frontend" not in keys:
            return CNN1DConfig(**(keys | from_data))
        build = CNN1DConfig if _has_network(keys) else choose
        return build(**({"sample_rate": rate} | keys | from_data))


def stated_in(path: PathLike) -> Stated:
    with _keys_of(path) as keys:
        length, channels = (
            whole_number(name, keys[name]) if name in keys else None for name in DATA_KEYS[:2]
        )
        return Stated(length, channels, checked_rate(keys), "frontend" in keys, _has_network(keys))


def _has_network(keys: dict[str, Any]) -> bool:
    return not keys.keys() <= {*FRONT_END_KEYS, *DATA_KEYS}


@contextmanager
def _keys_of(path: PathLike) -> Iterator[dict[str, Any]]:
    try:
        if (content := read_within(path, MAX_CONFIG_BYTES)) is None:
            raise InputError(f"A config is at most {MAX_CONFIG_BYTES:,} bytes. Is this the right file?")
        yield canonical_keys(tomllib.loads(content.decode("utf-8-sig")))
    except OSError as error:
        raise InputError(f"Can't read the config {path}: {error.strerror}. Check the path.") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid UTF-8 TOML: {error}. Correct the file.") from error
