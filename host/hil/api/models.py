"""The ways to get a model: open one, or train one."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import structs

from hil.data.dataset import Dataset, Windows
from hil.data.load import load_dataset
from hil.data.options import DEFAULT_OPTIONS, DataOptions, Expect
from hil.data.rate import is_same_rate
from hil.data.reading import Reading
from hil.data.synthetic import vibration_demo
from hil.errors import InputError
from hil.files import PathLike, write_files
from hil.formats.model_file import check_destination, held_out_bytes, model_bytes, read_model, vectors_path
from hil.graph.cnn import CNN1D, seeded
from hil.graph.config import CNN1DConfig
from hil.graph.config_file import load_config, stated_in
from hil.graph.model import Model
from hil.graph.task import mean_of_classes, spread_of_targets
from hil.graph.tensor import HIGHEST_SAMPLE
from hil.passes.bounds import check_size
from hil.passes.novelty import with_novelty
from hil.passes.quantize import quantize
from hil.passes.ranges import Choice, announce, best_quantized
from hil.progress import Progress, silent
from hil.train.anomaly import fit_anomaly
from hil.train.default_network import choose_config
from hil.train.fit import data_keys, fit
from hil.train.views import quiet_view

log = logging.getLogger("hil")

DEMO_CONFIG = CNN1DConfig(signal_length=64, filters=[16, 32])
_NOISE_WINDOWS, _JUDGED_WINDOWS = 256, 512
_NOISE_SOUNDS, _LOUDNESS_CHANGES = 32, 4
_RECALL_GAIN = 0.02
"""What a second training has to add to the mean recall."""


class Original(NamedTuple):
    """What an imported file that was quantized already answers for the first held-out windows."""

    runtime: str
    answers: np.ndarray


@dataclass(frozen=True, eq=False)
class Fitted:
    """A model, and the data that it was trained or calibrated on."""

    model: Model
    dataset: Dataset
    original: Original | None = None

    def save(self, path: PathLike) -> None:
        """Write the model, and beside it the held-out windows that `hil run` streams."""
        check_destination(path)
        vectors = held_out_bytes(self.model, self.dataset.test)
        write_files({vectors_path(path): vectors, Path(path): model_bytes(self.model)})


def load_model(source: PathLike | CNN1DConfig, *, seed: int = 0, data: Dataset | None = None) -> Model:
    """Open a model file. A config or its `.toml` gets random weights, and any shape it lacks from `data`."""
    if not isinstance(source, CNN1DConfig):
        if Path(source).suffix.lower() in (".onnx", ".tflite"):
            raise InputError(f"Quantize {source} first: hil import {source} --data DATA -o model.npz")
        if Path(source).suffix.lower() != ".toml":
            return read_model(source)
        source = config_for(data, source)[1] if data else load_config(source, {}, None, choose_config)
    graph = CNN1D(source, seed).graph
    count = max(min(_NOISE_WINDOWS, (1 << 22) // graph.input_shape.size), 1)
    # A stream of its own, or the first windows would repeat the weights.
    noise = seeded(seed).spawn(1)[0].standard_normal((count, *graph.input_shape), np.float32)
    if not source.front_end:
        return quantize(graph, noise, trained=False)
    model = quantize(graph, _made_up_counts(noise[:_NOISE_SOUNDS], seeded(seed)), trained=False)
    return replace(model, reading=Reading(rate=source.front_end.sample_rate))


def _made_up_counts(noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Whole numbers, as a driver gives, whose loudness changes between windows and within each."""
    count, length, channels = noise.shape
    octaves = rng.uniform(2, 12, (count, _LOUDNESS_CHANGES, channels)).astype(np.float32)
    spreads = np.exp2(octaves)[:, np.arange(length) * _LOUDNESS_CHANGES // length]
    return np.rint(noise * spreads).clip(-HIGHEST_SAMPLE, HIGHEST_SAMPLE)


def config_for(data: Dataset, config: PathLike | CNN1DConfig) -> tuple[Dataset, CNN1DConfig]:
    """The data cut to any length that the config states, and the config with what the data tells."""
    if isinstance(config, CNN1DConfig):
        data = data.cut_to(config.signal_length)
    else:
        data = data.cut_to(stated_in(config).length or data.train.x.shape[1])
        config = load_config(config, data_keys(data.train, data.labels), data.reading.rate, choose_config)
    if rate := config.front_end and config.front_end.sample_rate:
        if not is_same_rate(rate, data.reading.rate or rate):
            raise InputError(
                f"The config has sample_rate = {rate:g}, and the data was read at {data.reading.rate:g} Hz. "
                f"Leave the key out, or read the data with --rate {rate:g}."
            )
        data = replace(data, reading=structs.replace(data.reading, rate=rate))
    return data, config


def default_config(data: Dataset) -> CNN1DConfig:
    """Sound gets a front end, and continuous recordings a network that streams well."""
    reading = data.reading
    front_end = {"frontend": "mel", "sample_rate": reading.rate} if reading.sound else {}
    return choose_config(continuous=bool(reading.hop), **data_keys(data.train, data.labels), **front_end)


def read_for_training(
    path: PathLike,
    config: PathLike | None = None,
    *,
    replacing: PathLike | None = None,
    test: PathLike | None = None,
    options: DataOptions = DEFAULT_OPTIONS,
    progress: Progress = silent,
) -> Dataset:
    """`load_dataset`, as the config needs it, and as it was read for the model in the file `replacing`."""
    expect = earlier = Expect()
    if config:
        stated = stated_in(config)
        expect = Expect(stated.length, front_end=stated.front_end, stereo=stated.channels == 2)
        options = replace(options, rate=options.rate or stated.rate)
    # A model that doesn't open is replaced all the same.
    with suppress(InputError):
        earlier = read_model(replacing).expects if replacing else earlier
    return load_dataset(path, test=test, options=options, expect=expect, earlier=earlier, progress=progress)


def train_model(
    data: Dataset,
    config: PathLike | CNN1DConfig | None = None,
    *,
    seed: int = 0,
    steps: int | None = None,
    progress: Progress = silent,
) -> Fitted:
    """Train and quantize on `data.train`. With no config, the network is chosen from the data's shape."""
    if data.reading.task == "anomaly":
        if config or steps:
            raise InputError(
                "An anomaly model has no network to train, so it takes no config and no --steps."
            )
        model = fit_anomaly(data.train, data.channel_names, seed, cut=bool(data.reading.hop))
        return _remembering(model, data)
    if config is None:
        config = default_config(data)
    else:
        data, config = config_for(data, config)
        check_size(config.skeleton)
    train = partial(fit, data.train, data.labels, data.channel_names, config, seed=seed, steps=steps)
    choice = best_quantized(train(progress=progress), data.train)
    view = choice.model.graph.normalisation
    recall = _mean_recall(choice.model, data.train) if data.labels and not config.front_end else 1
    if recall < 1 - _RECALL_GAIN and (narrow := quiet_view(view, data.train)):
        again = best_quantized(train(view=narrow, progress=progress), data.train)
        if _mean_recall(again.model, data.train) > recall + _RECALL_GAIN:
            log.info("The quietest classes need the input's whole range, so louder ones are clipped.")
            choice = again
    return finished(choice, data)


def _mean_recall(model: Model, train: Windows) -> float:
    windows = train.spread(_JUDGED_WINDOWS)
    assert windows.y is not None
    return mean_of_classes(model.predict(windows.x) == windows.y, windows.y)


def train_demo(seed: int = 0, progress: Progress = silent) -> Fitted:
    log.info("No model was given, so this trains a small demo on synthetic vibration.")
    return train_model(vibration_demo(seed), DEMO_CONFIG, seed=seed, progress=progress)


def finished(choice: Choice, data: Dataset) -> Fitted:
    """Check the quantized model, and give it what it has to remember of the data."""
    choice.fidelity.check(choice.model)
    announce(choice)
    model = choice.model
    if model.labels:
        model = with_novelty(model, data.train, data.test)
    elif data.train.y is not None:
        model = replace(model, target_spread=spread_of_targets(data.train.y))
    return _remembering(model, data)


def _remembering(model: Model, data: Dataset) -> Fitted:
    return Fitted(replace(model, resampled=data.resampled, reading=data.reading, seen=data.seen), data)
