"""From a model and a recording, as a user names them, to a replay."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hil.api.models import load_model
from hil.data.continuous import as_signal, load_signal
from hil.data.options import DEFAULT_OPTIONS, DataOptions
from hil.data.rate import is_same_rate
from hil.errors import InputError
from hil.files import PathLike
from hil.formats.report import Report
from hil.graph.model import Model
from hil.progress import Progress, silent
from hil.targets.base import Target
from hil.verify.replaying import ReplayRun


def prepare_replay(
    model: Model | PathLike | None,
    *,
    recording: np.ndarray | PathLike,
    options: DataOptions = DEFAULT_OPTIONS,
    seed: int = 0,
    progress: Progress = silent,
    **settings: Any,
) -> ReplayRun:
    """`settings` are those of `ReplayRun`."""
    if model is None:
        raise InputError("A replay needs the model for its recording: hil run MODEL --replay RECORDING")
    name = "model"
    if not isinstance(model, Model):
        name, model = Path(model).stem, load_model(model, seed=seed)
    own_rate = model.reading.rate if model.reading else None
    if isinstance(recording, np.ndarray):
        if own_rate and options.rate and not is_same_rate(own_rate, options.rate):
            raise InputError(f"The model takes {own_rate:g} Hz, not {options.rate:g}. Resample the array.")
        signal, source = as_signal(recording, own_rate or options.rate), "given"
    else:
        flags = options if model.trained else replace(options, rate=options.rate or own_rate)
        signal, source = (
            load_signal(recording, model.expects, flags, progress),
            Path(recording).resolve().name,
        )
    if model.resampled:
        logging.getLogger("hil").info(
            "The model was trained on takes that were stretched to one window, and a stream stretches none."
        )
    return ReplayRun(
        model, signal, hop=options.hop, seed=seed, name=name, source=source, progress=progress, **settings
    )


def replay(
    model: Model | PathLike,
    target: Target,
    recording: np.ndarray | PathLike,
    *,
    hop: int | None = None,
    rate: float | None = None,
    engine: str = "viper",
    count: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
    **events: Any,
) -> Report:
    """Send a file, a folder or `(samples, channels)` values through the module's `Stream`, and verify it.

    `events` are the arguments of the module's `Events`: `background`, `confidence`, `hold` and `release`.
    """
    return prepare_replay(
        model,
        recording=recording,
        options=DataOptions(hop=hop, rate=rate),
        events=events,
        engine=engine,
        count=count,
        seed=seed,
        progress=progress,
    ).on(target)
