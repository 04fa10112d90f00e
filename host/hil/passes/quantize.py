"""Float graph to integer graph, calibrated a node at a time on the integer nodes before it."""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from hil.data.dataset import Windows
from hil.errors import InputError
from hil.graph.model import Model
from hil.graph.network import FloatGraph, IntGraph, Node
from hil.graph.operators import Sample, in_batches
from hil.graph.tensor import HIGHEST, INPUT, RAW
from hil.passes.bounds import check_size, prove_ranges
from hil.passes.fuse import fuse_pools, with_scores

_CALIBRATION_WINDOWS, _CALIBRATION_VALUES = 512, 1 << 24
_PROBES, _PROBE_VALUES = 4, 1 << 14


# One thread keeps the result the same whatever the machine's core count, and is no slower at these sizes.
@threadpool_limits.wrap(1)
def quantize(graph: FloatGraph, windows: np.ndarray, *, trained: bool = True) -> Model:
    """Quantize `graph`, calibrating on raw `(N, T, C)` training windows."""
    check_size(graph)
    ended, raw = with_scores(graph), graph.tensors[RAW]
    # The input's range comes from all the windows, and the rest from a sample of them.
    centred = all(node.op.absorbs_offset for node in graph.readers(INPUT))
    conversion = replace(graph.normalisation, centred=centred).quantize(
        Sample(raw, windows, windows, graph.batch)
    )
    count = int(np.clip(_CALIBRATION_VALUES // graph.values, 8, _CALIBRATION_WINDOWS))
    # A glitch that the input clips would otherwise decide the fit of every layer.
    sample = Windows(windows).sample(count).x.clip(*conversion.to_raw(np.array([[-HIGHEST], [HIGHEST]])))

    exact = _float_tensors(ended, sample)
    levels = conversion.to_levels(sample)
    samples = {INPUT: Sample(conversion.outputs(raw)[0], levels, exact[INPUT], graph.batch)}
    nodes: list[Node] = [Node(INPUT, conversion, (RAW,), (INPUT,))]
    for node in fuse_pools(ended).layers:
        inputs = [samples[name] for name in node.inputs]
        op = node.op.quantize(*inputs)
        parts = [op.apply(*part) for part in zip(*(each.batches() for each in inputs), strict=True)]
        tensors = op.outputs(*(each.tensor for each in inputs))
        for name, tensor, values in zip(node.outputs, tensors, zip(*parts, strict=True), strict=True):
            samples[name] = Sample(tensor, np.concatenate(values), exact[name], graph.batch)
        nodes.append(Node(node.name, op, node.inputs, node.outputs))

    quantized = IntGraph(graph.input_shape, tuple(nodes))
    prove_ranges(quantized)
    probes = int(np.clip(_PROBE_VALUES // graph.input_shape.size, 1, _PROBES))
    return Model(graph, quantized, levels[:probes], trained)


def _float_tensors(graph: FloatGraph, windows: np.ndarray) -> dict[str, np.ndarray]:
    parts = [graph.activations(batch) for batch in in_batches(windows, graph.batch)]
    tensors = {name: np.concatenate([part.pop(name) for part in parts]) for name in graph.shapes}
    for name, tensor in tensors.items():
        if not np.isfinite(tensor).all():
            raise InputError(f"The float network's {name} is not finite on this data. Check its scale.")
    return tensors
