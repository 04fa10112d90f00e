"""Works out a user's module's globals on the PC, for the cycle model, which runs no bytecode.

Only statements that mean the same in MicroPython as here are run. What any other might have set or changed
becomes `Unknown`.
"""

import array
import ast
import builtins
import sys
from collections.abc import Mapping, Sized
from types import FrameType, FunctionType, SimpleNamespace
from typing import Any

from hil.targets.scopes import in_scope, is_viper
from hil.targets.uploaded import KernelError
from hil.targets.user_source import UserSource
from hil.xtensa.user_firmware import Unknown, Viper

_MOST_STEPS = 2_000_000
_MOST_ITEMS = 8 << 20
_PLAIN = (
    *(ast.Assign, ast.AugAssign, ast.Expr, ast.For, ast.If, ast.Pass, ast.Return, ast.Break, ast.Continue),
    *(ast.FunctionDef, ast.arguments, ast.arg, ast.Name, ast.Tuple, ast.List, ast.Subscript, ast.Call),
    *(ast.ListComp, ast.GeneratorExp, ast.comprehension, ast.IfExp, ast.BinOp, ast.UnaryOp, ast.BoolOp),
    *(ast.Compare, ast.expr_context, ast.boolop, ast.unaryop, ast.Add, ast.Sub, ast.Mult, ast.FloorDiv),
    *(ast.Mod, ast.Pow, ast.LShift, ast.RShift, ast.BitAnd, ast.BitOr, ast.BitXor),
    *(ast.Assert, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)
_ATTRIBUTES = "array", "const", "append", "fromhex"
_BUILT_IN = (
    "abs",
    "bytearray",
    "bytes",
    "enumerate",
    "int",
    "len",
    "list",
    "max",
    "min",
    "sum",
    "tuple",
    "zip",
)
_REFLECTION = {"eval", "exec", "globals", "locals", "setattr", "vars", "__import__"}


def module_globals(source: UserSource) -> dict[str, object]:
    """Ints, strings, bytes, bytearrays, arrays, tuples and lists of these, and `Viper` or `Unknown`."""
    top_level = _TopLevel(source)
    tracer = sys.gettrace()
    try:
        top_level.run(source.tree.body)
    finally:
        sys.settrace(tracer)
    known = {
        name: value if _is_data(value) else Unknown(f"{name}, which is {_description(value)}")
        for name, value in top_level.scope.items()
        if name != "__builtins__"
    }
    return {**top_level.unknown, **known}


def changeable(source: UserSource, variables: Mapping[str, object]) -> set[str]:
    """The globals that the module's functions might change."""
    declared = {name for node in ast.walk(source.tree) if isinstance(node, ast.Global) for name in node.names}
    return declared | {name for name, value in variables.items() if _is_mutable(value)}


def keeps_state(source: UserSource) -> bool:
    """Whether a call might leave something behind for the next."""
    if any(isinstance(node, ast.Global | ast.Nonlocal | ast.ClassDef) for node in ast.walk(source.tree)):
        return True
    outside = list(in_scope(source.tree))
    outside += [
        part
        for function in source.functions.values()
        for default in function.args.defaults
        for part in ast.walk(default)
    ]
    return any(
        isinstance(node, ast.List | ast.Dict | ast.Set | ast.ListComp | ast.DictComp | ast.GeneratorExp)
        or (isinstance(node, ast.Call) and ast.unparse(node.func) not in ("const", "micropython.const"))
        for node in outside
    )


class _TopLevel:
    def __init__(self, source: UserSource) -> None:
        self._source = source
        self._steps = 0
        self._modules = {
            "array": SimpleNamespace(array=_array),
            "micropython": SimpleNamespace(const=_const),
        }
        self.built_in: dict[str, Any] = {name: getattr(builtins, name) for name in _BUILT_IN}
        self.built_in |= {"const": _const, "range": self._range, "__name__": source.path.stem}
        self.scope: dict[str, Any] = {"__builtins__": self.built_in}
        self.unknown: dict[str, Unknown] = {}

    def run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            # Python takes a tracer off once it has raised.
            sys.settrace(self._count_step)
            try:
                self._run(statement)
            except KernelError:
                raise
            except (AssertionError, IndexError, ZeroDivisionError) as error:
                # Unlike the rest, these come alike on a board.
                cause = f"{type(error).__name__}: {error}".removesuffix(": ")
                raise KernelError(self._source.at(statement.lineno, cause)) from None
            except Exception:
                self._forget(statement)

    def _run(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Import(names):
                self.scope |= {each.asname or each.name: self._modules[each.name] for each in names}
            case ast.ImportFrom(str(module), names, 0):
                found = vars(self._modules[module])
                self.scope |= {each.asname or each.name: found[each.name] for each in names}
            case ast.FunctionDef(name, decorator_list=[_]) if is_viper(statement):
                self.scope[name] = Viper(self._source.vipers.index(statement))
            case ast.If(test, body, otherwise):
                chosen = eval(compile(_plain(ast.Expression(test)), "", "eval"), self.scope)
                self.run(body if chosen else otherwise)
            case ast.Try(body, _, [], []) if all(map(self._is_known_import, body)):
                self.run(body)
            case ast.Raise():
                raise KernelError(self._source.at(statement.lineno, "the import raises an exception."))
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._run(ast.copy_location(ast.Assign([target], value), statement))
            case _:
                exec(compile(_plain(ast.Module([statement], [])), "", "exec"), self.scope)

    def _is_known_import(self, statement: ast.stmt) -> bool:
        if isinstance(statement, ast.ImportFrom):
            return statement.module in self._modules
        return isinstance(statement, ast.Import) and all(
            each.name in self._modules for each in statement.names
        )

    def _range(self, *bounds: int) -> range:
        if len(range(*bounds)) > _MOST_STEPS:
            raise OverflowError
        return range(*bounds)

    def _count_step(self, frame: FrameType, *_: object) -> Any:
        """Ends a statement of the user's that goes on and on."""
        if frame.f_globals is not self.scope:
            return None
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise OverflowError
        return self._count_step

    def _forget(self, statement: ast.stmt) -> None:
        nodes = [statement, *in_scope(statement)]
        if isinstance(statement, ast.FunctionDef):
            # Its body does not run yet.
            head = [*statement.decorator_list, statement.args]
            nodes = [statement, *(part for each in head for part in ast.walk(each))]
        elif any(isinstance(node, ast.ClassDef | ast.Lambda) for node in nodes):
            nodes = list(ast.walk(statement))
        names = [node for node in nodes if isinstance(node, ast.Name)]
        read = {node.id for node in names if isinstance(node.ctx, ast.Load)}
        read |= {ast.unparse(node.target) for node in nodes if isinstance(node, ast.AugAssign)}
        lost = {node.id for node in names if not isinstance(node.ctx, ast.Load)}
        lost |= {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
        lost |= {(node.asname or node.name).split(".")[0] for node in nodes if isinstance(node, ast.alias)}
        everything = [name for name in self.scope if name != "__builtins__"]
        if read & _REFLECTION or "*" in lost:
            lost |= {*everything, *self.built_in}
        elif any(map(self._reaches_state, read)):
            lost |= changeable(self._source, {name: self.scope[name] for name in everything})
        for name in lost:
            self.scope.pop(name, None)
            self.built_in.pop(name, None)
            what = (
                "no plain viper function"
                if isinstance(statement, ast.FunctionDef) and name == statement.name
                else f"set or changed by Python on line {statement.lineno}"
            )
            self.unknown[name] = Unknown(f"{name}, which is {what}")

    def _reaches_state(self, name: str) -> bool:
        """Whether a statement that uses `name` could change the module's variables through it."""
        if name in self.scope:
            value = self.scope[name]
            return _is_mutable(value) or (
                isinstance(value, Viper | FunctionType) and value not in (_array, _const)
            )
        imported = {
            node.asname or node.name for node in in_scope(self._source.tree) if isinstance(node, ast.alias)
        }
        return name in self.unknown and name not in imported


def _plain(tree: Any) -> Any:
    """`tree`, if it does nothing in which MicroPython differs, such as arithmetic on floats."""
    for node in list(ast.walk(tree))[1:]:
        match node:
            case ast.Constant(value):
                plain = value is None or isinstance(value, int | bytes | str)
            case ast.Attribute(attr=name):
                plain = name in _ATTRIBUTES
            case ast.Slice(step=step):
                plain = step is None
            case ast.BinOp(op=ast.Pow(), right=exponent) | ast.AugAssign(op=ast.Pow(), value=exponent):
                # A negative power is a float.
                plain = isinstance(exponent, ast.Constant)
            case _:
                plain = isinstance(node, _PLAIN)
        if not plain:
            raise NotImplementedError
    return tree


def _const(value: object) -> object:
    return value


def _array(typecode: str, items: Any = ()) -> array.array:
    """With the board's 32-bit long."""
    typecode = {"l": "i", "L": "I"}.get(typecode, typecode)
    if typecode not in list("bBhHiIqQf"):
        raise NotImplementedError
    made = array.array(typecode, items)
    # Zeros are the only floats that need no rounding as the board does it.
    if typecode == "f" and any(made.tobytes()):
        raise NotImplementedError
    return made


def _is_mutable(value: object) -> bool:
    if isinstance(value, tuple):
        return any(map(_is_mutable, value))
    return not (
        value is None
        or isinstance(value, int | str | bytes | Viper | Unknown | FunctionType | SimpleNamespace)
    )


def _is_data(value: object) -> bool:
    if isinstance(value, Sized) and len(value) > _MOST_ITEMS:
        return False
    if isinstance(value, tuple | list):
        return all(map(_is_data, value))
    return value is None or isinstance(value, int | str | bytes | bytearray | array.array | Viper)


def _description(value: object) -> str:
    return "no plain viper function" if isinstance(value, FunctionType) else "no int, array or table"
