"""Takes out the ends of a quantized file's ranges, wherever they do no work on the user's data."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from hil.graph.network import FloatGraph
from hil.importers.tracing.convert import Traced

_WINDOWS = 64
_MOST_CHANGE = 0.02
"""Of the scores, as a share of how much they vary from window to window."""


def without_idle_limits(traced: Traced, windows: np.ndarray, *, classifies: bool) -> FloatGraph:
    """Most limits are only the largest value that the converter saw. One that stands for a ReLU6 stays."""
    graph = traced.graph
    if not traced.ceilings:
        return graph
    # A limit on class scores can only make ties.
    while (classifies or graph.task.activation != "none") and graph.output in traced.ceilings:
        graph = _without(graph, {graph.output})
    count = max(min(_WINDOWS, 4 * graph.batch), 2)
    windows = windows[np.linspace(0, len(windows) - 1, count).astype(int)]
    values = graph.activations(windows)
    limits = [node for node in graph.layers if node.name in (*traced.floors, *traced.ceilings)]
    idle = {node.name for node in limits if np.array_equal(values[node.name], values[node.inputs[0]])}
    scores = graph.scores(windows)
    graph = _without(graph, idle)
    for name in (node.name for node in limits if node.name in traced.ceilings and node.name not in idle):
        looser = _without(graph, {name})
        if np.square(looser.scores(windows) - scores).mean() <= _MOST_CHANGE**2 * scores.var(axis=0).mean():
            graph = looser
    return graph


def _without(graph: FloatGraph, names: Collection[str]) -> FloatGraph:
    sources: dict[str, str] = {}
    layers = []
    for node in graph.layers:
        inputs = tuple(sources.get(name, name) for name in node.inputs)
        if node.name in names:
            sources[node.name] = inputs[0]
        else:
            layers.append(replace(node, inputs=inputs))
    return graph.with_layers(layers)
