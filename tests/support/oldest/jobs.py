"""Jobs that between them run all of `device/`, through the public API alone. Each takes a board's port."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import hil
from hil.compiler import compile_source, device_source
from hil.device.layout import padded
from hil.engines.build import build_program
from hil.graph.config import CNN1DConfig
from hil.graph.task import activate
from hil.targets.survey import survey
from hil.verify.detections import Detector
from hil.verify.pushes import Pushes, reference_words
from support.conversions import hard_raw
from support.driving import assert_layers_right, driver
from support.graphs import hard_levels, random_graph_model
from support.kernels import upload
from support.replays import motions, session
from support.standin.runs import TINY, assert_right

JOBS = []
_PATIENCE = 60


def job(function):
    JOBS.append(function)
    return function


def connect(port, **options):
    return hil.connect(port=port, timeout=_PATIENCE, **options)


def tiny_model(seed=0, activation=None, **keys):
    model = hil.load_model(CNN1DConfig(**TINY | keys), seed=seed)
    return (
        replace(model, graph=replace(model.graph, task=replace(model.task, activation=activation)))
        if activation
        else model
    )


def load(target, model, engine="viper"):
    program = build_program(model, engine, target.info.arch)
    target.load(program)
    return program


def shown(target, script):
    start = "import json\nfrom array import array\nshow = lambda value: print(json.dumps(value))\n"
    return [json.loads(line) for line in target.execute(start + script).splitlines()]


def as_array(values):
    return f"array({values.dtype.char!r}, {values.tobytes()!r})"


@job
def a_survey(port):
    [board] = survey(port, _PATIENCE).boards
    assert (board.problem, board.clock_mhz) == (None, 160)


@job
def another_clock(port):
    with connect(port, freq_mhz=240) as target:
        assert target.info.clock_mhz == 240


@job
def every_call_on_a_target(port):
    models = [tiny_model(signal_length=1500, in_channels=3), *map(random_graph_model, range(6))]
    with connect(port) as target:
        for model, engine in [*((model, "viper") for model in models), (tiny_model(), "bytecode")]:
            program, levels = load(target, model, engine), hard_levels(model, count=1)
            assert_right(program, levels, driver(target).infer(levels))
            assert_layers_right(target, levels[0])
            assert len(driver(target).time_layers(levels[:1])[0]) == len(model.quantized.layers)

            assert target.inspect().damaged == []

            raw = model.quantized.conversion.to_raw(levels[1] * 1.01)
            odd = np.resize(np.float32([np.nan, np.inf, -np.inf, -0.0, 1e-45, -3e38]), raw.shape)
            for window in raw, odd, np.clip(raw, -32768, 32767).astype(np.int16):
                scores, answer, _ = driver(target).predict(window)
                np.testing.assert_array_equal(scores, model.scores(window[None])[0])
                np.testing.assert_allclose(answer.ravel(), model.predict(window[None]).ravel(), rtol=1e-5)
        assert target.events == []


@job
def resampling_takes(port):
    model = replace(tiny_model(), resampled=True)
    with connect(port) as target:
        load(target, model)
        for take in hard_raw(model, length=7):
            np.testing.assert_array_equal(driver(target).predict(take).scores, model.scores(take[None])[0])


@job
def reserving_ram(port):
    """With no native emitter, a function of bytecode stands in for the viper one. Both are laid out alike."""
    mpy = compile_source("def reserved():\n    pass", None)
    before = next(mpy[: -size - 1] for size in range(4, 16) if mpy[-size - 1] == size << 3)
    setting = f"""
import sys
class esp32:
    HEAP_EXEC = 1
    idf_heap_info = lambda kind: [(0, 100_000, 90_000, 0)]
sys.modules["esp32"] = esp32
_PSRAM = _SRAM = 0, 1 << 62
_ALIAS, _RESERVER, _SIZES, _BY_USE = 0, ({before}, b""), (5000, 300, 2000), (2, 0, 1)
scores, _address = None, id
"""
    internal = device_source("internal.py").replace("size << 3 | 2", "size << 3")
    check = "show(sorted((index, len(each)) for index, each in _internal_buffers().items()))"
    with connect(port) as target:
        found = shown(target, "\n".join([setting, device_source("layout.py"), internal, check]))
    assert found == [[[1, padded(300)], [2, padded(2000)]]]


@job
def deploying(port):
    with connect(port) as target:
        target.execute("with open('mine.py', 'w') as file: file.write('kept = 1')")
        for name in "mine", "json":
            with pytest.raises(hil.InputError, match="another --name"):
                hil.deploy(tiny_model(), target, name)
        changed = [hil.deploy(tiny_model(seed), target, "gestures").changed for seed in (0, 1, 1)]
        assert changed == [True, True, False]
    model, window = tiny_model(1), np.arange(-16, 16, dtype=np.int16)
    script = f"""
