import random

import numpy as np
import pytest
from hypothesis import given, settings

from hil.compiler import compile_source
from hil.engines.build import build_program
from hil.engines.simd.entry import Entry, return_none
from hil.graph.tensor import INPUT
from hil.program import ESP32S3
from hil.xtensa.assembler import Assembler, Label
from hil.xtensa.isa import Flow
from hil.xtensa.mpy import replace_functions
from hil.xtensa.scalar import SCALAR
from support.graphs import BENCHMARKS, benchmark_model, seeds
from support.qemu import Data, directory, needs_qemu, run_in_model, run_in_qemu

pytestmark = [pytest.mark.slow, needs_qemu]

POINTER, SCRATCH, COUNTER = 2, 14, 15
FREE = range(3, 14)
EDGES = [0, 1, -1, 31, 32, 2**31 - 1, -(2**31), 0x8000, 0xFF]
STRAIGHT = [op for op in SCALAR if op.flow is Flow.NEXT and op.name != "l32r"]
BRANCHES = [op for op in SCALAR if op.flow is Flow.BRANCH]


@pytest.mark.parametrize("name", BENCHMARKS)
def test_viper_scores_and_instruction_counts_equal_qemus(name):
    model = benchmark_model(name)
    program = build_program(model)
    given = directory(program, model.probes[0].tobytes())
    call = program.mpy, list(program.functions), "_run", given, 0, len(model.quantized.nodes) + 1
    outcome = run_in_qemu(*call)
    assert outcome == run_in_model(*call)
    expected = model.quantized.scores(model.probes[:1], INPUT)[0]
    assert np.frombuffer(outcome.buffers[1], "<i4").tolist() == expected.tolist()


def random_instruction(asm, rng):
    op = rng.choice(STRAIGHT)
    values = {name: rng.choice(FREE if each.file else each.values) for name, each in op.operands.items()}
    if op.access:
        # Few places, so that loads and stores meet. The stack's are written before they are read.
        on_stack = op.access.size == 4 and rng.random() < 0.4
        values |= {"s": 1 if on_stack else POINTER, "i": op.access.size * rng.randrange(4)}
    if op.name == "extui":
        values["i"] = min(values["i"], 32 - values["n"])
    asm(op.name, *values.values())
    if op.name == "ssl":
        # No code shifts right by an amount that was set for a left shift, and QEMU gets 32 wrong there.
        asm("sll", rng.choice(FREE), rng.choice(FREE))
        asm("ssr", rng.choice(FREE))


def random_function(rng):
    asm = Assembler(SCRATCH, (COUNTER,))
    Entry(asm, 1).buffer(0, POINTER, 64, 4)
    for register in FREE:
        asm.constant(register, rng.choice([*EDGES, rng.getrandbits(32), rng.getrandbits(32)]))
    for slot in range(4):
        asm("s32i", FREE[slot], 1, 4 * slot)
    asm("ssr", FREE[0])
    for _ in range(12):
        past, branch = Label(), rng.choice(BRANCHES)
        asm(branch.name, *(rng.choice(FREE) for _ in range(len(branch.operands) - 1)), past)
        random_instruction(asm, rng)
        asm.place(past)
        with asm.repeat(rng.choice([1, 1, 2, 5])):
            for _ in range(rng.choice([2, 8, 30, 100])):
                random_instruction(asm, rng)
        # Fold the registers into memory as it goes, since later instructions overwrite them.
        for register in FREE:
            asm("l32i", SCRATCH, POINTER, 4 + 4 * register)
            asm("addx2", SCRATCH, SCRATCH, register)
            asm("s32i", SCRATCH, POINTER, 4 + 4 * register)
            asm.constant(SCRATCH, rng.getrandbits(32))
            if rng.random() < 0.5:
                asm("xor", register, register, SCRATCH)
    return_none(asm)
    return asm.link()


@pytest.fixture(scope="module")
def placeholder():
    return compile_source("@micropython.viper\ndef kernel(data):\n    pass\n", ESP32S3)


def test_the_encoding_that_capstone_misreads_is_a_move(placeholder):
    asm = Assembler(SCRATCH, ())
    Entry(asm, 1).buffer(0, POINTER, 1, 2)
    asm.items += [("movi.n", 3, 47), ("s8i", 3, POINTER, 0)]
    return_none(asm)
    mpy = replace_functions(placeholder, {0: asm.link()})
    assert run_in_qemu(mpy, ["kernel"], "kernel", Data(b"\0")).buffers == [bytes([47])]


@settings(max_examples=30)
@given(seeds)
def test_random_scalar_code_does_as_under_qemu(placeholder, seed):
    rng = random.Random(seed)
    call = (
        replace_functions(placeholder, {0: random_function(rng)}),
        ["kernel"],
        "kernel",
        Data(rng.randbytes(64)),
    )
    assert run_in_qemu(*call) == run_in_model(*call)
