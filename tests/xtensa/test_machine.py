import struct

import pytest

from hil.xtensa.assembler import Assembler, Label, Loop, size
from hil.xtensa.machine import Machine
from hil.xtensa.memory import Fault, Memory
from hil.xtensa.rolling import roll

FRAME_CYCLES = 3 + 1 + 3.5
"""The jump over the literals, the entry and the return."""
HALF = 1 << 19


def run(*items, data=bytes(128), table=bytes(16), patch=lambda code: code):
    """Run with a2 at `data` and a3 at the read-only `table`."""
    asm = Assembler(14, (15,))
    asm.items += [("entry", 1, 48), *items, ("retw.n",)]
    memory = Memory(1024, buffers=2)
    buffer, constants = memory.allocate("the data", data), memory.allocate("the table", table, writable=False)
    machine = Machine(memory)
    machine.restart(cycle_limit=10_000)
    machine.call(memory.add_code("the kernel", patch(asm.link())).address, buffer.address, constants.address)
    return machine, bytes(memory.view(buffer))


def int8(*values):
    return struct.pack(f"{len(values)}b", *values)


PAST = Label()


@pytest.mark.parametrize(
    ("items", "cycles"),
    [
        ([("mull", 4, 2, 3), ("add.n", 4, 4, 4)], 3),
        ([("mull", 4, 2, 3), ("add.n", 5, 2, 2)], 2),
        ([("l8ui", 4, 2, 0), ("add.n", 5, 4, 4)], 3),
        ([("l8ui", 4, 2, 0), ("nop",), ("add.n", 5, 4, 4)], 3),
        ([("l32i", 4, 1, 0), ("s8i", 4, 2, 0)], 3),
        ([("beq", 2, 3, PAST), ("nop",), PAST], 2),
        ([("bne", 2, 3, PAST), ("nop",), PAST], 3),
        ([("beq", 2, 3, PAST), ("j", PAST), PAST], 4),
        # The count, an aligning nop, the set-up; then the load that ends a pass stalls the next one.
        ([Loop(10, (("add.n", 5, 4, 4), ("l8ui", 4, 2, 0)))], 1 + 1 + 5 + 20 + 9),
        ([("ee.vld.128.ip", 0, 2, 16), ("ee.vst.128.ip", 0, 2, 16)], 1 + 1 + 1.6),
        ([("ee.vsmulas.s8.qacc.ld.incp", index % 2, 2, index % 2, 2, 0) for index in range(4)], 4),
        ([("ee.vsmulas.s8.qacc.ld.incp", 0, 2, 0, 2, 0)] * 2, 3),
        ([("ee.vmulas.s8.qacc", 0, 1), ("ee.srcmb.s8.qacc", 0, 2, 0)], 3),
        ([("ee.ld.qacc_l.l.128.ip", 2, 16), ("ee.ld.qacc_l.h.32.ip", 2, 16), ("ee.vmulas.s8.qacc", 0, 1)], 4),
    ],
)
def test_cycles(items, cycles):
    assert run(*items)[0].cost.cycles == pytest.approx(FRAME_CYCLES + cycles)


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([("l8ui", 4, 2, 128)], "a load from bytes 128 to 128 of the data, which has 128 bytes"),
        ([("addi", 2, 2, -1), ("s8i", 4, 2, 0)], "a store to bytes -1 to -1 of the data"),
        ([("s32i", 4, 3, 0)], "the table, which is read-only"),
        ([("addi", 2, 2, 2), ("l32i", 4, 2, 0)], "not aligned"),
        ([("l8ui", 4, 9, 0)], "outside all buffers"),
        ([("s32i", 4, 1, 16)], "outside all buffers and the stack frame"),
        ([("ee.vst.128.ip", 0, 3, 0)], "read-only"),
        ([("ee.vld.128.ip", 0, 3, 16), ("ee.vld.128.ip", 0, 3, 16)], "bytes 16 to 31 of the table"),
        ([PAST, ("j", PAST)], "no end after 10,000 cycles"),
        ([("callx8", 2)], "where there is no code"),
    ],
)
def test_faults(items, message):
    with pytest.raises(Fault, match=message):
        run(*items)


def test_an_unknown_instruction_is_a_fault():
    with pytest.raises(Fault, match=r"unknown instruction \(00 00 00.*of the kernel"):
        run(("nop",), patch=lambda code: code[:-5] + bytes(3) + code[-2:])


def test_a_vector_load_drops_the_low_address_bits_and_the_funnel_restores_them():
    _, data = run(
        ("addi", 4, 2, 2),
        ("ee.ld.128.usar.ip", 0, 4, 16),
        ("ee.ld.128.usar.ip", 1, 4, 0),
        ("addi", 5, 2, 64),
        ("ee.vst.128.ip", 0, 5, 16),
        ("ee.src.q.qup", 2, 0, 1),
        ("ee.vst.128.ip", 2, 5, 16),
        ("ee.vst.128.ip", 0, 5, 16),
        data=bytes(range(128)),
    )
    assert list(data[64:112]) == [*range(16), *range(2, 18), *range(16, 32)]


