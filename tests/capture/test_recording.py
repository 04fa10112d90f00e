"""`hil record` on the stand-in at 115200 baud and on the simulator."""

import re
import signal
import wave
from pathlib import Path

import numpy as np
import pytest

import hil
from support.graphs import ROOT
from support.standin import StandIn
from support.standin.runs import finish, run_hil, start_hil, wait_until
from support.systems import needs_simulator

pytestmark = [pytest.mark.slow, needs_simulator]

MPU, ADC, MICROPHONE = re.findall(
    r"^```python\n(.*?)^```", (ROOT / "docs/recording.md").read_text(encoding="utf-8"), re.M | re.S
)
BUSES = (ROOT / "tests/support/standin/buses.py").read_bytes()


def counter(then="pass", channels=("n",)):
    """`then` is on line 7. A take of a 100 Hz sampler starts at n = 52, after the rehearsal."""
    return f"""import time
channels, n = {channels!r}, 0
def read(sample):
    global n
    n += 1
    for at in range(len(sample)): sample[at] = n
    {then}
"""


def board(**options):
    return StandIn(**{"own_time": True, "files": {"boot.py": BUSES}} | options)


@pytest.fixture(scope="module")
def wired():
    with board() as device, hil.connect(port=device.port, timeout=40) as target:
        yield target


@pytest.fixture
def record(tmp_path):
    def run(target, source, rate=100, seconds=1, label="a", countdown=0, **options):
        (sampler := tmp_path / "sampler.py").write_text(source, encoding="utf-8")
        request = {"rate": rate, "seconds": seconds, "label": label, "countdown": countdown}
        return hil.record(sampler, target, folder=tmp_path / "out", **request, **options)

    return run


def rows(path):
    return np.loadtxt(path, delimiter=",", skiprows=1, ndmin=2)


def kept(tmp_path):
    return [rows(path) for path in sorted(tmp_path.glob("out/a/*"))]


def sound(path):
    with wave.open(path) as file:
        assert file.getparams()[:3] == (1, 2, 16000)
        return np.frombuffer(file.readframes(file.getnframes()), "<i2")


def counts_up(values):
    return set(np.diff(values)) == {1}


def assert_whole(recorded, samples):
    [take] = recorded.takes
    assert (take.samples, take.late, take.lost, len(take.files), take.finished) == (samples, 0, 0, 1, True)
    return take.files[0]


def test_the_mpu_6050_stays_on_time_at_400_hz_across_the_clocks_wrap(wired, record):
    recorded = record(wired, "import time; time.wrap_in(2)\n" + MPU, rate=400, seconds=3)
    path = assert_whole(recorded, 1200)
    assert Path(path).read_text().startswith("time_us,ax,ay,az,gx,gy,gz\n")
    times, n, *others = rows(path).T
    assert counts_up(n)
    np.testing.assert_array_equal(others, [-n, 0 * n + 16384, 2 * n, -2 * n, 0 * n - 32768])
    assert np.abs(times - 2500 * np.arange(1200)).max() < 100


def test_the_stand_in_holds_up_a_write_that_overfills_the_uart(wired, record):
    recorded = record(wired, counter("if n == 400: __import__('sys').stdout.write(b'.' * 200)"), rate=400)
    assert recorded.takes[0].lost > 0


def test_the_adc_keeps_a_rate_whose_period_is_not_whole(wired, record):
    times, millivolts = rows(assert_whole(record(wired, ADC, rate=700), 700)).T
    assert counts_up(millivolts)
    assert np.abs(times - np.arange(700) * 1e6 / 700).max() < 100


def test_the_microphone_is_buffered_into_a_wav_with_a_live_level(wired, record):
    moments = []
    recorded = record(wired, MICROPHONE, rate=16000, countdown=0.5, watch=moments.append)
    samples = sound(assert_whole(recorded, 16000))
    assert len(samples) == 16000 and counts_up(samples)
    live = [each.samples[-1, 0] for each in moments if each.phase == "recording" and len(each.samples)]
    assert np.flatnonzero(samples == live[-1])[0] > 10_000


