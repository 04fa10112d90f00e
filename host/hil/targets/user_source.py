"""A user's own MicroPython file: its functions, its compiled forms, and where in it something happened."""

import ast
import keyword
import re
import warnings
from functools import cached_property
from importlib.util import decode_source
from pathlib import Path

from hil.compiler import CompileError, compile_source
from hil.errors import InputError
from hil.files import PathLike, read_within
from hil.printable import printable
from hil.program import ESP32S3, Program
from hil.targets.line_marks import marked_line, marked_text, original_line
from hil.targets.scopes import in_scope, is_viper, local_variables, parameters
from hil.xtensa.miscompiled import Listing
from hil.xtensa.mpy import read_module

_MOST_BYTES = 2_000_000
_LARGE_LITERAL = (
    " A number of 2**30 or more is an object to viper, even as a const(): "
    "write `big = int(0x40000000)` once, before any loop."
)


class PortabilityWarning(UserWarning):
    """The code under test is right, but some firmware would compile the same source wrongly."""


class UserSource:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.name = printable(self.path.name)
        self._text = _read(self.path)
        self._mpy = self._compile(ESP32S3)
        top = list(in_scope(self.tree))
        self.functions = {node.name: node for node in top if isinstance(node, ast.FunctionDef)}
        self.vipers = [node for node in top if isinstance(node, ast.FunctionDef) and is_viper(node)]
        self._check_machine_code()

    @cached_property
    def tree(self) -> ast.Module:
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(self._text)
        except SyntaxError as error:
            raise InputError(self.at(error.lineno, f"SyntaxError: {error.msg}")) from None

    def program(self, arch: str | None, seconds: float) -> Program:
        mpy = self._mpy if arch == ESP32S3 else self._compile(arch)
        return Program(
            title=self.name,
            arch=arch,
            mpy=mpy,
            functions={str(index): code for index, code in enumerate(read_module(mpy).viper_code)},
            file=mpy,
            buffers=(),
            arrays=(),
            input_bytes=0,
            expected_seconds=seconds,
        )

    @property
    def needs_emitter(self) -> bool:
        """Whether the file's header names an architecture, as it does for any machine code."""
        return bool(self._mpy[2] >> 2)

    def at(self, line: int | None, message: str, function: str | None = None) -> str:
        """`message`, with the place before it and the line's text after it."""
        place = f"{self.path}{f':{line}' if line else ''}{f', in {function}' if function else ''}"
        text = "".join(self._text.split("\n")[line - 1 : line]).strip() if line else ""
        return printable(f"{place}: {message}" + (f"\n    {text[:200]}" if text else ""))

    def function_at(self, line: int) -> ast.FunctionDef | None:
        """The innermost one."""
        functions = [node for node in ast.walk(self.tree) if isinstance(node, ast.FunctionDef)]
        around = [node for node in functions if node.lineno <= line <= (node.end_lineno or 0)]
        return around[-1] if around else None

    @cached_property
    def marked_mpy(self) -> bytes:
        """The module for the ESP32-S3 with a mark before each statement, since machine code has no lines."""
        return compile_source(marked_text(self.tree), ESP32S3)

    @cached_property
    def numbered_names(self) -> dict[int, str]:
        """The module's names that every firmware has built in, and which the `.mpy` gives only by number."""
        used = {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}
        spelled = set(read_module(self._mpy).names)
        wanted = sorted(name for name in used - spelled if not keyword.iskeyword(name))
        probe = "".join(f"_hil.{name}\n" for name in wanted)
        # The table lists the file and "<module>", and then the attributes in their order.
        numbers = read_module(compile_source(probe, None)).names[2:]
        return {
            number: name for number, name in zip(numbers, wanted, strict=False) if isinstance(number, int)
        }

    def _compile(self, arch: str | None) -> bytes:
        try:
            return compile_source(self._text, arch, self.name)
        except CompileError as error:
            (line, function), cause = _place(error), error.said.rpartition("\n")[2]
        if cause.startswith("ViperTypeError"):
            line = self._line_of_type_error(arch) or line
        if "'object'" in cause:
            cause += "." + (_LARGE_LITERAL if self._has_large_number(line) else " Cast it, as in int(x).")
        raise InputError(self.at(line, cause, function))

    def _line_of_type_error(self, arch: str | None) -> int | None:
        """For a statement that is alone in its block, mpy-cross names the line that opens the block."""
        text = marked_text(self.tree)
        try:
            compile_source(text, arch)
        except CompileError as error:
            return original_line(text, _place(error)[0] or 0)
        return None

    def _has_large_number(self, line: int | None) -> bool:
        """Whether the line has one, itself or by way of a const()."""
        text = "".join(self._text.split("\n")[(line or 1) - 1 : line])
        for name in set(re.findall(r"[A-Za-z_]\w*", text)):
            text += " ".join(["", *re.findall(rf"^{name}\s*=\s*const\(.*", self._text, re.MULTILINE)])
        numbers = re.findall(r"\b(0x[\da-f_]+|[1-9][\d_]*)\b", text.lower())
        shifted = re.search(r"\b1\s*<<\s*3[0-2]\b|\b2\s*\*\*\s*3[0-2]\b", text)
        return bool(shifted) or any(int(each.replace("_", ""), 0) >= 1 << 30 for each in numbers)

    def _check_machine_code(self) -> None:
        for index, code in enumerate(read_module(self._mpy).viper_code):
            # The marks are needed only to place a finding, so first see whether there can be one.
            listing = Listing(code)
            if not any(any(listing.findings(3, count)) for count in (0, 3)):
                continue
            marked = read_module(self.marked_mpy).viper_code[index]
            function = self.function_at(marked_line(marked, 0) or 0)
            counts = (len(local_variables(function)), len(parameters(function))) if function else (0, 0)
            placed = list(Listing(marked).findings(*counts))
            for flaw in sorted(
                {each.flaw for each in listing.findings(*counts)},
                key=lambda each: (not each.in_this_code, each.name),
            ):
                offset = next((each.offset for each in placed if each.flaw is flaw), 0)
                line = marked_line(marked, offset) if offset > 0 else None
                if flaw.in_this_code:
                    raise InputError(self.at(line, flaw.value, function.name if function else None))
                warnings.warn_explicit(flaw.value, PortabilityWarning, str(self.path), line or 0)


def _place(error: CompileError) -> tuple[int | None, str | None]:
    """The line and the function."""
    found = re.search(r'^  File ".*", line (\d+)(?:, in (\w+))?', error.said, re.MULTILINE)
    return (int(found[1]), found[2]) if found else (None, None)


def _read(path: Path) -> str:
    if path.suffix.lower() == ".mpy":
        raise InputError(f"{path} is compiled already. Upload the .py that it was made from.")
    try:
        content = read_within(path, _MOST_BYTES)
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}. Give the path of a .py file.") from None
    if content is None:
        raise InputError(f"{path} is over {_MOST_BYTES:,} bytes, more than a board could load. Split it.")
    try:
        if b"\0" not in content:
            return decode_source(content)
    except (SyntaxError, UnicodeDecodeError):
        pass
    raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")
