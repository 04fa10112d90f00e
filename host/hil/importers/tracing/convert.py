"""From a file's steps to a float graph."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hil.errors import InputError
from hil.graph import canonical
from hil.graph.axes import Layout
from hil.graph.network import FloatGraph
from hil.graph.size_limits import MAX_TENSOR_VALUES, check_size
from hil.graph.task import Activation, Regression
from hil.graph.tensor import INPUT, Shape
from hil.importers.tracing.pointwise import saturated
from hil.importers.tracing.steps import MALFORMED, Source, Step, measure
from hil.importers.tracing.trace import Trace, UnsupportedError, Value, View
from hil.passes.fold import simplify

_MOST_FLAT_CHANNELS = 1024
_MOST_VALUES = 8 * MAX_TENSOR_VALUES


@dataclass(frozen=True)
class Reading:
    """One way to see the file's input as windows."""

    shape: Shape
    layout: Layout


@dataclass(frozen=True, eq=False)
class Traced:
    graph: FloatGraph
    """With nothing folded yet."""
    layout: Layout
    dimensions: tuple[int, ...]
    floors: Collection[str]
    ceilings: Collection[str]


class ConversionError(InputError):
    def __init__(self, message: str, steps_done: int) -> None:
        super().__init__(message)
        self.steps_done = steps_done


def convert(file: Source, length: int | None, channels: int | None, layout: Layout | None) -> Traced:
    """Try each reading of the input. A convolution or pool fits only the one that it runs along."""
    _refuse_unknown_operators(file)
    dimensions = _input_dimensions(file, length)

    def misfit(reading: Reading) -> tuple[bool, ...]:
        hints = zip((length, channels, layout), (*reading.shape, reading.layout), strict=True)
        return tuple(hint not in (None, value) for hint, value in hints)

    fitting: list[tuple[Reading, Traced]] = []
    failure = ConversionError("", -1)
    for reading in sorted(_readings(dimensions), key=misfit):
        if fitting and (fitting[0][0].shape.channels == 1 or misfit(reading) > misfit(fitting[0][0])):
            break
        try:
            fitting.append((reading, _traced(file, dimensions, reading)))
        except ConversionError as error:
            failure = max(failure, error, key=lambda each: each.steps_done)
        if len(fitting) > 1:
            raise InputError(
                f"Nothing in it tells time from channels in its input {dimensions}. "
                "Give the layout: --layout ntc for (N, T, C), or --layout nct for (N, C, T)."
            )
    if not fitting:
        raise failure
    return fitting[0][1]


def folded(graph: FloatGraph) -> FloatGraph:
    with np.errstate(all="ignore"):
        graph = simplify(graph)
    check_size(graph.parameters, graph.macs, 0)
    canonical.encode(graph, "", _require_finite)
    return graph


def _require_finite(_: str, array: np.ndarray) -> None:
    if not np.isfinite(array).all():
        raise InputError("Its weights are too large for float32. Check its training.")


def _refuse_unknown_operators(file: Source) -> None:
    table, signal = file.table, {file.input}
    unknown: dict[str, str] = {}
    for step in file.steps:
        sees_signal = not signal.isdisjoint(step.reads)
        if step.kind not in (table.on_signal if sees_signal else table.on_constants):
            unknown[step.kind] = table.remedies.get(step.kind, "")
        elif step.kind in table.matrix_products and signal.issuperset(step.reads[:2]):
            unknown[f"{step.kind} of two signals"] = "That is attention, which is not supported."
        if sees_signal and table.on_signal.get(step.kind) is not measure:
            signal.update(name for name in step.writes if name)
    if unknown:
        general = "Use convolutions, batch norm, activations, pooling, LSTM, GRU and dense layers."
        remedies = dict.fromkeys(remedy or general for remedy in unknown.values())
        raise InputError(
            f"Unsupported operator{'s' * (len(unknown) > 1)}: {', '.join(unknown)}. {' '.join(remedies)}"
        )
    if file.output not in signal:
        raise InputError("Its output does not depend on its input. Export it again.")


