"""The emitted code itself, read by capstone and held to the orderings that Espressif's kernels use."""

from itertools import pairwise

import pytest
from hypothesis import given, settings

from hil.engines.simd.generate import generate
from support.conversions import random_conversion
from support.disassembly import assert_capstone_agrees, instructions
from support.front_ends import front_end_models
from support.graphs import BENCHMARKS, benchmark_model, config_models, graph_models, seeds

BIAS = ["ee.zero.qacc", *(f"ee.ld.qacc_{part}.ip" for part in ("l.l.128", "l.h.32", "h.l.128", "h.h.32"))]


def check(model):
    for link in next(generate(model.quantized, model.probes)).machine_code.values():
        code = link(["_infer", "_directory"])
        listing = dict(instructions(code))
        names = [instruction.op.name for instruction in listing.values()]
        for index, (offset, instruction) in enumerate(listing.items()):
            assert_capstone_agrees(code, offset, instruction)
            name, values = instruction.op.name, instruction.values
            if name in BIAS[1:]:
                start = index - BIAS.index(name)
                assert names[start : start + len(BIAS)] == BIAS
            if name.startswith("ee.vmulas") and "u" in values:
                assert values["u"] not in (values["x"], values["y"])
            if name == "loopnez":
                assert (offset + 3) % 4 == 0
                body = [each.op for at, each in listing.items() if offset < at < instruction.target(offset)]
                assert {op.flow.name for op in body} == {"NEXT"}
        for one, following in pairwise(names):
            assert not ("mulas" in one and "srcmb" in following)
            assert "ldqa" not in one or following.startswith("ee.vmulas.s16.qacc")
            assert not ("srcmb" in one and following == "ee.zero.qacc")
            assert not ("accx" in one and "accx" in following)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_benchmark_models(name):
    check(benchmark_model(name))


@settings(max_examples=40)
@given(config_models | graph_models | seeds.map(random_conversion))
def test_random_models(model):
    check(model)


@pytest.mark.slow
@settings(max_examples=10)
@given(front_end_models)
def test_front_ends(model):
    check(model)
