"""The ways to get a model: open one, train one, or import one."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from hil.data.dataset import Dataset
from hil.data.options import DEFAULT_OPTIONS, DataOptions
from hil.data.synthetic import vibration_demo
from hil.data.vectors_file import save_vectors
from hil.errors import InputError
from hil.files import PathLike
from hil.formats.model_file import check_destination, read_model, save_model, vectors_path
from hil.graph.axes import Layout
from hil.graph.cnn import CNN1D, seeded
from hil.graph.config import CNN1DConfig
from hil.graph.config_file import load_config
from hil.graph.model import Model
from hil.graph.network import FloatGraph
from hil.graph.task import task_for
from hil.importers.classes import dataset_for
from hil.importers.onnx.onnx_graph import read_onnx
from hil.passes.bounds import check_size
from hil.passes.fidelity import check_fidelity
from hil.passes.quantize import quantize
from hil.progress import Progress, silent
from hil.train.fit import data_keys, fit

log = logging.getLogger("hil")

DEMO_CONFIG = CNN1DConfig(signal_length=64, filters=[16, 32])
_NOISE_WINDOWS = 256


@dataclass(frozen=True, eq=False)
class Fitted:
    """A model, and the data that it was trained or calibrated on."""

    model: Model
    dataset: Dataset

    def save(self, path: PathLike) -> None:
        """Write the model, and beside it the held-out windows that `hil run` streams."""
        check_destination(path)
        save_model(self.model, path)
        save_vectors(vectors_path(path), self.dataset.test, self.model.labels, self.model.digest)


def load_model(source: PathLike | CNN1DConfig, *, seed: int = 0) -> Model:
    """Open a model file. A config, or its `.toml` file, gets random weights from `seed`."""
    if not isinstance(source, CNN1DConfig):
        if Path(source).suffix.lower() == ".onnx":
            raise InputError(f"Quantize {source} first: hil import {source} --data DATA -o model.npz")
        if Path(source).suffix.lower() != ".toml":
            return read_model(source)
        source = load_config(source)
    graph = CNN1D(source, seed).graph
    count = max(min(_NOISE_WINDOWS, (1 << 22) // graph.input_shape.size), 1)
    # A stream of its own, or the first windows would repeat the weights.
    noise = seeded(seed).spawn(1)[0].standard_normal((count, *graph.input_shape), np.float32)
    return quantize(graph, noise, trained=False)


def train_model(
    data: Dataset,
    config: PathLike | CNN1DConfig | None = None,
    *,
    seed: int = 0,
    steps: int | None = None,
    progress: Progress = silent,
) -> Fitted:
    """Train and quantize on `data.train`. With no config, the network is chosen from the data's shape."""
    if config is not None and not isinstance(config, CNN1DConfig):
        config = load_config(config, **data_keys(data.train, data.labels))
    if config is not None:
        check_size(CNN1D(config).graph)
    graph = fit(
        data.train, data.labels, data.channel_names, config, seed=seed, steps=steps, progress=progress
    )
    return _quantized(graph, data)


def train_demo(seed: int = 0, progress: Progress = silent) -> Fitted:
    log.info("No model was given, so this trains a small demo on synthetic vibration.")
    return train_model(vibration_demo(seed), DEMO_CONFIG, seed=seed, progress=progress)


def import_onnx(
    path: PathLike,
    data: PathLike,
    *,
    test: PathLike | None = None,
    labels: Sequence[str] = (),
    options: DataOptions = DEFAULT_OPTIONS,
    progress: Progress = silent,
) -> Fitted:
    """Quantize an ONNX model, calibrating on `data`. `labels` names its classes, in the outputs' order."""
    graph = read_onnx(path, length=options.window, layout=cast(Layout | None, options.layout))
    dataset = dataset_for(graph, data, test, tuple(labels), options, progress)
    task = task_for(dataset.labels, graph.task.activation)
    return _quantized(replace(graph, task=task, channel_names=dataset.channel_names), dataset)


def _quantized(graph: FloatGraph, data: Dataset) -> Fitted:
    model = replace(quantize(graph, data.train.x), resampled=data.resampled)
    check_fidelity(model, data.train)
    return Fitted(model, data)
