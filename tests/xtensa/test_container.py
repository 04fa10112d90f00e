import platform
import struct
import subprocess

import pytest

from hil.compiler import compile_source
from hil.engines.simd.generate import generate
from hil.program import ESP32S3
from hil.targets.interpreter import find_micropython
from hil.xtensa import abi
from hil.xtensa.abi import Helper
from hil.xtensa.mpy import ConstantKind, native_functions, read_module, replace_functions
from support.graphs import benchmark_model

SOURCE = """
table = (1.5, "some longer text", b"bytes", 12345678901234567890, (None, True))

@micropython.viper
def first(data) -> int:
    return 1

@micropython.native
def native():
    return lambda: 2

@micropython.viper
def second(data):
    raise ValueError(len(type(id(TypeError))))

def last():
    return "intact"
"""

on_x64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs MicroPython's x86-64 loader")


def micropython(folder, mpy, script):
    (folder / "spliced.mpy").write_bytes(mpy)
    command = [find_micropython(), "-c", f"import spliced\n{script}"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=30, check=True).stdout


@pytest.mark.parametrize("arch", [ESP32S3, "x64", "armv7m", "rv32imc"])
def test_replacing_one_function_leaves_the_others(arch):
    mpy = compile_source(SOURCE, arch)
    first, second = native_functions(mpy)
    assert native_functions(replace_functions(mpy, {0: bytes(20_000)})) == [bytes(20_000), second]
    assert native_functions(replace_functions(mpy, {1: bytes(8)}) + b"trailing data") == [first, bytes(8)]


def test_tables_are_read():
    module = read_module(compile_source(SOURCE, ESP32S3))
    assert {"first", "second", *abi.BUILT_IN_NAMES.values()} <= set(module.names)
    (table,) = (constant for constant in module.constants if constant.kind is ConstantKind.TUPLE)
    assert [item.data for item in table.items[:4]] == [
        b"1.5",
        b"some longer text",
        b"bytes",
        b"12345678901234567890",
    ]


@pytest.mark.parametrize(("cut", "message"), [(slice(-9), "cut short"), (slice(1, None), "no .mpy file")])
def test_a_broken_file_is_refused(cut, message):
    with pytest.raises(ValueError, match=message):
        read_module(compile_source(SOURCE, ESP32S3)[cut])


def x64_size_of_writable_buffer():
    """What the simd engine's entry does, with the same helpers, in code that this PC can run."""

    def call(helper):
        return b"\xff\x93" + struct.pack("<I", 8 * helper)  # call [rbx + 8 * helper]

    def put(register, value):
        return bytes([{"edx": 0xBA, "esi": 0xBE, "edi": 0xBF}[register]]) + struct.pack("<I", value)

    code = bytes.fromhex
    answer = code("488b7c2408") + put("esi", abi.INT) + call(Helper.TO_OBJECT)  # rdi = [rsp + 8]
    answer += code("4883c420 5b c3")  # return
    return b"".join(
        [
            code("eb0e").ljust(16, b"\0"),  # jump over the word that the loader fills in
            code("53 4883ec20 488b1d ecffffff"),  # make a frame; rbx = that word
            code("488b39 4889e6") + put("edx", abi.BUFFER_WRITE) + call(Helper.GET_BUFFER),  # (args[0], rsp)
            code("84c0 74") + bytes([len(answer)]) + answer,  # skip the answer if that failed
            code("c70424") + b"nope" + code("4889e7") + put("esi", 4) + call(Helper.NEW_STR),
            code("48890424") + put("edi", abi.BUILT_IN_NAMES["ValueError"]) + call(Helper.LOAD_GLOBAL),
            code("4889c7") + put("esi", 1) + code("4889e2") + call(Helper.CALL),  # (rax, 1, rsp)
            code("4889c7") + call(Helper.RAISE),
        ]
    )


@on_x64
def test_micropython_links_a_spliced_function_to_its_helpers(tmp_path):
    mpy = replace_functions(compile_source(SOURCE, "x64"), {0: x64_size_of_writable_buffer()})
    script = """
from array import array
print(spliced.first(array("i", range(5))), spliced.first(memoryview(bytearray(9))[2:]), spliced.last())
for wrong in (b"read-only", 7):
    try:
        spliced.first(wrong)
    except ValueError as error:
        print(error)
"""
    assert micropython(tmp_path, mpy, script).split() == ["20", "7", "intact", "nope", "nope"]


@on_x64
def test_micropython_loads_the_container_around_simd_code(tmp_path):
    model = benchmark_model("rul")
    kernels = next(generate(model.quantized, model.probes))
    source = f"{kernels.source}\ndef last():\n    return 'intact'\n"
    mpy = replace_functions(
        compile_source(source, ESP32S3), {0: kernels.machine_code["_run"](["_infer", "_directory"])}
    )
    # Only the header says which CPU the code is for, and nothing here calls it.
    relabelled = compile_source(source, "x64")[:4] + mpy[4:]
    script = "print(callable(spliced._run), spliced.last())"
    assert micropython(tmp_path, relabelled, script).split() == ["True", "intact"]
