"""Opening a `.tflite` file. LiteRT's schema reads it in Python, so that damage can't crash the process."""

import struct
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from hil.errors import InputError
from hil.graph.size_limits import check_size
from hil.importers.tflite.tflite_op import REARRANGING, SELECTING, TfliteOp
from hil.importers.tflite.tflite_table import LSTM, LSTM_STATE, TABLE
from hil.importers.tracing.loops import MAX_BODY_STEPS, Body
from hil.importers.tracing.steps import MALFORMED, MAX_STEPS, Source, check_count, leading_to, only_ends

_KINDS = {code: kind for kind, code in vars(schema.BuiltinOperator).items() if kind.isupper()}
_TYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}
_NUMERIC = "float16", "float32", "float64", "bool", "uint8", "int8", "int16", "int32", "int64"
_STATEFUL = {"VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE"}
_KEEP_RANGE = {
    *REARRANGING,
    *SELECTING,
    "PAD",
    "SPACE_TO_BATCH_ND",
    "BATCH_TO_SPACE_ND",
    "MAX_POOL_2D",
    "SPLIT",
}
_KEEPS_STATE = (
    "It keeps state between calls, which is not supported. Export a model that takes a whole window."
)
_TENSORS_A_STEP, _MOST_OPERANDS, _MOST_LOOPS = 8, 1024, 32


def open_tflite(content: bytes) -> Source:
    try:
        return _source(content)
    except InputError:
        raise
    except (struct.error, *MALFORMED) as error:
        raise InputError(f"It is damaged or cut short ({error}). Export it again.") from error


def _source(content: bytes) -> Source:
    model = schema.Model.GetRootAs(content)
    graph, tensors = _subgraph(content, model, 0, MAX_STEPS)
    # A fused LSTM keeps its state in variables, even where Keras starts it from zeros.
    zeros = {name for step in graph.steps if step.kind == LSTM for name in step.reads[LSTM_STATE]}
    variables = {name for name, tensor in tensors.items() if tensor.IsVariable()}
    if variables - zeros:
        raise InputError(_KEEPS_STATE)
    only_ends(*([_title(tensors[name]) for name in names] for names in (graph.inputs, graph.outputs)))
    (source,), (output,) = graph.inputs, graph.outputs
    if not (_dtype(tensors[source]).kind == "f" or _grid(tensors[source])):
        raise InputError("Its input is an integer with no scale. Export a model that takes float32 or int8.")
    loops = [step for step in graph.steps if step.kind == "WHILE" and isinstance(step, TfliteOp)]
    if len(loops) > _MOST_LOOPS:
        raise InputError(f"It has {len(loops):,} loops, and the limit is {_MOST_LOOPS}.")
    for loop in loops:
        indices = loop.options.condSubgraphIndex, loop.options.bodySubgraphIndex
        loop.bodies = [_subgraph(content, model, index, MAX_BODY_STEPS)[0] for index in indices]
    rounded = [name for step in graph.steps if step.kind not in _KEEP_RANGE for name in step.writes]
    return Source(
        TABLE,
        graph.steps,
        {**graph.constants, **{name: np.zeros(1) for name in variables}},
        source,
        tuple(size if size > 0 else None for size in _shape(tensors[source], dynamic=True)),
        output,
        any(map(_grid, tensors.values())),
        {name: ends for name in (source, *rounded) if (ends := _range(tensors[name]))},
    )


def _subgraph(content: bytes, model: Any, index: int, most_steps: int) -> tuple[Body, dict[str, Any]]:
    """And its tensors. Unpacking the whole model at once would trust every count in it."""
    if not 0 <= index < model.SubgraphsLength():
        raise ValueError("a graph is missing")
    graph = model.Subgraphs(index)
    check_count(graph.OperatorsLength(), most_steps)
    if graph.TensorsLength() > _TENSORS_A_STEP * most_steps:
        raise ValueError(f"a graph with {graph.TensorsLength():,} tensors")
    tensors = {str(index): graph.Tensors(index) for index in range(graph.TensorsLength())}
    steps = [_step(model, graph.Operators(index), tensors) for index in range(graph.OperatorsLength())]
    if any(step.kind in _STATEFUL for step in steps):
        raise InputError(_KEEPS_STATE)
    inputs, outputs = _names(graph.InputsAsNumpy()), _names(graph.OutputsAsNumpy())
    steps = leading_to(outputs, steps)
    constants, values = {}, 0
    for name in dict.fromkeys([*outputs, *(name for step in steps for name in step.reads if name)]):
        if (constant := _constant(content, model, tensors[name])) is not None:
            constants[name] = constant
            check_size(values := values + constant.size, 0, 0)
    return Body(steps, constants, inputs, outputs), tensors


