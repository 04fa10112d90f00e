"""What can be said of a model on the host alone."""

import numpy as np

from hil.data.dataset import Windows
from hil.formats.report import ModelFacts, Quality
from hil.graph.model import Model
from hil.printable import printable


def model_facts(model: Model, name: str) -> ModelFacts:
    graph = model.graph
    return ModelFacts(
        # A file's name need not be valid Unicode, and JSON has to be.
        name=printable(name),
        sha256=model.digest,
        trained=model.trained,
        parameters=int(graph.parameters),
        macs=int(graph.macs),
        length=int(graph.input_shape.length),
        channels=int(graph.input_shape.channels),
        outputs=int(graph.outputs),
        labels=list(map(str, model.labels)),
    )


def host_quality(model: Model, windows: Windows, scores: np.ndarray) -> Quality | None:
    """`scores` are the integer reference's, for those windows."""
    if windows.y is None:
        return None
    return Quality(
        metric=model.task.metric,
        count=len(windows),
        float=model.task.quality(model.graph.scores(windows.x), windows.y),
        quantized=model.task.quality(model.real(scores), windows.y),
    )
