"""From what a user names to a run."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hil.api.models import load_model, train_demo
from hil.data.dataset import Windows
from hil.data.load import load_windows
from hil.data.options import DEFAULT_OPTIONS, DataOptions
from hil.data.vectors_file import held_out_from
from hil.errors import InputError
from hil.files import PathLike
from hil.formats.model_file import vectors_path
from hil.formats.report import Report
from hil.graph.model import Model
from hil.progress import Progress, silent
from hil.targets.base import Target
from hil.verify.verification import Run


def prepare(
    model: Model | PathLike | None,
    *,
    vectors: Windows | np.ndarray | PathLike | None = None,
    options: DataOptions = DEFAULT_OPTIONS,
    seed: int = 0,
    progress: Progress = silent,
    **settings: Any,
) -> Run:
    """With no model, train the demo. With no vectors, take the model's vectors file or generate some.

    `settings` are those of `Run`.
    """
    name, source = "model", "given"
    if model is None:
        demo = train_demo(seed, progress)
        model, name = demo.model, "demo"
        if vectors is None:
            vectors, source = demo.dataset.test, "held out"
    elif not isinstance(model, Model):
        path, model = Path(model), load_model(model, seed=seed)
        name = path.stem
        if vectors is None and model.trained and vectors_path(path).exists():
            source, vectors = vectors_path(path).name, _own_vectors(model, vectors_path(path))

    if isinstance(vectors, np.ndarray):
        vectors = Windows(vectors.astype(np.float32))
    elif vectors is not None and not isinstance(vectors, Windows):
        source = Path(vectors).name
        if model.reading and not model.trained:
            options = replace(options, rate=options.rate or model.reading.rate)
        vectors = load_windows(vectors, model.expects, options, progress)
        if not model.trained:
            vectors = Windows(vectors.x)
    return Run(model, vectors, seed=seed, name=name, source=source, progress=progress, **settings)


def run(
    model: Model | PathLike,
    target: Target,
    *,
    vectors: Windows | np.ndarray | PathLike | None = None,
    engine: str = "viper",
    count: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Report:
    """Verify a model on a connected target. A mismatch fails the report; a dead link raises `DeviceError`."""
    return prepare(model, vectors=vectors, engine=engine, count=count, seed=seed, progress=progress).on(
        target
    )


def _own_vectors(model: Model, path: Path) -> Windows:
    windows = load_windows(path, replace(model.expects, seen=None))
    if held_out_from(path) not in ("", model.digest):
        raise InputError(
            f"{path} was written for another model, so this one may have been trained on its windows. "
            f"Copy the two files together, or use it anyway with --vectors {path}"
        )
    return windows
