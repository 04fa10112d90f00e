"""Prints the functions of `device/` that the jobs never call on the oldest MicroPython.

That build has no `sys.settrace`, so hil gets a copy of `device/` in which each function reports.
"""

import ast
import builtins
import importlib.util
import sys
import tempfile
from pathlib import Path


def mark(source, file):
    """The source with a call of `_ran` at the start of each function, and those functions' names."""
    starts = {}

    def visit(node, prefix):
        for child in ast.iter_child_nodes(node):
            named = isinstance(child, ast.FunctionDef | ast.ClassDef)
            if isinstance(child, ast.FunctionDef):
                starts[prefix + child.name] = child.body[0]
            visit(child, f"{prefix}{child.name}." if named else prefix)

    visit(ast.parse(source), f"{file}:")
    lines = source.split("\n")
    for name, first in sorted(starts.items(), key=lambda item: -item[1].lineno):
        start = min(node.lineno for node in [first, *getattr(first, "decorator_list", [])])
        lines.insert(start - 1, f"{' ' * first.col_offset}_ran({name!r})")
    return "\n".join(lines), set(starts)


def never_called(copy):
    functions = set()
    for path in Path(importlib.util.find_spec("hil.device").origin).parent.glob("*.py"):
        marked, names = mark(path.read_text(encoding="utf-8"), path.name)
        (copy / path.name).write_text(marked, encoding="utf-8")
        functions |= names
    assert functions
    spec = importlib.util.spec_from_file_location("hil.device", copy / "__init__.py")
    sys.modules["hil.device"] = importlib.util.module_from_spec(spec)
    # The host shares framing.py, and its calls don't count.
    builtins._ran = lambda name: None

    from support.oldest import OldestBoard
    from support.oldest.jobs import JOBS

    with OldestBoard() as board:
        for job in JOBS:
            job(board.port)
        return functions - board.ran()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(*sorted(never_called(Path(folder))), sep="\n")
