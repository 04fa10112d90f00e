import os
import signal
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from hil.targets.connect import connect
from support.systems import require_simulator

NO_SKIPS = os.environ.get("HIL_NO_SKIPS")
# Runs that the tests make must not write to the CI job's own summary.
os.environ.pop("GITHUB_STEP_SUMMARY", None)
# A shell's background job ignores Ctrl-C, and so would every command that a test starts and then interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def state_folder(tmp_path_factory, monkeypatch):
    """Where hil remembers ports, for this test and the commands that it starts."""
    folder = tmp_path_factory.getbasetemp() / "state" / uuid.uuid4().hex
    monkeypatch.setenv("HIL_STATE_DIR", str(folder))
    return folder


@pytest.fixture(scope="session")
def shared_data():
    folder = os.environ.get("HIL_TEST_DATA")
    if not folder:
        pytest.skip("set HIL_TEST_DATA to the folder of public data sets")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def sim():
    require_simulator()
    with connect(sim=True) as target:
        yield target


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "shared_data" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
    if NO_SKIPS and not os.environ.get("HIL_TEST_DATA"):
        config.hook.pytest_deselected(items=[item for item in items if "shared_data" in item.fixturenames])
        items[:] = [item for item in items if "shared_data" not in item.fixturenames]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if NO_SKIPS and report.skipped:
        report.outcome, report.longrepr = "failed", f"No test may be skipped here: {report.longrepr}"
    return report
