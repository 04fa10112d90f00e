"""Runs Xtensa code with the windowed calling convention, and counts its instructions and cycles."""

from collections.abc import Callable
from typing import Any, NamedTuple

from hil.xtensa.block import FIRST_SLOT, SPECIAL, Block
from hil.xtensa.floating import FloatUnit
from hil.xtensa.instruction_table import decode
from hil.xtensa.isa import STACK_POINTER, STALL_CYCLES, TAKEN_BRANCH_CYCLES, TICKS, WORD, Flow, Instruction
from hil.xtensa.memory import Code, Fault, Memory, Unmodelled
from hil.xtensa.vector_unit import VectorUnit

STACK_TOP = 0x3FCF_0000
STACK_BYTES = 8192
"""Half of the interpreter's stack."""
JUNK = 0xA5C3_96E1
"""What a register or a stack slot holds before it is written."""
_SPILL_BYTES = 32
"""The top of a frame belongs to the register windows."""
_TICK = 1 << 40
"""The counter holds instructions below this bit and ticks from it up, so that one addition serves both."""
_CALL, _RETURN, _ENTRY = 1 << 32, 2 << 32, 3 << 32
"""Marks on the address that a block returns, for what the block can't do itself."""

Frame = list[int]
Helper = Callable[[Frame], int]
"""Stands in for a C function. It gets the caller's frame, where the arguments start at register 10."""


class Endless(Fault):
    """The code was still running at its limit."""


class Cost(NamedTuple):
    instructions: int
    cycles: float


