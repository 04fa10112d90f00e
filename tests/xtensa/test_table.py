import itertools
import random

import pytest

from hil.engines.build import build_program
from hil.xtensa.instruction_table import OPS, decode
from support.disassembly import assert_capstone_agrees, instructions
from support.graphs import BENCHMARKS, benchmark_model

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", OPS)
def test_every_row_encodes_and_decodes_as_capstone_reads_it(name):
    op, rng = OPS[name], random.Random(0)
    ranges = [operand.values for operand in op.operands.values()]
    extremes = itertools.product(*((values[0], values[-1]) for values in ranges))
    for values in [*extremes, *([rng.choice(values) for values in ranges] for _ in range(200))]:
        code = op.encode(values)
        instruction = decode(code, 0)
        assert (instruction.op, list(instruction.values.values())) == (op, list(values))
        assert_capstone_agrees(code, 0, instruction)


def test_no_two_rows_share_an_encoding():
    for one, other in itertools.combinations(OPS.values(), 2):
        assert (one.match ^ other.match) & one.mask & other.mask, (one.name, other.name)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_viper_code_decodes_as_capstone_reads_it(name):
    for code in build_program(benchmark_model(name)).functions.values():
        distinct = {instruction: offset for offset, instruction in instructions(code)}
        for instruction, offset in distinct.items():
            assert_capstone_agrees(code, offset, instruction)


def test_an_operand_out_of_range_is_refused():
    with pytest.raises(ValueError, match="l32i can't take 2"):
        OPS["l32i"].encode((2, 3, 2))


def test_an_instruction_that_is_cut_short_is_unknown():
    assert decode(OPS["mull"].encode((2, 3, 4))[:2], 0) is None
