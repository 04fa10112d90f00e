"""An LSTM or a GRU, a unit at a time: each sum in the 40-bit accumulator, and the cell in scalar code.

The scalar work on one sum is woven into the products of the next, so that neither waits for its results.
The scratch space holds the operands, if they outnumber the registers, and then a record for each unit.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from hil.engines.kernels import sigmoid_block
from hil.engines.simd.placed import Kernel, Layer
from hil.engines.simd.products import spaced, weave
from hil.engines.simd.registers import ARENA, FACTORS, SCRATCH, SHARED, STREAM, TARGET
from hil.engines.simd.sums import LANES
from hil.graph.cells import GATE_BITS, GATE_HALF, INDEX_BITS, MIDDLE, STATE_BITS, SUMS, TANH_BITS
from hil.graph.ops.recurrent import IntRecurrent
from hil.passes.arena import Placement, aligned
from hil.xtensa.assembler import Assembler, Line
from hil.xtensa.isa import STACK_POINTER
from hil.xtensa.rolling import roll

_A, _B, _C, _D = 4, 9, 10, 14
_ZERO, _RECORD = 7, 13
"""These take the place of two counters. Steps and units count in the first two."""
_OPERANDS = 0, 1, 4, 5, 6, 7
"""The vector registers that can hold the input's and the state's levels for a whole step."""
_INPUT_SLOT, _STATE_SLOT, _WEIGHTS_SLOT = 16, 20, 24

_RECORD_BYTES = 48
_BIAS, _MULTIPLIER, _MEMORY = 0, 4 * SUMS, 8 * SUMS
"""Offsets into a record."""


class _Stage(NamedTuple):
    """A sum's number, the register that it is read into, and the code that takes it from there."""

    number: int
    register: int
    lines: list[Line]


def _vectors(op: IntRecurrent) -> tuple[int, int]:
    """How many the input's levels take, and how many the state's."""
    return aligned(op.input_weight.shape[1]) // LANES, aligned(op.units) // LANES


def _operand_bytes(op: IntRecurrent) -> int:
    count = sum(_vectors(op))
    return count * LANES if count > len(_OPERANDS) else 0


def scratch_bytes(op: IntRecurrent) -> int:
    return _operand_bytes(op) + op.units * _RECORD_BYTES


