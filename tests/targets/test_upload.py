"""What tests/hardware/test_own_kernels.py leaves: bad input, and what is special to each target."""

import numpy as np
import pytest

import hil
from hil.targets.base import PanicError
from hil.targets.emu import Emu
from hil.targets.sim import Sim
from hil.targets.uploaded import KernelError, Unsupported
from hil.testing import Device
from support.kernels import upload, viper
from support.oldest import OldestBoard
from support.standin import StandIn
from support.standin.runs import tiny_program
from support.systems import needs_simulator

PEEK = viper("def peek(other: ptr8, x: ptr16, at: int) -> int:\n    at += 0\n    return x[at]")
COUNTER = "count = 0\n" + viper("""
    def add(x: ptr8, size: int) -> int:
        global count
        count = int(count) + 1
        for i in range(size):
            x[i] += 1
        return int(count)
""")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (viper("def f(n: long):\n    pass"), r"mine\.py:2, in f: ViperTypeError: unknown type 'long'"),
        ("x = 1\ndef f(:\n    pass", r"mine\.py:2: SyntaxError: invalid syntax\n    def f\(:"),
        (viper("def f(x):\n    n = 1\n    n += len(x)"), r"mine\.py:4, in f: ViperTypeError: .* int\(x\)"),
        (viper("def f(n: int):\n    n &= 0xFFFF0000"), r"mine\.py:3, in f: .* 2\*\*30 or more"),
        (
            "B = const(1 << 30)\n" + viper("def f(n: int):\n    n += B"),
            r"mine\.py:4, in f: .* 2\*\*30 or more",
        ),
    ],
)
def test_a_compile_error_has_the_line(source, message):
    with pytest.raises(hil.InputError, match=message):
        upload(Emu(), source)


def test_a_file_as_editors_save_it(tmp_path):
    path = tmp_path / "-my fïlter.py"
    path.write_bytes(("\ufeff# µ\n" + PEEK).replace("\n", "\r\n").encode())
    assert Emu().upload(str(path)).peek(b"", np.int16([4, 5]), 1) == 5
    path.write_text(PEEK, encoding="utf-16")
    for wrong, message in (path, "Save it as UTF-8"), (tmp_path, "Can't read"), ("a.mpy", "Upload the .py"):
        with pytest.raises(hil.InputError, match=message):
            Emu().upload(wrong)


def test_wrong_arguments_are_refused_by_name():
    module, x = upload(Emu(), PEEK), np.zeros(2, np.int16)
    for arguments, message in [
        ((x, [1, 2], 0), r"x is a list.* np\.array\(x, np\.int16\)"),
        ((x, np.zeros(2), 0), r"x is an array of float64.* x\.astype\(np\.float32\)"),
        ((x, "ab", 0), "x is a str"),
        ((x, 0, x), "x is declared ptr16, and was given 0"),
        ((x, x, x), "at is declared int, and was given an array"),
        ((x, x, 1.0), "1.0 is no int of 32 bits"),
        ((x, x, 2**32), "4294967296 is no int of 32 bits"),
        ((x, x), r"peek\(other, x, at\) takes 3 arguments, not 2"),
        ((x, np.broadcast_to(x[0], 10**10), 0), "over 16 MiB"),
    ]:
        with pytest.raises(hil.InputError, match=message):
            module.peek(*arguments)
    with pytest.raises(hil.InputError, match="at to peek by position"):
        module.peek(x, x, at=0)
    with pytest.raises(AttributeError, match=r"no function poke\. It has: peek"):
        module.poke()
    with pytest.raises(hil.InputError, match="not one of the PC's"):
        Device(Emu()).assert_latency("1ms", len, x)


@pytest.mark.parametrize("index", [4, -1, 2060, -700_000, 900_000, 2**29, -(2**29)])
def test_a_read_names_its_array_however_far_it_goes(index):
    with pytest.raises(
        KernelError, match=rf"mine\.py:4, in peek: it read x\[{index}\], outside x, .* 4 items"
    ):
        upload(Emu(), PEEK).peek(bytes(9), np.zeros(4, np.int16), index)


def test_a_fault_in_a_loops_condition_and_in_a_table():
    source = "T = b'abc'\n" + viper("def f():\n    i = 0\n    while ptr8(T)[i]:\n        i += 1\n    i = 0")
    with pytest.raises(KernelError, match=r"mine\.py:5, in f: it read T\[3\]"):
        upload(Emu(), source).f()
    with pytest.raises(KernelError, match="bytes 3 to 3 of a bytes literal, which has 3 bytes"):
        upload(Emu(), source.replace("b'abc'", "const(b'abc')")).f()


