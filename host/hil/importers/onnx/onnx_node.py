"""One ONNX node, with its inputs resolved."""

import math
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from hil.graph.size_limits import MAX_PARAMETERS
from hil.importers.onnx.trace import UnsupportedError, View

Value = View | np.ndarray


class OnnxNode:
    def __init__(self, proto: onnx.NodeProto, opset: int, values: dict[str, Value]) -> None:
        self.proto = proto
        self.kind = proto.op_type
        self.title = f"{self.kind} {proto.name or proto.output[0]!r}"
        self.opset = opset
        self.inputs = [values.get(name) for name in proto.input]

    def attribute(self, name: str, default: Any = None) -> Any:
        for attribute in self.proto.attribute:
            if attribute.name == name:
                value = onnx.helper.get_attribute_value(attribute)
                return value.decode() if isinstance(value, bytes) else value
        return default

    def require(self, name: str, supported: Any) -> None:
        """Refuse any value of the attribute but its default, `supported`."""
        if self.attribute(name, supported) != supported:
            raise UnsupportedError(
                f"has {name} = {self.attribute(name)!r}, and only {supported!r} is supported"
            )

    @property
    def data(self) -> View:
        if not isinstance(self.inputs[0], View):
            raise UnsupportedError("takes the signal in place of its weights")
        return self.inputs[0]

    def constant(self, index: int, default: Any = None) -> Any:
        """An input that is known before the model runs."""
        value = self.inputs[index] if index < len(self.inputs) else None
        if isinstance(value, View):
            raise UnsupportedError(
                f"needs a constant as its input {index + 1}, but that depends on the signal"
            )
        return default if value is None else value

    def weights(self, index: int, default: Any = None) -> np.ndarray:
        values = np.asarray(self.constant(index, default), np.float64)
        if not np.isfinite(values).all():
            raise UnsupportedError("has weights that are not finite")
        return values

    def evaluate(self) -> np.ndarray:
        """Run the node with ONNX's reference implementation, on positions in place of the signal."""
        if (
            self.kind in ("ConstantOfShape", "Expand")
            and math.prod(self.constant(-1).tolist()) > MAX_PARAMETERS
        ):
            raise UnsupportedError(f"makes more than {MAX_PARAMETERS:,} values")
        feeds = {
            name: value.positions if isinstance(value, View) else value
            for name, value in zip(self.proto.input, self.inputs, strict=True)
            if name
        }
        # A lone node would be run at the newest opset, so it goes in a graph.
        inputs, outputs = (
            [onnx.helper.make_empty_tensor_value_info(name) for name in names]
            for names in (feeds, self.proto.output)
        )
        graph = onnx.helper.make_graph([self.proto], "node", inputs, outputs)
        results: Any = ReferenceEvaluator(graph, opsets={"": self.opset}).run(None, feeds)
        return np.asarray(results[0])
