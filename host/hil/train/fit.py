"""Training: from labelled windows to a float graph."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from hil.data.dataset import Windows
from hil.errors import InputError
from hil.graph.cnn import seeded
from hil.graph.config import CNN1DConfig
from hil.graph.config_keys import check_against_data, whole_number
from hil.graph.network import FloatGraph
from hil.graph.operators import Scale
from hil.graph.ops.to_levels import Normalise
from hil.graph.task import task_for
from hil.progress import Progress, silent
from hil.train.batches import BATCH_SIZE, Batches
from hil.train.default_network import choose_config
from hil.train.spectra import SpectrumBatches
from hil.train.trainer import Trainer, scarcity_of
from hil.train.views import choose_view, view_for_spectra

MAX_TRAINING_BYTES = 4 << 30

_STATISTICS_BATCHES = 64
_TRIAL_SHARE = 0.3


def fit(
    train: Windows,
    labels: Sequence[str],
    channel_names: Sequence[str] = (),
    config: CNN1DConfig | None = None,
    *,
    seed: int = 0,
    steps: int | None = None,
    view: Normalise | None = None,
    progress: Progress = silent,
) -> FloatGraph:
    """Train the config's network, or one chosen from the data's shape. No `labels` means regression."""
    keys = data_keys(train, labels)
    config = config or choose_config(continuous=False, **keys)
    check_against_data(config.as_keys(), keys)
    _check_memory(config)
    check_finite(train)
    steps = default_steps(len(train), config) if steps is None else whole_number("steps", steps)
    view = view or view_for(train, labels, config, seed, steps, progress)
    graph = _trained(
        train, view, config=config, labels=tuple(labels), seed=seed, steps=steps, progress=progress
    )
    return replace(graph, channel_names=tuple(channel_names))


def view_for(
    train: Windows,
    labels: Sequence[str],
    config: CNN1DConfig,
    seed: int,
    steps: int,
    progress: Progress = silent,
) -> Normalise:
    """How the network should see raw values, in a training of `steps`."""
    if config.front_end:
        return view_for_spectra(train.x)
    trial = partial(_trained, config=config, labels=tuple(labels), seed=seed, progress=progress)
    return choose_view(train, partial(trial, steps=math.ceil(_TRIAL_SHARE * steps)))


# These products are too small to gain from threads, and one thread adds in the same order every time.
@threadpool_limits.wrap(1)
def _trained(
    train: Windows,
    view: Normalise,
    *,
    config: CNN1DConfig,
    labels: tuple[str, ...],
    seed: int,
    steps: int,
    progress: Progress,
) -> FloatGraph:
    scarcity = scarcity_of(config, len(train))
    rng, trainer = seeded(seed).spawn(1)[0], Trainer(config, seed, scarcity)
    batches = (
        SpectrumBatches(train, config, view, rng, progress)
        if config.front_end
        else Batches(train, len(labels), view, rng, blending=scarcity)
    )
    trainer.run(batches, steps, progress)
    count = min(_STATISTICS_BATCHES, math.ceil(4 * len(train) / BATCH_SIZE))
    graph = trainer.network.graph(batches.draw()[0] for _ in range(count))
    if not labels:
        graph = _in_target_units(graph, batches.target_mean, batches.target_std)
    task = task_for(labels, graph.task.activation)
    return replace(batches.fed(graph), task=task)


def data_keys(train: Windows, labels: Sequence[str]) -> dict[str, int]:
    """The config keys that the data decides."""
    x, y = train.x, train.y
    if x.ndim != 3 or x.size == 0:
        raise InputError(
            f"Training needs at least one window, as (N, T, C), not an array of shape {x.shape}."
        )
    if y is None:
        raise InputError("The training windows have no labels or targets. Give data that has them.")
    if not labels:
        if y.ndim != 2 or len(y) != len(x):
            raise InputError(f"Regression targets must be ({len(x)}, outputs), not {y.shape}.")
    elif len(labels) < 2:
        raise InputError(f"The data has only the class {labels[0]!r}. Add windows of another class.")
    elif y.shape != (len(x),) or y.dtype.kind not in "iu" or y.min() < 0 or y.max() >= len(labels):
        raise InputError(f"Each of the {len(x)} windows needs one class index from 0 to {len(labels) - 1}.")
    head = {"num_classes": len(labels)} if labels else {"outputs": y.shape[1]}
    return {"signal_length": x.shape[1], "in_channels": x.shape[2], **head}


def default_steps(windows: int, config: CNN1DConfig | None = None) -> int:
    """More data gets more steps, but fewer passes. Sound is varied more, and takes longer to learn."""
    is_sound = config and config.front_end and config.front_end.frontend == "mel"
    return min(max(600, round((260 if is_sound else 130) * math.cbrt(windows))), 10_000)


def check_finite(train: Windows) -> None:
    for what, values in ("windows", train.x), ("targets", train.y):
        assert values is not None
        # A sum is finite only if all its terms are, and takes no copy of the data.
        if not (finite := np.isfinite(values.reshape(len(values), -1).sum(axis=1, dtype=np.float64))).all():
            raise InputError(
                f"The training {what} hold a missing or infinite value, first at index {finite.argmin()}. "
                "Remove it or fill it in."
            )


def _check_memory(config: CNN1DConfig) -> None:
    # A block keeps its patches both ways, and about eight arrays the size of its output.
    values = sum(
        block.convolved.length
        * ((block.source.channels + block.filters) * block.sliding.size + 8 * block.filters)
        for block in config.blocks
    )
    # A recurrent layer keeps about twenty values a unit and step, and its weights' gradient for each step.
    values += config.blocks[-1].result.length * sum(
        20 * op.units + 3 * op.taps + 4 * op.units * op.taps // BATCH_SIZE
        for directions in config.recurrents
        for op in directions.values()
    )
    needed = values * BATCH_SIZE * np.float32().itemsize
    if needed > MAX_TRAINING_BYTES:
        raise InputError(
            f"Training this network takes about {needed / 2**30:.1f} GB, and the limit is "
            f"{MAX_TRAINING_BYTES >> 30} GB. Use a stride in the first block, or a shorter window."
        )


def _in_target_units(graph: FloatGraph, mean: np.ndarray, std: np.ndarray) -> FloatGraph:
    *hidden, last = graph.layers
    scaled = last.op.followed_by(Scale(std, mean))
    assert scaled
    return graph.with_layers([*hidden, replace(last, op=scaled)])
