"""From a network that was trained elsewhere to a model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from numpy.typing import ArrayLike

from hil.api.models import Fitted, Original, finished
from hil.data.options import DEFAULT_OPTIONS, DataOptions
from hil.errors import InputError
from hil.files import PathLike
from hil.graph.axes import Layout
from hil.graph.task import task_for
from hil.importers.classes import dataset_for
from hil.importers.imported import read_network
from hil.importers.scaling import Scaling, warn_if_guessing
from hil.passes.ranges import best_quantized
from hil.progress import Progress, silent

_COMPARED_WINDOWS = 1000


def import_onnx(
    path: PathLike,
    data: PathLike,
    *,
    test: PathLike | None = None,
    labels: Sequence[str] = (),
    mean: ArrayLike | None = None,
    std: ArrayLike = 1,
    options: DataOptions = DEFAULT_OPTIONS,
    progress: Progress = silent,
) -> Fitted:
    """Quantize an ONNX or TFLite model on `data`. `labels` names its classes, in the outputs' order.

    The model was trained on `(raw - mean) / std`: each one number, or one for each channel.
    """
    if options.task == "anomaly":
        raise InputError("--task anomaly is for `hil train`. An imported classifier has novelty() anyway.")
    imported = read_network(path, length=options.window, layout=cast(Layout | None, options.layout))
    scaling = Scaling(0 if mean is None else mean, std, imported.graph.input_shape.channels)
    dataset = dataset_for(scaling.before(imported.graph), data, test, tuple(labels), options, progress)
    graph = imported.graph_for(
        scaling.of(dataset.train.x), classifies=bool(dataset.labels), centred=mean is not None
    )
    task = task_for(dataset.labels, graph.task.activation)
    graph = replace(scaling.before(graph), task=task, channel_names=dataset.channel_names)
    warn_if_guessing(graph, dataset.train)
    fitted = finished(best_quantized(graph, dataset.train), dataset)
    if not imported.quantized:
        return fitted
    ask = imported.original_classes if dataset.labels else imported.original_outputs
    answers = ask(scaling.of(dataset.test.x[:_COMPARED_WINDOWS]))
    return replace(fitted, original=Original(imported.runtime, answers))
