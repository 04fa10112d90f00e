"""Turns straight-line instructions into one Python function.

A frame is a list: the sixteen address registers, three special ones, and then the words of the stack frame.
Values that are used once fold into the expression that uses them, and wrap to 32 bits only where it matters,
which makes the function both quicker to compile and quicker to run.
"""

import re
from functools import cache

from hil.xtensa.isa import STACK_POINTER, WORD, Access, Instruction

SPECIAL = {"sar": 16, "passes": 17, "callee": 18}
FIRST_SLOT = 19
_VIEWS = {1: "m", 2: "h", 4: "w"}
_DEEPEST = 30
"""Python's parser limits the nesting of an expression."""


class Value:
    """An expression over earlier values, or a statement."""

    __slots__ = ("depth", "epoch", "inputs", "pinned", "template", "text", "uses", "wrapped")

    def __init__(self, template: str, inputs: "tuple[Value, ...]", epoch: int, wrapped: bool) -> None:
        self.template = template
        self.inputs = inputs
        self.epoch = epoch
        """How many statements with side effects come before it."""
        self.wrapped = wrapped
        self.text = template
        self.uses = self.depth = 0
        self.pinned = False

    def __format__(self, view: str) -> str:
        if not view or (view == "u" and self.wrapped):
            return self.text
        if view == "u":
            return f"({self.text}&{WORD})"
        return f"(({self.text}+{1 << 31}&{WORD})-{1 << 31})"


class _Check:
    """One test that covers all the loads, or all the stores, through one pointer."""

    def __init__(self, statement: Value, store: bool) -> None:
        self.statement = statement
        self.store = store
        self.low, self.high, self.alignment = WORD, 0, 1

    def cover(self, offset: int, size: int) -> None:
        self.low, self.high = min(self.low, offset), max(self.high, offset + size - 1)
        self.alignment = max(self.alignment, size)

    def finish(self, top: int | None) -> None:
        ends = [f"{{0}}+{offset}" if offset else "{0}" for offset in (self.low, self.high)]
        mapped = " and ".join(f"{'W' if self.store else 'R'}[{end}]" for end in dict.fromkeys(ends))
        if top:
            mapped = f"{ends[1]}<{top} and {mapped}"
        skewed = f" or {{0}}&{self.alignment - 1}" if self.alignment > 1 else ""
        self.statement.template = f"if not({mapped}){skewed}:refuse({','.join(ends)},{self.store})"


@cache
def _positional(template: str) -> tuple[str, tuple[str, ...]]:
    """Rewrite `{s:u} + {t}` as `{0:u} + {1}`, and list the names."""
    names: list[str] = []

    def number(found: re.Match[str]) -> str:
        names.append(found[1])
        return f"{{{len(names) - 1}"

    return re.sub(r"\{(\w+)", number, template), tuple(names)


@cache
def _constant(number: int) -> Value:
    return Value(str(number) if number >= 0 else f"({number})", (), -1, number >= 0)


