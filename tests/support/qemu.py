"""Runs a module's Xtensa code under qemu-xtensa, around tiny stand-ins for MicroPython's helpers."""

import shutil
import struct
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from hil.engines.directory import Note
from hil.xtensa.abi import BUFFER_WRITE, TABLE_ENTRIES, Helper, small_int
from hil.xtensa.assembler import Assembler, Label
from hil.xtensa.helpers import Firmware
from hil.xtensa.instruction_table import OPS
from hil.xtensa.mpy import ConstantKind, read_module

needs_qemu = pytest.mark.skipif(
    not shutil.which("qemu-xtensa"), reason="qemu-xtensa is not installed (Debian: apt install qemu-user)"
)

RAISED, WRONG_COUNT, NOT_PROVIDED = 3, 4, 5
_BASE = 0x400000
_WRITE, _EXIT = 13, 118
# The table has no system call, so a nop holds its place.
_SYSCALL, _PLACEHOLDER = b"\x00\x50\x00", OPS["nop"].encode(())


@dataclass(frozen=True)
class Data:
    """A buffer as an argument."""

    content: bytes
    writable: bool = True
    skew: int = 0
    parts: tuple = ()
    """Offsets into the content, each with the `Data` whose 64-bit address stands there."""

    def placed(self, place):
        content = bytearray(self.content)
        for offset, part in self.parts:
            struct.pack_into("<Q", content, offset, place(part))
        return bytes(content)

    @property
    def family(self):
        return [self, *(part for _, part in self.parts)]


def directory(program, window=b"", kind="b", arena=b""):
    """The writable buffers come out as the arena and the scores."""
    layout = program.kernels.directory
    parts = [Data(block.data, writable=False) for block in program.kernels.blocks]
    parts += [Data(arena or b"\xa5" * program.kernels.plan.size), Data(bytes(program.scores.size))]
    content = bytearray(layout.size)
    content[layout.notes + 4 * Note.KIND] = ord(kind)
    places = [
        *zip(range(0, layout.notes, 8), parts, strict=True),
        (layout.notes, Data(window, writable=False)),
    ]
    return Data(bytes(content), parts=tuple(places))


@dataclass(frozen=True)
class Outcome:
    buffers: list
    """The writable ones that hold no addresses."""
    instructions: int
    """Those of the module's own code."""
    status: int = 0


class _Image:
    def __init__(self):
        self.data = bytearray(96)

    def put(self, content, skew=0):
        self.data += bytes(-len(self.data) % 16 + skew)
        self.data += content
        return _BASE + len(self.data) - len(content)

    def words(self, *values):
        return self.put(struct.pack(f"<{len(values)}I", *values))

    def function(self, emit, *arguments):
        asm = Assembler(8, ())
        asm("entry", 1, 32)
        emit(asm, *arguments)
        asm("retw.n")
        return self.put(asm.link().replace(_PLACEHOLDER, _SYSCALL))

    def executable(self, start):
        head = struct.pack("<16sHHIIIIIHHH", b"\x7fELF\1\1\1", 2, 94, 1, start, 52, 0, 0x300, 52, 32, 1)
        segment = struct.pack("<8I", 1, 0, _BASE, _BASE, len(self.data), len(self.data), 7, 0x1000)
        return head.ljust(52, b"\0") + segment + self.data[84:]


def _system(asm, number, *arguments):
    for register, value in zip((2, 6, 3, 4), (number, *arguments), strict=False):
        asm.constant(register, value)
    asm("nop")


def _from_object(asm):
    boxed = Label()
    asm("extui", 4, 2, 0, 1)
    asm("beqz", 4, boxed)
    asm("srai", 2, 2, 1)
    asm("retw.n")
    asm.place(boxed)
    asm("l32i", 2, 2, 0)


def _to_object(asm):
    asm.constant(3, 1)
    asm("addx2", 2, 2, 3)


def _swap_globals(asm, outermost):
    asm.constant(3, outermost)
    asm.constant(4, 0)
    asm("l32i", 2, 3, 0)
    asm("s32i", 4, 3, 0)


def _load_global(asm, table):
    asm.constant(3, table)
    asm("addx4", 2, 2, 3)
    asm("l32i", 2, 2, 0)


def _call(asm):
    for target, source in ((10, 2), (11, 3), (13, 4)):
        asm("mov.n", target, source)
    asm.constant(12, 0)
    asm("l32i", 8, 2, 8)
    asm("callx8", 8)
    asm("mov.n", 2, 10)


def _get_buffer(asm):
    for offset in (0, 4):
        asm("l32i", 5, 2, offset)
        asm("s32i", 5, 3, offset)
    asm("l32i", 5, 2, 8)
    asm("and", 2, 4, 5)


