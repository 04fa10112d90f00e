"""What a model has to be like before anything is built from it. The fields' annotations are the schema."""

import dataclasses
from collections.abc import Callable
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from hil.graph.model import Model
from hil.graph.network import Graph
from hil.graph.operators import FloatOperator, IntOperator
from hil.graph.size_limits import MAX_TENSOR_VALUES, check_size
from hil.graph.tensor import INPUT, LOWEST, RAW, SUM_LIMIT
from hil.passes import bounds
from hil.passes.fuse import with_scores

_RANGES = {
    **dict.fromkeys(
        ("length", "channels", "size", "stride", "dilation", "groups", "pool", "step", "hop"),
        (1, MAX_TENSOR_VALUES),
    ),
    "shift": (0, 31),
    "limit": (1, SUM_LIMIT),
    "floor": (LOWEST, 0),
}
"""Of whole numbers, by their field's name. Any other is a count."""
_hints: Callable[[type], dict[str, Any]] = cache(get_type_hints)


def check_model(model: Model) -> None:
    """Raise ValueError, or whatever running it raises, unless its parts fit together."""
    _require(_is_a(model, Model, "model"), "its fields")
    floats, integers = model.graph, model.quantized
    for graph, family in (floats, FloatOperator), (integers, IntOperator):
        _check_structure(graph, family)
    bounds.check_size(floats)
    bounds.prove_ranges(integers)

    probes, scores = model.probes, integers.tensors[integers.output]
    first = integers.tensors[INPUT]
    _require(probes.dtype == first.dtype and probes.shape[1:] == first.shape and len(probes), "its probes")
    front_ends = [node.name for node in floats.layers if node.op.takes_samples]
    readers = [node.name for node in integers.readers(INPUT)]
    _require(front_ends == (readers if integers.conversion.wide else []), "its front end and its input")
    raw = integers.conversion.to_raw(probes[:1])
    for graph in floats, integers:
        shapes = {name: values.shape[1:] for name, values in graph.activations(raw).items()}
        _require(shapes == graph.shapes | {RAW: floats.input_shape}, "its layers' shapes")
    hidden = [tensor for tensor in integers.tensors.values() if tensor.role == "activation"]
    read = [each for node in integers.layers for each in integers.sources(node) if each is not first]
    _require(scores.dtype == "int32" and all(each.dtype == "int8" for each in read), "its layers' types")
    _require(all(len(tensor.step) == tensor.shape.channels for tensor in [*hidden, scores]), "its scales")
    twins = with_scores(floats).shapes | {INPUT: integers.shapes[INPUT]}
    # The novelty's layers have no float twin.
    _require(
        all(twins.get(name) == integers.shapes[name] for name in integers.behind_scores), "its two networks"
    )
    _require(integers.outputs == floats.outputs, "its scores")
    for node in integers.nodes:
        # NumPy would spread a single value over all channels, and the engines would not.
        arrays = [
            part
            for name, part in vars(node.op).items()
            if isinstance(part, np.ndarray) and name not in ("table", "bank", "centres")
        ]
        several = integers.results(node)[0].shape.channels > 1 and (
            node.name != INPUT or floats.input_shape[1] > 1
        )
        _require(all(part.ndim and (len(part) > 1 or not several) for part in arrays), "its arrays")
    seen = model.seen
    _require(
        seen is None or (seen.dtype == np.uint64 and seen.ndim == 1 and 0 < seen[0] <= seen[1] < 1 << 40),
        "its fingerprints",
    )
    classes = max(floats.outputs, 2) if model.task.metric == "accuracy" else 0
    _require(len(model.labels) == classes, "its labels")
    _require(len(floats.channel_names) in (0, floats.input_shape.channels), "its channels' names")


def _check_structure(graph: Graph, family: type) -> None:
    _require(
        len(graph.nodes) > 1 and all(isinstance(node.op, family) for node in graph.nodes), "its operators"
    )
    for names in (
        [node.name for node in graph.nodes],
        [RAW, *(n for node in graph.nodes for n in node.outputs)],
    ):
        _require(len(set(names)) == len(names), "its layers' names")
    _require(
        [node.name for node in graph.readers(RAW)] == [INPUT] == list(graph.nodes[0].outputs), "its input"
    )
    _require(all(min(shape) > 0 for shape in graph.shapes.values()), "its layers' shapes")
    padded = (node.op.along_time.padding * graph.sources(node)[0].shape.channels for node in graph.nodes)
    check_size(0, graph.macs, max(*padded, *(shape.size for shape in graph.shapes.values())))


def _require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} don't fit together")


def _is_a(value: Any, hint: Any, field: str) -> bool:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return any(_is_a(value, each, field) for each in arguments)
    if origin is Literal:
        return isinstance(value, type(arguments[0])) and value in arguments
    if origin is tuple:
        return type(value) is tuple and all(_is_a(item, arguments[0], field) for item in value)
    if hint is int:
        low, high = _RANGES.get(field, (0, MAX_TENSOR_VALUES))
        return type(value) is int and low <= value <= high
    if not isinstance(value, getattr(hint, "__bound__", origin or hint)):
        return False
    if isinstance(value, str):
        return value.isprintable() or field not in ("name", "inputs", "outputs", "first_digest")
    names = [each.name for each in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
    for name in getattr(value, "_fields", names):
        if not _is_a(getattr(value, name), _hints(type(value))[name], name):
            raise ValueError(f"a {name} is of the wrong kind or size")
    return True
