"""The way in from MicroPython: `f(self, n_args, n_kw, args)`, and the firmware's helpers."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager

from hil.xtensa import abi
from hil.xtensa.abi import Helper
from hil.xtensa.assembler import FUNCTION_TABLE, Assembler, Label
from hil.xtensa.isa import STACK_POINTER

# Registers below 8 survive a call.
SELF, COUNT, _KEYWORDS, _ARGUMENTS, _KEPT, _TABLE = range(2, 8)
_CALLEE, RESULT = 8, 10
_FRAME_BYTES = 96
_WORK_SLOT = 16
"""Where helpers read and write. The frame's lower words are the caller's, and its top 32 bytes the CPU's."""
_MESSAGE = b"a buffer of the wrong size, kind or alignment"


class Entry:
    """Emits the checks. A failed one raises before anything is written."""

    def __init__(self, asm: Assembler, arguments: int, otherwise: Label | None = None) -> None:
        """A call with one argument goes to `otherwise`, if there is one, and errors speak of that call."""
        self._asm = asm
        self.refuse = Label()
        """Raises ValueError."""
        counted, wrong = Label(), Label()
        asm("entry", STACK_POINTER, _FRAME_BYTES)
        asm("l32r", _TABLE, FUNCTION_TABLE)
        asm("bnez", _KEYWORDS, wrong)
        for count, label in (arguments, counted), (1, otherwise):
            if label:
                asm("addi", RESULT, COUNT, -count)
                asm("beqz", RESULT, label)
        asm.place(wrong)
        asm("mov.n", 10, COUNT)
        asm("mov.n", 11, _KEYWORDS)
        asm.constant(12, (1 if otherwise else arguments) * (1 << 17 | 1 << 1))
        self.call(Helper.CHECK_ARGUMENTS)
        asm.place(self.refuse)
        self._raise_value_error()
        asm.place(counted)

    def argument(self, index: int, register: int) -> None:
        """Put an argument in `register` as the object that it is."""
        self._asm("l32i", register, _ARGUMENTS, 4 * index)

    def small_int(self, index: int, register: int) -> None:
        self.argument(index, register)
        self._asm("extui", _CALLEE, register, 0, 1)
        self._asm("beqz", _CALLEE, self.refuse)
        self._asm("srai", register, register, 1)

    def describe(self, registers: tuple[int, int, int], *, writable: bool, otherwise: Label) -> None:
        """Of the object in `RESULT`: put its buffer's address, bytes and typecode in the registers."""
        asm = self._asm
        asm("addi", 11, STACK_POINTER, _WORK_SLOT)
        asm.constant(12, abi.BUFFER_WRITE if writable else abi.BUFFER_READ)
        self.call(Helper.GET_BUFFER)
        asm("extui", RESULT, RESULT, 0, 8)
        asm("beqz", RESULT, otherwise)
        for index, register in enumerate(registers):
            asm("l32i", register, STACK_POINTER, _WORK_SLOT + 4 * index)

    def buffer(self, index: int, register: int, size: int, alignment: int) -> None:
        """Put the address of a writable argument in `register`, if it has at least `size` bytes."""
        asm = self._asm
        self.argument(index, RESULT)
        self.describe((register, 10, 11), writable=True, otherwise=self.refuse)
        asm.constant(11, size)
        asm("sub", 10, 10, 11)
        asm("bltz", 10, self.refuse)
        asm("extui", 10, register, 0, alignment.bit_length() - 1)
        asm("bnez", 10, self.refuse)

    def own_global(self, name: int) -> None:
        """Put in `RESULT` the global with that index in the module's names. `SELF` must be intact."""
        asm = self._asm
        # A function's second word is its module, whose next two are its globals and its names.
        asm("l32i", COUNT, SELF, 4)
        asm("l32i", 10, COUNT, 4)
        self.call(Helper.SWAP_GLOBALS)
        asm("l32i", 11, COUNT, 8)
        asm("mov.n", _KEPT, RESULT)
        asm.add(11, 11, 2 * name)
        asm("l16ui", 10, 11, 0)
        self.call(Helper.LOAD_GLOBAL)
        asm("mov.n", COUNT, RESULT)
        asm("mov.n", 10, _KEPT)
        self.call(Helper.SWAP_GLOBALS)
        asm("mov.n", RESULT, COUNT)

    def hand_over(self) -> None:
        """Return what the function in `RESULT` gives for the one argument."""
        self._asm.constant(11, 1)
        self.argument(0, 12)
        self._asm("s32i", 12, STACK_POINTER, _WORK_SLOT)
        self._asm("addi", 12, STACK_POINTER, _WORK_SLOT)
        self.call(Helper.CALL)
        self._asm("mov.n", 2, RESULT)
        self._asm("retw.n")

    def call(self, helper: Helper) -> None:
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
        self.call(Helper.NEW_STR)
        asm("s32i", RESULT, STACK_POINTER, _WORK_SLOT)
        asm.constant(10, abi.BUILT_IN_NAMES["ValueError"])
        self.call(Helper.LOAD_GLOBAL)
        asm.constant(11, 1)
        asm("addi", 12, STACK_POINTER, _WORK_SLOT)
        self.call(Helper.CALL)
        self.call(Helper.RAISE)


def load_word(asm: Assembler, register: int, pointer: int, offset: int) -> None:
    far, near = divmod(offset, 1024)
    if far:
        asm.add(register, pointer, 1024 * far)
    asm("l32i", register, register if far else pointer, near)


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
