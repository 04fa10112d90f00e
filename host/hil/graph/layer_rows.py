"""One row of facts per layer, for any graph."""

from dataclasses import dataclass

from hil.graph.network import FloatGraph
from hil.graph.tensor import INPUT, Shape


@dataclass(frozen=True)
class LayerRow:
    name: str
    kind: str
    shape: Shape
    parameters: int
    macs: int
    receptive_field: int
    """How many input steps one output step depends on, at most the whole window."""


def describe(graph: FloatGraph) -> list[LayerRow]:
    # For each tensor: the input steps that its first step reaches, and the distance to its next step.
    reach = {INPUT: (0, 0, 1)}
    rows = []
    for node in graph.layers:
        firsts, lasts, jumps = zip(*(reach[name] for name in node.inputs), strict=True)
        first, last, jump = min(firsts), max(lasts), max(jumps)
        sliding, pooled = node.op.along_time, node.op.pooled
        first -= sliding.pad_left * jump
        last += (sliding.span - 1 - sliding.pad_left + (pooled - 1) * sliding.stride) * jump
        if node.op.remembers:
            first = min(first, last - graph.input_shape.length + 1)
        reach |= dict.fromkeys(node.outputs, (first, last, jump * sliding.stride * pooled))
        rows.append(
            LayerRow(
                node.name,
                node.op.title(*graph.sources(node)),
                graph.results(node)[0].shape,
                node.op.parameters,
                graph.node_macs(node),
                min(last - first + 1, graph.input_shape.length),
            )
        )
    return rows


def summary_text(graph: FloatGraph) -> str:
    def shape_text(shape: Shape) -> str:
        return f"{shape.channels}x{shape.length}" if shape.length > 1 else str(shape.channels)

    table = [
        ("Layer", "Kind", "Output (CxT)", "Parameters", "MACs", "Receptive field"),
        (INPUT, "", shape_text(graph.input_shape), "", "", ""),
        *(
            (
                r.name,
                r.kind,
                shape_text(r.shape),
                f"{r.parameters:,}",
                f"{r.macs:,}",
                f"{r.receptive_field:,}",
            )
            for r in describe(graph)
        ),
        ("Total", "", "", f"{graph.parameters:,}", f"{graph.macs:,}", ""),
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    line = "  ".join(f"{{:{side}{width}}}" for side, width in zip("<<>>>>", widths, strict=True))
    return "\n".join(line.format(*row).rstrip() for row in table)
