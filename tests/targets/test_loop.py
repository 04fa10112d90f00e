"""Replays on a stand-in that misbehaves, and the whole loop: record, train, deploy, replay."""

import json

import numpy as np
import pytest

import hil
from hil.api.replay import replay
from support.replays import SESSION, motions, session
from support.standin import StandIn
from support.standin.runs import run_hil
from support.systems import needs_simulator

pytestmark = [pytest.mark.slow, needs_simulator]

SAMPLER = """
import math, random
channels, count = ("x", "y"), 0
def read(sample):
    global count
    count += 1
    for axis in range(2):
        sample[axis] = int({size} * math.sin(0.5 * count + axis)) + random.getrandbits(8)
"""
PROGRAM = """
import json, model
from array import array
stream, events = model.Stream({hop}), model.Events()
for at, sample in enumerate({samples}):
    event = events.update(stream.push(array("h", sample)))
    if event is not None:
        print(json.dumps([model.labels[event], at + 1]))
"""


def test_record_train_deploy_and_replay_over_a_faulty_link(tmp_path):
    with StandIn(baud=None, heap=2 << 20, own_time=True, noise=1 / 2000, logs=1 / 4000, seed=1) as board:

        def hil_(*arguments, port=("--port", board.port, "--timeout", 40)):
            done = run_hil(tmp_path, *arguments, *port, "--json")
            assert done.code == 0, done.err + done.out
            return done.json

        for label, size in ("idle", 0), ("wave", 4000):
            (tmp_path / "sampler.py").write_text(SAMPLER.format(size=size))
            for folder, takes in ("recordings", 3), ("later", 2):
                flags = "--rate", 200, "--seconds", 2, "--takes", takes, "--countdown", 0
                hil_("record", "sampler.py", *flags, "--label", label, "-o", folder)
        hil_("train", "recordings", "--window", 64, "--steps", 150, "-o", "model.npz", port=())
        deployed = hil_("deploy", "model.npz")
        report = hil_("run", "model.npz", "--replay", "later", "--hop", 16)

        found = report["replay"]
        assert (report["vectors"]["count"], report["vectors"]["mismatches"]) == ((1600 - 64) // 16 + 1, 0)
        assert report["retries"] > 0 and report["module_sha256"] and deployed["changed"]
        assert (found["rate"], found["trained_on"], found["hop_us"]["lasts"]) == (200, 0, 80_000)
        assert found["hop_us"]["basis"] == "measured on the board"
        total = found["detection"]["total"]
        assert (total["found"], total["missed"], total["false_alarms"]) == (2, 0, 0)

        # The user's own program, on the deployed file, sees the events that the replay counted.
        takes = sorted(tmp_path.glob("later/*/*.csv"), key=lambda path: path.name)
        samples = np.concatenate([np.loadtxt(path, int, delimiter=",", skiprows=1)[:, 1:] for path in takes])
        printed = board.run(PROGRAM.format(hop=16, samples=samples.tolist()))
    counted = [[event["label"], round(event["seconds"] * 200)] for event in found["detection"]["events"]]
    assert list(map(json.loads, printed.splitlines())) == counted


@pytest.mark.parametrize(("fault", "hop"), [("reset", 4), ("brownout", 7), ("unplug", 45)])
def test_a_replay_resumes_in_step(fault, hop):
    samples = session(SESSION * 12)[0]
    with StandIn(baud=None, own_time=True) as board, hil.connect(port=board.port, timeout=40) as target:
        due = [0.2, 0.25, 0.6]

        def progress(stage, done, total):
            if stage == "Replaying" and due and done > due[0] * total:
                due.pop(0)
                board.after_bytes(300, getattr(board, fault))

        report = replay(motions(), target, samples, hop=hop, progress=progress)
    assert report.passed and len(report.events) >= 2
    assert (report.vectors.count, report.vectors.mismatches) == ((len(samples) - 32) // hop + 1, 0)


def test_a_board_that_is_gone_for_good_ends_the_replay_with_what_it_got():
    with StandIn(baud=None, own_time=True) as board:

        def progress(stage, done, total):
            if stage == "Replaying" and done == 100:
                board.after_seconds(0, lambda: board.unplug(None))

        with pytest.raises(hil.DeviceError) as caught:
            hil.run_job(
                motions(), port=board.port, timeout=8, replay=session(SESSION * 12)[0], progress=progress
            )
    vectors = caught.value.report.vectors
    assert 100 <= vectors.count < vectors.available and not caught.value.report.passed
