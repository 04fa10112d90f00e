import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hil.device.framing import MARK, TICK, pack, unpack
from hil.link.parser import FrameParser

special = st.sampled_from(b"\x03\x04\n\r\xa5\x85\x23\x24\x2a\x2d\xc0\xc1\xe0\xe1")
awkward_bytes = st.lists(special | st.integers(0, 255), max_size=70).map(bytes)
frames = st.tuples(st.integers(0, 255), st.integers(0, 0xFFFF), awkward_bytes)


def parse(stream, step):
    parser = FrameParser()
    parts = [parser.feed(stream[start : start + step]) for start in range(0, len(stream), step)]
    return [frame for part in parts for frame in part.frames], b"".join(part.text for part in parts)


@given(frames)
def test_a_frame_holds_no_byte_that_a_repl_or_a_terminal_acts_on(frame):
    line = pack(*frame)
    assert unpack(line) == frame
    assert not set(line[:-1]) & set(b"\x03\x04\n\r" + MARK + TICK)


@settings(max_examples=25)
@given(frames)
def test_no_single_fault_turns_a_frame_into_another(frame):
    line = pack(*frame)
    for at in range(len(line)):
        flips = [bytes([line[at] ^ 1 << bit]) for bit in range(8)]
        for replacement in [b"", line[at : at + 1] * 2, *flips]:
            assert unpack(line[:at] + replacement + line[at + 1 :]) in (None, frame)


@settings(max_examples=300)
@given(st.lists(st.tuples(awkward_bytes, frames), max_size=6), st.integers(1, 200), st.booleans())
@pytest.mark.slow
def test_frames_are_found_among_any_junk_however_the_stream_is_cut(items, step, translate):
    ending = b"\r\n" if translate else b"\n"
    stream = b"".join(junk + MARK + pack(*frame)[:-1] + ending for junk, frame in items)
    assert parse(stream, step)[0] == [frame for _, frame in items]


@settings(max_examples=300)
@given(st.lists(awkward_bytes, max_size=10).map(b"".join), st.integers(1, 200))
def test_junk_gives_no_frame_and_is_kept_as_text(junk, step):
    assert parse(junk + b"\n", step) == ([], junk.replace(TICK, b"") + b"\n")


def test_a_frame_that_never_ends_is_not_hoarded():
    _, text = parse(MARK + b"x" * 100_000, 1000)
    assert len(text) == 100_001


def test_a_frame_that_lost_its_newline_still_counts():
    stream = MARK + pack(1, 2, b"a")[:-1] + MARK + pack(1, 3, b"b")
    assert parse(stream, 5) == ([(1, 2, b"a"), (1, 3, b"b")], b"")