def _step(model: Any, packed: Any, tensors: dict[str, Any]) -> TfliteOp:
    code = model.OperatorCodes(packed.OpcodeIndex())
    number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
    kind = _KINDS.get(number, f"number {number}")
    if kind == "CUSTOM":
        kind += f" {_text(code.CustomCode())}"
    options = schema.BuiltinOptionsCreator(packed.BuiltinOptionsType(), packed.BuiltinOptions())
    reads, writes = _names(packed.InputsAsNumpy()), _names(packed.OutputsAsNumpy())
    name, output_type = (_title(tensors[writes[0]]), tensors[writes[0]].Type()) if writes else ("", 0)
    return TfliteOp(kind, name, reads, writes, options, output_type)


def _vector(values: np.ndarray | int) -> np.ndarray:
    """The schema gives 0 for one that is absent."""
    return values if isinstance(values, np.ndarray) else np.zeros(0, np.int32)


def _names(indices: np.ndarray | int) -> list[str]:
    if len(_vector(indices)) > _MOST_OPERANDS:
        raise ValueError(f"a list of more than {_MOST_OPERANDS} tensors")
    return [str(index) if index >= 0 else "" for index in _vector(indices)]


def _text(stored: bytes | None) -> str:
    return (stored or b"")[:80].decode(errors="replace")


def _title(tensor: Any) -> str:
    """A converter joins the names of all that it fused."""
    return _text(tensor.Name()).partition(";")[0]


def _shape(tensor: Any, *, dynamic: bool = False) -> list[int]:
    signature = _vector(tensor.ShapeSignatureAsNumpy())
    shape = signature if dynamic and len(signature) else _vector(tensor.ShapeAsNumpy())
    if len(shape) > 8:
        raise ValueError(f"a tensor with {len(shape)} axes")
    return shape.tolist()


def _dtype(tensor: Any) -> np.dtype:
    name = _TYPES.get(tensor.Type(), "unknown")
    if name not in _NUMERIC or tensor.Sparsity():
        raise InputError(
            f"Its tensor {_title(tensor)!r} is {'sparse' if tensor.Sparsity() else name}. "
            "Convert the model to float32 or int8, without sparsity."
        )
    return np.dtype(name).newbyteorder("<")


def _grid(tensor: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """A quantized tensor's scales and zero points."""
    rule = tensor.Quantization()
    if not (rule and rule.ScaleLength() and "int" in _TYPES.get(tensor.Type(), "")):
        return None
    zeros = _vector(rule.ZeroPointAsNumpy())
    return rule.ScaleAsNumpy().astype(np.float64), zeros if len(zeros) else np.zeros(1)


def _range(tensor: Any) -> tuple[float, float] | None:
    if not (grid := _grid(tensor)):
        return None
    scale, zero, levels = grid[0].item(), grid[1].item(), np.iinfo(_dtype(tensor))
    return (levels.min - zero) * scale, (levels.max - zero) * scale


def _constant(content: bytes, model: Any, tensor: Any) -> np.ndarray | None:
    """As real numbers."""
    if not 0 <= tensor.Buffer() < model.BuffersLength():
        raise ValueError("a tensor with no buffer")
    buffer = model.Buffers(tensor.Buffer())
    data = _vector(buffer.DataAsNumpy()).data
    if buffer.Offset() > 1:
        data = memoryview(content)[buffer.Offset() : buffer.Offset() + buffer.Size()]
    if not len(data):
        return None
    values = np.frombuffer(data, _dtype(tensor)).reshape(_shape(tensor))
    if not (grid := _grid(tensor)):
        return values
    shape = [1] * values.ndim
    if len(grid[0]) > 1:
        shape[tensor.Quantization().QuantizedDimension() if values.ndim > 1 else 0] = -1
    with np.errstate(all="ignore"):
        return (values - grid[1].reshape(shape)) * grid[0].reshape(shape)