class Machine:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.vector_unit = VectorUnit(memory)
        self.helpers: dict[int, Helper] = {}
        self.extension: Callable[[], int] = lambda: 0
        """Asked at the cycle limit for how many more cycles the code may run."""
        self._blocks: dict[int, Callable[[Frame], tuple[int, int]]] = {}
        self._loop_starts: dict[int, int] = {}
        self._frame_bytes: dict[int, int] = {}
        self._stack = STACK_TOP
        self._count = self._limit = 0
        self._names: dict[str, Any] = {
            "v": self.vector_unit,
            "f": FloatUnit(),
            "m": memory.bytes,
            "h": memory.halves,
            "w": memory.words,
            "R": memory.readable,
            "W": memory.writable,
            "refuse": memory.refuse,
        }

    def restart(self, cycle_limit: int) -> None:
        """Count from zero again, and fault if the code is still running after `cycle_limit`."""
        self._count, self._limit, self._stack = 0, cycle_limit * TICKS * _TICK, STACK_TOP

    @property
    def cost(self) -> Cost:
        return Cost(self._count % _TICK, self._count // _TICK / TICKS)

    def charge(self, cost: Cost) -> None:
        self._count += cost.instructions + round(cost.cycles * TICKS) * _TICK

    def call(self, address: int, *arguments: int) -> int:
        """Run a function to its return, and give its result."""
        frame = [JUNK] * FIRST_SLOT
        frame[2 : 2 + len(arguments)] = arguments
        frame[SPECIAL["sar"]] = frame[SPECIAL["passes"]] = 0
        stack = self._stack
        while (address := self._run(address, frame)) != _RETURN:
            mark, address = address & ~WORD, address & WORD
            if mark == _ENTRY:
                self._enter(frame, self._frame_bytes[address])
                continue
            callee = frame[SPECIAL["callee"]]
            helper = self.helpers.get(callee)
            try:
                result = helper(frame) if helper else self.call(callee, *frame[10:16])
            except Fault as fault:
                fault.address = fault.address or address
                raise
            frame[8:16] = JUNK, JUNK, result & WORD, JUNK, JUNK, JUNK, JUNK, JUNK
        self._stack = stack
        return frame[2]

    @staticmethod
    def slots(frame: Frame, pointer: int, count: int) -> slice:
        """Where in `frame` the `count` words at `pointer` are."""
        start = FIRST_SLOT + (pointer - frame[STACK_POINTER]) // 4
        if count and not FIRST_SLOT <= start <= len(frame) - count:
            raise Fault(f"a pointer to {pointer:#x} that should be into the stack frame")
        return slice(start, start + count)

    def _enter(self, frame: Frame, size: int) -> None:
        self._stack -= size
        if self._stack < STACK_TOP - STACK_BYTES:
            raise Unmodelled(f"a stack deeper than {STACK_BYTES} bytes")
        frame[STACK_POINTER] = self._stack
        frame += [JUNK] * ((size - _SPILL_BYTES) // 4)

    def _run(self, address: int, frame: Frame) -> int:
        """Run blocks until one returns a marked address."""
        blocks, count, limit = self._blocks, self._count, self._limit
        try:
            while address < _CALL:
                if address not in blocks:
                    blocks[address] = self._translate(address)
                address, cost = blocks[address](frame)
                count += cost
                if count > limit:
                    limit = self._limit = limit + _cycles(self.extension())
                    if count > limit:
                        raise Endless(f"no end after {limit // _TICK // TICKS:,} cycles")
        except IndexError:
            raise Fault(f"an access outside all buffers and the stack frame{self._near(address)}") from None
        except Fault as fault:
            fault.args, fault.address = (f"{fault}{self._near(address)}",), address & WORD
            raise
        self._count = count
        return address

    def _near(self, address: int) -> str:
        code = self.memory.code_at(address & WORD)
        return f", near byte {(address & WORD) - code.address} of {code.name}"

    def _translate(self, address: int) -> Callable[[Frame], tuple[int, int]]:
        code = self.memory.code_at(address)
        block, cost, previous = Block(len(self.memory.bytes) if self.memory.sparse else None), 0, None
        while True:
            instruction = _fetch(code, address)
            op = instruction.op
            block.add(instruction, _literal(code, instruction.target(address)) if op.name == "l32r" else 0)
            cost += 1 + op.ticks * _TICK + _stall(previous, instruction)
            if op.flow is not Flow.NEXT:
                taken, onward = self._exits(block, code, instruction, address, cost)
                break
            address += op.size
            previous = instruction
            if address in self._loop_starts:
                block.count_pass()
                start = self._loop_starts[address]
                misaligned = _cycles(start % 4 == 3)
                taken = start, cost + misaligned + _stall(instruction, _fetch(code, start))
                onward = address, cost + _stall(instruction, _fetch(code, address))
                break
        exec(block.source(taken, onward), self._names)
        return self._names["block"]

    def _exits(
        self, block: Block, code: Code, instruction: Instruction, address: int, cost: int
    ) -> tuple[tuple[int, int] | None, tuple[int, int]]:
        """Where a control instruction leads when taken and when not, each with the cost of the block."""
        after = address + instruction.op.size
        match instruction.op.flow:
            case Flow.BRANCH:
                taken = cost + _cycles(TAKEN_BRANCH_CYCLES)
                return _past_jump(code, instruction.target(address), taken), _past_jump(code, after, cost)
            case Flow.JUMP:
                return None, (instruction.target(address), cost)
            case Flow.LOOP:
                self._loop_starts[instruction.target(address)] = after
                block.branch_on_passes()
                return (after, cost), (instruction.target(address), cost)
            case Flow.CALL:
                return None, (_CALL | after, cost)
            case Flow.ENTRY:
                self._frame_bytes[after] = instruction.values["i"]
                return None, (_ENTRY | after, cost)
        return None, (_RETURN, cost)


def _cycles(count: int) -> int:
    return count * TICKS * _TICK


def _stall(previous: Instruction | None, instruction: Instruction) -> int:
    return _cycles(STALL_CYCLES) if previous and previous.stalls(instruction) else 0


def _fetch(code: Code, address: int) -> Instruction:
    offset = address - code.address
    if not 0 <= offset < len(code.data):
        raise Fault("a jump out of the function")
    instruction = decode(code.data, offset)
    if instruction is None:
        raise Unmodelled(
            f"an unknown instruction ({code.data[offset : offset + 4].hex(' ')}) at byte {offset}"
        )
    return instruction


def _literal(code: Code, address: int) -> int:
    offset = address - code.address
    if offset < 0:
        raise Fault("a literal from outside the function")
    return int.from_bytes(code.data[offset : offset + 4], "little")


def _past_jump(code: Code, address: int, cost: int) -> tuple[int, int]:
    """Viper branches over a jump to get far. Taking that jump here saves running a block for it."""
    offset = address - code.address
    instruction = decode(code.data, offset) if 0 <= offset < len(code.data) else None
    if instruction and instruction.op.flow is Flow.JUMP:
        return instruction.target(address), cost + 1 + instruction.op.ticks * _TICK
    return address, cost
