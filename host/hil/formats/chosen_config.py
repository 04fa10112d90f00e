"""The config that a search chose, as a TOML file beside its model."""

import json
import zlib
from contextlib import suppress
from itertools import count
from pathlib import Path

from hil.files import PathLike, read_within
from hil.graph.config import CNN1DConfig
from hil.graph.size_limits import MAX_CONFIG_BYTES


def config_bytes(config: CNN1DConfig) -> bytes:
    # For numbers, flags, plain words and lists of them, JSON is TOML.
    return _signed(
        "".join(f"{key} = {json.dumps(value)}\n" for key, value in config.as_keys().items()).encode()
    )


def config_path(model_path: PathLike) -> Path:
    """The first of `model.toml`, `model.2.toml` and so on that is free, or as a search wrote it."""
    paths = (
        Path(model_path).with_suffix(f".{number}.toml" if number > 1 else ".toml") for number in count(1)
    )
    return next(path for path in paths if not path.is_symlink() and (not path.exists() or _is_ours(path)))


def _signed(keys: bytes) -> bytes:
    return b"# Chosen by hil train (%08x). The next search replaces it, unless it is edited.\n%s" % (
        zlib.crc32(keys),
        keys,
    )


def _is_ours(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file() and (content := read_within(path, MAX_CONFIG_BYTES)):
            # Git may have changed the line ends.
            content = content.replace(b"\r\n", b"\n")
            return content == _signed(content.partition(b"\n")[2])
    return False
