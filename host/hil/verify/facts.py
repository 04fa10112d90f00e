"""What a report says of the model itself."""

from hil.formats.report import ModelFacts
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
