"""Sets the instruction table's reading of code beside capstone's."""

import capstone

from hil.xtensa.instruction_table import decode

_CAPSTONE = capstone.Cs(capstone.CS_ARCH_XTENSA, capstone.CS_MODE_XTENSA_ESP32S3)


def instructions(code):
    """Each instruction of a function with its offset, past the jump over the literals."""
    first = decode(code, 0)
    offset = first.target(0) if first.op.name == "j" else 0
    while offset < len(code):
        instruction = decode(code, offset)
        assert instruction, f"{code[offset : offset + 4].hex()} at {offset} is not in the table"
        yield offset, instruction
        offset += instruction.op.size


def assert_capstone_agrees(code, offset, instruction):
    ((_, size, name, text),) = _CAPSTONE.disasm_lite(code[offset : offset + 4], offset, 1)
    if (name, str(instruction)[-4:], instruction.op.name) == ("break.n", ", 47", "movi.n"):
        # Capstone has break.n on this encoding. QEMU, like mpy-cross, takes it for movi.n.
        return
    theirs = [part if part[0] in "afq" else int(part.strip(". "), 0) for part in text.split(", ") if part]
    ours = []
    for letter, operand in instruction.op.operands.items():
        value = instruction.values[letter]
        ours.append(f"{operand.file}{value}" if operand.file else value)
    if name == "l32r":
        # Capstone gives this one as an address, which it takes from the next word up as the chip does.
        ours[-1], theirs[-1] = instruction.target(offset) % 2**32, theirs[-1] % 2**32
    assert (instruction.op.name, instruction.op.size, ours) == (name, size, theirs)
