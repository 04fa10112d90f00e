"""The simd engine: machine code for the ESP32-S3's vector unit, the whole network in one function."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hil.engines.kernels import Kernels, Refusal, Weights, lowering
from hil.engines.simd.entry import Entry, only_if, point_at_block, return_none
from hil.engines.simd.input_code import emit_load, input_table
from hil.engines.simd.lowerings import LOWERINGS, SCRATCH_BYTES
from hil.engines.simd.padding import fill_padding
from hil.engines.simd.placed import Kernel, Layer
from hil.engines.simd.registers import (
    ARENA,
    COUNTERS,
    DIRECTORY,
    FIRST_SLOT,
    LAST_SLOT,
    SCORES_SLOT,
    SCRATCH,
    SHARED,
    STREAM,
    SUM,
)
from hil.engines.simd.sums import LANES, row_pitch
from hil.graph.network import IntGraph
from hil.graph.tensor import INPUT
from hil.passes.arena import MemoryPlan, aligned, plan_memory
from hil.passes.nesting import Views, find_views
from hil.program import DIRECTORY_ENTRY_BYTES
from hil.xtensa.assembler import Assembler, Item, cycles, size
from hil.xtensa.isa import STACK_POINTER

CODE_BUDGET = 88_000
"""For the layers. They are one function, whose jumps and literals have a limited reach."""
_UNROLL_BYTES = (1024, 128, 0)
_CYCLES_PER_BYTE = 0.5
"""What a byte counts for in the choice of a form. It takes RAM, and weights may have to come from PSRAM."""
_CYCLES_PER_MAC = 4.0

_PLACEHOLDERS = """\
# The bodies of these two are replaced with machine code.
@micropython.viper
def _run(arena, directory, scores, first, last):
    pass


@micropython.viper
def _load(arena, directory, window, kind):
    pass
"""


def generate(graph: IntGraph, probes: np.ndarray) -> Iterator[Kernels]:
    pitches = {name: row_pitch(shape.channels) for name, shape in graph.shapes.items()}
    needs = ((node, SCRATCH_BYTES.get(type(node.op))) for node in graph.layers)
    scratch = {node.name: need(node.op) for node, need in needs if need}
    views = find_views(graph, pitches, {}, LANES)
    plan = plan_memory(graph, pitches=pitches, scratch=scratch, homes=views.homes)
    for unroll_bytes in _UNROLL_BYTES:
        weights = Weights()
        scale = weights.add("the input's scale", input_table(graph.conversion), reads=1)
        bodies, kernels = _layers(graph, plan, views, weights, unroll_bytes)
        if (code_bytes := sum(map(size, bodies))) > CODE_BUDGET:
            continue
        arena_bytes = aligned(max(plan.size, *(kernel.reach for kernel in kernels)))
        directory_bytes = DIRECTORY_ENTRY_BYTES * len(weights.blocks)
        forms = {layer.name: kernel.form for layer, kernel in zip(graph.layers, kernels, strict=True)}
        machine_code = {
            "_load": emit_load(graph.conversion, plan.tensors[INPUT], arena_bytes, directory_bytes, scale),
            "_run": _emit_run(bodies, arena_bytes, directory_bytes, graph.outputs),
        }
        grown, efforts = replace(plan, size=arena_bytes), list(map(cycles, bodies))
        yield Kernels(
            _PLACEHOLDERS, weights.blocks, grown, forms, _CYCLES_PER_MAC, efforts, machine_code=machine_code
        )
    if code_bytes > CODE_BUDGET:
        raise Refusal(
            f"The simd kernels of these {len(graph.layers)} layers take {code_bytes:,} bytes of executable "
            f"RAM, and the limit is {CODE_BUDGET:,}. Use fewer layers, or --engine viper."
        )


def _layers(
    graph: IntGraph, plan: MemoryPlan, views: Views, weights: Weights, unroll_bytes: int
) -> tuple[list[list[Item]], list[Kernel]]:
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
            point_at_block(start, STREAM, DIRECTORY, weights.add(node.name, data, kernel.reads))
        if kernel.shared:
            point_at_block(start, SHARED, DIRECTORY, weights.shared(kernel.shared))
        bodies.append(start.items + padding.items + kernel.asm.items)
        kernels.append(kernel)
    return bodies, kernels


def _price(kernel: Kernel) -> float:
    code = kernel.asm.items
    return cycles(code) + _CYCLES_PER_BYTE * (len(kernel.data) + size(code))


def _emit_run(bodies: list[list[Item]], arena_bytes: int, directory_bytes: int, outputs: int) -> bytes:
    asm = Assembler(SCRATCH, COUNTERS)
    entry = Entry(asm, arguments=5)
    entry.buffer(0, ARENA, arena_bytes, LANES, writable=True)
    entry.buffer(1, DIRECTORY, directory_bytes, 4, writable=False)
    entry.buffer(2, SUM, 4 * outputs, 4, writable=True)
    asm("s32i", SUM, STACK_POINTER, SCORES_SLOT)
    for index, slot in ((3, FIRST_SLOT), (4, LAST_SLOT)):
        entry.integer(index, SUM)
        asm("s32i", SUM, STACK_POINTER, slot)
    first, last = COUNTERS[:2]
    for index, body in enumerate(bodies):
        if not body:
            continue
        asm("l32i", first, STACK_POINTER, FIRST_SLOT)
        asm("l32i", last, STACK_POINTER, LAST_SLOT)
        asm.constant(SUM, index)
        with only_if(asm, "bge", SUM, first), only_if(asm, "blt", SUM, last):
            asm.items += body
    return_none(asm)
    return asm.link()
