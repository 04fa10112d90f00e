"""The simd engine: machine code for the ESP32-S3's vector unit, the whole network in one function."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from hil.engines.directory import Directory
from hil.engines.kernels import Kernels, Refusal, Weights, lowering
from hil.engines.simd.entry import load_word
from hil.engines.simd.input_code import Conversion
from hil.engines.simd.input_vectors import suits
from hil.engines.simd.lowerings import LOWERINGS, SCRATCH_BYTES
from hil.engines.simd.padding import fill_padding
from hil.engines.simd.placed import Kernel, Layer
from hil.engines.simd.registers import COUNTERS, DIRECTORY, SCRATCH, SHARED, STREAM
from hil.engines.simd.run_code import Body, emit_run
from hil.engines.simd.sums import LANES, row_pitch
from hil.graph.network import IntGraph
from hil.graph.ops.conv import IntConv, IntScores
from hil.graph.tensor import INPUT
from hil.passes.arena import MemoryPlan, aligned, plan_memory
from hil.passes.nesting import Views, find_views
from hil.program import DIRECTORY_ENTRY_BYTES
from hil.xtensa.assembler import Assembler, cycles, size

CODE_BUDGET = 88_000
"""For the layers. They are one function, whose jumps and literals have a limited reach."""
_UNROLL_BYTES = (1024, 128, 0)
_CYCLES_PER_BYTE = 0.5
"""What a byte counts for in the choice of a form. It takes RAM, and weights may have to come from PSRAM."""
_CYCLES_PER_MAC = 4.0
_READ_ANY_PITCH = IntConv, IntScores
"""The other layers count on `row_pitch`."""

_PLACEHOLDER = """\
# Its body is replaced with machine code.
@micropython.viper
def _run(directory, first, last):
    pass
"""


def generate(graph: IntGraph, probes: np.ndarray) -> Iterator[Kernels]:
    pitches = {name: row_pitch(shape.channels) for name, shape in graph.shapes.items()}
    scale = graph.conversion
    # The vector unit converts only rows with no gaps.
    any_pitch = all(type(node.op) in _READ_ANY_PITCH for node in graph.readers(INPUT))
    on_vectors = suits(scale) and (any_pitch or scale.wide or pitches[INPUT] == graph.shapes[INPUT].channels)
    if on_vectors or scale.wide:
        del pitches[INPUT]
    needs = ((node, SCRATCH_BYTES.get(type(node.op))) for node in graph.layers)
    scratch = {node.name: need(node.op) for node, need in needs if need}
    views = find_views(graph, pitches, {}, LANES)
    plan = plan_memory(graph, pitches=pitches, scratch=scratch, homes=views.homes)
    conversion = Conversion(scale, plan.tensors[INPUT], on_vectors=on_vectors)
    for unroll_bytes in _UNROLL_BYTES:
        weights = Weights()
        block = weights.add("the input's scale", conversion.table, reads=1)
        bodies, kernels = _layers(graph, plan, views, weights, unroll_bytes)
        if (code_bytes := sum(size(body.items) for body in bodies)) > CODE_BUDGET:
            continue
        # Keeping rows that don't move by whole vectors reads one beyond them.
        arena_bytes = aligned(max(plan.size + LANES, *(kernel.reach for kernel in kernels)))
        directory = Directory(len(weights.blocks), len(graph.nodes))
        stages = [conversion.body(directory, block), *bodies]
        at_a_time = [conversion.rows_a_pass, *(kernel.rows_a_pass for kernel in kernels)]
        yield Kernels(
            _PLACEHOLDER,
            weights.blocks,
            replace(plan, size=arena_bytes),
            {layer.name: kernel.form for layer, kernel in zip(graph.layers, kernels, strict=True)},
            _CYCLES_PER_MAC,
            efforts=[cycles(body.items) for body in bodies],
            granules=[_granule(*pair) for pair in zip(stages, at_a_time, strict=True)],
            machine_code={"_run": partial(emit_run, graph, directory, stages)},
            predicts="_run",
        )
    if code_bytes > CODE_BUDGET:
        raise Refusal(
            f"The simd kernels of these {len(graph.layers)} layers take {code_bytes:,} bytes of executable "
            f"RAM, and the limit is {CODE_BUDGET:,}. Use fewer layers, or --engine viper."
        )


def _layers(
    graph: IntGraph, plan: MemoryPlan, views: Views, weights: Weights, unroll_bytes: int
) -> tuple[list[Body], list[Kernel]]:
    """Each layer's code and kernel. Their data is added to `weights`."""
    bodies, kernels = [], []
    for node in graph.layers:
        layer, op = Layer(graph, node, plan, views.moves[node.name], unroll_bytes), node.op
        kernel = min(lowering(LOWERINGS, node, "simd")(layer), key=_price, default=None)
        if kernel is None:
            raise Refusal(f"The sums of {node.name} are too large for the simd engine. Use --engine viper.")
        start, padding = Assembler(SCRATCH, ()), Assembler(SCRATCH, COUNTERS, unroll_bytes // 8)
        fills = [fill_padding(padding, place, op.along_time, op.padding_level) for place in layer.sources]
        if data := b"".join([*fills, kernel.data]):
            load_word(
                start, STREAM, DIRECTORY, DIRECTORY_ENTRY_BYTES * weights.add(node.name, data, kernel.reads)
            )
        if kernel.shared:
            load_word(start, SHARED, DIRECTORY, DIRECTORY_ENTRY_BYTES * weights.shared(kernel.shared))
        rows = layer.targets[0] if kernel.rows_a_pass else None
        bodies.append(Body(start.items + padding.items + kernel.asm.items, rows))
        kernels.append(kernel)
    return bodies, kernels


def _price(kernel: Kernel) -> float:
    code = kernel.asm.items
    return cycles(code) + _CYCLES_PER_BYTE * (len(kernel.data) + size(code))


def _granule(body: Body, rows_a_pass: int) -> int:
    """Rows are kept in whole vectors."""
    return math.lcm(rows_a_pass, LANES // math.gcd(LANES, body.rows.pitch)) if body.rows else 0
