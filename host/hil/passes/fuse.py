"""Prepares a float graph for quantization: pools fused, a finer input, and a node that gives the scores."""

from dataclasses import replace

from hil.graph.network import FloatGraph, layer
from hil.graph.ops.conv import Scores
from hil.graph.tensor import INPUT


def with_scores(graph: FloatGraph) -> FloatGraph:
    """A graph that ends in an operator that can't give int32 gets a node that copies its output."""
    *hidden, last = graph.layers
    one_scale = graph.task.metric == "accuracy"
    if scores := last.op.as_scores(graph.sources(last)[0], one_scale=one_scale):
        return graph.with_layers([*hidden, replace(last, op=scores)])
    copy = Scores.copying(graph.shapes[graph.output], one_scale=one_scale)
    return graph.with_layers([*graph.layers, layer(f"{last.name}_scores", copy, graph.output)])


def with_fine_input(graph: FloatGraph) -> FloatGraph | None:
    """The same network, whose integer twin reads four more bits of the input. None if a reader can't."""
    layers = []
    for node in graph.layers:
        op = node.op.with_input_twice() if INPUT in node.inputs else node.op
        if op is None:
            return None
        layers.append(replace(node, op=op))
    return graph.with_layers(layers).with_normalisation(replace(graph.normalisation, fine=True))


def fuse_pools(graph: FloatGraph) -> FloatGraph:
    """A fused node keeps its name, and makes the tensor that the last of its pools made."""
    layers, absorbed = [], []
    for node in graph.layers:
        if node in absorbed:
            continue
        while len(readers := graph.readers(node.outputs[0])) == 1:
            size = readers[0].op.as_pool(graph.tensors[node.outputs[0]])
            if not (size and (fused := node.op.with_pool(size))):
                break
            node = replace(node, op=fused, outputs=readers[0].outputs)
            absorbed.append(readers[0])
        layers.append(node)
    return graph.with_layers(layers)
