"""The shape of the source: imports run one way, and names and knowledge each have one home."""

import ast
import re
from collections import Counter

import pytest

from support.graphs import ROOT

HOST = ROOT / "host" / "hil"
SOURCES = {path.relative_to(HOST).as_posix(): path.read_text(encoding="utf-8") for path in HOST.rglob("*.py")}
ORDER = """errors choices files printable progress device xtensa compiler program module_names link targets
data capture graph passes train importers engines formats costs gate verify render api cli testing
pytest_plugin __init__ __main__""".split()  # noqa: SIM905
NETWORK_FREE = "xtensa", "link", "targets", "program", "data", "capture"


def room(file):
    return file.split("/")[0].removesuffix(".py")


def imports(file):
    nodes = [node for node in ast.walk(ast.parse(SOURCES[file])) if isinstance(node, ast.ImportFrom)]
    return {node.module for node in nodes if node.module.startswith("hil.")}


def test_imports_run_one_way():
    backward = [
        (file, module)
        for file in SOURCES
        for module in imports(file)
        if ORDER.index(module.split(".")[1]) > ORDER.index(room(file))
    ]
    assert backward == []
    assert max(map(ORDER.index, NETWORK_FREE)) < ORDER.index("graph")


def test_no_two_files_share_a_name():
    names = Counter(path.name for folder in (HOST, ROOT / "device") for path in folder.rglob("*.py"))
    assert [name for name, count in names.items() if count > 1] == ["__init__.py"]


@pytest.mark.parametrize(
    "question",
    [
        r"""kind (==|!=|in) \(?["'](board|sim|emu)""",
        r"(isinstance\(.*|case )\b(Int)?(Conv|Add|Average|MaxPool|Scores)\b",
        r"""engine (==|!=) ["']""",
    ],
    ids=["a target's kind", "an operator's type", "an engine's name"],
)
def test_no_code_asks_for(question):
    assert [file for file, text in SOURCES.items() if re.search(question, text)] == []
