"""A user's own module on each target. Give --hil-port to run these on a board."""

import array
import textwrap

import numpy as np
import pytest

import hil
from hil.targets.uploaded import KernelError

pytestmark = pytest.mark.slow
runs_python = pytest.mark.hil_on("board", "sim")

KERNELS = """\
from array import array
from micropython import const

_SHIFT = const(2)
GAIN = 3
SQUARES = array("h", [i * i for i in range(20)])
STATE = array("i", bytes(4))
calls = 0


@micropython.viper
def copy(source: ptr8, out: ptr8, count: int) -> int:
    for i in range(count):
        out[i] = source[i]
    return count


@micropython.viper
def fill(out: ptr16, first: int, stop: int):
    while first < stop:
        out[first] = 7
        first += 1


@micropython.viper
def shift_in(x: ptr8, out: ptr8, count: int):
    for i in range(1, count):
        out[i] = x[i - 1]


@micropython.viper
def multiply(a: int, b: int) -> int:
    return a * b


@micropython.viper
def halve(a: uint) -> uint:
    return a >> 1


@micropython.viper
def filter(i: int) -> int:
    return (ptr16(SQUARES)[i] << _SHIFT) * int(GAIN)


@micropython.viper
def sum(x) -> int:
    total = 0
    for i in range(int(len(x))):
        total += int(filter(abs(x[i])))
    return total


@micropython.viper
def accumulate(step: int):
    global calls
    calls = int(calls) + 1
    state = ptr32(STATE)
    state[0] += step
    return calls, state[0], step > 1


@micropython.viper
def checked(count: int) -> int:
    if count < 0:
        raise ValueError("count is negative")
    return count


@micropython.viper
def outer(count: int) -> int:
    return int(checked(count)) + 1


def mean(x, scale):
    print("of", len(x))
    total = 0.0
    for each in x:
        total += each
    return total * scale / len(x)


def wrapped_fill(out, first, stop):
    fill(out, first, stop)
"""


def line_of(text):
    return 1 + KERNELS[: KERNELS.index(text)].count("\n")


@pytest.fixture
def write(tmp_path):
    def written(source, name="mine.py"):
        (tmp_path / name).write_text(textwrap.dedent(source), encoding="utf-8")
        return tmp_path / name

    return written


@pytest.fixture
def mine(hil_target, write):
    return hil_target.upload(write(KERNELS))


def test_arrays_of_every_type_go_in_and_come_back(mine):
    for dtype in "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", ">i2":
        x, out = np.arange(-3, 9).astype(dtype).reshape(3, 4), np.zeros((3, 4), dtype)
        assert mine.copy(x, out, x.nbytes) == x.nbytes
        np.testing.assert_array_equal(out, x)
    long = np.random.default_rng(0).integers(0, 256, 5000, np.uint8)
    for out in bytearray(5000), array.array("B", bytes(5000)), memoryview(bytearray(5000)):
        mine.copy(long.tobytes(), out, np.int64(5000))
        assert bytes(out) == long.tobytes()
    assert mine.copy(b"", np.zeros(0, np.int16), 0) == 0


def test_views_are_read_and_written_in_their_own_order(mine):
    x, whole = np.arange(6, dtype=np.int16).reshape(2, 3), np.zeros(12, np.int16)
    x.flags.writeable = False
    mine.copy(x.T, whole[::-2], 12)
    assert whole.tolist() == [0, 5, 0, 2, 0, 4, 0, 1, 0, 3, 0, 0]


def test_an_array_passed_twice_is_one_array(mine):
    x = np.arange(1, 5, dtype=np.uint8)
    mine.shift_in(x, x[:], 4)
    assert x.tolist() == [1, 1, 1, 1]
    x = np.arange(1, 5, dtype=np.uint8)
    with pytest.raises(hil.InputError, match="source or out, which overlap"):
        mine.copy(x[:3], x[1:], 3)
    assert x.tolist() == [1, 2, 3, 4]


def test_ints_have_32_bits(mine):
    assert mine.multiply(100_000, 100_000) == 10**10 % 2**32
    assert mine.multiply(2**31 - 1, 2) == -2
    assert mine.multiply(0xFFFFFFFF, 2**30) == -(2**30)
    assert mine.halve(-2) == 2**31 - 1


def test_constants_tables_and_calls_between_functions(mine):
    assert mine.sum(np.array([3, -4, 19], np.int8)) == (9 + 16 + 361) * 4 * 3


def test_the_module_keeps_its_variables_and_timing_leaves_them_alone(mine):
    assert mine.accumulate(5) == (1, 5, True)
    mine.accumulate.latency(100)
    assert mine.accumulate(1) == (2, 6, False)


@pytest.mark.parametrize(("first", "stop", "index"), [(0, 9, 8), (-1, 3, -1)])
def test_a_write_outside_an_array_names_both(mine, first, stop, index):
    out = np.zeros(8, np.int16)
    with pytest.raises(
        KernelError, match=rf"in fill: it wrote out\[{index}\], outside out, which has 8 items"
    ):
        mine.fill(out, first, stop)
    assert not out.any()
    mine.fill(out, 0, 8)
    assert out.tolist() == [7] * 8


