"""One ONNX node."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator

from hil.graph.size_limits import MAX_PARAMETERS
from hil.importers.tracing.steps import Step
from hil.importers.tracing.trace import UnsupportedError

STANDARD_DOMAINS = ("", "ai.onnx")
UNLISTED = "unlisted"
"""The domain given to an operator that its opset lacks. tf2onnx writes Erfc, which no opset has."""
_SHAPE_VALUES = 64
# The reference implementation has no older form of these, and the newer means the same.
_OLDEST_EVALUATED = {"DequantizeLinear": 19, "QuantizeLinear": 19}


class OnnxNode(Step):
    def __init__(self, proto: onnx.NodeProto, opset: int) -> None:
        self.proto, self.opset = proto, opset
        self.subgraphs = [attribute.g for attribute in proto.attribute if attribute.HasField("g")]
        self.inner = [node for graph in self.subgraphs for node in graph.node]
        own = {name for node in self.inner for name in node.output}
        own |= {value.name for graph in self.subgraphs for value in (*graph.input, *graph.initializer)}
        captured = {name: None for node in self.inner for name in node.input if name and name not in own}
        standard = proto.domain in (*STANDARD_DOMAINS, UNLISTED)
        kind = proto.op_type if standard else f"{proto.domain}.{proto.op_type}"
        name = proto.name or next(iter(proto.output), "")
        super().__init__(str(kind), name, [*proto.input, *captured], list(proto.output))
        self._safe: set[tuple] = set()

    def attribute(self, name: str, default: Any = None) -> Any:
        for attribute in self.proto.attribute:
            if attribute.name == name:
                value = helper.get_attribute_value(attribute)
                return value.decode() if isinstance(value, bytes) else value
        return default

    def require(self, name: str, supported: Any) -> None:
        """Refuse any value of the attribute but its default, `supported`."""
        if self.attribute(name, supported) != supported:
            raise UnsupportedError(
                f"has {name} = {self.attribute(name)!r}, and only {supported!r} is supported"
            )

    def evaluate(self) -> list[np.ndarray]:
        """By ONNX's reference implementation."""
        feeds = {name: array for name, array in zip(self.reads, self.arrays, strict=True) if name}
        if not self.inner:
            self._check_size(feeds)
        results: Any = self._evaluator.run(None, feeds)
        return [np.asarray(result) for result in results]

    @property
    def _evaluated_opset(self) -> int:
        return max(self.opset, _OLDEST_EVALUATED.get(self.kind, 0))

    @cached_property
    def _evaluator(self) -> ReferenceEvaluator:
        # A lone node would be run at the newest opset, so it goes in a graph.
        inputs, outputs = (
            [helper.make_empty_tensor_value_info(name) for name in dict.fromkeys(names) if name]
            for names in (self.reads, self.writes)
        )
        graph = helper.make_graph([self.proto], "node", inputs, outputs)
        return ReferenceEvaluator(graph, opsets={"": self._evaluated_opset})

    def _check_size(self, feeds: dict[str, np.ndarray]) -> None:
        """A few bytes of a file can ask for any amount of memory."""
        sizes = {
            name: array
            for name, array in feeds.items()
            if array.size <= _SHAPE_VALUES and (array.dtype.kind == "i" or self.kind == "Range")
        }
        case = *(array.shape for array in feeds.values()), *(array.tobytes() for array in sizes.values())
        if case in self._safe:
            return
        types = {
            name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feeds.items()
        }
        known = {name: numpy_helper.from_array(array) for name, array in sizes.items()}
        imports = [helper.make_opsetid("", self._evaluated_opset)]
        try:
            schema = onnx.defs.get_schema(self.kind, self._evaluated_opset)
            outputs = shape_inference.infer_node_outputs(schema, self.proto, types, known, None, imports)
        except (shape_inference.InferenceError, onnx.checker.ValidationError, onnx.defs.SchemaError) as error:
            raise ValueError(" ".join(str(error).split())) from error
        for output in outputs.values():
            if math.prod(axis.dim_value for axis in output.tensor_type.shape.dim) > MAX_PARAMETERS:
                raise UnsupportedError(f"makes more than {MAX_PARAMETERS:,} values")
        self._safe.add(case)
