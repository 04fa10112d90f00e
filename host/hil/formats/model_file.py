"""The model file: an `.npz` of arrays, and a versioned JSON manifest that says how they fit together."""

import dataclasses
import io
import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from hil.errors import InputError
from hil.files import PathLike, write_file
from hil.formats import model_format1
from hil.graph import canonical
from hil.graph.model import Model
from hil.passes.bounds import prove_ranges

FORMAT = 2
MAX_BYTES = 256 << 20

_UPGRADES = {1: model_format1.upgrade}
"""From each earlier format to the next."""


def save_model(model: Model, path: PathLike) -> None:
    """Write `model` to an `.npz` file."""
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
    write_file(path, content.getvalue())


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
            return _checked(Model(**{name: canonical.decode(part, arrays) for name, part in fields.items()}))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Can't read the model {path}: {error.strerror}. Check the path.") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
    ) as error:
        raise InputError(
            f"{path} is not a model file, or is damaged ({error}). "
            "Give the .npz that `hil train` or `hil import` wrote, or a .toml config."
        ) from error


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
    for place, ours in (Path(path), "manifest.npy"), (vectors_path(path), "format.npy"):
        if place.exists() and not (zipfile.is_zipfile(place) and zipfile.Path(place, ours).exists()):
            raise InputError(f"{place} exists, and hil did not write it. Choose another name with -o.")


def _checked(model: Model) -> Model:
    """Run both networks once, so that parts that don't fit together show here and not on a board."""
    prove_ranges(model.quantized)
    raw = model.quantized.conversion.to_raw(model.probes[:1])
    if model.scores(raw).shape != model.graph.scores(raw).shape:
        raise ValueError("its two networks differ in shape")
    return model
