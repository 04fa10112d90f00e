"""The pytest plugin. Every pytest run loads this, so it imports the rest of hil only for a test."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from hil.testing import Connections, Device

_KINDS = {"board": "--hil-port=PORT", "sim": "--hil-sim", "emu": "--hil-emu"}
_FREE_PORTS = pytest.StashKey[list[str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("hil", "hil: tests on an ESP32-S3; with no target, --hil-sim and --hil-emu")
    group.addoption(
        "--hil-port",
        action="append",
        metavar="PORT",
        help="a board: a serial port, a pyserial URL, a USB serial number, or 'auto' for the one connected "
        "(a UART bridge has to be named once first). "
        "Give several, with commas or by repeating this, to have one for each xdist worker",
    )
    group.addoption("--hil-sim", action="store_true", help="the unix MicroPython on this PC")
    group.addoption("--hil-emu", action="store_true", help="the ESP32-S3 cycle model")
    group.addoption("--hil-micropython", metavar="PATH", help="the MicroPython for the simulator")
    group.addoption(
        "--hil-freq",
        type=int,
        choices=(80, 160, 240),
        metavar="MHZ",
        help="the board's clock, and the one at which modelled cycles become time",
    )
    group.addoption(
        "--hil-timeout", type=float, metavar="SECONDS", help="the longest silence to wait through"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "hil_board: needs a real board; skipped without --hil-port")
    config.addinivalue_line("markers", "hil_on(*kinds): runs only on these of 'board', 'sim' and 'emu'")
    ports = config.stash[_FREE_PORTS] = _ports(config)
    if config.getoption("hil_port") and not ports:
        raise pytest.UsageError("--hil-port is empty. Name a port, or leave the option out.")
    if len(set(ports)) < len(ports) or ("auto" in ports and len(ports) > 1):
        raise pytest.UsageError(f"--hil-port has to name each board once, not {', '.join(ports)}.")


def pytest_report_header(config: pytest.Config) -> str | None:
    if not (ports := _ports(config)):
        return None
    workers = len(config.getoption("tx", None) or ()) or 1
    idle = f"; idle without more xdist workers: {', '.join(ports[workers:])}" if ports[workers:] else ""
    return f"hil: boards on {', '.join(ports[:workers])}{idle}"


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    return len(_ports(config)) or None


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config: pytest.Config, specs: list[Any]) -> None:
    if 0 < (boards := len(_ports(config))) < len(specs):
        raise pytest.UsageError(
            f"{len(specs)} workers need a board each, and --hil-port names {boards}. Use -n auto."
        )


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    if free := node.config.stash[_FREE_PORTS]:
        node.workerinput["hil_port"] = free.pop(0)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    """The worker that replaces a crashed one takes over its board."""
    if port := node.workerinput.pop("hil_port", None):
        node.config.stash[_FREE_PORTS].append(port)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "hil_target" in metafunc.fixturenames:
        allowed = _allowed(metafunc.definition)
        # With none to run on, one case is left to be skipped with its reason.
        kinds = [kind for kind in _chosen(metafunc.config) if kind in allowed] or allowed[:1]
        metafunc.parametrize("hil_target", kinds, indirect=True)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    chosen = set(_chosen(config))
    for item in items:
        if not chosen.intersection(allowed := _allowed(item)):
            what = "a board" if allowed == ["board"] else "another target"
            item.add_marker(
                pytest.mark.skip(f"needs {what}: give {' or '.join(map(_KINDS.__getitem__, allowed))}")
            )


@pytest.fixture(scope="session")
def _hil_connections(pytestconfig: pytest.Config) -> Iterator["Connections"]:
    from hil.testing import Connections

    ports = _ports(pytestconfig)
    port = getattr(pytestconfig, "workerinput", {}).get("hil_port", ports[0] if ports else None)
    connections = Connections(
        port=None if port == "auto" else port,
        micropython=pytestconfig.getoption("hil_micropython"),
        timeout=pytestconfig.getoption("hil_timeout"),
        freq_mhz=pytestconfig.getoption("hil_freq"),
    )
    yield connections
    connections.close()


@pytest.fixture
def hil_target(request: pytest.FixtureRequest, _hil_connections: "Connections") -> Iterator["Device"]:
    """A connected board, simulator or cycle model. The test runs once on each that was chosen."""
    with _hil_connections.lend(request.param) as device:
        request.node.user_properties.append(("hil_target", str(device)))
        yield device


def _ports(config: pytest.Config) -> list[str]:
    given = ",".join(config.getoption("hil_port") or ())
    return [port.strip() for port in given.split(",") if port.strip()]


def _chosen(config: pytest.Config) -> list[str]:
    """A board is never used unasked."""
    flags = {"board": "hil_port", "sim": "hil_sim", "emu": "hil_emu"}
    # Windows has no simulator.
    default = ["sim", "emu"] if os.name == "posix" else ["emu"]
    return [kind for kind, flag in flags.items() if config.getoption(flag)] or default


def _allowed(item: pytest.Item) -> list[str]:
    if item.get_closest_marker("hil_board"):
        return ["board"]
    if not (marker := item.get_closest_marker("hil_on")):
        return list(_KINDS)
    if not marker.args or not all(kind in list(_KINDS) for kind in marker.args):
        raise pytest.UsageError(f"{item.nodeid}: hil_on takes 'board', 'sim' or 'emu', not {marker.args}.")
    return list(marker.args)