def test_lanes_are_twenty_bits_back_to_back_and_saturate():
    # Two lanes to five bytes, low nibble first: 0x12345 and -2, then the two ends of the range.
    half = bytes.fromhex("4523e1ffff ffff070080").ljust(32, b"\0")
    loads = [(f"ee.ld.qacc_{part}.ip", 2, 16) for part in ("l.l.128", "l.h.32", "h.l.128", "h.h.32")]
    data = half + bytes(15) + bytes.fromhex("0100f0ff7f").ljust(17, b"\0")
    assert run(*loads, data=data)[0].vector_unit.lanes == [
        0x12345,
        -2,
        HALF - 1,
        -HALF,
        *[0] * 10,
        1,
        HALF - 1,
    ]

    multiply = [("ee.vld.128.ip", 0, 3, 0), ("ee.vsmulas.s8.qacc.ld.incp", 0, 3, 0, 0, 1)]
    machine, _ = run(*loads, *multiply, data=data, table=int8(5, -3, -1, 1, *[0] * 12))
    assert machine.vector_unit.lanes[:5] == [0x12345 - 15, -2 + 9, HALF - 1, -HALF, 0]

    machine, _ = run(*loads, ("movi", 4, 4), ("ee.srcmb.s8.qacc", 5, 4, 0), data=data)
    assert machine.vector_unit.q[5][:5] == (127, -1, 127, -128, 0)


def test_the_single_sum_adds_all_lanes_and_is_signed():
    table = int8(*range(-120, 120, 15))
    _, data = run(
        ("ee.zero.accx",),
        ("ee.vld.128.ip", 0, 2, 0),
        ("ee.vld.128.ip", 1, 3, 0),
        ("ee.vmulas.s8.accx", 0, 1),
        ("movi", 4, 1),
        ("ee.srs.accx", 5, 4, 0),
        ("s32i", 5, 2, 0),
        data=int8(*[127] * 16),
        table=table,
    )
    assert struct.unpack_from("<i", data) == (127 * sum(range(-120, 120, 15)) >> 1,)


X = 32767, -32768, 300, -300, 1, -1, 0x1234, 0
Y = 1, -1, 300, 300, -5, -7, 0x0100, 9


def on_halves(*items):
    """With X in q0 and Y in q1, and 4 in a4 and SAR: what the two then hold."""
    loads = [("ee.vld.128.ip", register, 2, step) for register, step in enumerate((16, -16))]
    machine, _ = run(*loads, ("movi", 4, 4), ("ssr", 4), *items, data=struct.pack("<16h", *X, *Y))
    return machine.vector_unit.halves(0) + machine.vector_unit.halves(1)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (("ee.vadds.s16", 0, 0, 1), (32767, -32768, 600, 0, -4, -8, 0x1334, 9, *Y)),
        (("ee.vsubs.s16", 0, 1, 0), (-32766, 32767, 0, 600, -6, -6, -0x1134, 9, *Y)),
        (("ee.vmax.s16", 0, 0, 1), (32767, -1, 300, 300, 1, -1, 0x1234, 9, *Y)),
        (("ee.vmin.s16", 0, 0, 1), (1, -32768, 300, -300, -5, -7, 0x0100, 0, *Y)),
        (("ee.vmul.s16", 0, 0, 1), (2047, 2048, 5625, -5625, -1, 0, 0x2340, 0, *Y)),
        (("ee.vzip.16", 0, 1), tuple(half for pair in zip(X, Y, strict=True) for half in pair)),
        (("ee.vunzip.16", 0, 1), X[::2] + Y[::2] + X[1::2] + Y[1::2]),
        (("ee.vldbc.16.ip", 0, 2, 2), (X[0],) * 8 + Y),
    ],
)
def test_sixteen_bit_lanes(line, expected):
    assert on_halves(line) == expected


def test_unzipping_bytes_parts_the_low_ones_from_the_high_ones():
    parted = struct.pack("<16h", *on_halves(("ee.vunzip.8", 0, 1)))
    assert list(parted) == [half >> shift & 255 for shift in (0, 8) for half in X + Y]


def test_wide_lanes_start_from_a_vector_and_saturate_as_they_are_read():
    sums = [("ee.ldqa.s16.128.ip", 2, 0), ("ee.vmulas.s16.qacc", 0, 1), ("ee.srcmb.s16.qacc", 0, 4, 0)]
    assert on_halves(*sums)[:8] == (4095, 0, 5643, -5644, -1, 0, 32767, 0)


def test_wide_lanes_are_the_narrow_ones_in_pairs():
    data = (-2).to_bytes(5, "little", signed=True) + (3 << 20 | 7).to_bytes(11, "little")
    wide = ("ee.ldqa.s16.128.ip", 3, 0)
    unit = run(wide, ("ee.ld.qacc_l.l.128.ip", 2, 0), data=data, table=struct.pack("<8h", *Y))[0].vector_unit
    assert list(unit.wide_lanes) == [-2, 3 << 20 | 7, 0, 300 & ~255, *Y[4:]]
    square = [("ee.vld.128.ip", 0, 3, 0), ("ee.vsmulas.s8.qacc.ld.incp", 1, 2, 0, 0, 0)]
    assert run(wide, *square, table=int8(-3, -1, *[0] * 14))[0].vector_unit.lanes[:3] == [-3 + 9, -1 + 3, 0]


def unrolled(items):
    return [
        line
        for item in items
        for line in (unrolled(item.body) * item.count if isinstance(item, Loop) else [item])
    ]


@pytest.mark.parametrize(("row", "rows"), [(1, 900), (7, 130), (300, 9), (61, 61)])
def test_rolling_keeps_the_instructions_and_shrinks_the_code(row, rows):
    chunk = [("addi", 2, 2, lane) for lane in range(17)]
    lines = [("nop",), *(chunk * row + chunk[:5] + [("nop",)]) * rows, ("nop",)]
    rolled = roll(lines, 32)
    assert unrolled(rolled) == lines
    assert size(rolled) < 1000
