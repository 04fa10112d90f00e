"""The table's core instructions: all that viper emits, and those that the assembler's users need.

Cycle counts are those measured on an ESP32-S3 by the esp32sim project; see docs/cycle-model.md.
"""

from typing import Any

from hil.xtensa.isa import ADDRESS_REGISTER, Access, Flow, Op, Operand, signed, unsigned

_NEAR = signed(8, start=4, relative=True)


def _op(name: str, pattern: str, order: str, meaning: str = "", **options: Any) -> Op:
    """Operands `r`, `s` and `t` are registers; `i` and `n` are given as options. `meaning` is `r = ...`."""
    operands = {letter: options.pop(letter, ADDRESS_REGISTER) for letter in order}
    destination, _, value = meaning.partition(" = ")
    options.setdefault(
        "reads", tuple(letter for letter in "rst" if "{" + letter in value.replace("{sar", ""))
    )
    return Op(name, pattern, operands, {destination: value} if meaning else {}, **options)


def _three(name: str, code: str, value: str, **options: Any) -> Op:
    return _op(name, f"{code} rrrr ssss tttt 0000", "rst", f"r = {value}", **options)


def _load(name: str, pattern: str, size: int, value: str = "{loaded}") -> Op:
    offset = unsigned(pattern.count("i"), size)
    return _op(name, pattern, "tsi", f"t = {value}", i=offset, access=Access(size), reads=("s",), late=("t",))


def _store(name: str, pattern: str, size: int) -> Op:
    offset = unsigned(pattern.count("i"), size)
    return _op(name, pattern, "tsi", i=offset, access=Access(size, store=True), reads=("s", "t"))


def _branch(name: str, pattern: str, order: str, condition: str, **options: Any) -> Op:
    return _op(name, pattern, order, f"taken = {condition}", flow=Flow.BRANCH, **options)


def _compare(name: str, code: str, condition: str) -> Op:
    return _branch(name, f"iiiiiiii {code} ssss tttt 0111", "sti", condition, i=_NEAR)


def _compare_zero(name: str, code: str, condition: str) -> Op:
    return _branch(name, f"iiiiiiiiiiii ssss {code}01 0110", "si", condition, i=signed(12, 1, 4, True))