import gestures, mine
gestures.predict({as_array(window)})
show([mine.kept, list(gestures.scores)])
"""
    with connect(port) as target:
        assert shown(target, script) == [[1, model.scores(window.reshape(1, -1, 1))[0].tolist()]]


@job
def replacing_a_model(port):
    with connect(port) as target:
        listings = []
        for seed in range(3):
            load(target, tiny_model(seed))
            listings += shown(target, "import os\nshow(sorted(os.listdir('.hil')))")
    assert len({len(names) for names in listings}) == 1 and listings[0] != listings[1]


@job
def real_values_and_probabilities(port):
    window = np.linspace(-2, 2, 32, dtype=np.float32)
    with connect(port) as target:
        for activation in "softmax", "sigmoid":
            model = tiny_model(activation=activation)
            load(target, model)
            script = f"model.predict({as_array(window)})\nshow(model.values())\nshow(model.probabilities())"
            values, probabilities = shown(target, script)
            real = model.real(model.scores(window.reshape(1, -1, 1)))
            assert values == pytest.approx(real[0], rel=1e-5)
            assert probabilities == pytest.approx(activate(real, activation)[0], rel=1e-5)
        for outputs in 1, 3:
            model = tiny_model(outputs=outputs)
            load(target, model)
            calls = "model.predict", "model.Stream(4, 'f').push"
            answer, pushed = shown(target, "\n".join(f"show({call}({as_array(window)}))" for call in calls))
            assert answer == pushed
            assert np.ravel(answer) == pytest.approx(
                model.predict(window.reshape(1, -1, 1)).ravel(), rel=1e-5
            )


@job
def streaming(port):
    model = tiny_model(in_channels=2)
    with connect(port) as target:
        load(target, model)
        for kind in "hf":
            samples = np.random.default_rng(0).normal(0, 2, (50, 2)).astype(kind)
            script = f"""
samples, stream = {as_array(samples)}, model.Stream(7, {kind!r})
for _ in range(2):
    for at in range(50):
        if stream.push(samples[2 * at : 2 * at + 2]) is not None:
            show([at + 1, list(model.scores)])
    stream.reset()
"""
            wanted = [[end, model.scores(samples[None, end - 32 : end])[0].tolist()] for end in (32, 39, 46)]
            assert shown(target, script) == wanted * 2


@job
def recording(port):
    counter = "channels = ['n']\nn = 0\ndef read(sample):\n global n\n n += 1\n print(n)\n sample[0] = n"
    with tempfile.TemporaryDirectory() as folder, connect(port) as target:
        (sampler := Path(folder, "counter.py")).write_text(counter)
        recorded = hil.record(sampler, target, rate=2, seconds=1.5, label="a", folder=folder, countdown=0)
        counts = np.loadtxt(recorded.takes[0].files[0], delimiter=",", skiprows=1)[:, 1]
    assert np.diff(counts).tolist() == [1, 1]


@job
def a_replay_and_its_events(port):
    model, samples = motions(), session()[0][400:550]
    script = f"""
samples, stream, events = {as_array(samples)}, model.Stream(4), model.Events()
for at in range(150):
    if (event := events.update(stream.push(samples[2 * at : 2 * at + 2]))) is not None:
        show([event, at + 1])
"""
    pushes = Pushes(samples, 32, 4, seed=0)
    scores = model.scores(pushes.windows)
    counted = Detector(model).events(scores, model.novelty(pushes.windows))
    with connect(port) as target:
        given = [fed.content for fed in pushes.on(target, load(target, model)) if fed.content]
        assert b"".join(given) == reference_words(model, pushes.windows).astype("<i4").tobytes()
        assert shown(target, script) == [[event, pushes.due[at]] for at, event in counted] != []


@job
def wrong_arguments(port):
    script = """
stream = model.Stream(4)
for call, argument in (
    (model.predict, array("f", range(31))), (model.predict, array("i", range(32))),
    (model.predict, [0] * 32), (stream.push, array("f", [0])), (model.Stream, 0),
):
    try:
        call(argument)
    except Exception as error:
        show(type(error).__name__)
"""
    with connect(port) as target:
        load(target, tiny_model())
        assert shown(target, script) == ["ValueError", "TypeError", "TypeError", "TypeError", "ValueError"]
        with pytest.raises(hil.DeviceError, match="ZeroDivisionError"):
            target.execute("1 // 0")


@job
def an_upload(port):
    source = "def f(x, at, scale):\n    print(at)\n    x[at] = 9\n    return scale * 2"
    with connect(port) as target:
        f, x = upload(target, source).f, np.zeros(3, np.int16)
        assert (f(x, 1, 0.25), x.tolist(), f.printed) == (0.5, [0, 9, 0], "1\n")
        with pytest.raises(hil.DeviceError, match=r"mine\.py:3, in f: IndexError"):
            f(x, 3, 0)
        target.execute("kept = [1]")
        load(target, tiny_model())
        assert target.execute("print(kept)") == "[1]\n"
