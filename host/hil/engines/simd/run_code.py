"""The engine's one function, around the stages' kernels. It is `_run`, and with one argument `predict`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hil.engines.directory import Directory, Note, Record
from hil.engines.kernels import BYTEARRAY_TYPECODE, Scaling
from hil.engines.simd.entry import RESULT, Entry, load_word, only_if, return_none
from hil.engines.simd.registers import (
    ARENA,
    BEST_SUM,
    COUNTERS,
    DIRECTORY,
    DIRECTORY_SLOT,
    FIRST_ROW_SLOT,
    FIRST_SLOT,
    HIGH,
    INPUTS,
    LAST_SLOT,
    LOW,
    PASSES_SLOT,
    ROWS_SLOT,
    SCORES_SLOT,
    SCRATCH,
    SOURCE,
    STREAM,
    SUM,
    TARGET,
)
from hil.engines.simd.sums import LANES
from hil.graph.network import IntGraph
from hil.passes.arena import Placement
from hil.program import DIRECTORY as DIRECTORY_NAME
from hil.xtensa.abi import Helper, small_int
from hil.xtensa.assembler import FUNCTION_TABLE, Assembler, Item, Label
from hil.xtensa.isa import STACK_POINTER

_ITEMS = 12
"""Where a bytearray's head has the address of its bytes."""
_FIRST, _LAST, _RECORD = COUNTERS[:3]


class Body(NamedTuple):
    items: list[Item]
    rows: Placement | None
    """Its output, if it computes only the rows that it is asked for."""


def emit_run(
    graph: IntGraph,
    directory: Directory,
    bodies: Sequence[Body],
    names: list[str | int],
    scaling: Scaling | None = None,
) -> bytes:
    asm, predict, start = Assembler(SCRATCH, COUNTERS), Label(), Label()
    entry = Entry(asm, arguments=3, otherwise=predict)
    entry.buffer(0, DIRECTORY, directory.size, 4)
    entry.small_int(1, _FIRST)
    entry.small_int(2, _LAST)
    asm("j", start)
    asm.place(predict)
    _take_window(asm, entry, graph, directory, names)

    asm.place(start)
    load_word(asm, ARENA, DIRECTORY, directory.arena)
    load_word(asm, SUM, DIRECTORY, directory.scores)
    kept = {DIRECTORY_SLOT: DIRECTORY, FIRST_SLOT: _FIRST, LAST_SLOT: _LAST, SCORES_SLOT: SUM}
    for slot, register in kept.items():
        asm("s32i", register, STACK_POINTER, slot)
    for stage, body in enumerate(
        [*bodies, Body(_value(scaling) if scaling else _answer(graph.outputs), None)]
    ):
        if not body.items:
            continue
        asm.constant(SUM, stage)
        with only_if(asm, "bge", SUM, _FIRST), only_if(asm, "blt", SUM, _LAST):
            if body.rows:
                _on_its_rows(asm, body.items, body.rows, directory.record(stage))
            else:
                asm.items += body.items
            asm("l32i", _FIRST, STACK_POINTER, FIRST_SLOT)
            asm("l32i", _LAST, STACK_POINTER, LAST_SLOT)
    return_none(asm)
    return asm.link()


def _take_window(
    asm: Assembler, entry: Entry, graph: IntGraph, directory: Directory, names: list[str | int]
) -> None:
    """Note the window in the module's directory. One that is not as usual is left to `_infer`."""
    unusual, floats, known = Label(), Label(), Label()
    address, size, kind = SOURCE, 11, 12
    entry.argument(0, RESULT)
    entry.describe((address, size, kind), writable=False, otherwise=unusual)
    asm("extui", RESULT, address, 0, 1)
    asm("bnez", RESULT, unusual)
    asm.constant(SUM, 2 * graph.input_shape.size)
    asm("addi", RESULT, kind, -ord("f"))
    asm("beqz", RESULT, floats)
    asm("addi", RESULT, kind, -BYTEARRAY_TYPECODE)
    asm("addi", kind, kind, -ord("h"))
    asm("minu", RESULT, RESULT, kind)
    asm.constant(kind, ord("h"))
    asm("bnez", RESULT, unusual)
    asm("beq", size, SUM, known)
    asm.place(unusual)
    entry.own_global(names.index("_infer"))
    entry.hand_over()
    asm.place(floats)
    asm("add.n", SUM, SUM, SUM)
    asm("bne", size, SUM, unusual)

    asm.place(known)
    asm("s32i", kind, STACK_POINTER, ROWS_SLOT)
    entry.own_global(names.index(DIRECTORY_NAME))
    asm("l32i", DIRECTORY, RESULT, _ITEMS)
    asm("l32i", kind, STACK_POINTER, ROWS_SLOT)
    asm.add(TARGET, DIRECTORY, directory.notes)
    asm("s32i", address, TARGET, 4 * Note.WINDOW)
    asm("s32i", kind, TARGET, 4 * Note.KIND)
    asm.constant(_FIRST, 0)
    asm.constant(_LAST, directory.stages + 1)


