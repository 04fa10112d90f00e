"""Questions about a MicroPython file's syntax tree."""

import ast
from collections.abc import Iterator

SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda


def in_scope(node: ast.AST) -> Iterator[ast.AST]:
    """All that is in `node`, in the order of the source, without the insides of functions and classes."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, SCOPES):
            yield from in_scope(child)


def is_viper(node: ast.AST) -> bool:
    return isinstance(node, ast.FunctionDef) and "micropython.viper" in map(ast.unparse, node.decorator_list)


def parameters(function: ast.FunctionDef) -> list[ast.arg]:
    return [*function.args.posonlyargs, *function.args.args]


def local_variables(function: ast.FunctionDef) -> set[str]:
    nodes = list(in_scope(function))
    stored = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    shared = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    return {each.arg for each in parameters(function)} | stored - shared
