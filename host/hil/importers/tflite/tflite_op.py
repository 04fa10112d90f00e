"""One TFLite operator, and the meaning in NumPy of those that work on shapes and positions."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hil.graph.size_limits import check_size
from hil.graph.task import activate
from hil.importers.tracing.loops import Body
from hil.importers.tracing.steps import Step
from hil.importers.tracing.trace import UnsupportedError


class TfliteOp(Step):
    def __init__(
        self,
        kind: str,
        name: str,
        reads: Sequence[str],
        writes: Sequence[str],
        options: Any,
        output_type: int,
    ) -> None:
        super().__init__(kind, name, reads, writes)
        self.options, self.output_type = options, output_type
        self.bodies: list[Body] = []
        """A loop's condition and its body."""

    def evaluate(self) -> list[np.ndarray]:
        if getattr(self.options, "fusedActivationFunction", 0):
            raise UnsupportedError("has an activation of its own, on constants or in a loop")
        check_size(0, 0, sum(np.size(array) for array in self.arrays))
        results = IN_NUMPY[self.kind](self.options, *self.arrays)
        return [np.asarray(result) for result in (results if isinstance(results, list) else [results])]


def _strided_slice(options: Any, x: np.ndarray, begin: Any, end: Any, strides: Any) -> np.ndarray:
    index: list[Any] = []
    for axis, (start, stop, stride) in enumerate(
        zip(begin.tolist(), end.tolist(), strides.tolist(), strict=True)
    ):
        bit = 1 << axis
        start = None if options.beginMask & bit else start
        if options.ellipsisMask & bit:
            index.append(...)
        elif options.newAxisMask & bit:
            index.append(None)
        elif options.shrinkAxisMask & bit:
            index.append(start or 0)
        else:
            stop = None if options.endMask & bit else stop + (start or 0) * options.offset
            index.append(slice(start, stop, stride))
    return x[*index]


def _slice(_: Any, x: np.ndarray, begin: Any, sizes: Any) -> np.ndarray:
    ends = zip(begin.tolist(), sizes.tolist(), strict=True)
    return x[*(slice(start, None if size < 0 else start + size) for start, size in ends)]


def _gather(options: Any, x: np.ndarray, indices: np.ndarray) -> np.ndarray:
    if options.batchDims:
        raise ValueError("it gathers by batch")
    check_size(0, 0, x.size // x.shape[options.axis] * indices.size)
    return np.take(x, indices, options.axis)


def _split(_: Any, x: np.ndarray, sizes: np.ndarray, axis: np.ndarray) -> list[np.ndarray]:
    sizes = np.where(sizes < 0, x.shape[axis.item()] - sizes.sum() - 1, sizes)
    return np.split(x, np.cumsum(sizes)[:-1], axis.item())


def _broadcast(x: Any, shape: Any) -> np.ndarray:
    check_size(0, 0, math.prod(map(int, shape)))
    return np.broadcast_to(x, tuple(shape))


def _tile(_: Any, x: np.ndarray, counts: np.ndarray) -> np.ndarray:
    check_size(0, 0, x.size * math.prod(counts.tolist()))
    return np.tile(x, counts)


def _updated(_: Any, x: np.ndarray, part: np.ndarray, starts: np.ndarray) -> np.ndarray:
    result = x.copy()
    result[*(slice(start, start + size) for start, size in zip(starts, part.shape, strict=True))] = part
    return result


def _fully_connected(options: Any, x: np.ndarray, weight: np.ndarray, bias: Any = None) -> np.ndarray:
    x = x if options.keepNumDims else x.reshape(-1, weight.shape[1])
    check_size(0, x.size * len(weight), x.size // weight.shape[1] * len(weight))
    return x @ weight.T + (0 if bias is None else bias.ravel())


def _binary(function: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    def evaluate(options: Any, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return function(_broadcast(first, np.broadcast_shapes(first.shape, second.shape)), second)

    return evaluate


REARRANGING: dict[str, Callable[..., Any]] = {
    "RESHAPE": lambda options, x, shape=None: x.reshape(options.newShape if shape is None else shape),
    "EXPAND_DIMS": lambda _, x, axis: np.expand_dims(x, axis.item()),
    "SQUEEZE": lambda options, x: x.squeeze(
        tuple(() if options.squeezeDims is None else options.squeezeDims) or None
    ),
    "TRANSPOSE": lambda _, x, order: x.transpose(order),
    "REVERSE_V2": lambda _, x, axes: np.flip(x, tuple(axes.ravel())),
    "BROADCAST_TO": lambda _, x, shape: _broadcast(x, shape),
    "TILE": _tile,
}
SELECTING: dict[str, Callable[..., Any]] = {
    "STRIDED_SLICE": _strided_slice,
    "SLICE": _slice,
    "GATHER": _gather,
    "SPLIT_V": _split,
    "UNPACK": lambda options, x: list(np.moveaxis(x, options.axis, 0)),
}
MEASURING: dict[str, Callable[..., Any]] = {
    "SHAPE": lambda _, x: np.array(x.shape, np.int32),
    "ZEROS_LIKE": lambda _, x: np.zeros_like(x),
}
IN_NUMPY: dict[str, Callable[..., Any]] = {
    **REARRANGING,
    **SELECTING,
    **MEASURING,
    "PACK": lambda options, *parts: np.stack(parts, options.axis),
    "CONCATENATION": lambda options, *parts: np.concatenate(parts, options.axis),
    "FILL": lambda _, shape, value: _broadcast(value, shape),
    "REDUCE_PROD": lambda options, x, axes: x.prod(tuple(axes.ravel()), keepdims=options.keepDims),
    "SPLIT": lambda options, axis, x: np.split(x, min(options.numSplits, x.size), axis.item()),
    "DYNAMIC_UPDATE_SLICE": _updated,
    # A constant is made real as it is read.
    **dict.fromkeys(("QUANTIZE", "DEQUANTIZE"), lambda _, x: x),
    "FULLY_CONNECTED": _fully_connected,
    "LOGISTIC": lambda _, x: activate(x, "sigmoid"),
    "TANH": lambda _, x: np.tanh(x),
    "LESS": _binary(np.less),
    "LOGICAL_AND": _binary(np.logical_and),
    "ADD": _binary(np.add),
    "SUB": _binary(np.subtract),
    "MUL": _binary(np.multiply),
    "FLOOR_DIV": _binary(np.floor_divide),
    "FLOOR_MOD": _binary(np.mod),
}
