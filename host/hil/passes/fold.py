"""Folds stand-alone scales, ReLUs and slices, as an import leaves them, into their neighbours."""

from collections import Counter
from dataclasses import replace

from hil.graph.network import FloatGraph, Node, layer
from hil.graph.operators import FloatOperator, Scale
from hil.graph.tensor import INPUT, RAW

Nodes = dict[str, Node[FloatOperator]]


def simplify(graph: FloatGraph) -> FloatGraph:
    """Fold what can be folded, then give the layers plain names and float32 weights."""
    nodes = {node.name: node for node in graph.nodes}
    for fold in (_fold_back, _fold_forward):
        for name in list(nodes):
            if scale := nodes[name].op.as_scale():
                fold(nodes, nodes[name], scale)
        if fold is _fold_back:
            _take_normalisation(nodes)
    for node in graph.layers:
        if node.op.as_steps(graph.sources(node)[0]):
            _fold_steps(graph, nodes, nodes[node.name])
    last = list(nodes.values())[-1]
    if graph.task.activation == "none" and (linear := last.op.without_relu()):
        nodes[last.name] = replace(last, op=linear)
        graph = replace(graph, task=replace(graph.task, activation="relu"))
    return _renamed(replace(graph, nodes=tuple(nodes.values())).map_ops(lambda op: op.in_float32()))


def _only_reader(nodes: Nodes, tensor: str) -> Node[FloatOperator] | None:
    readers = [node for node in nodes.values() for source in node.inputs if source == tensor]
    return readers[0] if len(readers) == 1 else None


def _absorb(nodes: Nodes, folded: Node, into: Node, op: FloatOperator | None) -> None:
    """Give a node the operator that includes another, if there is one, and take that other out."""
    if op is None:
        return
    nodes[into.name] = replace(into, op=op)
    del nodes[folded.name]
    for node in list(nodes.values()):
        inputs = tuple(folded.inputs[0] if name in folded.outputs else name for name in node.inputs)
        nodes[node.name] = replace(node, inputs=inputs)


def _fold_back(nodes: Nodes, scaling: Node, scale: Scale) -> None:
    """Into the node before, through any between that let it pass."""
    tensor = scaling.inputs[0]
    while tensor != INPUT and _only_reader(nodes, tensor):
        maker = next(node for node in nodes.values() if tensor in node.outputs)
        if not maker.op.commutes_with(scale):
            _absorb(nodes, scaling, maker, maker.op.followed_by(scale))
            return
        tensor = maker.inputs[0]


def _fold_forward(nodes: Nodes, scaling: Node, scale: Scale) -> None:
    reader = _only_reader(nodes, scaling.outputs[0])
    while reader and reader.op.commutes_with(scale):
        reader = _only_reader(nodes, reader.outputs[0])
    if reader:
        _absorb(nodes, scaling, reader, reader.op.preceded_by(scale))


def _fold_steps(graph: FloatGraph, nodes: Nodes, dropping: Node[FloatOperator]) -> None:
    """A node that only drops steps goes into the one before, or before it, so they are not worked out."""
    (tensor,), current = dropping.inputs, replace(graph, nodes=tuple(nodes.values()))
    steps = dropping.op.as_steps(current.tensors[tensor])
    if not (steps and _only_reader(nodes, tensor)):
        return
    maker = next(node for node in current.nodes if tensor in node.outputs)
    source = current.sources(maker)[0]
    if (kept := maker.op.keeping(steps, source)) or not maker.op.stands_alone_at(steps, source):
        _absorb(nodes, dropping, maker, kept)
        return
    earlier = [
        layer(f"{dropping.name}.{index}", dropping.op, name) for index, name in enumerate(maker.inputs)
    ]
    at = current.nodes.index(maker)
    nodes.clear()
    nodes |= {node.name: node for node in (*current.nodes[:at], *earlier, *current.nodes[at:])}
    _absorb(nodes, dropping, replace(maker, inputs=tuple(node.name for node in earlier)), maker.op)
    for node in earlier:
        _fold_steps(graph, nodes, nodes[node.name])


def _take_normalisation(nodes: Nodes) -> None:
    """A scale on the raw input is the model's normalisation, which must come before quantization."""
    first = _only_reader(nodes, INPUT)
    if first and len(nodes) > 2 and (scale := first.op.as_scale()):
        _absorb(nodes, first, nodes[INPUT], nodes[INPUT].op.followed_by(scale))


def _renamed(graph: FloatGraph) -> FloatGraph:
    names, counts, layers = {RAW: RAW, INPUT: INPUT}, Counter[str](), []
    for node in graph.layers:
        stem = "scale" if node.op.as_scale() else node.op.title(*graph.sources(node)).split()[-1]
        counts[stem] += 1
        name = f"{stem}{counts[stem]}"
        names |= {old: f"{name}.{index}" if index else name for index, old in enumerate(node.outputs)}
        inputs, outputs = (tuple(names[old] for old in tensors) for tensors in (node.inputs, node.outputs))
        layers.append(Node(name, node.op, inputs, outputs))
    return graph.with_layers(layers)
