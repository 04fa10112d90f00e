"""The way in from MicroPython: `f(self, n_args, n_kw, args)`, with every argument checked."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager

from hil.program import DIRECTORY_ENTRY_BYTES
from hil.xtensa import abi
from hil.xtensa.abi import Helper
from hil.xtensa.assembler import FUNCTION_TABLE, Assembler, Label
from hil.xtensa.isa import STACK_POINTER

# Registers below 8 survive a call. Until the checks are done, 2 and 3 are free for their results.
_COUNT, _KEYWORDS, _ARGUMENTS, _TABLE = 3, 4, 5, 7
_CALLEE, _RESULT = 8, 10
_FRAME_BYTES = 96
_WORK_SLOT = 16
"""Where helpers read and write. The frame's lower words are the caller's, and its top 32 bytes the CPU's."""
_MESSAGE = b"a buffer of the wrong size, kind or alignment"


class Entry:
    """Emits the checks. A failed one raises before anything is written."""

    def __init__(self, asm: Assembler, arguments: int) -> None:
        self._asm = asm
        self.refuse = Label()
        """Raises ValueError."""
        counted = Label()
        asm("entry", STACK_POINTER, _FRAME_BYTES)
        asm("l32r", _TABLE, FUNCTION_TABLE)
        asm("addi", _RESULT, _COUNT, -arguments)
        asm("or", _RESULT, _RESULT, _KEYWORDS)
        asm("beqz", _RESULT, counted)
        asm("mov.n", 10, _COUNT)
        asm("mov.n", 11, _KEYWORDS)
        asm.constant(12, arguments << 17 | arguments << 1)
        self._call(Helper.CHECK_ARGUMENTS)
        asm.place(self.refuse)
        self._raise_value_error()
        asm.place(counted)

    def argument(self, index: int, register: int) -> None:
        """Put an argument in `register` as the object that it is."""
        self._asm("l32i", register, _ARGUMENTS, 4 * index)

    def integer(self, index: int, register: int) -> None:
        self.argument(index, 10)
        self._asm.constant(11, abi.INT)
        self._call(Helper.FROM_OBJECT)
        self._asm("mov.n", register, _RESULT)

    def buffer(self, index: int, register: int, size: int, alignment: int, *, writable: bool) -> None:
        """Put the address of an argument in `register`, if it has at least `size` bytes."""
        asm = self._asm
        self.argument(index, 10)
        asm("addi", 11, STACK_POINTER, _WORK_SLOT)
        asm.constant(12, abi.BUFFER_WRITE if writable else abi.BUFFER_READ)
        self._call(Helper.GET_BUFFER)
        asm("extui", _RESULT, _RESULT, 0, 8)
        asm("beqz", _RESULT, self.refuse)
        asm("l32i", 10, STACK_POINTER, _WORK_SLOT + 4)
        asm.constant(11, size)
        asm("l32i", register, STACK_POINTER, _WORK_SLOT)
        asm("sub", 10, 10, 11)
        asm("bltz", 10, self.refuse)
        if alignment > 1:
            asm("extui", 10, register, 0, alignment.bit_length() - 1)
            asm("bnez", 10, self.refuse)

    def _call(self, helper: Helper) -> None:
        self._asm("l32i", _CALLEE, _TABLE, 4 * helper)
        self._asm("callx8", _CALLEE)

    def _raise_value_error(self) -> None:
        # Executable RAM can't be read a byte at a time, so the text goes through the stack.
        asm = self._asm
        for index, (word,) in enumerate(struct.iter_unpack("<I", _MESSAGE + bytes(-len(_MESSAGE) % 4))):
            asm.constant(10, word)
            asm("s32i", 10, STACK_POINTER, _WORK_SLOT + 4 * index)
        asm("addi", 10, STACK_POINTER, _WORK_SLOT)
        asm.constant(11, len(_MESSAGE))
        self._call(Helper.NEW_STR)
        asm("s32i", _RESULT, STACK_POINTER, _WORK_SLOT)
        asm.constant(10, abi.BUILT_IN_NAMES["ValueError"])
        self._call(Helper.LOAD_GLOBAL)
        asm.constant(11, 1)
        asm("addi", 12, STACK_POINTER, _WORK_SLOT)
        self._call(Helper.CALL)
        self._call(Helper.RAISE)


def point_at_block(asm: Assembler, register: int, directory: int, block: int) -> None:
    """Load the address of a block of weights."""
    far, near = divmod(DIRECTORY_ENTRY_BYTES * block, 1024)
    if far:
        asm.add(register, directory, 1024 * far)
    asm("l32i", register, register if far else directory, near)


def return_none(asm: Assembler) -> None:
    asm("l32r", 2, FUNCTION_TABLE)
    asm("l32i", 2, 2, 4 * Helper.NONE)
    asm("retw.n")


@contextmanager
def only_if(asm: Assembler, branch: str, *operands: int) -> Iterator[None]:
    """Run the enclosed code, however long, if the branch would be taken."""
    inside, past = Label(), Label()
    asm(branch, *operands, inside)
    asm("j", past)
    asm.place(inside)
    yield
    asm.place(past)
