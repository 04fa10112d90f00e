"""Model files of format 1, in which a layer held its name and its inputs, to format 2."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from hil.graph.tensor import INPUT, LOWEST, RAW

Fields = dict[str, Any]

_SLIDING = ("size", "stride", "dilation", "pad_left", "pad_right")
_STEP = ("name", "inputs", "float_name", "relu")
_HASHED = {
    "input_scale": ("fraction_bits", "center", "limit", "multiplier"),
    "int_conv": (*_STEP, "window", "weight", "bias", "shift", "groups", "pool"),
    "int_max_pool": (*_STEP, "window"),
    "int_average": (*_STEP, "window", "gain", "bias", "shift"),
    "int_add": (*_STEP, "gains", "bias", "shift"),
}


def upgrade(model: Fields, arrays: Mapping[str, np.ndarray]) -> Fields:
    graph, quantized = model["graph"], model["quantized"]
    task = {"type": "classes" if graph["labels"] else "regression"} | _pick(graph, "labels", "activation")
    normalise = {"type": "normalise"} | _pick(graph, "mean", "std")
    conversion = quantized["input_scale"] | {"type": "to_levels", "std": graph["std"]}
    floats = [
        _node(layer["name"], _float_op(layer), layer["inputs"], layer["name"]) for layer in graph["layers"]
    ]
    return _pick(model, "probes", "trained", "resampled") | {
        "graph": _graph("float_graph", graph, normalise, floats)
        | _pick(graph, "channel_names")
        | {"task": task},
        "quantized": _graph("int_graph", quantized, conversion, _int_nodes(quantized["layers"])),
        "first_digest": _digest(quantized, arrays),
    }


def _pick(fields: Fields, *names: str) -> Fields:
    return {name: fields[name] for name in names}


def _node(name: str, op: Fields, inputs: list[str], output: str) -> Fields:
    return {"type": "node", "name": name, "op": op, "inputs": inputs, "outputs": [output]}


def _graph(kind: str, old: Fields, first: Fields, layers: list[Fields]) -> Fields:
    nodes = [_node(INPUT, first, [RAW], INPUT), *layers]
    return {"type": kind, "input_shape": old["input_shape"], "nodes": nodes}


def _op(layer: Fields) -> Fields:
    op = {key: value for key, value in layer.items() if key not in ("name", "inputs", "float_name", "window")}
    return op | {"sliding": layer["window"] | {"type": "sliding"}} if "window" in layer else op


def _float_op(layer: Fields) -> Fields:
    op = _op(layer)
    if op["type"] == "pool":
        return {"type": {"max": "max_pool", "avg": "average"}[op["kind"]], "sliding": op["sliding"]}
    return op


def _int_nodes(layers: list[Fields]) -> list[Fields]:
    """A tensor takes the name of the float one that it stands for."""
    tensors, nodes = {INPUT: INPUT}, []
    for layer in layers:
        op, name = _op(layer), layer["name"]
        tensors[name] = layer["float_name"]
        if layer is layers[-1]:
            op["type"], tensors[name] = "int_scores", name
        elif op["type"] == "int_max_pool":
            op = _pick(op, "type", "sliding") | {"floor": 0 if op["relu"] else LOWEST}
        nodes.append(_node(name, op, [tensors[each] for each in layer["inputs"]], tensors[name]))
    return nodes


def _digest(quantized: Fields, arrays: Mapping[str, np.ndarray]) -> str:
    """The hash that vectors files and reports of that time name the model by."""
    shape = quantized["input_shape"]
    state = hashlib.sha256(repr((shape["length"], shape["channels"])).encode())
    for part in (quantized["input_scale"], *quantized["layers"]):
        for value in (part[name] for name in _HASHED[part["type"]]):
            match value:
                case {"array": key}:
                    state.update(arrays[key].tobytes())
                case {"type": "window"}:
                    state.update(f"Window({', '.join(f'{key}={value[key]}' for key in _SLIDING)})".encode())
                case _:
                    state.update(repr(tuple(value) if isinstance(value, list) else value).encode())
    return state.hexdigest()
