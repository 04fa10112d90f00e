"""Opening an ONNX file and checking that it is whole."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper, numpy_helper
from onnx.checker import ValidationError

from hil.errors import InputError

MAX_FILE_BYTES = 256 << 20
MAX_NODES = 4_000
OLDEST_OPSET = 7
STANDARD_DOMAINS = ("", "ai.onnx")


@dataclass(frozen=True, eq=False)
class OnnxFile:
    nodes: list[onnx.NodeProto]
    """Those that the output depends on, in running order."""
    constants: dict[str, np.ndarray]
    opset: int
    input: str
    dimensions: tuple[int | None, ...]
    """The input's, with None for a dynamic one."""
    output: str


def open_onnx(path: Path) -> OnnxFile:
    model = _load(path)
    opset = max(
        (entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS), default=0
    )
    if opset < OLDEST_OPSET:
        raise InputError(f"It uses opset {opset}. Export it again with opset {OLDEST_OPSET} or later.")
    graph = model.graph
    if len(graph.node) > MAX_NODES:
        raise InputError(f"It has {len(graph.node):,} nodes, and the limit is {MAX_NODES:,}.")
    try:
        constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"Its weights are damaged ({error}). Export it again.") from error
    source = _only("input", [value for value in graph.input if value.name not in constants])
    output = _only("output", list(graph.output)).name
    tensor = source.type.tensor_type
    if tensor.elem_type not in (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE):
        raise InputError(f"Its input {source.name!r} is not float32. Export the unquantized float32 model.")
    dimensions = tuple(axis.dim_value if axis.dim_value > 0 else None for axis in tensor.shape.dim)
    return OnnxFile(_needed_nodes(graph, output), constants, opset, source.name, dimensions, output)


def _load(path: Path) -> onnx.ModelProto:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"It is over the limit of {MAX_FILE_BYTES >> 20} MB, and far too large for a board."
            )
        model = onnx.load_model_from_string(path.read_bytes())
    except OSError as error:
        raise InputError(f"Can't read it: {error.strerror}. Check the path.") from error
    except DecodeError as error:
        raise InputError("It is not an ONNX model, or it is cut short. Export it to ONNX again.") from error
    try:
        external_data_helper.load_external_data_for_model(model, str(path.parent))
    except (OSError, ValueError, TypeError, ValidationError) as error:
        raise InputError(
            f"Its weights are in a separate file that can't be used ({error}). "
            "Put that file in the model's folder, or export the model as one file."
        ) from error
    try:
        onnx.checker.check_model(model)
    except (ValidationError, ValueError) as error:
        raise InputError(
            f"It is not a valid ONNX model ({' '.join(str(error).split())}). Export it again."
        ) from error
    return model


def _only(what: str, values: list[onnx.ValueInfoProto]) -> onnx.ValueInfoProto:
    if len(values) != 1:
        names = [value.name for value in values]
        raise InputError(f"It has {len(values)} {what}s {names}. Export a model with one {what}.")
    return values[0]


def _needed_nodes(graph: onnx.GraphProto, output: str) -> list[onnx.NodeProto]:
    needed, nodes = {output}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(name for name in node.input if name)
            nodes.append(node)
    return nodes[::-1]
