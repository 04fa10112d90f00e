"""Estimates the Xtensa instructions that mpy-cross makes of a viper statement.

The emitter is a stack machine with two locals in registers, so a statement's cost follows from its shape.
"""

import ast
import re
from functools import cache

REGISTERS = ("p", "a")
"""Every kernel's first two arguments: the only locals that live in registers in an .mpy."""
BYTES_PER_INSTRUCTION = 2.6

_NUMBERS = re.compile(r"\d\w*")


def instructions(statement: str) -> int:
    return _instructions(_NUMBERS.sub("1", statement))


@cache
def _instructions(statement: str) -> int:
    statement = statement.removeprefix("el") if statement.startswith("elif ") else statement
    match ast.parse(statement + " pass" * statement.endswith(":") if statement != "else:" else "pass").body[
        0
    ]:
        case ast.Assign(targets=[ast.Subscript(value=base)], value=value):
            return _value(value) + _value(base) + 1
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            return _value(value) + (name not in REGISTERS) + isinstance(value, ast.BinOp | ast.Call)
        case ast.AugAssign(value=value):
            return _value(value) + 5
        case ast.If(test=test) | ast.While(test=test):
            return _value(test) + 2
    return 1


def _value(node: ast.expr) -> int:
    match node:
        case ast.Name(id=name):
            return int(name not in REGISTERS)
        case ast.Call(args=[argument]):
            return _value(argument)
        case ast.Subscript(value=base):
            return _value(base) + 1
        case ast.BinOp(left=left, op=op, right=right):
            return _operands(left, right) + 1 + isinstance(op, ast.LShift | ast.RShift)
        case ast.Compare(left=left, comparators=[right]):
            return _operands(left, right) + 3
    return 1


def _operands(left: ast.expr, right: ast.expr) -> int:
    """Each operand is moved into place, and a load on the right spills a load that waits on the left."""
    moves = (not isinstance(left, ast.BinOp | ast.Constant)) + _is_load(right)
    return _value(left) + _value(right) + moves + (_is_load(left) and _is_load(right))


def _is_load(node: ast.expr) -> bool:
    return isinstance(node, ast.Subscript) or (isinstance(node, ast.Name) and node.id not in REGISTERS)