@pytest.mark.parametrize("pause_ms", [60, 200])
def test_a_microphone_has_a_gap_only_if_its_driver_dropped_samples(wired, record, pause_ms):
    pause = f"def read_block(block):\n    if 16000 <= microphone.next < 16046: sleep_us({pause_ms}000)"
    source = "from time import sleep_us\n" + MICROPHONE.replace("def read_block(block):", pause)
    [take] = record(wired, source, rate=16000).takes
    parts = list(map(sound, take.files))
    assert all(map(counts_up, parts)) and len(parts) == (1 if pause_ms < 100 else 2)
    span = int(parts[-1][-1]) - int(parts[0][0]) & 0xFFFF
    assert take.lost == pytest.approx(span + 1 - take.samples, abs=100)


def test_a_microphone_at_another_rate_is_refused(wired, record):
    with pytest.raises(hil.InputError, match=r"about 1[56],\d00 samples a second, not 22,050"):
        record(wired, MICROPHONE, rate=22050)


def test_sampling_allocates_nothing_and_a_sampler_that_does_is_noticed(sim, record):
    assert not record(sim, counter(channels=tuple("abcdef")), rate=400, seconds=0.1).allocates
    assert record(sim, counter("[n]"), rate=400, seconds=0.1).allocates


def test_a_pause_is_counted_and_no_file_spans_it(wired, record, tmp_path):
    pauses = "time.sleep_us(17_000 if n == 70 else 53_000 if n == 150 else 0)"
    [take] = record(wired, counter(pauses), seconds=2).takes
    first, second = kept(tmp_path)
    assert (take.late, take.lost, take.samples, len(first) + len(second)) == (1, 4, 196, 196)
    assert first[-1, 1] == 150
    assert np.diff(first[:, 0]).max() == pytest.approx(17_000, abs=200)


def test_a_noisy_line_loses_nothing_of_a_take_that_outlasts_the_ring(record):
    with board(heap=100_000, files={}) as device, hil.connect(port=device.port, timeout=40) as target:
        device.inward.never = b"\x03"
        device.inward.noise, device.outward.noise, device.outward.logs = 1 / 2000, 1 / 2000, 1 / 10_000
        recorded = record(target, counter(channels=tuple("abcdef")), rate=400, seconds=8)
    assert counts_up(rows(assert_whole(recorded, 3200))[:, 6])
    assert recorded.takes[0].repeats > 10


def test_bytes_that_need_escaping_do_not_slow_the_line(wired, record):
    source = counter("for at in range(6): sample[at] = 0x0A03", tuple("abcdef"))
    phases = []
    recorded = record(wired, source, rate=400, seconds=2, watch=phases.append)
    assert set(rows(assert_whole(recorded, 800))[:, 1:].flat) == {0x0A03}
    assert max(each.total for each in phases if each.phase == "fetching") <= 3


def test_a_rate_beyond_the_link_is_buffered_or_refused_with_one_that_works(record, tmp_path):
    six = counter(channels=tuple("abcdef"))
    with board(heap=100_000, files={}) as device, hil.connect(port=device.port, timeout=40) as target:
        with pytest.raises(hil.InputError, match="faster than the link") as refusal:
            record(target, six, rate=2000, seconds=8)
        assert not (tmp_path / "out").exists()
        rate, seconds = map(
            float, re.search(r"--rate (\d+), or --seconds (\S+)", str(refusal.value)).groups()
        )
        assert rate > 500
        for request in (rate, 8), (2000, seconds):
            path = assert_whole(record(target, six, *request), round(request[0] * request[1]))
            assert counts_up(rows(path)[:, 1])


