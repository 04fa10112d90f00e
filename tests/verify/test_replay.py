"""A recording through the module's `Stream`, and what the report makes of it."""

import tracemalloc
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hil
from hil.api.replay import prepare_replay, replay
from hil.choices import ENGINES
from hil.costs.hop import default_hop
from hil.data.continuous import NO_CLASS, Signal
from hil.formats.replay_records import Detection
from hil.render.terminal import show_run
from hil.targets.emu import Emu
from hil.verify import pace
from hil.verify.detections import judge
from hil.verify.pushes import Pushes
from support.graphs import config_models, seeds
from support.replays import RATE, WINDOW, motions, session, write_log
from support.reports import check

SAMPLES, LABELS = session()
slow = pytest.mark.slow


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "session.csv", SAMPLES, LABELS)


def tally(report):
    total = report.replay.detection.total
    return total.found, total.missed, total.repeated, total.false_alarms


@given(st.integers(1, 3000), st.integers(1, 5000), st.integers(0, 20_000), st.integers(1, 3), seeds)
def test_the_pieces_cover_the_signal_and_each_brings_at_most_one_prediction(
    window, hop, more, channels, seed
):
    pushes = Pushes(np.zeros((window + more, channels), "f"), window, hop, seed)
    sizes, due_so_far = np.diff(pushes.ends, prepend=0), np.searchsorted(pushes.due, pushes.ends, "right")
    assert sizes.sum() == window + more and 0 < sizes.min() <= sizes.max() <= window
    assert np.diff(due_so_far, prepend=0).tolist() == pushes.completes.tolist()
    assert pushes.hops[pushes.completes].tolist() == list(range(more // hop + 1))
    assert len(set(sizes)) <= 16 and len(pushes.hop_times(sizes)) == len(pushes.windows)


def test_the_pieces_are_uneven():
    pushes = Pushes(SAMPLES, WINDOW, 12, 0)
    assert {1, 2, 4, 8, 11, 12} <= set(np.diff(pushes.ends))
    assert 0.2 < np.isin(pushes.due, pushes.ends).mean() < 0.8


@pytest.mark.parametrize(
    ("keys", "hop"),
    [
        ({"signal_length": 128}, 16),
        ({"signal_length": 100}, 12),
        ({"signal_length": 24, "filters": [4] * 4, "paddings": "same"}, 8),
    ],
)
def test_the_default_hop_is_cheap(keys, hop):
    assert default_hop(hil.load_model(hil.CNN1DConfig(**{"filters": [4, 4]} | keys))) == hop


def test_events_are_matched_with_the_labelled_stretches():
    classes = np.array([0, 1, 1, NO_CLASS, 2, 0, 1])
    signal = Signal(np.zeros((3600, 1)), 10, np.array([100, 150, 200, 300, 400, 3000, 3600]), classes)
    detection = Detection(background=["idle"], confidence=0, hold=1, release=1)
    judge(detection, [(100, 1), (130, 1), (190, 1), (419, 2), (420, 2)], signal, ("idle", "a", "b"), reach=20)
    assert [(each.seconds, each.outcome, each.delay) for each in detection.events] == [
        (10, "false alarm", None),
        (13, "found", 3),
        (19, "repeated", None),
        (41.9, "found", 11.9),
        (42, "false alarm", None),
        (300, "missed", None),
    ]
    assert (detection.total.false_alarms_an_hour, detection.total.max_delay) == (20, 11.9)
    assert [(each.found, each.missed) for each in detection.classes.values()] == [(1, 1), (1, 0)]


@slow
@pytest.mark.parametrize("engine", ENGINES)
def test_a_labelled_session_in_the_cycle_model(log, engine):
    report = replay(motions(), Emu(), log, engine=engine)
    found, time = report.replay, report.replay.hop_us
    assert report.passed and (found.hop, found.typecode, found.seconds) == (4, "h", 8)
    assert (report.vectors.count, report.vectors.mismatches) == ((800 - WINDOW) // 4 + 1, 0)
    assert tally(report)[:3] == (3, 0, 0) and 0 < found.detection.total.max_delay < 0.5
    assert (time.basis, time.lasts, time.timed) == ("modelled", 40_000, report.vectors.count)
    # Uneven pieces take more calls than one a hop.
    assert 0.8 < time.mean * 160 / report.esp32s3[engine].stream_cycles < 1.6
    assert report.quality.device > 0.9 and report.quality.count <= 800 // WINDOW


@slow
def test_the_simulator_is_judged_by_the_cycle_model(sim, log):
    simulated, modelled = (replay(motions(), target, log, hop=12).replay for target in (sim, Emu()))
    assert simulated == modelled


@slow
@settings(max_examples=8)
@given(config_models, seeds)
def test_any_model_replays_at_any_hop(sim, model, seed):
    rng, (length, channels) = np.random.default_rng(seed), model.graph.input_shape
    hop = int(rng.integers(length // 10 + 1, 2 * length))
    samples = model.quantized.conversion.to_raw(rng.normal(0, 40, (length + 9 * hop + hop // 2, channels)))
    for target, signal in (sim, samples), (Emu(), samples.round()):
        report = replay(model, target, signal, hop=hop, rate=1, seed=seed)
        assert (report.vectors.count, report.vectors.mismatches) == (10, 0)


@slow
@pytest.mark.parametrize(("change", "typecode"), [(0, "h"), (0.5, "f"), (40_000, "f"), (np.nan, "f")])
def test_samples_go_as_int16_only_if_that_holds_them(change, typecode):
    samples = SAMPLES[:100].astype(float)
    samples[50] += change
    report = replay(motions(), Emu(), samples)
    assert report.passed and report.replay.typecode == typecode


@slow
@pytest.mark.parametrize("simulated", [False, True])
def test_a_device_that_falls_behind_fails(sim, simulated):
    model, target = replace(motions(), reading=None), sim if simulated else Emu()
    took = replay(model, target, SAMPLES, rate=RATE).replay.hop_us.mean
    for share, passes in (0.7, True), (1.05, False):
        report = replay(model, target, SAMPLES, rate=share * 4e6 / took)
        assert (report.passed, check(report, "keeps up").passed) == (passes, passes)
    assert "falls behind" in check(report, "keeps up").detail


@slow
@pytest.mark.parametrize(("slow_hops", "passes"), [(0, True), (1, True), (3, False)])
def test_a_slow_hop_may_be_made_up_for_and_a_slow_stretch_not(slow_hops, passes):
    run = prepare_replay(motions(), recording=SAMPLES[:200])
    report, times = run.on(Emu()), np.full(43, 10_000.0)
    times[20 : 20 + slow_hops] = 60_000
    time = pace.hop_time(report, None, run.pushes, times, 0)
    assert (time.lag, pace.keeps_up(time).passed) == (20_000 * slow_hops, passes)


def wrong_score(fed):
    return fed._replace(content=bytes([fed.content[0] ^ 1]) + fed.content[1:])


@slow
@pytest.mark.parametrize(
    ("spoil", "where"),
    [
        (wrong_score, "the scores and novelty from Stream.push at step 0, channel 0"),
        (
            lambda fed: fed._replace(content=fed.content[:-4] + bytes(4)),
            "the scores and novelty from Stream.push at step 0, channel 3",
        ),
        (lambda fed: fed._replace(value=fed.value + 1), "the answer from Stream.push"),
        (lambda fed: fed._replace(value=None, content=b""), "the count of predictions"),
    ],
)
def test_one_wrong_prediction_fails(monkeypatch, spoil, where):
    honest = Pushes.on

    def on(pushes, *arguments):
        at = np.flatnonzero(pushes.completes)[17]
        return (spoil(fed) if index == at else fed for index, fed in enumerate(honest(pushes, *arguments)))

    monkeypatch.setattr(Pushes, "on", on)
    report = replay(motions(), Emu(), SAMPLES[:200])
    assert (report.passed, report.vectors.count, report.vectors.mismatches) == (False, 43, 1)
    assert f"Vector 17 (given, 1.00 s in) first differs in {where}" in report.checks[0].detail


@slow
def test_a_regression(sim, tmp_path):
    path = write_log(
        tmp_path / "log.csv", SAMPLES, [{"idle": 0, "wave": 0.4}.get(name, 1.5) for name in LABELS]
    )
    for target in sim, Emu():
        report = replay(motions(regression=True), target, path)
        assert report.vectors.mismatches == 0 and report.replay.detection is None
        assert report.quality.device < report.quality.guess
    hil.write_reports(report, tmp_path / "out")
    assert "Along the recording" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


@slow
def test_every_rendering_has_the_figures_and_the_report_opens_again(tmp_path, capsys):
    labels = [name.replace("shake", "wave") if at < 450 else name for at, name in enumerate(LABELS)]
    path = write_log(tmp_path / "log.csv", SAMPLES, [name.replace("shake", "") for name in labels])
    report = hil.run_job(motions(), emu=True, replay=path, events={"hold": 5}, out=tmp_path / "out")
    assert tally(report) == (2, 1, 0, 1) and hil.read_report(tmp_path / "out") == report
    show_run(report)
    pages = [
        (tmp_path / "out" / name).read_text("utf-8") for name in ("summary.md", "report.html", "junit.xml")
    ]
    for text in capsys.readouterr().out, *pages:
        for figure in "2 of 3", "450 an hour", "of 40 ms", "modelled at 160 MHz", "hold=5", "Delay":
            assert figure in " ".join(text.split())
    assert ElementTree.fromstring(pages[2]).find(".//testcase[@name='keeps up']") is not None


@slow
def test_the_gate_counts_events_and_compares_a_hop(log):
    first = hil.run_job(motions(), emu=True, replay=log, min_recall=0.8)
    assert first.passed and check(first, "events found").passed
    again = hil.run_job(motions(), emu=True, replay=log, min_recall=0.8, baseline=first, events={"hold": 90})
    assert [each.name for each in again.checks if not each.passed] == [
        "events found",
        "events against the baseline",
    ]
    assert "Cycles of a hop, modelled" in [pair.name for pair in again.baseline.figures]
    with pytest.raises(hil.InputError, match="replayed at a hop of"):
        hil.run_job(motions(), emu=True, replay=log, baseline=first, options=hil.DataOptions(hop=13), count=9)


@slow
def test_what_was_trained_on_is_said_and_passes_no_limit(tmp_path):
    for take, name in enumerate(["idle", "wave"] * 3):
        write_log(tmp_path / name / f"take{take}.csv", session([(name, 300)], take)[0])
    config = hil.CNN1DConfig(signal_length=WINDOW, in_channels=2, num_classes=2, filters=[4], fc_units=0)
    model = hil.train_model(
        hil.load_dataset(tmp_path, options=hil.DataOptions(window=WINDOW)), config, steps=20
    ).model
    whole = prepare_replay(model, recording=tmp_path)
    assert 0.5 < whole.report.replay.trained_on < 0.9 and len(whole.windows) < 1800 // WINDOW // 2
    runs = {path: prepare_replay(model, recording=path) for path in tmp_path.glob("wave/*")}
    seen = next(path for path, run in runs.items() if run.report.replay.trained_on == 1)
    with pytest.raises(hil.InputError, match="or was trained on"):
        hil.run_job(model, emu=True, replay=seen, min_recall=0.5)


@slow
def test_count_stops_early_and_memory_follows_the_recording(sim):
    assert replay(motions(), sim, SAMPLES, count=7).vectors.count == 7
    model = hil.load_model(hil.CNN1DConfig(signal_length=4096, filters=[1], global_pool="avg", fc_units=0))
    peaks = []
    for samples in 10_000, 20_000:
        tracemalloc.start()
        prepare_replay(
            model, recording=np.zeros(samples, "h"), options=hil.DataOptions(hop=2, rate=1)
        )._reference()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # The further windows would take 41 MB.
    assert peaks[1] - peaks[0] < 2_000_000


@slow
def test_input_unlike_the_training_data_is_no_event():
    noise = np.random.default_rng(0).choice([-30_000, 30_000], (400, 2))
    windows = Pushes(noise, WINDOW, 4, 0).windows
    assert motions().novelty(windows).min() > 1 and motions().predict(windows).all()
    assert replay(motions(), Emu(), noise, confidence=0).replay.detection.events == []


@slow
def test_an_anomaly_model_finds_what_is_not_healthy(tmp_path):
    for take in range(4):
        write_log(tmp_path / "data/wave" / f"take{take}.csv", session([("wave", 1500)], take + 5)[0])
    dataset = hil.load_dataset(tmp_path / "data", options=hil.DataOptions(window=WINDOW, task="anomaly"))
    plan = ("wave", 300), ("shake", 150), ("wave", 300), ("shake", 150)
    samples, labels = session(plan)
    path = write_log(tmp_path / "log.csv", samples, [name.replace("wave", "normal") for name in labels])
    report = replay(hil.train_model(dataset).model, Emu(), path)
    assert report.passed and report.replay.detection.background == ["normal"]
    assert tally(report)[:2] == (2, 0) and list(report.replay.detection.classes) == ["anomaly"]


@slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"replay": SAMPLES[:31]}, "31 samples at 100 Hz, which is shorter than the model's window of 32"),
        ({"replay": SAMPLES[:0]}, "shorter than the model's window"),
        ({"replay": SAMPLES[:, 0]}, "has 1 channel, and the model takes 2"),
        ({"replay": SAMPLES[None]}, r"shaped \(samples, channels\)"),
        ({"vectors": SAMPLES[None, :32]}, "not both"),
        ({"events": {"background": ["still"]}}, "among the labels: idle, shake, wave"),
        ({"events": {"confidence": 80}}, "from 0 to 1"),
        ({"events": {"hold": 3}, "replay": None}, "--hold is for a replay"),
        ({"options": hil.DataOptions(hop=1 << 30)}, "The hop must be"),
        ({"options": hil.DataOptions(rate=50)}, "takes 100 Hz"),
        ({"count": 0}, "1 or more"),
        ({"min_accuracy": 0.5}, "needs whole windows with one label"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(hil.InputError, match=message):
        hil.run_job(motions(), emu=True, **{"replay": SAMPLES} | arguments)


@slow
def test_a_rate_is_needed_from_somewhere(tmp_path):
    model, path = replace(motions(), reading=None), write_log(tmp_path / "log.csv", SAMPLES, rate=None)
    with pytest.raises(hil.InputError, match=r"log\.csv\) nor the model states a sample rate.*--rate 100"):
        prepare_replay(model, recording=path)
    assert prepare_replay(model, recording=path, options=hil.DataOptions(rate=25)).report.replay.rate == 25
    assert prepare_replay(motions(), recording=path).report.replay.rate == RATE
