"""The project's own vectors file: an `.npz` of `format`, `x`, and optionally `y`, `labels`, `model`."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hil.data.dataset import Windows
from hil.errors import InputError
from hil.files import PathLike, write_file

FORMAT = 1


def save_vectors(path: PathLike, windows: Windows, labels: Sequence[str] = (), model: str = "") -> None:
    write_file(path, vectors_bytes(windows, labels, model))


def vectors_bytes(windows: Windows, labels: Sequence[str], model: str) -> bytes:
    """A file that `load_windows` reads back. `windows.y` holds indices into `labels`, or targets.

    `model` is the digest of the model from whose training they were held out.
    """
    arrays: dict[str, Any] = {"format": np.int64(FORMAT), "x": np.asarray(windows.x, np.float32)}
    if windows.y is not None:
        arrays["y"] = windows.y
    if len(labels):
        arrays["labels"] = np.array(labels, dtype=np.str_)
    if model:
        arrays["model"] = np.str_(model)
    content = io.BytesIO()
    np.savez(content, **arrays)
    return content.getvalue()


def held_out_from(path: PathLike) -> str:
    """The digest of the model that a readable vectors file belongs to, if it names one."""
    with np.load(path) as arrays:
        return str(arrays.get("model", ""))


def is_vectors_file(name: str, arrays: Mapping[str, np.ndarray]) -> bool:
    """Whether these arrays are a vectors file's, so that `x` is (N, T, C). Refuses a newer format."""
    version = arrays.get("format")
    if version is None or version.size != 1 or version.dtype.kind not in "iu":
        return False
    if version.item() > FORMAT:
        raise InputError(
            f"{name} is a vectors file of format {version.item()}, and this version of hil reads format "
            f"{FORMAT}. Upgrade hil, or write the file again with this version."
        )
    return True
