"""Machine code has no line numbers, so a copy of a module gets them, as a literal before each statement."""

import ast
import copy
import re

from hil.targets.scopes import SCOPES, in_scope, is_viper
from hil.xtensa.miscompiled import Listing

_LINE_MARK = 0x2A50_0000
_LINE_BITS = 20


def marked_text(tree: ast.Module) -> str:
    tree = copy.deepcopy(tree)
    for function in filter(is_viper, ast.walk(tree)):
        _mark(function)
    return ast.unparse(tree)


def original_line(marked: str, line: int) -> int | None:
    """Of a statement on a `line` of `marked_text`."""
    before = marked.split("\n")[:line]
    if not before or before[-1].lstrip().startswith(("def ", "@")):
        return None
    marks = re.findall(r"if int\((\d{9})\):", "\n".join(before))
    return int(marks[-1]) - _LINE_MARK if marks else None


def marked_line(code: bytes, offset: int) -> int | None:
    """The line that a marked function's code is on at `offset`; before its body, that of `def`."""
    marks = [
        (at, value - _LINE_MARK)
        for at, value in Listing(code).literals()
        if value >> _LINE_BITS == _LINE_MARK >> _LINE_BITS
    ]
    return (
        [line for _, line in marks[:1] + [mark for mark in marks if mark[0] < offset]][-1] if marks else None
    )


def _mark(function: ast.AST) -> None:
    def mark(line: int) -> ast.stmt:
        # The branch ends a block of the cycle model, which knows where a fault is only to the block.
        return ast.parse(f"if int({_LINE_MARK + line}): pass").body[0]

    for node in [function, *(each for each in in_scope(function) if not isinstance(each, SCOPES))]:
        for field in ("body", "orelse", "finalbody"):
            if isinstance(statements := getattr(node, field, None), list):
                marked = [part for each in statements for part in (mark(each.lineno), each)]
                if field == "body" and isinstance(node, ast.While):
                    marked.append(mark(node.lineno))  # The condition's code follows the body's.
                elif field == "body" and node is function and isinstance(node, ast.FunctionDef):
                    marked.insert(0, mark(node.lineno))
                setattr(node, field, marked)
