"""Prepares a float graph for quantization: pools fused, and a node that gives the scores."""

from dataclasses import replace

from hil.graph.network import FloatGraph, layer
from hil.graph.ops.conv import Scores


def with_scores(graph: FloatGraph) -> FloatGraph:
    """A graph that ends in an operator that can't give int32 gets a node that copies its output."""
    *hidden, last = graph.layers
    one_scale = graph.task.metric == "accuracy"
    if scores := last.op.as_scores(graph.sources(last)[0], one_scale=one_scale):
        return graph.with_layers([*hidden, replace(last, op=scores)])
    copy = Scores.copying(graph.shapes[graph.output], one_scale=one_scale)
    return graph.with_layers([*graph.layers, layer(f"{last.name}_scores", copy, graph.output)])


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
