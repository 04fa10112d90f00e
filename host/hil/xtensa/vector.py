"""The table's vector (PIE) instructions. Each is one that Espressif's own kernels use.

Bits and pipeline stages follow chapter 1 of the ESP32-S3 Technical Reference Manual. Vector registers are
`u` (written), `x` and `y` (read); the manual's `as` is `s`.
"""

from typing import Any

from hil.xtensa.isa import ADDRESS_REGISTER, VECTOR_REGISTER, Op, Operand, signed, unsigned

_QACC = ("qacc_l", "qacc_h")
_LOAD = "v.load({u}, {s:u})"
_ALWAYS_ZERO = Operand((0,))
"""An operand that the manual leaves unexplained, and that Espressif sets to 0."""


def _op(name: str, pattern: str, order: str, effect: str, **options: Any) -> Op:
    """One that takes `s` and `i` moves the pointer `s` on by `i` afterwards."""
    operands = {
        letter: options.pop(letter, VECTOR_REGISTER if letter in "uxyz" else ADDRESS_REGISTER)
        for letter in order
    }
    options.setdefault("result", {"s": "{s} + {i}"} if "i" in order else {})
    reads = (*(letter for letter in order if letter in "sxy"), *options.pop("reads", ()))
    return Op(f"ee.{name}", pattern, operands, effect=effect, reads=reads, **options)


def _load(name: str, code: str, effect: str) -> Op:
    return _op(name, f"1 I UU {code} u iiiiiii ssss 0100", "usi", effect, i=signed(8, 16), late=("u",))


def _load_lanes(half: str, part: str, code: str) -> Op:
    size, start = (16, 0) if part == "l" else (4, 16)
    return _op(
        f"ld.qacc_{half}.{part}.{8 * size}.ip",
        f"0 I {code} iiiiiii ssss 0100",
        "si",
        f"v.load_lanes({start + 20 * (half == 'h')}, {size}, {{s:u}})",
        i=signed(8, size),
        reads=(f"qacc_{half}",),
        late=(f"qacc_{half}",),
    )


def _multiply(bits: int, target: str, effect: str) -> tuple[Op, Op]:
    """The accumulator is read a stage late as well, so one multiply never waits for another."""
    name, narrow, lanes = f"vmulas.s{bits}.{target}", int(bits == 8), int(target == "qacc")
    fused = f"1111 II UU y 000 u 0{narrow}{lanes} xx YY iiii ssss 111 X"
    late = _QACC if lanes else ("accx",)
    return (
        _op(name, f"0001 1010 0 Y {lanes} yy xxx 1{narrow}00 0100", "xy", effect, late=late),
        _op(f"{name}.ld.ip", fused, "usixy", f"{effect}; {_LOAD}", i=signed(6, 16), late=("u", *late)),
    )


def _lanewise(name: str, code: str, method: str, more: str = "", **options: Any) -> Op:
    pattern = f"10 UU 1110 u Y {code[0]} yy xxx {code[1:]} 0100"
    return _op(name, pattern, "uxy", f"v.{method}({{u}}, {{x}}, {{y}}{more})", **options)


def _with_load(
    name: str, code: str, fused: str, method: str, more: str = "", **options: Any
) -> tuple[Op, Op]:
    """Also the form that loads `u` meanwhile. Its result goes to `z`."""
    plain = _lanewise(name, code, method, more, **options)
    pattern = f"1110 00UU y {fused[:3]} u zzz xx YY {fused[4:]} ssss 111 X"
    effect, late = f"{plain.effect.replace('{u}', '{z}')}; {_LOAD}", ("u", "z") if plain.late else ("u",)
    return plain, _op(f"{name}.ld.incp", pattern, "uszxy", effect, result={"s": "{s} + 16"}, late=late)


def _bitwise(name: str, code: str) -> Op:
    pattern = f"11 UU 1101 u 011 YY 0{code} XX y x 0100"
    return _op(f"{name}q", pattern, "uxy", f"v.bitwise_{name}({{u}}, {{x}}, {{y}})")


def _shuffle(name: str, code: str, method: str) -> Op:
    """It writes both of its registers."""
    return _op(name, f"11 YY 1100 y xxx 0011 {code} 0100", "xy", f"v.{method}({{x}}, {{y}})")


