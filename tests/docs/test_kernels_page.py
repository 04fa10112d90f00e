"""The page on a user's own kernels: its code runs, and prints the page's figures."""

import re
import subprocess
import sys

import pytest

from support.graphs import ROOT
from support.systems import needs_simulator


@pytest.mark.slow
@needs_simulator
def test_the_convolutions_are_right_and_take_what_the_page_says(tmp_path):
    page = (ROOT / "docs/kernels.md").read_text(encoding="utf-8")
    textbook, test, faster = re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    (tmp_path / "conv.py").write_text(f"{textbook}\n\n{faster}", encoding="utf-8")
    (tmp_path / "test_conv.py").write_text(test, encoding="utf-8")
    command = [sys.executable, "-m", "pytest", "-s"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert "4 passed" in done.stdout, done.stdout
    assert done.stdout.count("timed on this PC") == 2
    slow, fast = re.findall(r"(\d[\d,.]+ us), modelled", done.stdout)
    assert f"`conv1d` takes {slow} and `faster` {fast}, modelled" in page