def test_division_is_the_firmwares():
    divide = upload(Emu(), viper("def divide(a: int, b: int) -> int:\n    return a // b")).divide
    assert [divide(-7, 2), divide(7, -2), divide(-7, -2)] == [-4, -4, 3]
    # So stock firmware has it: its rounding overflows.
    assert divide(-(2**31), 4) == 536870911
    with pytest.raises(KernelError, match=r"mine\.py:3, in divide: a division by zero"):
        divide(1, 0)


@pytest.mark.parametrize(
    ("top", "value"),
    [
        ("T = bytes.fromhex('0509')", 9),
        ("import array as a\nN: int = 2\nT = a.array('l', [1 << 11] * N)", 8),
        ("T = bytearray(2)\nfor i in range(2):\n    T[i] = i + 5\nimport math, time\nF = math.pi", 6),
        ("def make(n: int):\n    return bytes(i * n for i in range(4))\nT = make(7)", 7),
        ("T = bytearray(b'ab')\nif __name__ == '__main__':\n    print(T.pop())", 98),
        (
            "try:\n    from micropython import const\nexcept Exception:\n    pass\nT = bytes(const(2))",
            0,
        ),
        ("T = bytearray(2)\nU = T\nU[1] = 4", 4),
        ("import math\nT = bytes(int(9 * math.sin(i)) for i in range(2))", None),
        ("T = bytes([1, 7 / 2])", None),
        ("import os\nT = bytearray(2)\nU = [T]\nos.fill(U)", None),
        ("T = bytearray(2)\ndef fill():\n    T[1] = int(2.5)\nfill()", None),
        ("T = b'ab'\ndef swap():\n    global T\n    T = b'cd'\nswap()", None),
        ("T = bytearray(2)\nclass A:\n    T[1] = 3", None),
        ("T = b'ab'\nglobals()['T'] = b'cd'", None),
        ("T = b'ab'\nfrom other import *", None),
        ("import sys\nT = b'ab'\nif sys.platform == 'esp32':\n    T = b'cd'", None),
        ("T = bytes(i & 1 for i in range(10**12))", None),
        ("T = [1]\nfor each in T:\n    T[0] = each\n    T.append(each)", None),
        ("T = bytearray(2)\nwhile True:\n    T[1] += 1", None),
    ],
)
def test_a_table_is_known_or_the_call_is_refused(top, value):
    f = upload(Emu(), f"{top}\n" + viper("def f() -> int:\n    return ptr8(T)[1]")).f
    if value is None:
        with pytest.raises(Unsupported, match="uses T, which is set or changed by Python on line"):
            f()
    else:
        assert f() == value


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("print(1)", "calls print"),
        ("plain()", "calls plain, which is no plain viper function"),
        ("x.append(1)", "calls a method"),
        ("y = x[0] * 0.5", "uses a float"),
        ("try:\n        y = 1\n    except OSError:\n        pass", "has `try`"),
        ("y = ptr32(int(ptr8(x)) + 1)[0]", "not aligned"),
        ("y = ptr32(0x60004004)[0]", "the chip's own address 0x60004004"),
        ("f(x)", "too deeply|stack deeper"),
        ("if SWITCH:\n        pass", "uses SWITCH"),
    ],
)
def test_what_the_model_cannot_run_is_skipped_with_the_reason(body, reason):
    source = "from config import SWITCH\ndef plain(): pass\n" + viper(f"def f(x):\n    {body}")
    module = upload(Device(Emu()), source)
    with pytest.raises(pytest.skip.Exception, match=reason):
        module.f(bytes(8))
    with pytest.raises(pytest.skip.Exception, match=r"plain: .* not a plain @micropython\.viper function"):
        module.plain()


@pytest.mark.parametrize("statement", ["M = 8 // N", "b'a'[N + 1]", "assert N", "if not N: raise OSError"])
def test_the_model_fails_an_import_that_a_board_would(statement):
    with pytest.raises(KernelError, match=r"mine\.py:2: "):
        upload(Emu(), f"N = 0\n{statement}\n{PEEK}")


def test_state_that_an_unmodelled_call_may_have_changed_is_not_used():
    module = upload(Emu(), COUNTER + "def reset():\n    global count\n    count = 50")
    assert module.add(b"", 0) == 1
    with pytest.raises(Unsupported):
        module.reset()
    with pytest.raises(Unsupported, match="count, which a call that was not modelled may have changed"):
        module.add(b"", 0)


def test_modelled_time_follows_the_work_and_the_clock():
    add = upload(Emu(240), COUNTER).add
    none, some, more = (add.latency(bytearray(200), size) for size in (0, 100, 200))
    assert more.cycles - some.cycles == pytest.approx(some.cycles - none.cycles, abs=5)
    assert some.cycles - none.cycles > 1000
    assert more.microseconds == pytest.approx(more.cycles / 240, abs=0.01)


