"""The same jobs on the oldest MicroPython that hil supports, and on the newest."""

import subprocess
import sys

import pytest

import hil
from support.graphs import ROOT
from support.oldest import VERSION, OldestBoard, require_oldest
from support.oldest.jobs import JOBS, connect, tiny_model
from support.standin import StandIn

pytestmark = pytest.mark.slow

NOT_RUN_ON_THE_OLDEST = {}
"""Why, by "file.py:function". Better than an entry here is a job in support/oldest/jobs.py."""


@pytest.fixture(params=["oldest", "newest"])
def port(request):
    with OldestBoard() if request.param == "oldest" else StandIn(baud=None, heap=2 << 20) as board:
        yield board.port


@pytest.mark.parametrize("job", JOBS)
def test_a_job(port, job):
    job(port)


def test_a_run_passes_on_the_oldest():
    with OldestBoard() as board, connect(board.port) as target:
        report = hil.run(tiny_model(filters=[4, 8], fc_units=6), target, count=10)
        assert target.execute("import sys; print(sys.maxsize)") == f"{2**31 - 1}\n"
    assert (report.passed, report.target.firmware, report.target.arch) == (True, VERSION, None)


def test_the_jobs_call_every_function_of_the_device_on_the_oldest():
    require_oldest()
    command = [sys.executable, "-m", "support.oldest.traced"]
    done = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    assert set(done.stdout.split()) == set(NOT_RUN_ON_THE_OLDEST)
