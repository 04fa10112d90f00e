"""Graphs as plain data: what the model file stores, and what a model's hash is taken of.

A field that has its default is left out, and names come from `kind`. So adding a field or renaming a class
changes neither.
"""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
import numpy as np

import hil.graph.ops  # noqa: F401
from hil.data.reading import Reading
from hil.graph.network import FloatGraph, IntGraph, Node
from hil.graph.operators import KINDS
from hil.graph.sliding import Sliding
from hil.graph.task import Anomaly, Classes, Regression
from hil.graph.tensor import Shape

_PARTS: dict[str, Any] = {
    "float_graph": FloatGraph,
    "int_graph": IntGraph,
    "node": Node,
    "shape": Shape,
    "sliding": Sliding,
    "classes": Classes,
    "anomaly": Anomaly,
    "regression": Regression,
}
_PART_NAMES = {part: name for name, part in _PARTS.items()}


def encode(value: Any, key: str, on_array: Callable[[str, np.ndarray], Any]) -> Any:
    """JSON's types, with whatever `on_array(key, array)` gives in place of each array."""
    if isinstance(value, np.ndarray):
        return on_array(key, value)
    if isinstance(value, Shape):
        return {"type": "shape", **{name: int(size) for name, size in value._asdict().items()}}
    if isinstance(value, Reading):
        return {"reading": msgspec.to_builtins(value)}
    if isinstance(value, tuple):
        return [encode(item, f"{key}.{index}", on_array) for index, item in enumerate(value)]
    if not dataclasses.is_dataclass(value):
        return value.item() if isinstance(value, np.generic) else value
    parts = {"type": _PART_NAMES.get(type(value)) or value.kind}  # type: ignore[union-attr]
    for field in dataclasses.fields(value):
        part = getattr(value, field.name)
        if isinstance(part, np.ndarray) or part != field.default:
            parts[field.name] = encode(part, f"{key}.{field.name}", on_array)
    return parts


def decode(value: Any, arrays: Mapping[str, np.ndarray], field: str) -> Any:
    """The reverse, where `{"array": key}` stands for an array, whose key ends in its field's name."""
    match value:
        case {"array": key} if key.rpartition(".")[2] == field:
            return arrays[key]
        case {"reading": reading}:
            return msgspec.convert(reading, Reading)
        case {"type": kind, **parts}:
            return (_PARTS | KINDS)[kind](
                **{str(name): decode(part, arrays, str(name)) for name, part in parts.items()}
            )
        case list():
            return tuple(decode(item, arrays, field) for item in value)
    return value


def digest(graph: IntGraph) -> str:
    """SHA-256 of all that decides the scores. Arrays of floats only say what levels stand for."""

    def described(_: str, array: np.ndarray) -> list | None:
        if array.dtype.kind == "f":
            return None
        return [array.shape, hashlib.sha256(array.astype("<i4").tobytes()).hexdigest()]

    return hashlib.sha256(json.dumps(encode(graph, "", described), sort_keys=True).encode()).hexdigest()