@runs_python
def test_guards_catch_a_write_that_no_model_sees(mine):
    with pytest.raises(KernelError, match=r"in wrapped_fill: it wrote out\[20\], outside out"):
        mine.wrapped_fill(np.zeros(8, np.int16), 20, 21)


def test_a_copy_from_beyond_one_array_to_beyond_another_is_caught(mine):
    with pytest.raises(KernelError, match=r"\[4\], outside"):
        mine.copy(b"abcd", bytearray(4), 5)


def test_a_write_to_what_is_read_only_is_an_error(mine):
    for out in bytes(4), np.broadcast_to(np.int16(0), 2):
        with pytest.raises(KernelError, match="it wrote to out, which is read-only"):
            mine.fill(out, 0, 2)


def test_an_exception_has_its_file_and_line(mine):
    place = rf"mine\.py:{line_of('raise Value')}, in checked \(called from outer\)"
    with pytest.raises(KernelError, match=f"{place}: ValueError: count is negative\n    raise"):
        mine.outer(-1)
    assert mine.outer(1) == 2


@runs_python
def test_plain_python_runs_too(mine):
    assert mine.mean(np.float32([0.5, 2.5]), 0.25) == 0.375
    assert mine.mean.printed == "of 2\n"
    with pytest.raises(KernelError, match=rf"mine\.py:{line_of('return total *')}, in mean: ZeroDivision"):
        mine.mean(b"", 1)


@runs_python
def test_results_keep_their_types(hil_target, write):
    module = hil_target.upload(write("def f(x): return x, [1 << 70, 'é', b'\\0'], {1: None}, float('inf')"))
    assert module.f(np.int16([-2, 3])) == ([-2, 3], [1 << 70, "é", b"\0"], {1: None}, np.inf)
    with pytest.raises(KernelError, match="range can't be returned"):
        hil_target.upload(write("def f(): return range(3)")).f()


@runs_python
def test_an_exception_in_the_import_has_its_line(hil_target, write):
    with pytest.raises(KernelError, match=r"mine\.py:2: ImportError: no module named 'absent'"):
        hil_target.upload(write("x = 1\nimport absent\n"))


@runs_python
def test_an_endless_loop_of_python_ends(hil_target, write):
    module = hil_target.upload(write("def f(n):\n    while n:\n        print(n)\n    return 4"), timeout=1)
    with pytest.raises(hil.DeviceError, match=r"in f: it had not ended after 1 s"):
        module.f(1)
    assert module.f(0) == 4


@pytest.mark.hil_on("sim", "emu")
def test_an_endless_loop_of_viper_ends(hil_target, write):
    source = "@micropython.viper\ndef f(n: int) -> int:\n    while n:\n        pass\n    return 4"
    module = hil_target.upload(write(source), timeout=0.5)
    with pytest.raises(hil.DeviceError, match=r"mine\.py:2, in f: it had not ended after 0.5 s"):
        module.f(1)
    assert module.f(0) == 4


def test_a_latency_says_where_it_comes_from(hil_target, mine):
    out = np.zeros(2000, np.int16)
    assert hil_target.info.basis in str(mine.fill.latency(out, 0, 2000))
    hil_target.assert_latency("1s", mine.fill, out, 0, 2000)
    basis = "measured on the board" if hil_target.info.measures else "modelled"
    with pytest.raises(AssertionError, match=f"fill is over budget: .*, {basis} .* the limit is 0.1 us"):
        hil_target.assert_latency("0.1us", mine.fill, out, 0, 2000)
    assert not out.any()


def test_a_function_without_arguments_is_timed(hil_target, write):
    nothing = hil_target.upload(write("@micropython.viper\ndef nothing():\n    pass")).nothing
    assert nothing() is None
    assert nothing.latency().basis == hil_target.info.basis


def test_a_model_and_two_modules_share_a_test(hil_target, write, mine):
    assert mine.accumulate(5)[1] == 5
    model = hil_target.load(hil.CNN1DConfig(signal_length=8, filters=[4], fc_units=0))
    other = hil_target.upload(write(KERNELS))
    assert (mine.accumulate(2)[1], other.accumulate(2)[1]) == (7, 2)
    windows = np.random.default_rng(0).normal(size=(2, 8, 1))
    np.testing.assert_array_equal(hil_target.infer(windows), model.scores(windows))


@runs_python
@pytest.mark.parametrize("turn", [1, 2])
def test_execute_keeps_variables_within_a_test_only(hil_target, write, turn):
    assert hil_target.execute("print('kept' in globals(), model)") == "False None\n"
    hil_target.execute(f"kept = {turn}\ndef twice(): return 2 * kept")
    hil_target.upload(write(KERNELS)).multiply(2, 3)
    assert hil_target.execute("print(twice())") == f"{2 * turn}\n"


@runs_python
def test_data_and_imports_outlast_the_loading_of_a_model(hil_target):
    hil_target.execute("import gc as g; from array import array; x = {'é\\n': [0.5, array('h', [-1]), b'a']}")
    shown = hil_target.execute("print(x)")
    for filters in 4, 5:
        hil_target.load(hil.CNN1DConfig(signal_length=8, filters=[filters], fc_units=0))
    assert hil_target.execute("g.collect(); array('b'); model.predict; print(x)") == shown