def recurrent(layer: Layer[IntRecurrent]) -> Iterator[Kernel]:
    op, (source,), (target,) = layer.node.op, layer.sources, layer.targets
    assert target
    kernel = Kernel(0, reads=source.length)
    kernel.form, kernel.shared = "dot, by unit", sigmoid_block(SUMS * op.units * source.length)
    asm, stages = kernel.asm, _CELLS[op.cell](op.shift)
    kernel.data += _records(op) + _weights(op, stages)
    first, direction = (-1, -1) if op.reverse else (0, 1)
    records = layer.scratch + _operand_bytes(op)

    asm.add(SHARED, SHARED, 2 * MIDDLE)
    asm.add(_RECORD, ARENA, records)
    with asm.repeat(op.units * _RECORD_BYTES // LANES):
        asm("ee.vld.128.ip", FACTORS[0], STREAM, LANES)
        asm("ee.vst.128.ip", FACTORS[0], _RECORD, LANES)
    asm("s32i", STREAM, STACK_POINTER, _WEIGHTS_SLOT)
    asm.add(_A, ARENA, source.row(first % source.length))
    asm("s32i", _A, STACK_POINTER, _INPUT_SLOT)
    # The first row of the output stands in for the state before it.
    asm.constant(_ZERO, 0)
    asm.add(TARGET, ARENA, target.row(first % target.length))
    asm("s32i", TARGET, STACK_POINTER, _STATE_SLOT)
    with asm.repeat(op.units):
        asm("s8i", _ZERO, TARGET, 0)
        asm("addi", TARGET, TARGET, 1)
    asm.add(TARGET, TARGET, -op.units)

    with asm.repeat(source.length):
        asm("l32i", _A, STACK_POINTER, _INPUT_SLOT)
        asm("l32i", _B, STACK_POINTER, _STATE_SLOT)
        asm.add(_C, _A, direction * source.pitch)
        asm("s32i", _C, STACK_POINTER, _INPUT_SLOT)
        asm("s32i", TARGET, STACK_POINTER, _STATE_SLOT)
        asm("l32i", STREAM, STACK_POINTER, _WEIGHTS_SLOT)
        _gather_operands(asm, layer, {_A: source, _B: target})
        asm.add(_RECORD, ARENA, records - _RECORD_BYTES)
        asm.add(TARGET, TARGET, -1)
        with asm.repeat(op.units):
            _unit(asm, layer, stages)
        asm.add(TARGET, TARGET, direction * target.pitch * op.every_step + 1 - op.units)
    yield kernel


def _records(op: IntRecurrent) -> bytes:
    """The memory, at the end of each, starts as 0."""
    words = np.vstack([op.bias.reshape(SUMS, -1), op.multiplier.reshape(SUMS, -1)]).T
    return np.pad(words, ((0, 0), (0, _RECORD_BYTES // 4 - 2 * SUMS))).astype("<i4").tobytes()


def _reads(op: IntRecurrent, index: int) -> range:
    """The operand vectors that a sum takes."""
    (inputs, states), gates = _vectors(op), len(op.input_weight) // op.units
    return range(0 if index < gates else inputs, inputs + states if index >= SUMS - gates else inputs)


def _weights(op: IntRecurrent, stages: list[_Stage]) -> bytes:
    (inputs, states), (rows, width) = _vectors(op), op.input_weight.shape
    full = np.zeros((SUMS * op.units, (inputs + states) * LANES), np.int8)
    full[:rows, :width] = op.input_weight
    full[-rows:, inputs * LANES :][:, : op.units] = op.state_weight
    vectors = full.reshape(SUMS, op.units, -1, LANES)
    return np.hstack([vectors[stage.number][:, _reads(op, stage.number)] for stage in stages]).tobytes()


def _gather_operands(asm: Assembler, layer: Layer[IntRecurrent], rows: dict[int, Placement]) -> None:
    """Take the levels from the rows that the registers point at. Lanes beyond them meet weights of 0."""
    op, registers = layer.node.op, iter(_OPERANDS)

    def load(register: int, pointer: int) -> None:
        if rows[pointer].pitch >= LANES:
            asm("ee.vld.128.ip", register, pointer, LANES)
        else:
            # A narrow row lies within one vector, which only has to be turned.
            asm.items += [("ee.ld.128.usar.ip", each, pointer, 0) for each in FACTORS]
            asm("ee.src.q.qup", register, *FACTORS)

    if _operand_bytes(op):
        asm.add(_C, ARENA, layer.scratch)
    for pointer, count in zip(rows, _vectors(op), strict=True):
        if _operand_bytes(op):
            with asm.repeat(count):
                load(_OPERANDS[0], pointer)
                asm("ee.vst.128.ip", _OPERANDS[0], _C, LANES)
        else:
            for _ in range(count):
                load(next(registers), pointer)


def _unit(asm: Assembler, layer: Layer[IntRecurrent], stages: list[_Stage]) -> None:
    op, done = layer.node.op, 0
    held = not _operand_bytes(op)
    waiting: list[Line] = [
        ("ee.vld.128.ip", FACTORS[0], STREAM, LANES),
        ("addi", TARGET, TARGET, 1),
        ("addi", _RECORD, _RECORD, _RECORD_BYTES),
    ]
    for stage in stages:
        reads = _reads(op, stage.number)
        products: list[Line] = [("ee.zero.accx",)]
        if not held:
            # The register that will get the sum points at the operands until then.
            products += asm.addition(stage.register, ARENA, layer.scratch + reads[0] * LANES)
            products.append(("ee.vld.128.ip", _OPERANDS[reads[0] % 2], stage.register, LANES))
        for vector in reads:
            if not held and vector != reads[-1]:
                products.append(("ee.vld.128.ip", _OPERANDS[~vector % 2], stage.register, LANES))
            operands = _OPERANDS[vector if held else vector % 2], FACTORS[done % 2]
            done += 1
            if stage is stages[-1] and vector == reads[-1]:
                products.append(("ee.vmulas.s8.accx", *operands))
            else:
                products.append(("ee.vmulas.s8.accx.ld.ip", FACTORS[done % 2], STREAM, LANES, *operands))
        products.append(("ee.srs.accx", stage.register, _ZERO, 0))
        if held:
            asm.items += spaced(weave(waiting, products))
        else:
            # A loop counts in SCRATCH, which the scalar code uses too.
            asm.items += waiting + roll(spaced(products), 0)
        waiting = stage.lines
    result = stages[-1].register
    rounding: list[Line] = [
        ("addi", result, result, 1 << op.level_shift >> 1),
        ("srai", result, result, op.level_shift),
    ]
    asm.items += [*waiting, *rounding, ("clamps", result, result, 7), ("s8i", result, TARGET, 0)]


def _scaled(index: int, register: int) -> list[Line]:
    return [
        ("l32i", SCRATCH, _RECORD, _BIAS + 4 * index),
        ("add.n", register, register, SCRATCH),
        ("l32i", SCRATCH, _RECORD, _MULTIPLIER + 4 * index),
        ("mull", register, register, SCRATCH),
    ]


def _sigmoid(register: int, shift: int) -> list[Line]:
    return [
        ("srai", register, register, shift),
        ("clamps", register, register, INDEX_BITS - 1),
        ("addx2", register, register, SHARED),
        ("l16ui", register, register, 0),
    ]


def _tanh(register: int, shift: int) -> list[Line]:
    return [*_sigmoid(register, shift), ("addmi", register, register, -GATE_HALF)]


def _gate(index: int, register: int, shift: int) -> _Stage:
    return _Stage(index, register, _scaled(index, register) + _sigmoid(register, shift))


def _lstm(shift: int) -> list[_Stage]:
    added = [*_scaled(2, _B), *_tanh(_B, shift), ("mull", _A, _A, _B), ("addmi", _A, _A, GATE_HALF)]
    # The memory times the gate has over 32 bits, so it is taken in two parts.
    kept: list[Line] = [
        ("l32i", _B, _RECORD, _MEMORY),
        ("extui", SCRATCH, _B, 0, GATE_BITS),
        ("srai", _B, _B, GATE_BITS),
        ("mull", SCRATCH, SCRATCH, _C),
        ("mull", _B, _B, _C),
        ("add.n", _A, _A, SCRATCH),
        ("srai", _A, _A, GATE_BITS),
        ("add.n", _A, _A, _B),
        ("s32i", _A, _RECORD, _MEMORY),
        ("addi", _A, _A, 1 << STATE_BITS - TANH_BITS - 1),
    ]
    output = weave(_gate(3, _D, shift).lines, _tanh(_A, STATE_BITS - TANH_BITS))
    return [
        _gate(0, _A, shift),
        _Stage(2, _B, added),
        _Stage(1, _C, _gate(1, _C, shift).lines + kept),
        _Stage(3, _D, [*output, ("mull", _D, _D, _A), ("srai", _D, _D, GATE_BITS)]),
    ]


def _gru(shift: int) -> list[_Stage]:
    reset: list[Line] = [("mull", _A, _A, _B), *[("srai", _A, _A, GATE_BITS - shift)] * (shift < GATE_BITS)]
    update: list[Line] = [
        ("l32i", _B, _RECORD, _MEMORY),
        ("add.n", _D, _D, _A),
        *_tanh(_D, shift),
        ("sub", _B, _B, _D),
        ("mull", _B, _B, _C),
        ("addmi", _B, _B, GATE_HALF),
        ("srai", _B, _B, GATE_BITS),
        ("add.n", _D, _D, _B),
        ("s32i", _D, _RECORD, _MEMORY),
    ]
    return [
        _Stage(3, _A, [*_scaled(3, _A), ("srai", _A, _A, shift)]),
        _gate(1, _B, shift),
        _Stage(2, _C, reset + _gate(2, _C, shift).lines),
        _Stage(0, _D, _scaled(0, _D) + update),
    ]


_CELLS: dict[str, Callable[[int], list[_Stage]]] = {"lstm": _lstm, "gru": _gru}
"""The sums in the order in which they are worked out. The last leaves the output in its register."""
