"""From chunks to files, with no device."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hil
from hil.capture.records import Layout
from hil.capture.shelf import Shelf, check_channels
from hil.capture.stretches import Stretch, cut_at_gaps
from hil.cli.main import main
from hil.device.chunks import CLOCK_MASK


def stretch(layout, count=500, seed=0):
    values = np.random.default_rng(seed).integers(-999, 999, (count, len(layout.channels)), np.int16)
    return Stretch(np.arange(count) * layout.period_ns // 1000, values)


@given(
    rate=st.sampled_from([0.5, 30, 333, 400]),
    missed=st.sets(st.integers(0, 1499), max_size=6),
    undelivered=st.sets(st.integers(0, 1400), max_size=3),
    seed=st.integers(0, 9),
)
def test_no_stretch_spans_a_gap_and_every_sample_is_counted(rate, missed, undelivered, seed):
    layout = Layout(("slot",), "h", False, rate)
    slots = np.array(sorted(set(range(1500)) - missed))
    late = np.random.default_rng(seed).random(1500) < 0.1
    records = np.zeros(len(slots), layout.record)
    records["values"][:, 0, 0] = slots
    records["stamp"] = (slots * layout.period_ns // 1000 + late[slots] * int(0.9e6 / rate)) & CLOCK_MASK
    numbers = np.delete(np.arange(len(slots)), list(undelivered))

    cut = cut_at_gaps(layout, numbers, records[numbers], 1500)
    kept = np.concatenate([each.values[:, 0] for each in cut.stretches])
    assert all(set(np.diff(each.values[:, 0])) == {1} for each in cut.stretches)
    assert (cut.lost, cut.late) == (1500 - len(kept), late[kept].sum())
    assert cut.lost <= 64 * (len(missed) + len(undelivered)) + 63 * bool(missed or undelivered)


def test_a_take_is_numbered_after_all_that_are_there(tmp_path):
    layout, shelf = Layout(("x",), "h", False, 100), Shelf(tmp_path, "walk")
    first = shelf.add(layout, stretch(layout))
    (mine := first.with_name("TAKE7.csv")).write_text("mine")
    assert (first.name, shelf.add(layout, stretch(layout)).name) == ("take001.csv", "take008.csv")
    assert mine.read_text() == "mine"


@pytest.mark.parametrize("labels", [("door open", "歩く"), ("0", "1"), ("run", "v1.2"), ("take", "meta")])
@pytest.mark.parametrize(
    "channels", [("x",), ("a,b", 'say "c"', "m/s²"), ("a;b", "c d"), ("t", "s", "index")]
)
def test_training_reads_the_names_and_the_rate(tmp_path, labels, channels):
    layout = Layout(channels, "h", False, 333)
    check_channels("sampler.py", channels)
    for seed in range(6):
        Shelf(tmp_path, labels[seed % 2]).add(layout, stretch(layout, seed=seed))
    dataset = hil.load_dataset(tmp_path)
    assert (set(dataset.labels), dataset.channel_names, dataset.reading.rate) == (set(labels), channels, 333)


def test_training_reads_the_wav_files(tmp_path):
    layout = Layout(("left", "right"), "h", True, 16000.0)
    for seed in range(6):
        Shelf(tmp_path, "ab"[seed % 2]).add(layout, stretch(layout, 4000, seed))
    dataset = hil.load_dataset(tmp_path)
    assert (dataset.labels, dataset.reading.rate) == (("a", "b"), 16000)


@pytest.mark.parametrize("channels", [("x", "X"), ("time_us",), ("label",), ("1",), ("",), ("a\nb",)])
def test_a_channel_that_training_would_misread_is_refused(channels):
    with pytest.raises(hil.InputError, match="Rename it"):
        check_channels("sampler.py", channels)


UNSAFE = "", ".", "..", "../up", "a/b", "a\\b", ".hidden", "NUL", "what?", "a ", "a\x1b", "x" * 300, "\udcff"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        *((["--label", label], "can't name a folder") for label in UNSAFE),
        (["--label", "test"], "not for a class"),
        (["--rate", "0"], "--rate must be"),
        (["--rate", "nan"], "--rate must be"),
        (["--seconds", "0.001"], "more --seconds"),
        (["--countdown", "-1"], "--countdown"),
        (["-o", "sampler.py"], "another folder"),
    ],
    ids=ascii,
)
def test_a_bad_request_is_refused_before_the_board_is_touched(tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sampler.py").write_text("channels = ()")
    request = ["--rate", "100", "--seconds", "1", "--label", "a", "--port", str(tmp_path / "none")]
    assert main(["record", "sampler.py", *request, *flags]) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["sampler.py"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Check the path"),
        (b"", "no code"),
        (b"\xff\xfe", "UTF-8"),
        (b"#" * 40_000, "too long"),
        (b"x", "can't run"),
    ],
    ids=["absent", "empty", "binary", "long", "on the cycle model"],
)
def test_a_sampler_that_cannot_run(tmp_path, content, message):
    if content is not None:
        (tmp_path / "sampler.py").write_bytes(content)
    with hil.connect(emu=True) as target, pytest.raises(hil.InputError, match=message):
        hil.record(tmp_path / "sampler.py", target, rate=1, seconds=2, label="a", folder=tmp_path)