def _helper_table(image, global_table):
    helpers = {
        Helper.FROM_OBJECT: (_from_object,),
        Helper.TO_OBJECT: (_to_object,),
        Helper.SWAP_GLOBALS: (_swap_globals, image.words(1)),
        Helper.LOAD_GLOBAL: (_load_global, global_table),
        Helper.CALL: (_call,),
        Helper.GET_BUFFER: (_get_buffer,),
        Helper.NEW_STR: (_system, _EXIT, RAISED),
        Helper.CHECK_ARGUMENTS: (_system, _EXIT, WRONG_COUNT),
    } | dict.fromkeys((Helper.NLR_PUSH, Helper.NLR_POP, Helper.SETJMP), (Assembler.constant, 2, 0))
    missing = image.function(_system, _EXIT, NOT_PROVIDED)
    return image.words(
        *(image.function(*helpers[at]) if at in helpers else missing for at in range(TABLE_ENTRIES))
    )


def run_in_qemu(mpy, names, called, *arguments):
    """Call the viper function `called` with ints and `Data`. `names` are those of all, in order."""
    module, image = read_module(mpy), _Image()
    global_table = image.put(bytes(4 * len(module.names)))
    table = _helper_table(image, global_table)
    constants = image.words(*(table * (kind is ConstantKind.FUNCTION_TABLE) for kind, *_ in module.constants))
    numbers = image.put(struct.pack(f"<{len(module.names)}H", *range(len(module.names))))
    context = image.words(0, 1, numbers, constants)

    first_code, objects = image.put(b""), {}
    for name, function in zip(names, module.functions, strict=True):
        code = function.code
        if function.relocated:
            code = code[:4] + struct.pack("<I", table) + code[8:]
        objects[name] = image.words(0, context, image.put(code))
        struct.pack_into("<I", image.data, global_table - _BASE + 4 * module.names.index(name), objects[name])
    own_code = range(first_code, image.put(b""))

    words, buffers = [], []

    def put(data):
        address = image.put(data.placed(put), data.skew)
        buffers.extend([(address, len(data.content))] * (data.writable and not data.parts))
        return address

    for argument in arguments:
        if isinstance(argument, Data):
            span = put(argument), len(argument.content)
            words.append(image.words(*span, 1 | BUFFER_WRITE * argument.writable))
        else:
            words.append(small_int(argument))

    start = Assembler(8, ())
    for register, value in {10: objects[called], 11: len(words), 12: image.words(*words)}.items():
        start.constant(register, value)
    start.constant(8, image.function(_call))
    start("callx8", 8)
    for address, size in buffers:
        _system(start, _WRITE, 1, address, size)
    _system(start, _EXIT, 0)
    entry = image.put(start.link().replace(_PLACEHOLDER, _SYSCALL))

    with tempfile.TemporaryDirectory() as folder:
        program, log = Path(folder, "program"), Path(folder, "log")
        program.write_bytes(image.executable(entry))
        program.chmod(0o755)
        command = ["qemu-xtensa", "-cpu", "dc233c", "-d", "in_asm,exec,nochain", "-D", log, program]
        done = subprocess.run(command, capture_output=True, timeout=120, cwd=folder)
        instructions = _count(log, own_code)
    sizes = "".join(f"{size}s" for _, size in buffers)
    return Outcome(
        [] if done.returncode else list(struct.unpack(sizes, done.stdout)), instructions, done.returncode
    )


def _count(log, own_code):
    """The log lists each block once, just before its first run, and then names it on every run."""
    blocks, listing, total, last = {}, [], 0, None
    with log.open() as lines:
        for line in lines:
            if line.startswith("0x"):
                listing.append(int(line.split(":")[0], 16))
            elif line.startswith("Trace"):
                if listing:
                    blocks[line], listing = listing, []
                block = blocks[line]
                if block[0] in own_code:
                    # An instruction that overflows or underflows the register window is run again.
                    total += len(block) - (block[0] == last)
                last = block[-1]
    return total


def run_in_model(mpy, names, called, *arguments):
    """The same call in the cycle model."""
    data = [part.content for each in arguments if isinstance(each, Data) for part in each.family]
    firmware = Firmware(mpy, names, sum(map(len, data)), len(data))
    machine, memory, charged = firmware.machine, firmware.memory, []
    charge = machine.charge
    machine.charge = lambda cost: (charged.append(cost.instructions), charge(cost))
    words, buffers = [], []

    def put(data):
        content = data.placed(lambda part: put(part).address)
        buffer = memory.allocate("an argument", content, writable=data.writable, skew=data.skew)
        buffers.extend([buffer] * (data.writable and not data.parts))
        return buffer

    for argument in arguments:
        if isinstance(argument, Data):
            words.append(firmware.array(put(argument)))
        else:
            words.append(small_int(argument))
    firmware.call_from_python(firmware.globals[called], *words, cycle_limit=10**9)
    return Outcome(
        [bytes(memory.view(buffer)) for buffer in buffers], machine.cost.instructions - sum(charged)
    )
