"""From an ONNX file's nodes to a float graph."""

import math
from dataclasses import dataclass

import numpy as np

from hil.errors import InputError
from hil.graph import canonical
from hil.graph.axes import Layout
from hil.graph.network import FloatGraph, Node
from hil.graph.size_limits import check_size
from hil.graph.task import Regression
from hil.graph.tensor import INPUT, Shape
from hil.importers.onnx.onnx_file import STANDARD_DOMAINS, OnnxFile
from hil.importers.onnx.onnx_node import OnnxNode, Value
from hil.importers.onnx.operator_table import (
    CONSTANT_OPERATORS,
    OPERATORS,
    measure,
    rearrange,
    unchanged,
    window_order,
)
from hil.importers.onnx.trace import Trace, UnsupportedError, View
from hil.passes.fold import simplify

# NumPy and ONNX's reference operators raise these on a node whose shapes or attributes make no sense.
_MALFORMED = (ValueError, IndexError, TypeError, ZeroDivisionError, RuntimeError, AssertionError)
_REMEDIES = {
    "LogSoftmax": "Export the model without its LogSoftmax; the predicted class stays the same.",
    "ArgMax": "Export the model without its ArgMax.",
    "QuantizeLinear": "Export the float model; hil quantizes it.",
}


@dataclass(frozen=True)
class Reading:
    """One way to see the ONNX input as windows."""

    shape: Shape
    layout: Layout


class ConversionError(InputError):
    def __init__(self, message: str, nodes_done: int) -> None:
        super().__init__(message)
        self.nodes_done = nodes_done


def convert(
    file: OnnxFile, length: int | None, channels: int | None, layout: Layout | None
) -> tuple[FloatGraph, Layout]:
    """Try each reading of the input. A convolution or pool fits only the one that it runs along."""
    _refuse_unknown_operators(file)
    dimensions = _input_dimensions(file, length)
    fitting: dict[Reading, FloatGraph] = {}
    failures = []
    for reading in _readings(dimensions):
        try:
            fitting[reading] = _graph(file, dimensions, reading)
        except ConversionError as failure:
            failures.append(failure)
    if not fitting:
        raise max(failures, key=lambda failure: failure.nodes_done)
    readings = list(fitting)
    readings = [r for r in readings if length in (None, r.shape.length)] or readings
    readings = [r for r in readings if channels in (None, r.shape.channels)] or readings
    readings = [r for r in readings if layout in (None, r.layout)] or readings
    if len(readings) > 1 and readings[0].shape.channels > 1:
        raise InputError(
            f"Nothing in it tells time from channels in its input {dimensions}. "
            "Give the layout: --layout ntc for (N, T, C), or --layout nct for (N, C, T)."
        )
    return fitting[readings[0]], readings[0].layout


def _refuse_unknown_operators(file: OnnxFile) -> None:
    signal = {file.input}
    unknown = {}
    for node in file.nodes:
        sees_signal = not signal.isdisjoint(node.input)
        if node.domain not in STANDARD_DOMAINS:
            unknown[f"{node.domain}.{node.op_type}"] = node
        elif node.op_type not in (OPERATORS if sees_signal else CONSTANT_OPERATORS):
            unknown[node.op_type] = node
        if sees_signal and OPERATORS.get(node.op_type) is not measure:
            signal.update(node.output)
    if unknown:
        remedy = " ".join(_REMEDIES[kind] for kind in unknown if kind in _REMEDIES)
        raise InputError(
            f"Unsupported operator{'s' * (len(unknown) > 1)}: {', '.join(unknown)}. "
            + (remedy or "Use convolutions, batch norm, ReLU, pooling, residual Add and dense layers.")
        )
    if file.output not in signal:
        raise InputError("Its output does not depend on its input. Export it again.")


def _input_dimensions(file: OnnxFile, length: int | None) -> tuple[int, ...]:
    """The input's shape, with a dynamic batch as 1 and a dynamic time axis as `length`."""
    if len(file.dimensions) < 2 or file.dimensions[1:].count(None) > 1:
        raise InputError(
            f"Its input has the shape {file.dimensions}. "
            "Export it with a batch axis first, and with a fixed number of channels."
        )
    batch, *rest = file.dimensions
    if None in rest and not length:
        raise InputError(f"Its input {file.dimensions} takes any length. Give the length with --window.")
    dimensions = batch or 1, *(size or length or 1 for size in rest)
    check_size(0, 0, math.prod(dimensions))
    return dimensions


