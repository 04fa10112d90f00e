"""The docs' commands parse, their links lead somewhere, and their examples run."""

import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

import hil
from hil.cli.main import COMMANDS, build_parser
from hil.targets.interpreter import find_micropython
from support.graphs import ROOT
from support.systems import needs_simulator

pytestmark = pytest.mark.slow

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
    )


def shaking(rng, frequency, samples):
    phase = np.arange(samples)[:, None] * frequency + rng.uniform(0, 6, 3)
    return (np.sin(phase) * 6000 + rng.normal(0, 300, (samples, 3)) + (0, 0, 16384)).astype(np.int16)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_resolve(page):
    for block in blocks(page, r"\w*"):
        for command in re.findall(
            rf"(?<!from )\bhil ((?:{'|'.join(COMMANDS)})\b[^\n&|>#]*)", block.replace("\\\n", "")
        ):
            assert build_parser().parse_args(shlex.split(command)).main
    for target, _, anchor in re.findall(
        r"\]\((?!http)([^)#]*)(#([^)]*))?\)", page.read_text(encoding="utf-8")
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_the_manual_stays_short():
    words = {page: len(re.findall(r"\S*\w\S*", page.read_text(encoding="utf-8"))) for page in PAGES}
    assert sum(words.values()) <= 15_000


def test_the_readme_lists_every_page_and_the_api_page_every_name():
    readme, api = (page.read_text(encoding="utf-8") for page in (PAGES[0], ROOT / "docs/python-api.md"))
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
    assert [name for name in hil.__all__ if not (getattr(hil, name) and f"`{name}" in api)] == []


@needs_simulator
def test_the_python_api_examples_run(tmp_path):
    rng = np.random.default_rng(0)
    (tmp_path / "recordings").mkdir()
    for label, frequency in ("calm", 0.2), ("shake", 1.3):
        path = tmp_path / "recordings" / f"{label}.csv"
        np.savetxt(path, shaking(rng, frequency, 1500), "%d", ",", header="x,y,z", comments="")
    script = "\n".join(blocks(ROOT / "docs/python-api.md", "python"))
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    assert "True" in done.stdout and "[[[4.5 5.5 5.5]]]" in done.stdout
    assert (tmp_path / "lib/model.mpy").exists()


def test_the_accelerometer_example_runs_on_micropython(sim, tmp_path):
    rng = np.random.default_rng(0)
    y = np.arange(64) % 2
    windows = hil.Windows(np.float32([shaking(rng, (0.2, 1.3)[label], 32) for label in y]), y)
    dataset = hil.Dataset(windows, windows, ("calm", "shake"), ("x", "y", "z"))
    hil.export(hil.train_model(dataset, steps=80).model, tmp_path, arch=sim.info.arch)

    sent = np.concatenate([shaking(rng, 0.2, 32), shaking(rng, 1.3, 32)]).astype(">i2").tobytes()
    sensor = f"""
import io, sys
class machine:
    Pin = int
    class I2C:
        samples = io.BytesIO({sent!r})
        def __init__(self, bus, sda, scl): pass
        def writeto_mem(self, address, register, data): pass
        def readfrom_mem_into(self, address, register, buffer):
            if not self.samples.readinto(buffer):
                sys.exit()
sys.modules["machine"] = machine
"""
    (tmp_path / "main.py").write_text(sensor + blocks(ROOT / "docs/device-api.md", "python")[0])
    done = subprocess.run(
        [find_micropython(None), "main.py"], cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    answers = [line.split()[0] for line in done.stdout.splitlines()]
    assert (len(answers), answers[0], answers[-1]) == (3, "calm", "shake"), done.stdout + done.stderr