def _input_dimensions(file: Source, length: int | None) -> tuple[int, ...]:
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
            f"Its input {dimensions} is an image, and 2-D networks are not supported. "
            "Use a model of time and channels."
        )
    if len(sizes) == 2:
        return [Reading(Shape(*sizes), "ntc"), Reading(Shape(*sizes[::-1]), "nct")]
    size = math.prod(sizes)
    readings = [Reading(Shape(size, 1), "nct" if dimensions[1] == 1 else "ntc")]
    # The model itself may reshape a flat input into channels.
    for channels in 2 + np.flatnonzero(size % np.arange(2, min(size, _MOST_FLAT_CHANNELS) + 1) == 0):
        shape = Shape(size // int(channels), int(channels))
        readings += [Reading(shape, "ntc"), Reading(shape, "nct")][: 1 + (shape.length > 1)]
    return readings


def _traced(file: Source, dimensions: tuple[int, ...], reading: Reading) -> Traced:
    trace = Trace(dimensions[0], reading.shape)
    values: dict[str, Value] = dict(file.constants)
    held = 0

    def store(name: str, value: Value) -> None:
        nonlocal held
        held += math.prod(value.shape)
        if held > _MOST_VALUES:
            raise InputError(f"Its tensors hold more than the limit of {_MOST_VALUES:,} values in all.")
        ends = file.ranges.get(name)
        values[name] = saturated(trace, value, *ends) if ends and isinstance(value, View) else value

    positions = trace.positions(INPUT)
    positions = positions if reading.layout == "ntc" else positions.swapaxes(1, 2)
    title, done = "Its input", 0
    try:
        with np.errstate(all="ignore"):
            store(file.input, View(INPUT, positions.reshape(dimensions)))
            for step in file.steps:
                title = step.title
                for name, value in zip(step.writes, _results(trace, file, step, values), strict=False):
                    if value is not None:
                        store(name, value)
                done += 1
            title = "Its output"
            graph = _ending_at(trace, values.get(file.output))
    except UnsupportedError as error:
        remedy = "Change that layer" if done < len(file.steps) else "End the model with a dense layer,"
        raise ConversionError(f"{title} {error}. {remedy} and export again.", done) from error
    except InputError:
        raise
    except MALFORMED as error:
        raise ConversionError(f"{title} is malformed ({error}). Export it again.", done) from error
    return Traced(graph, reading.layout, dimensions, trace.floors, trace.ceilings)


def _results(trace: Trace, file: Source, step: Step, values: dict[str, Value]) -> Sequence[Value | None]:
    if any(name and name not in values for name in step.reads):
        raise UnsupportedError("reads what no supported step gives, such as a pool's indices or a cell state")
    step.inputs = [values[name] if name else None for name in step.reads]
    if any(value.dtype.kind in "cOSU" for value in step.inputs if isinstance(value, np.ndarray)):
        raise UnsupportedError("has a constant that is not a real number")
    if not any(isinstance(value, View) for value in step.inputs):
        return step.evaluate()
    result = file.table.on_signal[step.kind](trace, step)
    return [result] if isinstance(result, View | np.ndarray) else result


def _ending_at(trace: Trace, output: Value | None) -> FloatGraph:
    if not isinstance(output, View):
        raise UnsupportedError("is a second output of a step, such as a pool's indices or a cell state")
    activation: Activation = "softmax" if output.softmax else "none"
    match output.formula:
        case ("sigmoid", inner) if not output.softmax:
            activation, output = "sigmoid", replace(output, formula=inner)
    output = trace.settled(replace(output, softmax=False))
    order = trace.one_window(output.source, output.positions.reshape(trace.batch, -1))
    if not np.array_equal(order, np.arange(trace.shapes[output.source].size)):
        raise UnsupportedError("is a channels-first sequence, not one row of scores")
    layers = trace.leading_to(output.source)
    if {node.name for node in layers} <= {*trace.floors, *trace.ceilings}:
        raise UnsupportedError("is its input")
    return FloatGraph.of(trace.shapes[INPUT], layers, Regression((), activation))
