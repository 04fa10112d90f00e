"""The raw REPL and the channel against real MicroPython, on a line that damages bytes."""

import random
from contextlib import contextmanager

import pytest

from hil.device.framing import NUDGE, RUN, pack
from hil.link.channel import Channel
from hil.link.ports import Port
from hil.link.repl import RawRepl, RemoteError
from hil.link.wire import SerialWire
from hil.targets.bootstrap import start_agent
from support.standin import StandIn
from support.standin.runs import wait_until

pytestmark = pytest.mark.slow

PATIENCE = 60
COUNT = "import sys; sys.argv.append('call'); print(sys.argv.count('call'))\n"


@contextmanager
def raw_repl(board, patience=PATIENCE):
    wire = SerialWire(Port(board.port))
    try:
        repl = RawRepl(wire, patience)
        repl.enter(PATIENCE)
        yield repl
    finally:
        wire.close()


@contextmanager
def agent(**options):
    with StandIn(baud=None, pty=True, **options) as board, raw_repl(board) as repl:
        start_agent(lambda: repl)
        yield board, repl.wire, Channel(repl.wire, PATIENCE)


@pytest.mark.parametrize("seed", range(3))
def test_the_raw_repl_runs_no_damaged_source_and_prints_nothing(seed, capfd):
    numbers = random.Random(seed).choices(range(1000), k=600)
    with StandIn(baud=None, noise=1 / 700, logs=1 / 1000, seed=seed) as board, raw_repl(board, 15) as repl:
        assert repl.evaluate(f"numbers = {numbers}", "sum(numbers), numbers[-9:]") == (
            sum(numbers),
            numbers[-9:],
        )
        assert board.inward.faults
    assert capfd.readouterr().out == ""


def test_the_raw_repl_reports_an_exception_and_goes_on():
    with StandIn(baud=None) as board, raw_repl(board) as repl:
        with pytest.raises(RemoteError, match="ZeroDivisionError"):
            repl.evaluate("", "1 // 0")
        repl.enter(PATIENCE)
        assert repl.evaluate("", "6 * 7") == 42


@pytest.mark.parametrize("seed", range(3))
def test_each_request_runs_once_and_arrives_whole_on_a_very_bad_line(seed):
    generator = random.Random(seed)
    with agent(seed=seed) as (board, _, channel):
        board.inward.noise = board.outward.noise = board.outward.logs = 1 / 300
        # A byte that turns into Ctrl-C ends the agent, which is for the session to mend.
        board.inward.never = b"\x03"
        for call in range(1, 16):
            blob = generator.randbytes(generator.randrange(600)).hex()
            printed = channel.call("execute", data=f"{COUNT}print('{blob}')".encode())
            assert printed.decode() == f"{call}\n{blob}\n"
        assert channel.retries > 10
        assert board.overflowed == 0


def test_request_numbers_wrap():
    with agent() as (_, _, channel):
        assert [int(channel.call("execute", data=COUNT.encode())) for _ in range(300)] == list(range(1, 301))
        assert channel.retries == 0


def test_a_slow_request_is_neither_repeated_nor_counted_as_a_retry():
    with agent() as (board, _, channel):
        assert channel.call("execute", data=f"import time; time.sleep(1.5)\n{COUNT}".encode()) == b"1\n"
        assert (channel.retries, board.overflowed) == (0, 0)


def test_a_device_that_stalls_loses_no_input():
    with agent() as (board, _, channel):
        board.after_bytes(1000, lambda: board.stall(3))
        channel.call("execute", data=f"# {random.Random(0).randbytes(1500).hex()}".encode())
        assert (channel.retries, board.overflowed) == (0, 0)


def test_the_stand_in_drops_what_its_ring_cannot_hold():
    with agent() as (board, wire, _):
        board.after_bytes(1, lambda: board.stall(60))
        wire.write(b"\n")
        wait_until(lambda: board.stalled)
        wire.write(b"x" * 300)
        wait_until(lambda: board.overflowed >= 41)


def test_the_agent_outlives_junk_and_stale_frames():
    generator = random.Random(0)
    with agent() as (_, wire, channel):
        for call in range(1, 60):
            assert int(channel.call("execute", data=COUNT.encode())) == call
            junk = generator.randbytes(generator.randrange(60)).replace(b"\x03", b"")
            stale = pack(generator.randrange(call), generator.choice([0, RUN, RUN | 7, NUDGE]), b"[")
            wire.write(generator.choice([junk, stale]))


def test_an_exception_leaves_the_agent_serving():
    with agent() as (_, _, channel):
        for source, error in (("1 // 0", "ZeroDivisionError"), ("raise SystemExit", "SystemExit")):
            with pytest.raises(RemoteError, match=error):
                channel.call("execute", data=source.encode())
        assert channel.call("execute", data="print('é', 2, sep='-')".encode()).decode() == "é-2\n"
