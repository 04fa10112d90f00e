"""Random viper functions give the same in the cycle model as under qemu-xtensa and on real MicroPython."""

import contextlib
import random
import re

import numpy as np
import pytest
from hypothesis import given, settings

from hil.compiler import compile_source
from hil.errors import InputError
from hil.program import ESP32S3
from hil.targets.emu import Emu
from support.graphs import seeds
from support.kernels import upload, viper
from support.qemu import Data, needs_qemu, run_in_qemu

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::hil.targets.user_source.PortabilityWarning"),
]

NAMES = list("abcde")
EDGES = [0, 1, -1, 31, 255, 2047, -2048, 70_000, 2**30 - 1, -(2**30) + 1]
COMPARISONS = ["<", ">", "==", "!=", "<=", ">="]


def wrapping(rng, depth):
    """An expression for which 32 bits matter."""
    if not depth:
        return rng.choice([*NAMES, *NAMES, f"int({rng.choice(EDGES)})"])
    left, right = wrapping(rng, depth - 1), wrapping(rng, rng.randrange(depth))
    return rng.choice(
        [
            *(f"({left} {operator} {right})" for operator in "+-*&|^"),
            f"({left} {rng.choice(['<<', '>>'])} ({right} & 31))",
            f"int(uint({left}) >> {rng.randrange(32)})",
            f"int({left} {rng.choice(COMPARISONS)} {right})",
            f"int(uint({left}) {rng.choice(COMPARISONS)} uint({right}))",
            f"({rng.choice('-~')}{left})",
            f"{rng.choice(['p', 'h', 'w'])}[{left} & 7]",
            f"{rng.choice(['p', 'h', 'w'])}[{rng.randrange(8)}]",
            f"int(helper({left} >> 2))",
        ]
    )


def with_objects(rng, depth):
    """An expression through the firmware's helpers, whose value stays small."""
    if not depth:
        return rng.choice([*NAMES, str(rng.randrange(-99, 99))])
    left, right = with_objects(rng, depth - 1), with_objects(rng, rng.randrange(depth))
    operator = rng.choice(["+", "-", "*", "&", "|", "^", *COMPARISONS])
    return rng.choice(
        [
            f"({left} {rng.choice(['//', '%'])} ({right} | 1))",
            f"({left} - {right})",
            f"int({rng.choice(['min', 'max'])}({left}, {right}))",
            f"int(abs({left}))",
            f"int(TABLE[{left} % 10 - 5])",
            f"int({rng.choice(['-', '~', 'not '])}PAIR[{left} & 1])",
            f"int(helper({left}) {operator} PAIR[{right} & 1])",
            f"int(helper({left}) {rng.choice(['//', '%', '<<', '>>'])} len(TABLE))",
            f"(1 if helper({left} & 1) else {right})",
        ]
    ).join(["(int(", ") % 2001 - 1000)"])


def statements(rng, expression, depth):
    lines = []
    for _ in range(rng.randrange(2, 5)):
        value, other = expression(rng, 2), expression(rng, 1)
        kind = rng.randrange(5 if depth else 3)
        if kind < 2:
            lines.append(f"{rng.choice(NAMES)} = {value}")
        elif kind == 2:
            lines.append(f"{rng.choice('phw')}[{other} & 7] = {value}")
        else:
            loop = f"for i{depth} in range({other} & 3):"
            lines.append(f"if {value} {rng.choice(COMPARISONS)} {other}:" if kind == 3 else loop)
            lines += [f"    {line}" for line in statements(rng, expression, depth - 1)]
    return lines


def random_module(rng, expression):
    body = [
        "h = ptr16(p)",
        "w = ptr32(p)",
        *(f"{name} = w[{at}]" for at, name in enumerate(NAMES)),
        *statements(rng, expression, 2),
        *(f"w[{8 + at}] = {name}" for at, name in enumerate(NAMES)),
    ]
    head = "def helper(x: int) -> int:\n    return x >> 1\n\ndef f(p: ptr8):\n"
    return viper(head + "".join(f"    {line}\n" for line in body))


@needs_qemu
@settings(max_examples=40)
@given(seeds)
def test_ints_wrap_as_under_qemu(seed):
    rng = random.Random(seed)
    source, data = random_module(rng, wrapping), bytearray(rng.randbytes(64))
    expected = run_in_qemu(compile_source(source, ESP32S3), ["helper", "f"], "f", Data(bytes(data)))
    upload(Emu(), source).f(data)
    assert [data] == expected.buffers, source


@needs_qemu
@settings(max_examples=30)
@given(seeds)
def test_a_far_index_is_refused_or_does_no_harm(seed):
    rng = random.Random(seed)
    source, data = random_module(rng, wrapping), bytearray(rng.randbytes(2048))
    places = list(re.finditer(r"[phw]\[(\d+)\]", source))
    start, stop = rng.choice(places).span(1)
    direct, avoided = (source[:start] + index + source[stop:] for index in ("300", "int(299) + 1"))
    outcomes = [
        run_in_qemu(compile_source(each, ESP32S3), ["helper", "f"], "f", Data(bytes(data))).buffers
        for each in (direct, avoided)
    ]
    with contextlib.suppress(InputError):
        upload(Emu(), direct)
        assert outcomes[0] == outcomes[1], direct
    upload(Emu(), avoided).f(data)
    assert [data] == outcomes[1], avoided


@settings(max_examples=30)
@given(seeds)
def test_objects_behave_as_on_micropython(sim, seed):
    rng = random.Random(seed)
    tables = (
        "from array import array\nTABLE = array('h', [i * 300 - 700 for i in range(5)])\nPAIR = (-3, 900)\n"
    )
    source = tables + random_module(rng, with_objects) + "def plain(p):\n    f(p)\n"
    modelled = np.int32([rng.randrange(1000) for _ in range(16)])
    real = modelled.copy()
    upload(Emu(), source).f(modelled)
    # Through plain Python, the simulator does not consult the cycle model.
    upload(sim, source).plain(real)
    assert modelled.tolist() == real.tolist(), source