SCALAR = (
    _three("addx2", "1001 0000", "{s} * 2 + {t}"),
    _three("addx4", "1010 0000", "{s} * 4 + {t}"),
    _three("sub", "1100 0000", "{s} - {t}"),
    _three("subx2", "1101 0000", "{s} * 2 - {t}"),
    _three("subx8", "1111 0000", "{s} * 8 - {t}"),
    _three("and", "0001 0000", "{s} & {t}"),
    _three("or", "0010 0000", "{s} | {t}"),
    _three("xor", "0011 0000", "{s} ^ {t}"),
    _three("mull", "1000 0010", "{s} * {t}", late=("r",)),
    _three("min", "0100 0011", "min({s:i}, {t:i})"),
    _three("minu", "0110 0011", "min({s:u}, {t:u})"),
    _three("max", "0101 0011", "max({s:i}, {t:i})"),
    _three("movltz", "1010 0011", "{s} if {t} & 0x80000000 else {r}"),
    _op(
        "clamps",
        "0011 0011 rrrr ssss iiii 0000",
        "rsi",
        "r = max(min({s:i}, (1 << {i}) - 1), -1 << {i})",
        i=unsigned(4, start=7),
    ),
    _op("neg", "0110 0000 rrrr 0000 tttt 0000", "rt", "r = -{t}"),
    _op("nsau", "0100 0000 1111 ssss tttt 0000", "ts", "t = 32 - int.bit_length({s:u})"),
    _op("add.n", "rrrr ssss tttt 1010", "rst", "r = {s} + {t}"),
    _op("addi", "iiiiiiii 1100 ssss tttt 0010", "tsi", "t = {s} + {i}", i=signed(8)),
    _op("addmi", "iiiiiiii 1101 ssss tttt 0010", "tsi", "t = {s} + {i}", i=signed(8, 256)),
    _op("mov.n", "0000 ssss tttt 1101", "ts", "t = {s}"),
    _op("movi", "iiiiiiii 1010 IIII tttt 0010", "ti", "t = {i}", i=signed(12)),
    _op("movi.n", "iiii ssss 0III 1100", "si", "s = {i}", i=Operand((*range(96), *range(-32, 0)))),
    _op("nop", "0000 0000 0010 0000 1111 0000", ""),
    # Shifts
    _op("ssr", "0100 0000 0000 ssss 0000 0000", "s", "sar = {s} & 31"),
    _op("ssl", "0100 0000 0001 ssss 0000 0000", "s", "sar = 32 - ({s} & 31)"),
    _op("sll", "1010 0001 rrrr ssss 0000 0000", "rs", "r = {s} << 32 - {sar}"),
    _op("srl", "1001 0001 rrrr 0000 tttt 0000", "rt", "r = {t:u} >> {sar}"),
    _op("sra", "1011 0001 rrrr 0000 tttt 0000", "rt", "r = {t:i} >> {sar}"),
    _op("srai", "001i 0001 rrrr iiii tttt 0000", "rti", "r = {t:i} >> {i}", i=unsigned(5)),
    _op(
        "extui",
        "nnnn 010i rrrr iiii tttt 0000",
        "rtin",
        "r = {t:u} >> {i} & (1 << {n}) - 1",
        i=unsigned(5),
        n=unsigned(4, start=1),
    ),
    # Memory
    _load("l8ui", "iiiiiiii 0000 ssss tttt 0010", 1),
    _load("l16ui", "iiiiiiii 0001 ssss tttt 0010", 2),
    _load("l16si", "iiiiiiii 1001 ssss tttt 0010", 2, "({loaded} ^ 0x8000) - 0x8000"),
    _load("l32i", "iiiiiiii 0010 ssss tttt 0010", 4),
    _load("l32i.n", "iiii ssss tttt 1000", 4),
    _store("s8i", "iiiiiiii 0100 ssss tttt 0010", 1),
    _store("s16i", "iiiiiiii 0101 ssss tttt 0010", 2),
    _store("s32i", "iiiiiiii 0110 ssss tttt 0010", 4),
    _store("s32i.n", "iiii ssss tttt 1001", 4),
    _op(
        "l32r",
        "iiiiiiiiiiiiiiii tttt 0001",
        "ti",
        "t = {literal}",
        i=unsigned(16, 4, -(1 << 18), relative=True),
        word_anchor=3,
        cycles=1.5,
        late=("t",),
    ),
    # Control
    _compare("beq", "0001", "{s:u} == {t:u}"),
    _compare("bne", "1001", "{s:u} != {t:u}"),
    _compare("blt", "0010", "{s:i} < {t:i}"),
    _compare("bge", "1010", "{s:i} >= {t:i}"),
    _compare("bltu", "0011", "{s:u} < {t:u}"),
    _compare("bgeu", "1011", "{s:u} >= {t:u}"),
    _compare_zero("beqz", "00", "{s:u} == 0"),
    _compare_zero("bnez", "01", "{s:u} != 0"),
    _compare_zero("bltz", "10", "{s:u} >= 0x80000000"),
    _compare_zero("bgez", "11", "{s:u} < 0x80000000"),
    _op("j", "iiiiiiiiiiiiiiiiii 00 0110", "i", i=signed(18, 1, 4, True), flow=Flow.JUMP, cycles=3),
    _op(
        "loopnez",
        "iiiiiiii 1001 ssss 0111 0110",
        "si",
        "passes = {s}",
        i=unsigned(8, 1, 4, relative=True),
        flow=Flow.LOOP,
        cycles=5,
    ),
    # A call, its entry and its return take 7.5 cycles between them.
    _op("callx8", "0000 0000 0000 ssss 1110 0000", "s", "callee = {s}", flow=Flow.CALL, cycles=3),
    _op("entry", "iiiiiiiiiiii ssss 0011 0110", "si", i=unsigned(12, 8), flow=Flow.ENTRY),
    _op("retw.n", "1111 0000 0001 1101", "", flow=Flow.RETURN, cycles=3.5),
)
