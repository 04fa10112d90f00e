"""Matches a data set's classes or targets to an imported network's outputs."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hil.data.dataset import Dataset
from hil.data.load import UnlabelledError, load_dataset, load_windows
from hil.data.options import DataOptions, Expect
from hil.errors import InputError
from hil.files import PathLike
from hil.graph.network import FloatGraph
from hil.graph.task import Classes
from hil.progress import Progress

log = logging.getLogger("hil")

_ORDER_WINDOWS = 256
# Another order is believed when it gets this share of each class right, and this much more than the assumed.
_CONVINCING, _MARGIN = 0.75, 0.2


def dataset_for(
    graph: FloatGraph,
    data: PathLike,
    test: PathLike | None,
    labels: tuple[str, ...],
    options: DataOptions,
    progress: Progress,
) -> Dataset:
    """The data, with its classes in the order of the outputs. `labels` gives that order, if it is known."""
    numbered = tuple(map(str, range(max(graph.outputs, 2))))
    if labels:
        _check_count(graph, labels)

    def expecting(classes: Sequence[str]) -> Expect:
        return Expect(*graph.input_shape, labels=tuple(classes) or None)

    def load(classes: Sequence[str]) -> Dataset:
        return load_dataset(data, test=test, options=options, expect=expecting(classes), progress=progress)

    try:
        dataset = load(labels)
    except UnlabelledError:
        classifies = options.task == "classification" or (
            not options.task and graph.task.activation == "softmax"
        )
        if not (labels := labels or (numbered if classifies else ())):
            log.info("predict() will give the outputs themselves. For a class, give --labels.")
        windows = held_out = load_windows(data, expecting(labels), options, progress)
        if test is not None:
            held_out = load_windows(test, expecting(labels), options, progress)
        return Dataset(windows, held_out, labels, (), (("Data", f"{len(windows):,} windows with no labels"),))
    except InputError as unknown_class:
        if not labels:
            raise
        try:
            return replace(load(numbered), labels=labels)
        except InputError:
            raise unknown_class from None

    if not dataset.labels:
        _check_targets(graph, dataset)
    elif not labels:
        # Class numbers name outputs, even where the data lacks some of them.
        dataset = load(numbered) if set(dataset.labels) < set(numbered) else dataset
        _check_count(graph, dataset.labels)
        _check_order(graph, dataset)
    return dataset


def _check_count(graph: FloatGraph, labels: tuple[str, ...]) -> None:
    if len(labels) != max(graph.outputs, 2) or len(set(labels)) < len(labels):
        raise InputError(
            f"The model has {graph.outputs} outputs, but the classes are {', '.join(labels[:12])}"
            f"{', ...' * (len(labels) > 12)}. Name each class once, in the order of the outputs, with "
            "--labels; or, if the labels are quantities, give --task regression."
        )


def _check_targets(graph: FloatGraph, dataset: Dataset) -> None:
    if graph.task.activation == "softmax":
        raise InputError("The model ends in Softmax, so it classifies. Give data with classes.")
    if dataset.train.y is not None and dataset.train.y.shape[1] != graph.outputs:
        raise InputError(
            f"The model has {graph.outputs} outputs, but the data has {dataset.train.y.shape[1]} targets a "
            "window. Check that they belong together; for class numbers, give --task classification."
        )


def _check_order(graph: FloatGraph, dataset: Dataset) -> None:
    """ONNX files don't name their outputs, but the network's own answers can show that an order is wrong."""
    from scipy.optimize import linear_sum_assignment

    windows = dataset.train.sample(_ORDER_WINDOWS)
    assert windows.y is not None
    counts = np.zeros((len(dataset.labels),) * 2)
    np.add.at(counts, (Classes().answers(graph.scores(windows.x)), windows.y), 1)
    shares = counts / np.maximum(counts.sum(axis=0), 1) / np.count_nonzero(counts.sum(axis=0))
    outputs, classes = linear_sum_assignment(shares, maximize=True)
    best, assumed = shares[outputs, classes].sum(), np.trace(shares)
    if best >= max(_CONVINCING, assumed + _MARGIN):
        raise InputError(
            f"With its outputs in the data's order the model gets {assumed:.0%} right, and {best:.0%} in "
            f"another. If that is so, give --labels {','.join(dataset.labels[index] for index in classes)}"
        )
    log.info("The outputs are taken to be, in order: %s. If not, give --labels.", ", ".join(dataset.labels))
