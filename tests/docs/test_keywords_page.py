"""The keyword page: from WAV folders to its loop on real MicroPython."""

import re
import shlex
import subprocess

import numpy as np
import pytest
import soundfile

import hil
from hil.cli.main import main
from hil.targets.interpreter import find_micropython
from support.graphs import ROOT

RATE = 8000
PITCHES = {"up": (500, 1500), "down": (1500, 500), "other": (900, 900)}
MICROPHONE = """
import sys
class machine:
    Pin = int
    class I2S:
        RX, MONO = 1, 0
        def __init__(self, bus, *, sck, ws, sd, mode, bits, format, rate, ibuf):
            assert (bits, rate) == (16, 8000)
            self.samples = open("session.raw", "rb")
        def readinto(self, buffer):
            if self.samples.readinto(buffer) < len(buffer):
                sys.exit()
sys.modules["machine"] = machine
"""


def room(rng, seconds):
    return rng.normal(0, 30, round(seconds * RATE))


def whistle(rng, word):
    pitch = np.linspace(*PITCHES[word], rng.integers(2800, 4000)) * rng.uniform(0.9, 1.1)
    sound = np.sin(2 * np.pi * np.cumsum(pitch) / RATE) * np.hanning(len(pitch)) * rng.uniform(2000, 9000)
    clip, start = room(rng, 1), rng.integers(1000, 3000)
    clip[start : start + len(sound)] += sound
    return clip


@pytest.mark.slow
def test_the_loop_prints_the_words_that_the_replay_lists(sim, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, spoken = np.random.default_rng(0), ["down", "other", "up", "down"]
    clips = {f"words/{word}/{take}.wav": whistle(rng, word) for word in PITCHES for take in range(25)}
    session = np.concatenate([part for word in spoken for part in (room(rng, 1.2), whistle(rng, word))])
    session = np.concatenate([session, room(rng, 0.5)]).astype(np.int16)
    for name, sound in {**clips, "words/noise/room.wav": room(rng, 30), "session.wav": session}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(name, sound.astype(np.int16), RATE)
    session.tofile("session.raw")

    page = (ROOT / "docs/keywords.md").read_text(encoding="utf-8")
    commands, loop = re.findall(r"^```\w+\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    train, _, replay, _ = (shlex.split(line.replace("1280", "640"))[1:] for line in commands.splitlines())
    assert main([*train, "--steps", "300"]) == main([*replay, "--out", "reports"]) == 0
    hil.export(hil.load_model("words.npz"), "lib", name="words", arch=sim.info.arch)
    (tmp_path / "lib/main.py").write_text(MICROPHONE + loop)
    done = subprocess.run(
        [find_micropython(None), "lib/main.py"], capture_output=True, text=True, timeout=120
    )

    listed = [event.label for event in hil.read_report("reports/report.json").replay.detection.events]
    assert done.stdout.split() == listed == ["down", "up", "down"], done.stderr
