"""How far quantization moves each layer's output."""

import numpy as np

from hil.graph.model import Model
from hil.graph.operators import in_batches
from hil.passes.fuse import with_scores


def layer_errors(model: Model, windows: np.ndarray) -> dict[str, float]:
    """Each integer layer's RMS difference from the float network, as a share of the float RMS.

    Those of the novelty score have no float twin, and get 0.
    """
    graph, floats = model.quantized, with_scores(model.graph)
    wrong, total = np.zeros((2, len(graph.layers)))
    for batch in in_batches(windows, floats.batch):
        exact, levels = floats.activations(batch), graph.activations(batch)
        for index, node in enumerate(graph.layers):
            for name in filter(exact.__contains__, node.outputs):
                wanted = exact[name].astype(np.float64)
                wrong[index] += np.square(levels[name] * graph.tensors[name].step - wanted).sum()
                total[index] += np.square(wanted).sum()
    shares = np.sqrt(wrong / np.where(total > 0, total, 1))
    return {node.name: float(share) for node, share in zip(graph.layers, shares, strict=True)}
