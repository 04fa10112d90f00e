"""What has to hold of a graph before an engine may generate code for it."""

from hil.errors import InputError
from hil.graph.network import FloatGraph, IntGraph
from hil.graph.tensor import SUM_LIMIT

MAX_TAPS = 65_536
MAX_OUTPUTS = 1024
MAX_PADDING_VALUES = 131_072


def check_size(graph: FloatGraph) -> None:
    if graph.outputs > MAX_OUTPUTS:
        raise InputError(
            f"The network has {graph.outputs:,} outputs and the limit is {MAX_OUTPUTS:,}. "
            "End it with a global pool or a dense layer."
        )
    for node in graph.layers:
        if node.op.taps > MAX_TAPS:
            raise InputError(
                f"Each output of {node.name} reads {node.op.taps:,} values and the limit is {MAX_TAPS:,}. "
                "Pool more before that layer."
            )
        padding = node.op.along_time.padding * graph.sources(node)[0].shape.channels
        if padding > MAX_PADDING_VALUES:
            raise InputError(
                f"{node.name} pads with {padding:,} values and the limit is {MAX_PADDING_VALUES:,}. "
                "Use less padding or dilation."
            )


def prove_ranges(graph: IntGraph) -> None:
    """Prove from the weights that no input can overflow 32-bit arithmetic.

    The simulator's integers are 64 bits wide, so running the model there would not show it.
    """
    for node in graph.nodes:
        if fault := node.op.fault():
            raise InputError(f"The layer {node.name} {fault}. Train or import the model again.")
        sums = node.op.sum_range(*graph.sources(node))
        if sums and (largest := max(-sums[0].min(), sums[1].max())) >= SUM_LIMIT:
            raise InputError(
                f"The sums of {node.name} could reach {largest:,}, beyond the "
                f"{SUM_LIMIT:,} that is safe in 32 bits. Give the layer fewer inputs."
            )