def test_the_simulator_gives_no_answer_that_a_board_would_not(sim):
    module = upload(
        sim,
        viper("""
        def scale(a: int) -> int:
            return a * a >> 16

        def negative(p: ptr32) -> bool:
            return p[0] < 0

        def portable(p: ptr32) -> bool:
            sign = int(0x80000000)
            return (p[0] ^ sign) - sign < 0
        """),
    )
    assert (module.scale(1000), module.portable(np.int32([-5]))) == (15, True)
    for function, argument in (module.scale, 100_000), (module.negative, np.int32([-5])):
        with pytest.raises(Unsupported, match="64 bits"):
            function(argument)


def test_a_budget_in_the_simulator_is_held_against_modelled_time(sim):
    microseconds = upload(Emu(80), COUNTER).add.latency(bytearray(99), 99).microseconds
    device = Device(sim, freq_mhz=80)
    add = upload(device, COUNTER).add
    device.assert_latency(f"{microseconds + 0.01}us", add, bytearray(99), 99)
    with pytest.raises(AssertionError, match=r"modelled .* at 80 MHz"):
        device.assert_latency(f"{microseconds - 0.01}us", add, bytearray(99), 99)


@pytest.mark.slow
def test_a_crash_names_the_function_and_the_target_recovers(sim):
    module = upload(sim, PEEK + "\ndef plain(x, at): return peek(x, x, at)")
    with pytest.raises(PanicError, match="in plain: it crashed the simulator"):
        module.plain(b"ab", 1 << 45)
    assert module.plain(b"a\0", 0) == 97


@needs_simulator
def test_viper_needs_an_emitter():
    with Sim(native=False) as target, pytest.raises(Unsupported, match="no native emitter"):
        upload(target, PEEK)


@pytest.mark.slow
def test_a_lost_variable_is_explained(sim):
    sim.execute("def kept(): pass")
    sim.load(tiny_program(sim.info.arch))
    with pytest.raises(hil.DeviceError, match="Loading a model does that"):
        sim.execute("kept")


@pytest.mark.slow
def test_a_boards_calls_happen_once_through_noise_and_resets_and_leave_no_file():
    with StandIn(baud=None, noise=1 / 3000) as board, hil.connect(port=board.port) as target:
        files = board.run("import os; print(os.listdir(), os.listdir('.hil'))")
        add, x = (
            upload(target, COUNTER, timeout=1).add,
            np.random.default_rng(0).integers(0, 99, 3000, np.uint8),
        )
        expected = x + 4
        assert [add(x, len(x)), add(x, len(x))] == [1, 2]
        board.after_bytes(1000, board.brownout)
        assert [add(x, len(x)), add(x, len(x))] == [3, 4]
        assert [event.kind for event in target.events] == ["brownout"]
        assert board.run("import os; print(os.listdir(), os.listdir('.hil'))") == files
    np.testing.assert_array_equal(x, expected)


@pytest.mark.slow
def test_uploads_that_fill_a_board_make_room_and_what_cannot_fit_is_refused():
    source = "T = bytearray(60_000)\n" + COUNTER
    with StandIn(baud=None, heap=300_000) as board, hil.connect(port=board.port) as target:
        first = upload(target, source)
        assert first.add(b"", 0) == 1
        assert [upload(target, source).add(b"", 0) for _ in range(8)] == [1] * 8
        assert first.add(b"", 0) == 2
        with pytest.raises(KernelError, match="do not fit the device's RAM"):
            first.add(bytearray(400_000), 0)


@pytest.mark.slow
def test_an_endless_loop_on_a_board_ends():
    with StandIn(baud=None) as board, hil.connect(port=board.port, timeout=2) as target:
        spin = upload(target, viper("def spin():\n    while True:\n        pass"), timeout=0.5).spin
        with pytest.raises(hil.DeviceError, match=r"in spin: it had not ended after 0.5 s.* RESET"):
            spin()


@pytest.mark.slow
def test_the_oldest_micropython_takes_an_upload():
    source = "def f(x, at, scale):\n    print(at)\n    x[at] = 9\n    return scale * 2, {1: b'a'}"
    with OldestBoard() as board, hil.connect(port=board.port, timeout=60) as target:
        f, x = upload(target, source).f, np.zeros(3, np.int16)
        assert (f(x, 1, 0.25), x.tolist(), f.printed) == ((0.5, {1: b"a"}), [0, 9, 0], "1\n")
        assert f.latency(x, 1, 0.25).basis == "measured on the board"
        with pytest.raises(KernelError, match=r"mine\.py:3, in f: IndexError"):
            f(x, 3, 0)