class Block:
    def __init__(self, top: int | None = None) -> None:
        """Without the memory's `top`, an access above it is an `IndexError`, which saves a comparison."""
        self._top = top
        self._steps: list[Value] = []
        self._statements: set[Value] = set()
        self._cells: dict[int, Value] = {}
        self._changed: set[int] = set()
        self._checks: dict[tuple[Value, bool], _Check] = {}
        self._indices: dict[tuple[Value, int], Value] = {}
        self._epoch = 0
        self._taken: Value | None = None

    def add(self, instruction: Instruction, literal: int = 0) -> None:
        op, values = instruction.op, instruction.values
        loaded = self._access(op.access, values) if op.access else _constant(literal)
        if op.effect:
            self._statement(*self._bind(op.effect, instruction, loaded))
            self._epoch += 1
        for name, meaning in op.result.items():
            template, inputs = self._bind(meaning, instruction, loaded)
            value = inputs[0] if template == "{0}" else self._value(template, inputs)
            if name == "taken":
                self._taken = value
            else:
                self._write(SPECIAL.get(name) or values[name], value)

    def count_pass(self) -> None:
        """End a pass of a zero-overhead loop; the branch back is taken if more remain."""
        remaining = self._value("max({0}-1,0)", (self._read(SPECIAL["passes"]),), wrapped=True)
        self._write(SPECIAL["passes"], remaining)
        self._taken = remaining

    def branch_on_passes(self) -> None:
        self._taken = self._value("{0:u}", (self._read(SPECIAL["passes"]),), wrapped=True)

    def source(self, taken: object, onward: object) -> str:
        """A function of the frame that returns `taken` if the block's branch is, and otherwise `onward`."""
        for check in self._checks.values():
            check.finish(self._top)
        # One assignment writes every changed cell, so that all right-hand sides see the frame as it was.
        cells = sorted(self._changed)
        targets, inputs = [f"r[{cell}]" for cell in cells], [self._cells[cell] for cell in cells]
        fields = [f"{{{index}:u}}" for index in range(len(cells))]
        if self._taken:
            targets.append("taken")
            fields.append(f"{{{len(inputs)}}}")
            inputs.append(self._taken)
        if targets:
            self._statement(f"{','.join(targets)}={','.join(fields)}", tuple(inputs))
        leave = f"return {taken} if taken else {onward}" if self._taken else f"return {onward}"
        return "\n ".join(["def block(r):", *self._lines(), leave])

    def _lines(self) -> list[str]:
        statements = self._statements
        for step in reversed(self._steps):
            if step.uses or step in statements:
                for value in step.inputs:
                    value.uses += 1
                    if value.epoch != step.epoch:
                        value.pinned = True
        lines: list[str] = []
        for step in self._steps:
            if step in statements:
                lines.append(step.template.format(*step.inputs))
            elif step.uses:
                step.text = f"({step.template.format(*step.inputs)})"
                step.depth = 1 + max([value.depth for value in step.inputs], default=0)
                if step.uses > 1 or step.pinned or step.depth > _DEEPEST:
                    name = f"t{len(lines)}"
                    lines.append(f"{name}={step:u}")
                    step.text, step.wrapped, step.depth = name, True, 0
        return lines

    def _value(self, template: str, inputs: tuple[Value, ...], wrapped: bool = False) -> Value:
        value = Value(template, inputs, self._epoch, wrapped)
        self._steps.append(value)
        return value

    def _statement(self, template: str, inputs: tuple[Value, ...]) -> Value:
        statement = self._value(template, inputs)
        self._statements.add(statement)
        return statement

    def _read(self, cell: int) -> Value:
        if cell not in self._cells:
            self._cells[cell] = self._value(f"r[{cell}]", (), wrapped=True)
        return self._cells[cell]

    def _write(self, cell: int, value: Value) -> None:
        self._cells[cell] = value
        self._changed.add(cell)

    def _bind(self, meaning: str, instruction: Instruction, loaded: Value) -> tuple[str, tuple[Value, ...]]:
        template, names = _positional(meaning)
        operands, values = instruction.op.operands, instruction.values
        inputs = []
        for name in names:
            if name not in values:
                inputs.append(self._read(SPECIAL[name]) if name in SPECIAL else loaded)
            elif operands[name].file == "a":
                inputs.append(self._read(values[name]))
            else:
                inputs.append(_constant(values[name]))
        return template, tuple(inputs)

    def _access(self, access: Access, values: dict[str, int]) -> Value:
        """Do a load or a store, and return the value that it moves."""
        size, offset = access.size, values["i"]
        if values["s"] == STACK_POINTER and size == 4:
            slot = FIRST_SLOT + offset // 4
            if access.store:
                self._write(slot, self._read(values["t"]))
            return self._read(slot)
        index = self._index(self._read(values["s"]), offset, access)
        element = f"{_VIEWS[size]}[{{0}}+{offset // size}]" if offset else f"{_VIEWS[size]}[{{0}}]"
        if not access.store:
            return self._value(element, (index,), wrapped=True)
        stored = self._read(values["t"])
        self._statement(f"{element}={{1}}&{(1 << 8 * size) - 1}", (index, stored))
        self._epoch += 1
        return stored

    def _index(self, pointer: Value, offset: int, access: Access) -> Value:
        """Check the access, and give the pointer as an index into the view of that size."""
        size, store = access
        if (pointer, 1) not in self._indices:
            address = self._indices[pointer, 1] = self._value("{0:u}", (pointer,), wrapped=True)
            address.pinned = True
        address = self._indices[pointer, 1]
        if (pointer, store) not in self._checks:
            self._checks[pointer, store] = _Check(self._statement("", (address,)), store)
        self._checks[pointer, store].cover(offset, size)
        if (pointer, size) not in self._indices:
            self._indices[pointer, size] = self._value(f"{{0}}>>{size // 2}", (address,), wrapped=True)
        return self._indices[pointer, size]