def test_a_take_that_fills_the_ram_ends_whole(record, tmp_path):
    slower = counter("if n > 400: time.sleep_us(2200)", tuple("abcdef"))
    with (
        board() as device,
        hil.connect(port=device.port, timeout=40) as target,
        pytest.raises(hil.DeviceError, match="RAM was full"),
    ):
        record(target, slower, rate=400, seconds=60)
    [part] = kept(tmp_path)
    assert len(part) > 1600 and counts_up(part[:, 1])


def test_a_slow_sampler_is_refused_with_a_rate_that_works(wired, record):
    slow = counter("time.sleep_us(30_000)")
    with pytest.raises(hil.InputError, match=r"takes 30.* ms.*--rate 23,"):
        record(wired, slow)
    assert_whole(record(wired, slow, rate=23), 23)


def test_an_exception_has_its_line_and_keeps_the_take_so_far(wired, record, tmp_path):
    with pytest.raises(hil.DeviceError) as failure:
        record(wired, counter("1 // (n - 100)"), seconds=5)
    assert str(failure.value).splitlines()[1:] == [
        '  File "sampler.py", line 7, in read',
        "    1 // (n - 100)",
        "ZeroDivisionError: divide by zero",
    ]
    assert kept(tmp_path)[0][:, 1].tolist() == list(range(52, 100))


@pytest.mark.parametrize("source", [counter("while n > 100: time.sleep(1)"), "\n" * 6 + "while True: pass"])
def test_a_sampler_that_hangs_is_stopped_at_its_line(record, source):
    with board() as device, hil.connect(port=device.port, timeout=40) as target:
        target.session.channel.patience = 3
        with pytest.raises(hil.DeviceError, match=r'hung.*\n.*"sampler.py", line 7'):
            record(target, source, seconds=5)
        assert target.execute("print(1)") == "1\n"


def test_printing_stays_off_the_line(wired, record, caplog):
    caplog.set_level("INFO", "hil")
    assert_whole(record(wired, counter("print('KeyboardInterrupt', n)"), rate=400), 400)
    assert "KeyboardInterrupt 1\n" in caplog.text
    assert wired.execute("print(1)") == "1\n"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def read(sample): pass", "must define `channels`"),
        ("channels = ('x')\ndef read(sample): pass", "a tuple of names"),
        ("channels = ['x']", "`read\\(sample\\)`"),
        ("channels = ['x']\ndef read(sample): return [1]", "no value for x"),
        ("channels = ['x']\ndef read(:", "line 2\n.*def read\\(:\nSyntaxError"),
        ("channels = ['x']\ndef read(): pass", "TypeError"),
        ("import mpu6050", "mpremote cp"),
        ("import sys; sys.exit()", "SystemExit"),
        ("channels = ['x']\ndef read_block(block): return 0", "returned 0"),
        (counter() + "typecode = 'i'", "typecode"),
        (counter("sample[0] = n * 1000"), "gave 33000 for n"),
        (counter("if n > 5: sample[0] = 0.5"), 'typecode = "f"'),
        (counter(channels=[f"c{n}" for n in range(49)]), "49 channels"),
    ],
)
def test_a_faulty_sampler_is_named_before_any_take(sim, record, tmp_path, source, message):
    with pytest.raises(hil.HilError, match=message):
        record(sim, source)
    assert not (tmp_path / "out").exists()


def test_floats_are_exact_and_a_nan_is_a_gap(sim, record, tmp_path):
    [take] = record(sim, counter("sample[0] = float('nan') if n == 400 else n / 7"), rate=400).takes
    values = np.float32(np.vstack(kept(tmp_path))[:, 1])
    assert (len(take.files), take.lost) == (2, 1)
    np.testing.assert_array_equal(values, np.float32([n / 7 for n in range(202, 602) if n != 400]))


def test_a_sampler_may_read_int16_straight_into_its_array(sim, record):
    source = "import struct\nchannels = 'x', 'y'\ndef read(sample): struct.pack_into('<hh', sample, 0, -5, 7)"
    assert rows(assert_whole(record(sim, source, seconds=0.1), 10))[:, 1:].tolist() == [[-5, 7]] * 10


