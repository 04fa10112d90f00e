"""Opening an ONNX file and checking that it is whole."""

from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper, numpy_helper
from onnx.checker import ValidationError

from hil.errors import InputError
from hil.importers.onnx.onnx_node import STANDARD_DOMAINS, UNLISTED, OnnxNode
from hil.importers.onnx.onnx_table import TABLE
from hil.importers.tracing.steps import MALFORMED, Source, check_count, leading_to, only_ends

OLDEST_OPSET = 7


def open_onnx(content: bytes, folder: Path) -> Source:
    model = _load(content, folder)
    opset = max(
        (entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS), default=0
    )
    if opset < OLDEST_OPSET:
        raise InputError(f"It uses opset {opset}. Export it again with opset {OLDEST_OPSET} or later.")
    graph = model.graph
    try:
        constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    except MALFORMED as error:
        raise InputError(f"Its weights are damaged ({error}). Export it again.") from error
    outputs = [value.name for value in graph.output]
    nodes = leading_to(outputs, [OnnxNode(node, opset) for node in graph.node])
    read = {name for node in nodes for name in node.reads}
    inputs = {
        value.name: value.type.tensor_type for value in graph.input if value.name in read - {*constants}
    }
    means = _missing_means(inputs, nodes)
    source, output = only_ends([name for name in inputs if name not in means], outputs)
    if inputs[source].elem_type not in (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE):
        raise InputError(f"Its input {source!r} is not float32. Export a model that takes float32.")
    dimensions = tuple(axis.dim_value if axis.dim_value > 0 else None for axis in inputs[source].shape.dim)
    quantized = any(node.kind == "DequantizeLinear" for node in nodes)
    return Source(TABLE, nodes, constants | means, source, dimensions, output, quantized, {}, bool(means))


def _load(content: bytes, folder: Path) -> onnx.ModelProto:
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError as error:
        raise InputError(
            "It is not an ONNX model or a .tflite file, or it is cut short. Export it again."
        ) from error
    check_count(len(model.graph.node))
    try:
        external_data_helper.load_external_data_for_model(model, str(folder))
    except (OSError, ValidationError, *MALFORMED) as error:
        raise InputError(
            f"Its weights are in a separate file that can't be used ({error}). "
            "Put that file in the model's folder, or export the model as one file."
        ) from error
    try:
        for node in model.graph.node:
            if node.domain in STANDARD_DOMAINS and not onnx.defs.has(node.op_type):
                node.domain = UNLISTED
        model.opset_import.append(onnx.helper.make_opsetid(UNLISTED, 1))
        onnx.checker.check_model(model)
    except (ValidationError, onnx.shape_inference.InferenceError, *MALFORMED) as error:
        raise InputError(
            f"It is not a valid ONNX model ({' '.join(str(error).split())}). Export it again."
        ) from error
    return model


def _missing_means(inputs: dict[str, onnx.TypeProto.Tensor], nodes: list[OnnxNode]) -> dict[str, np.ndarray]:
    """Keras exports the mean of a leading Normalization layer as an input, and drops its value."""
    for node in nodes:
        if node.kind == "Sub" and set(node.reads) == set(inputs) and node.reads[1].endswith("/Sub/y:0"):
            shape = [axis.dim_value for axis in inputs[node.reads[1]].shape.dim]
            alone = sum(name in inputs for each in nodes for name in each.reads) == len(inputs) == 2
            if alone and shape and shape[-1] > 0 and set(shape[:-1]) <= {1}:
                return {node.reads[1]: np.zeros([1] * len(shape), np.float32)}
    return {}
