"""Each finding is held against what the real compiler's code does under qemu-xtensa."""

import shutil
import subprocess
import warnings
from pathlib import Path

import mpy_cross
import numpy as np
import pytest

from hil.compiler import compile_source
from hil.engines.build import build_program
from hil.errors import InputError
from hil.program import ESP32S3
from hil.targets.emu import Emu
from hil.targets.user_source import PortabilityWarning
from hil.xtensa.miscompiled import Listing
from support.graphs import benchmark_model
from support.kernels import upload, viper
from support.qemu import Data, needs_qemu, run_in_qemu

pytestmark = [pytest.mark.slow, needs_qemu]

CONTENT = np.random.default_rng(0).integers(200, 256, 2048, np.uint8).tobytes()
HEAD = "def seven() -> int:\n    return 7\n\ndef f(p: ptr16, n: int, q: ptr16):\n"


def module(body):
    return viper(HEAD + "".join(f"    {line}\n" for line in body.split(";")))


def in_qemu(mpy):
    outcome = run_in_qemu(mpy, ["seven", "f"], "f", Data(CONTENT), 3, Data(CONTENT))
    return outcome.status, outcome.buffers


def compiled(body):
    return compile_source(module(body), ESP32S3)


@pytest.mark.filterwarnings("ignore::hil.targets.user_source.PortabilityWarning")
@pytest.mark.parametrize(
    ("index", "body", "fault"),
    [
        (256, "p[K] = 1;p[0] = int(seven())", "store"),
        (-1, "r = ptr16(int(p) + 8);r[K] = 1;p[0] = int(seven())", "store"),
        (300, "while n:;    p[n] = int(seven());    q[K] = n;    n -= 1", "store"),
        (256, "p[0] = q[K]", "load"),
        (-2, "r = ptr16(int(p) + 8);p[0] = r[K]", "load"),
        (255, "p[K] = 1;p[0] = int(seven()) + q[K]", None),
        (256, "p[K] = 1", None),
        (256, "p[0] = int(seven());q[K] = 1", None),
        (256, "if n:;    q[K] = 1;else:;    p[0] = int(seven())", None),
        (256, "if n:;    q[K] = 1;    return;p[0] = int(seven())", None),
        (700, "q[0] = p[K]", None),
        (700, "q[0] = q[n + K] + p[n + n]", None),
    ],
)
def test_a_far_index_is_refused_just_where_the_code_is_wrong(index, body, fault):
    direct, avoided = body.replace("K", str(index)), f"i = {index};" + body.replace("K", "i")
    right = in_qemu(compiled(avoided))
    assert right[0] == 0
    assert (in_qemu(compiled(direct)) != right) == bool(fault)
    if fault:
        line = 7 + next(at for at, text in enumerate(body.split(";")) if "K" in text)
        with pytest.raises(InputError, match=rf"mine\.py:{line}, in f: .* {fault} at a .* in a variable"):
            upload(Emu(), module(direct))
    for source in [avoided] + [direct] * (not fault):
        p, q = bytearray(CONTENT), bytearray(CONTENT)
        upload(Emu(), module(source)).f(p, 3, q)
        assert [p, q] == right[1]


def test_too_many_locals_are_refused_just_from_where_the_code_is_wrong():
    verdicts = []
    for count in range(249, 256):
        names = [f"v{at}" for at in range(count)]
        body = ";".join([*(f"{name} = n" for name in names), *(f"n += {name}" for name in names), "p[0] = n"])
        status, buffers = in_qemu(compiled(body))
        right = status == 0 and buffers[0][:2] == (3 * count + 3).to_bytes(2, "little")
        if right:
            upload(Emu(), module(body))
        else:
            with pytest.raises(InputError, match=r"mine\.py:6, in f: .* more local variables"):
                upload(Emu(), module(body))
        verdicts.append(right)
    assert set(verdicts) == {True, False}


@pytest.mark.parametrize(
    ("body", "changes"),
    [
        ("p[0] = -n;p[1] = n", True),
        ("p[0] = ~n;p[1] = n", True),
        ("for i in range(2):;    p[i] = -n", True),
        ("p[0] = -n", False),
        ("n = -n;p[0] = n", False),
        ("p[0] = -n if n > 0 else n", False),
        ("p[0] = -(n + 1);p[1] = n", False),
        ("p[0] = 0 - n;p[1] = n ^ -1;p[2] = n", False),
        ("m = n;p[0] = -m;p[1] = m", False),
    ],
)
def test_a_negation_is_warned_of_just_where_the_old_compiler_is_wrong(body, changes, tmp_path):
    old = Path(shutil.copy(Path(mpy_cross.__file__).parent / "archive/v1.23.0/mpy-cross", tmp_path))
    old.chmod(0o755)
    (tmp_path / "old.py").write_text(module(body))
    subprocess.run([old, f"-march={ESP32S3}", "old.py"], cwd=tmp_path, check=True, timeout=60)
    assert (in_qemu((tmp_path / "old.mpy").read_bytes()) != in_qemu(compiled(body))) == changes
    with warnings.catch_warnings(record=True, action="always") as caught:
        upload(Emu(), module(body))
    assert [each.category for each in caught] == [PortabilityWarning] * changes


def test_the_third_variable_counts_for_source_that_a_board_compiles():
    with pytest.warns(PortabilityWarning, match="also change"):
        upload(Emu(), viper("def f(a: int, b: int, c: int) -> int:\n    a = -c\n    return a + c"))
    with pytest.warns(PortabilityWarning, match="third variable") as caught:
        upload(Emu(), viper("def f(p: ptr8, b: int) -> int:\n    c = b\n    p[300] = 1\n    return c"))
    assert (Path(caught[0].filename).name, caught[0].lineno) == ("mine.py", 4)


def test_a_method_and_a_function_with_try_are_checked_too():
    for source in (
        "class A:\n    @micropython.viper\n    def f(self, n: int, q: ptr8) -> int:\n        return q[300]",
        viper(
            "def f(q: ptr8) -> int:\n    try:\n        return q[300]\n    except OSError:\n        return 0"
        ),
    ):
        with pytest.raises(InputError, match=r"mine\.py:4, in f: .* a load"):
            upload(Emu(), source)


@pytest.mark.parametrize("name", ["cnn1d", "separable"])
def test_the_engines_own_kernels_raise_no_alarm(name):
    functions = build_program(benchmark_model(name)).functions.values()
    assert functions
    assert [found for code in functions for found in Listing(code).findings(3, 3)] == []