def test_a_made_up_microphone_need_not_keep_time(sim, record):
    source = "channels = ['x']\ndef read_block(block):\n for at in range(len(block)): block[at] = at"
    assert sound(assert_whole(record(sim, source, rate=16000, seconds=0.2), 3200)).max() == 45


def test_a_reset_between_takes_starts_the_countdown_again(record):
    with board() as device, hil.connect(port=device.port, timeout=40) as target:

        def reset_once(moment):
            if moment.phase == "saved" and not device.hard_resets:
                device.when(lambda: True, device.reset)
                wait_until(lambda: device.hard_resets)

        recorded = record(target, counter(), seconds=0.2, takes=2, countdown=0.5, watch=reset_once)
        assert [event.kind for event in target.events] == ["reset"]
    assert [take.samples for take in recorded.takes] == [20, 20]


def command(tmp_path, source, *flags):
    (tmp_path / "sampler.py").write_text(source)
    return "record", "sampler.py", "-o", "out", "--rate", 100, "--timeout", 40, *flags


def test_training_reads_the_takes_with_no_flag(tmp_path):
    for label, step in ("slow", 0.1), ("fast", 1.3):
        then = f"sample[0] = int(9000 * math.sin(n * {step})); sample[1] = random.getrandbits(10)"
        source = counter(then, ("ax", "ay")) + "import math, random"
        flags = "--sim", "--label", label, "--rate", 400, "--seconds", 0.25, "--takes", 5, "--countdown", 0.3
        done = run_hil(tmp_path, *command(tmp_path, source, *flags))
        assert done.code == 0, done.err
        assert "take 5 of 5: starts in 1  ax " in done.err
        assert f"Take 5: 100 samples at 400 Hz, 0 late, 0 lost. Wrote out/{label}/take005.csv" in done.out
    assert run_hil(tmp_path, "train", "out", "-o", "model.npz").code == 0
    model = hil.load_model(tmp_path / "model.npz")
    assert (model.labels, model.graph.channel_names, model.reading.rate) == (
        ("fast", "slow"),
        ("ax", "ay"),
        400,
    )


def test_a_terminal_gets_a_bar_for_each_channel_and_is_told_of_a_gap(tmp_path, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    source = counter("if n == 120: time.sleep_ms(100)", ("[red]x", "y"))
    flags = "--sim", "--label", "a", "--seconds", 2, "--countdown", 0.5
    done = run_hil(tmp_path, *command(tmp_path, source, *flags))
    assert re.search(r"starts in 1.*\n\[red\]x .*█.*\ny .*█", done.err) and "recording, 1." in done.err
    assert done.code == 0 and re.search(r"[1-9]\d* lost.*\n.*No file spans a gap", done.out)


@pytest.mark.parametrize(("ending", "code"), [("Ctrl-C", 130), ("cable", 3), ("reset", 3)])
def test_a_take_that_is_cut_short_keeps_what_arrived(tmp_path, ending, code):
    files = {"sampler.py": b"mine = 1", "main.py": b""}
    with board(files=files) as device:
        flags = "--port", device.port, "--label", "a", "--seconds", 600, "--countdown", 0, "--json"
        process = start_hil(tmp_path, *command(tmp_path, counter(), *flags))
        assert any("recording" in line for line in process.stderr)
        before = device.outward.carried
        wait_until(lambda: device.outward.carried > before + 1000)
        endings = {"cable": lambda: device.unplug(None), "reset": device.reset}
        device.when(lambda: True, endings.get(ending, lambda: process.send_signal(signal.SIGINT)))
        done = finish(process)
        assert {name: text for name, text in device.files().items() if ".hil" not in name} == files
    [part], [take] = kept(tmp_path), done.json["takes"]
    assert (done.code, take["finished"], take["samples"], take["lost"]) == (code, False, len(part), 0)
    assert len(part) >= 100 and counts_up(part[:, 1])