def _readings(dimensions: tuple[int, ...]) -> list[Reading]:
    sizes = [size for size in dimensions[1:] if size > 1]
    if len(sizes) > 2:
        raise InputError(
            f"Its input {dimensions} is an image. Only signals of time and channels are supported."
        )
    if len(sizes) == 2:
        return [Reading(Shape(*sizes), "ntc"), Reading(Shape(*sizes[::-1]), "nct")]
    size = math.prod(sizes)
    readings = [Reading(Shape(size, 1), "nct" if dimensions[1] == 1 else "ntc")]
    # The model itself may reshape a flat input into channels.
    for channels in 2 + np.flatnonzero(size % np.arange(2, size + 1) == 0):
        shape = Shape(size // int(channels), int(channels))
        readings += [Reading(shape, "ntc"), Reading(shape, "nct")][: 1 + (shape.length > 1)]
    return readings


def _graph(file: OnnxFile, dimensions: tuple[int, ...], reading: Reading) -> FloatGraph:
    trace = Trace(dimensions[0], reading.shape)
    positions = trace.positions(INPUT)
    positions = positions if reading.layout == "ntc" else positions.swapaxes(1, 2)
    values: dict[str, Value] = {**file.constants, file.input: View(INPUT, positions.reshape(dimensions))}
    for done, proto in enumerate(file.nodes):
        node = OnnxNode(proto, file.opset, values)
        try:
            with np.errstate(all="ignore"):
                values[proto.output[0]] = _apply(trace, node)
        except UnsupportedError as error:
            raise ConversionError(
                f"{node.title} {error}. Change that layer and export again.", done
            ) from error
        except InputError:
            raise
        except _MALFORMED as error:
            raise ConversionError(f"{node.title} is malformed ({error}). Export it again.", done) from error
    try:
        return _ending_at(trace, values.get(file.output))
    except UnsupportedError as error:
        raise ConversionError(
            f"Its output {error}. End the model with a dense layer.", len(file.nodes)
        ) from error


def _apply(trace: Trace, node: OnnxNode) -> Value:
    if any(name and value is None for name, value in zip(node.proto.input, node.inputs, strict=True)):
        raise UnsupportedError("reads a second output of another node, such as a pool's indices")
    views = [value for value in node.inputs if isinstance(value, View)]
    if not views:
        return node.evaluate()
    operator = OPERATORS[node.kind]
    for view in views:
        if view.activation != "none" and operator not in (rearrange, unchanged, measure):
            raise UnsupportedError(f"follows a {view.activation.title()}, which is supported only at the end")
    return operator(trace, node)


def _ending_at(trace: Trace, output: Value | None) -> FloatGraph:
    if not isinstance(output, View):
        raise UnsupportedError("is a node's second output")
    order = window_order(trace, output)
    if (order != np.arange(len(order))).any():
        raise UnsupportedError("is a channels-first sequence, not one row of scores")
    last = trace.settled(output).source
    if last == INPUT:
        raise UnsupportedError("is its input")
    graph = FloatGraph.of(
        trace.shapes[INPUT], _leading_to(last, trace.layers), Regression((), output.activation)
    )
    with np.errstate(all="ignore"):
        graph = simplify(graph)
    check_size(graph.parameters, graph.macs, 0)
    canonical.encode(graph, "", _require_finite)
    return graph


def _require_finite(_: str, array: np.ndarray) -> None:
    if not np.isfinite(array).all():
        raise InputError("Its weights are too large for float32. Check its training.")


def _leading_to(name: str, layers: list[Node]) -> list[Node]:
    """Leave out layers that only served to work out a shape."""
    needed, kept = {name}, []
    for layer in reversed(layers):
        if not needed.isdisjoint(layer.outputs):
            needed.update(layer.inputs)
            kept.append(layer)
    return kept[::-1]
