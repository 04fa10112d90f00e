"""A config as a TOML file."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hil.errors import InputError
from hil.files import PathLike, read_within
from hil.graph.config import CNN1DConfig
from hil.graph.config_keys import canonical_keys, check_against_data, whole_number
from hil.graph.size_limits import MAX_CONFIG_BYTES


def load_config(path: PathLike, **from_data: int) -> CNN1DConfig:
    """Read a TOML config. `from_data` fills in the keys that the data tells, and must agree with the file."""
    with _keys_of(path) as keys:
        check_against_data(keys, from_data)
        if "signal_length" not in keys | from_data:
            raise InputError(
                "The config leaves the window's shape to the data. Add signal_length, in_channels and "
                "num_classes or outputs to it, or give the data to `hil summary` with --data."
            )
        return CNN1DConfig(**(keys | from_data))


def stated_length(path: PathLike) -> int | None:
    """The config file's `signal_length`, which recordings are then cut to."""
    with _keys_of(path) as keys:
        return whole_number("signal_length", keys["signal_length"]) if "signal_length" in keys else None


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
