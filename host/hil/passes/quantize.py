"""Float graph to integer graph, calibrated a node at a time on the integer nodes before it."""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from hil.data.dataset import Windows
from hil.errors import InputError
from hil.graph.model import Model
from hil.graph.network import FloatGraph, IntGraph, Node
from hil.graph.operators import Sample, in_batches
from hil.graph.tensor import INPUT, RAW
from hil.passes.bounds import check_size, prove_ranges
from hil.passes.fuse import fuse_pools, with_fine_input, with_scores
from hil.passes.probes import lookalikes

_CALIBRATION_WINDOWS, _CALIBRATION_VALUES = 512, 1 << 24
_CALIBRATION_MACS = 4_000_000_000
_RARE_REACH = 1.5
_PROBES, _PROBE_VALUES = 4, 1 << 14


# One thread keeps the result the same whatever the machine's core count, and is no slower at these sizes.
@threadpool_limits.wrap(1)
def quantize(
    graph: FloatGraph,
    windows: np.ndarray,
    *,
    trained: bool = True,
    limits: np.ndarray | None = None,
    fine: bool = False,
) -> Model:
    """Quantize `graph`, calibrating on raw `(N, T, C)` training windows.

    The input spans all their values, or else `limits`. `fine` gives it 12 bits, if `with_fine_input` can.
    """
    check_size(graph)
    centred = all(node.op.absorbs_offset for node in graph.readers(INPUT))
    ended, raw = with_scores((fine and with_fine_input(graph)) or graph), graph.tensors[RAW]
    first = replace(ended.normalisation, centred=centred)
    first = first if limits is None else replace(first, limits=limits)
    # The input's range comes from all the windows, and the rest from a sample of them.
    if graph.has_front_end:
        conversion = first.quantize_wide(windows)
    else:
        conversion = first.quantize(Sample(raw, windows, windows, graph.batch))
    sample = _calibration_windows(graph, windows)
    # What the input clips would otherwise decide the fit of every layer.
    spanned = replace(first, limits=conversion.ends)

    exact = _float_tensors(ended.with_normalisation(spanned), sample)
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
    return Model(graph, quantized, lookalikes(levels, probes) if trained else levels[:probes], trained)


def _calibration_windows(graph: FloatGraph, windows: np.ndarray) -> np.ndarray:
    """A sample, with those that reach furthest, which may be all that there is of a rare event."""
    most_work = _CALIBRATION_MACS // max(graph.macs, 1)
    count = int(np.clip(min(_CALIBRATION_VALUES // graph.values, most_work), 2, _CALIBRATION_WINDOWS))
    sample = Windows(windows).sample(count).x
    spans = np.ptp(windows, axis=1)
    missed = spans.max(axis=0) > _RARE_REACH * np.ptp(sample, axis=1).max(axis=0)
    return np.concatenate([sample, windows[np.unique(spans.argmax(axis=0)[missed])]])


def _float_tensors(graph: FloatGraph, windows: np.ndarray) -> dict[str, np.ndarray]:
    parts = [graph.activations(batch) for batch in in_batches(windows, graph.batch)]
    tensors = {name: np.concatenate([part.pop(name) for part in parts]) for name in graph.shapes}
    for name, tensor in tensors.items():
        if not np.isfinite(tensor).all():
            raise InputError(f"The float network's {name} is not finite on this data. Check its scale.")
    return tensors
