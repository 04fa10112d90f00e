"""The walk-through's own commands, on its own files, give a model that knows a healthy bearing."""

import json
import re
import shlex
import shutil
from pathlib import Path

from scipy.io import loadmat, savemat
from scipy.signal import decimate

from hil.cli.main import main

PAGE = (Path(__file__).parents[2] / "docs/walkthrough.md").read_text(encoding="utf-8")


def command(pattern):
    return shlex.split(re.search(rf"^hil ({pattern}.*)", PAGE, re.MULTILINE)[1])


def test_a_healthy_bearing_at_12_khz_is_called_healthy(shared_data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for folder in ("bearings", "later"):
        Path(folder).mkdir()
    for download, name in re.findall(r"^\| `(\d+\.mat)` \| `(.+?)`", PAGE, re.MULTILINE):
        shutil.copy(shared_data / "cwru" / download, f"bearings/{name}")
    assert main(command("train bearings")) == 0

    # The held-out end of the recording, through another filter than hil's.
    healthy = loadmat("bearings/healthy.mat")
    ends = {name: healthy[f"X097_{name}"][-48_000:, 0] for name in ("DE_time", "FE_time")}
    savemat("later/healthy_2.mat", {name: decimate(values, 4) for name, values in ends.items()})
    capsys.readouterr()
    assert main([*command("run .* --vectors later"), "--json"]) == 0
    quality = json.loads(capsys.readouterr().out)["quality"]
    assert quality["count"] > 80 and quality["device"] == 1
