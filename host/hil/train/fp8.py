"""What a float graph would be with its weights stored in 8-bit floats. For comparison on the host only."""

from typing import Literal

import ml_dtypes
import numpy as np

from hil.graph.network import FloatGraph
from hil.graph.operators import FloatOperator

Fp8Kind = Literal["e4m3", "e5m2"]
FP8_KINDS: tuple[Fp8Kind, ...] = ("e4m3", "e5m2")

_TYPES = {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}
_FLOAT32_BYTES = 4


def with_fp8_weights(graph: FloatGraph, kind: Fp8Kind) -> FloatGraph:
    """Round each weight, with a scale that puts each output channel's largest at the format's largest."""
    dtype = _TYPES[kind]
    largest = float(ml_dtypes.finfo(dtype).max)

    def rounded(op: FloatOperator) -> FloatOperator:
        if op.kernels is None:
            return op
        peak = np.abs(op.kernels).max(axis=(1, 2), keepdims=True).astype(np.float64)
        scale = np.where(peak > 0, peak, 1) / largest
        stored = (op.kernels / scale).astype(dtype)
        return op.with_kernels((stored.astype(np.float64) * scale).astype(np.float32))

    return graph.map_ops(rounded)


def fp8_bytes(graph: FloatGraph) -> int:
    """In either format: a byte a weight, and a float32 scale and bias for each output channel."""
    weights = [node.op.kernels for node in graph.layers if node.op.kernels is not None]
    return sum(kernels.size + 2 * _FLOAT32_BYTES * len(kernels) for kernels in weights)
