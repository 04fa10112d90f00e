"""The link against the stand-in board at 115200 baud. These are not figures of a physical board.

python tests/benchmarks/link.py [speed] [noise] [leaks] [refusals]
"""

import sys
import tempfile
import time
import zlib
from pathlib import Path

TESTS = Path(__file__).parents[1]
sys.path[0] = str(TESTS)

from hil.api.models import load_model  # noqa: E402
from hil.engines.build import build_program  # noqa: E402
from hil.link.channel import BLOCK_BYTES  # noqa: E402
from hil.targets.connect import connect  # noqa: E402
from support.driving import driver  # noqa: E402
from support.standin import Impostor, StandIn  # noqa: E402
from support.standin.runs import assert_right, random_levels, run_hil, tiny_program  # noqa: E402

CONFIG = TESTS.parent / "vectors/models/cnn1d.toml"
LINE_RATE = 11_520
LINES = {
    "clean": {},
    "1 bad byte in 2,000": {"noise": 1 / 2000},
    "10 ms tick, 50 ms a flash sector": {"tick_seconds": 0.01, "erase_seconds": 0.05},
}


def timed(action):
    start = time.monotonic()
    return action(), time.monotonic() - start


def speed():
    """Line use counts compressed bytes for the push, and only the input levels for the stream."""
    for name, line in LINES.items():
        with StandIn(pty=True, **line) as board:
            _speed_on(board, name)


def _speed_on(board, name):
    target, first_connect = timed(lambda: connect(port=board.port))
    with target:
        program = build_program(load_model(CONFIG), "viper", target.info.arch)
        _, push = timed(lambda: target.load(program))
        levels = random_levels(program, 1000)
        results, stream = timed(lambda: list(driver(target).infer(levels)))
    assert_right(program, levels, results)
    target, next_connect = timed(lambda: connect(port=board.port))
    with target:
        _, unchanged = timed(lambda: target.load(program))
    blocks = [program.file[at : at + BLOCK_BYTES] for at in range(0, len(program.file), BLOCK_BYTES)]
    payload = sum(min(len(block), len(zlib.compress(block, 9, wbits=-12))) for block in blocks)
    print(
        f"{name}: first connect {first_connect:.2f} s; push of {len(program.file):,} bytes as {payload:,} "
        f"{push:.2f} s, {payload / push / LINE_RATE:.0%} of the line; "
        f"stream {levels.size / stream / LINE_RATE:.0%}; "
        f"connect and load unchanged {next_connect + unchanged:.2f} s"
    )


def noise():
    with StandIn(noise=1 / 2000, logs=1 / 20_000) as board, tempfile.TemporaryDirectory() as folder:
        done, seconds = timed(
            lambda: run_hil(folder, "run", CONFIG, "--port", board.port, "--count", 10_000, "--json")
        )
    report = done.json
    print(
        f"exit {done.code}, {report['vectors']['count']:,} vectors, "
        f"{report['vectors']['mismatches']} mismatches, "
        f"{board.inward.faults + board.outward.faults} faults, {report['retries']} retries, {seconds:.0f} s"
    )


def leaks():
    """Unlike a board's, this executable RAM counts whole pages."""
    free = []
    with StandIn(baud=None, pty=True) as board:
        for run in range(100):
            with connect(port=board.port) as target:
                program = tiny_program(target.info.arch, run % 2)
                target.load(program)
                levels = random_levels(program, 4)
                assert_right(program, levels, driver(target).infer(levels))
                free.append(target.info.free_code_bytes)
        files = len(board.files())
    print(f"free executable RAM at the start of 100 runs: {min(free):,} to {max(free):,}; {files} files left")


def refusals():
    devices = {
        "silence": Impostor,
        "chatter": lambda: Impostor(b"temperature=21.5\r\n"),
        "flood": lambda: Impostor(b"x", baud=None),
        "too old": lambda: StandIn(version=(1, 22, 2)),
    }
    for name, make in devices.items():
        with make() as device, tempfile.TemporaryDirectory() as folder:
            start = time.monotonic()
            done = run_hil(folder, "run", CONFIG, "--port", device.port)
            print(f"{name}: exit {done.code} after {time.monotonic() - start:.1f} s")


if __name__ == "__main__":
    for measurement in speed, noise, leaks, refusals:
        if measurement.__name__ in sys.argv or len(sys.argv) == 1:
            measurement()
