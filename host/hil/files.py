"""Reading files of a limited size, and writing them so that a failure never leaves half of one."""

import os
import uuid
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from hil.errors import InputError

PathLike = str | os.PathLike[str]


def read_within(path: PathLike, limit: int) -> bytes | None:
    """None for a file of over `limit` bytes, of which no more is read than that takes to tell."""
    with Path(path).open("rb") as file:
        content = file.read(limit + 1)
    return content if len(content) <= limit else None


def write_file(path: PathLike, content: bytes) -> None:
    write_files({Path(path): content})


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write each under a temporary name beside its place, and rename them only once all are written."""
    temporaries = {path: path.parent / f".{uuid.uuid4().hex}.tmp" for path in contents}
    try:
        with ExitStack() as cleaning:
            for path, content in contents.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                cleaning.callback(temporaries[path].unlink, missing_ok=True)
                temporaries[path].write_bytes(content)
            for path, temporary in temporaries.items():
                temporary.replace(path)
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror}. Choose another place.") from error
