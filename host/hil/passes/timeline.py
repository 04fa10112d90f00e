"""A graph as `device/schedule.py` sees it: which rows of its sources each row of each stage reads."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from hil.graph.network import IntGraph, Node
from hil.passes.arena import MemoryPlan


class Stage(NamedTuple):
    sources: tuple[int, ...]
    length: int
    step: int
    before: int
    span: int
    granule: int
    offset: int
    pitch: int


def slides(graph: IntGraph, node: Node) -> bool:
    """Whether its rows move along with its inputs' rows, as `along_time` and `pooled` say."""
    inputs, outputs = graph.sources(node), graph.results(node)
    if node.op.remembers or len(outputs) > 1 or len({each.shape.length for each in inputs}) > 1:
        return False
    rows = range(outputs[0].shape.length)
    return all(piece.steps == rows == range(inputs[0].shape.length) for piece in node.op.pieces(*inputs))


def stages(graph: IntGraph, plan: MemoryPlan, granules: Sequence[int]) -> tuple[Stage, ...]:
    """`granules` has, for each node, the rows that its kernel takes at a time, or 0 if it takes them all."""
    makers = {name: index for index, node in enumerate(graph.nodes) for name in node.outputs}
    found = []
    for node, granule in zip(graph.nodes, granules, strict=True):
        sliding, pool, place = node.op.along_time, node.op.pooled, plan.tensors.get(node.outputs[0])
        length = graph.results(node)[0].shape.length
        found.append(
            Stage(
                sources=tuple(makers[name] for name in node.inputs if name in makers),
                length=length,
                step=sliding.stride * pool * slides(graph, node),
                before=sliding.pad_left,
                span=sliding.span + (pool - 1) * sliding.stride,
                granule=min(granule or length, length),
                offset=place.offset if place else 0,
                pitch=place.pitch if place else 0,
            )
        )
    return tuple(found)


def cheap_hop(network: Sequence[Stage]) -> int:
    """Hops that are a multiple of this move every stage by whole rows."""
    jumps: list[int] = []
    for stage in network:
        given = [jumps[source] for source in stage.sources] or [1]
        jumps.append(math.lcm(*given) * stage.step * (stage.length > 1))
    return math.lcm(*filter(None, jumps))