def _on_its_rows(asm: Assembler, body: list[Item], place: Placement, record: int) -> None:
    again, done = Label(), Label()
    load_word(asm, SUM, DIRECTORY, record + 4 * Record.FRESH)
    asm.constant(BEST_SUM, place.length)
    asm("sub", BEST_SUM, BEST_SUM, SUM)
    asm.place(again)
    asm("s32i", SUM, STACK_POINTER, FIRST_ROW_SLOT)
    asm("s32i", BEST_SUM, STACK_POINTER, ROWS_SLOT)
    asm.items += body
    asm("l32i", SUM, STACK_POINTER, FIRST_ROW_SLOT)
    asm("beqz", SUM, done)
    asm.add(_RECORD, DIRECTORY, record)
    _exchange(asm, skewed=bool(place.pitch % LANES))
    asm("l32i", BEST_SUM, _RECORD, 4 * Record.EDGE)
    asm.constant(SUM, 0)
    asm("beqz", BEST_SUM, done)
    asm("j", again)
    asm.place(done)


def _exchange(asm: Assembler, *, skewed: bool) -> None:
    """Put the kept rows back in the arena, and keep those for the next hop. They fill whole vectors."""
    nothing, vector = Label(), INPUTS[0]
    fields = {SUM: Record.KEPT_BYTES, TARGET: Record.KEPT_AT, STREAM: Record.HISTORY, BEST_SUM: Record.MOVED}
    for register, field in fields.items():
        asm("l32i", register, _RECORD, 4 * field)
    asm("beqz", SUM, nothing)
    asm("srai", SUM, SUM, 4)
    asm("s32i", SUM, STACK_POINTER, PASSES_SLOT)
    asm("add.n", TARGET, TARGET, ARENA)
    asm("add.n", STREAM, STREAM, DIRECTORY)
    asm("add.n", BEST_SUM, BEST_SUM, TARGET)
    asm("mov.n", SOURCE, STREAM)
    with asm.repeat(1, PASSES_SLOT):
        asm("ee.vld.128.ip", vector, SOURCE, LANES)
        asm("ee.vst.128.ip", vector, TARGET, LANES)
    if skewed:
        asm("ee.ld.128.usar.ip", LOW, BEST_SUM, LANES)
    with asm.repeat(1, PASSES_SLOT):
        if skewed:
            asm("ee.ld.128.usar.ip", HIGH, BEST_SUM, LANES)
            asm("ee.src.q.qup", vector, LOW, HIGH)
        else:
            asm("ee.vld.128.ip", vector, BEST_SUM, LANES)
        asm("ee.vst.128.ip", vector, STREAM, LANES)
    asm.place(nothing)


def _value(scaling: Scaling) -> list[Item]:
    """The same float as `values` gives."""
    asm, score, step = Assembler(SCRATCH, ()), 0, 1
    asm("l32i", SOURCE, STACK_POINTER, SCORES_SLOT)
    asm.constant(BEST_SUM, np.float32(scaling.step).view(np.int32).item())
    asm("l32i", SUM, SOURCE, 0)
    asm("l32r", SCRATCH, FUNCTION_TABLE)
    asm("wfr", step, BEST_SUM)
    if scaling.relu:
        asm.constant(BEST_SUM, 0)
        asm("max", SUM, SUM, BEST_SUM)
    asm("float.s", score, SUM, 0)
    asm("mul.s", score, score, step)
    asm("l32i", SCRATCH, SCRATCH, 4 * Helper.NEW_FLOAT)
    asm("rfr", RESULT, score)
    asm("callx8", SCRATCH)
    asm("mov.n", 2, RESULT)
    asm("retw.n")
    return asm.items


def _answer(outputs: int) -> list[Item]:
    """A single score competes with a 0 before it. Both ways, the first of equals wins."""
    asm, best, index, lead = Assembler(SCRATCH, COUNTERS, unroll_bytes=64), 2, 3, TARGET
    asm("l32i", SOURCE, STACK_POINTER, SCORES_SLOT)
    asm.items.append(("l32i", BEST_SUM, SOURCE, 0) if outputs > 1 else ("movi", BEST_SUM, 0))
    asm.constant(best, small_int(0))
    asm.constant(index, small_int(0))
    with asm.repeat(max(outputs - 1, 1)):
        asm("l32i", SUM, SOURCE, 4 * (outputs > 1))
        asm("addi", SOURCE, SOURCE, 4)
        asm("addi", index, index, small_int(1) - small_int(0))
        asm("sub", lead, BEST_SUM, SUM)
        asm("movltz", best, index, lead)
        asm("max", BEST_SUM, BEST_SUM, SUM)
    asm("retw.n")
    return asm.items
