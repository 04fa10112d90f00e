"""The model file: an `.npz` of arrays, and a versioned JSON manifest that says how they fit together."""

import dataclasses
import io
import json
import os
import zipfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hil.data.dataset import Windows
from hil.data.vectors_file import held_out_from, vectors_bytes
from hil.errors import InputError
from hil.files import PathLike, write_file
from hil.formats import model_format1
from hil.formats.model_schema import check_model
from hil.graph import canonical
from hil.graph.model import Model
from hil.passes.probes import lookalikes

FORMAT = 2
MAX_BYTES = 256 << 20
_VECTORS_MARK = b"held out by hil"

_UPGRADES = {1: model_format1.upgrade}
"""From each earlier format to the next."""


def save_model(model: Model, path: PathLike) -> None:
    write_file(path, model_bytes(model))


def model_bytes(model: Model) -> bytes:
    arrays: dict[str, Any] = {}

    def stored(key: str, array: np.ndarray) -> dict[str, str]:
        arrays[key] = array
        return {"array": key}

    fields = {
        field.name: canonical.encode(getattr(model, field.name), field.name, stored)
        for field in dataclasses.fields(model)
    }
    manifest = json.dumps({"format": FORMAT, "model": fields})
    content = io.BytesIO()
    np.savez_compressed(content, manifest=np.frombuffer(manifest.encode(), np.uint8), **arrays)
    return content.getvalue()


def read_model(path: PathLike) -> Model:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path} unpacks to over {MAX_BYTES >> 20} MB, the limit for a model file.")
        with np.load(path, allow_pickle=False) as arrays:
            if "manifest" not in arrays:
                raise InputError(f"{path} holds arrays but no model. If it is data, run: hil train {path}")
            manifest = json.loads(arrays["manifest"].tobytes())
            if manifest["format"] > FORMAT:
                raise InputError(
                    f"{path} has format {manifest['format']} and this hil reads up to {FORMAT}. Upgrade hil."
                )
            fields = manifest["model"]
            for older in range(manifest["format"], FORMAT):
                fields = _UPGRADES[older](fields, arrays)
            model = Model(**{name: canonical.decode(part, arrays, name) for name, part in fields.items()})
        check_model(model)
        if manifest["format"] == 1 and model.trained:
            # Its probes are windows of the training data.
            return dataclasses.replace(model, probes=lookalikes(model.probes, len(model.probes)))
        return model
    except InputError:
        raise
    except OSError as error:
        if not Path(path).is_file() or isinstance(error, PermissionError):
            raise InputError(f"Can't read the model {path}: {error.strerror}. Check the path.") from error
        raise _damaged(path, error) from error
    # zipfile, zlib, NumPy and json each have their own ways to fail on damaged bytes.
    except Exception as error:
        raise _damaged(path, error) from error


def _damaged(path: PathLike, error: Exception) -> InputError:
    return InputError(
        f"{path} is not a model file, or is damaged ({str(error)[:200]}). "
        "Give the .npz that `hil train` or `hil import` wrote, or a .toml config."
    )


def vectors_path(model_path: PathLike) -> Path:
    """Where a model's held-out windows are kept."""
    return Path(model_path).with_suffix(".vectors.npz")


def check_destination(path: PathLike) -> None:
    """Refuse to save where that would replace anything but an earlier model and its vectors."""
    if Path(path).suffix.lower() != ".npz":
        raise InputError(f"A model file's name ends in .npz, and {path} does not. Try -o model.npz.")
    folder = next(parent for parent in Path(path).absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(
            f"Can't write {path}: {folder} is not a folder that you can write to. Choose another -o."
        )
    for place, is_ours in (Path(path), _is_model), (vectors_path(path), partial(_is_held_out, Path(path))):
        if place.exists() and not (zipfile.is_zipfile(place) and is_ours(place)):
            raise InputError(
                f"{place} exists, and hil did not write it as it is. Move it, or choose another name with -o."
            )


def held_out_bytes(model: Model, windows: Windows) -> bytes:
    """The vectors file that goes with a model. Any tool that saves it again drops its mark."""
    content = io.BytesIO(vectors_bytes(windows, model.labels, model.digest))
    with zipfile.ZipFile(content, "a") as archive:
        archive.comment = _VECTORS_MARK
    return content.getvalue()


def _is_model(path: Path) -> bool:
    return zipfile.Path(path, "manifest.npy").exists()


def _is_held_out(model_path: Path, path: Path) -> bool:
    """Those of 0.1.0 have no mark, and name a model of format 1."""
    with zipfile.ZipFile(path) as archive:
        if archive.comment == _VECTORS_MARK:
            return True
    with suppress(InputError):
        return read_model(model_path).first_digest == (held_out_from(path) or None)
    return False
