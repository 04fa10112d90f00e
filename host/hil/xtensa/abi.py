"""The numbers that native code and MicroPython agree on. They are the same in all firmware for .mpy 6.3."""

from enum import IntEnum


class Helper(IntEnum):
    """Indices into the firmware's function table."""

    NONE = 0
    FALSE = 1
    TRUE = 2
    FROM_OBJECT = 3
    TO_OBJECT = 4
    SWAP_GLOBALS = 5
    LOAD_GLOBAL = 7
    LOAD_ATTRIBUTE = 9
    STORE_GLOBAL = 13
    SUBSCRIPT = 15
    IS_TRUE = 16
    UNARY_OP = 17
    BINARY_OP = 18
    NEW_TUPLE = 19
    CALL = 27
    NLR_PUSH = 32
    NLR_POP = 33
    RAISE = 34
    CHECK_ARGUMENTS = 44
    FLOOR_DIVIDE = 46
    MODULO = 47
    SETJMP = 49
    NEW_STR = 57
    NEW_FLOAT = 60
    GET_BUFFER = 65


TABLE_ENTRIES = 87

OBJECT, BOOL, INT, UINT = range(4)
"""Types for `FROM_OBJECT` and `TO_OBJECT`. Higher numbers are pointers."""

BUFFER_READ, BUFFER_WRITE = 1, 2
"""Flags of `GET_BUFFER`, which fills three words: the address, the size in bytes and the typecode."""

BUILT_IN_NAMES = {"TypeError": 54, "ValueError": 55, "id": 91, "len": 107, "type": 158}
"""Names that have the same number in every firmware."""


def small_int(value: int) -> int:
    """The object for an integer of up to 31 bits."""
    return (value << 1 | 1) & 0xFFFFFFFF