def _read_out(bits: int, effect: str) -> Op:
    pattern = f"11 UU 1101 u 111{int(bits == 8)} 0 10 ssss 0100"
    return _op(f"srcmb.s{bits}.qacc", pattern, "usn", effect, n=_ALWAYS_ZERO, reads=_QACC)


VECTOR = (
    _load("vld.128.ip", "0011", _LOAD),
    _load("ld.128.usar.ip", "0001", "v.load_and_note_skew({u}, {s:u})"),
    _op(
        "vst.128.ip",
        "1 I XX 1010 x iiiiiii ssss 0100",
        "xsi",
        "v.store({x}, {s:u})",
        i=signed(8, 16),
        cycles=1.6,
    ),
    _op("src.q.qup", "11 YY 1100 y xxx 01110 uuu 0100", "uxy", "v.funnel({u}, {x}, {y})"),
    _op("zero.q", "11 UU 1101 u 111 1111 1010 0100", "u", "v.zero({u})"),
    *_with_load("vmax.s8", "1 0100", "001 1111", "maximum"),
    _bitwise("and", "0"),
    _bitwise("xor", "1"),
    _shuffle("vunzip.8", "1010", "unzip"),
    # Eight values of 16 bits
    _op(
        "vldbc.16.ip",
        "10 UU 0101 u iiiiiii ssss 0100",
        "usi",
        "v.broadcast_half({u}, {s:u})",
        i=unsigned(7, 2),
        late=("u",),
    ),
    *_with_load("vadds.s16", "0 0110", "010 1101", "add_halves"),
    *_with_load("vsubs.s16", "1 1101", "100 1101", "subtract_halves"),
    *_with_load("vmax.s16", "1 0010", "001 1101", "maximum_halves"),
    *_with_load("vmin.s16", "1 0101", "010 1110", "minimum_halves"),
    *_with_load("vmul.s16", "1 1000", "011 1111", "multiply_halves", ", {sar}", late=("u",)),
    _shuffle("vzip.16", "1011", "zip_halves"),
    _shuffle("vunzip.16", "1000", "unzip_halves"),
    # Sixteen sums of 20 bits
    _op("zero.qacc", "0010 0101 0000 1000 0100 0100", "", "v.zero_lanes()"),
    _load_lanes("l", "l", "0000000"),
    _load_lanes("l", "h", "0101100"),
    _load_lanes("h", "l", "0001100"),
    _load_lanes("h", "h", "0111100"),
    *_multiply(8, "qacc", "v.multiply_lanes({x}, {y})"),
    _op(
        "vsmulas.s8.qacc.ld.incp",
        "111000 UU y 01 n u NNN xx YY 1100 ssss 111 X",
        "usxyn",
        "v.multiply_by_lane({x}, {y}, {n}); " + _LOAD,
        n=unsigned(4),
        result={"s": "{s} + 16"},
        late=("u", *_QACC),
    ),
    _read_out(8, "v.shift_lanes({u}, {s} & 31)"),
    # The same bits as eight sums of 40
    _op(
        "ldqa.s16.128.ip",
        "0 I 0000010 iiiiiii ssss 0100",
        "si",
        "v.load_wide_lanes({s:u})",
        i=signed(8, 16),
        late=_QACC,
    ),
    *_multiply(16, "qacc", "v.multiply_wide_lanes({x}, {y})"),
    _read_out(16, "v.shift_wide_lanes({u}, {s} & 63)"),
    # One sum of 40 bits
    _op("zero.accx", "0010 0101 0000 1000 0000 0100", "", "v.zero_sum()"),
    *_multiply(8, "accx", "v.multiply_and_sum({x}, {y})"),
    *_multiply(16, "accx", "v.multiply_and_sum_halves({x}, {y})"),
    _op(
        "srs.accx",
        "0111 1110 0 0 01 rrrr ssss 0100",
        "rsn",
        "v.shift_sum({s} & 63)",
        n=_ALWAYS_ZERO,
        result={"r": "v.saturated_sum()"},
        reads=("accx",),
    ),
)
