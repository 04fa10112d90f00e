"""The exported module, imported by real MicroPython with neither the host nor the agent's help."""

import json
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

from hil.api.models import load_model
from hil.api.shipping import export
from hil.engines.build import build_program
from hil.errors import InputError
from hil.graph.config import CNN1DConfig
from hil.graph.take import LONGEST_TAKE
from hil.graph.task import Classes, Regression, activate
from hil.targets.emu import Emu
from hil.targets.interpreter import find_micropython
from support.conversions import hard_raw, sensor_model
from support.driving import driver
from support.graphs import benchmark_model, graph_models, hard_levels

pytestmark = pytest.mark.slow


@pytest.fixture(params=["native", "bytecode"])
def device(request, sim, tmp_path):
    """Exports a model, runs a script beside it, and returns the JSON that the script shows."""
    if request.param == "native" and sim.info.arch is None:
        pytest.skip("this PC's MicroPython has no native emitter")

    def run(model, script, damage=lambda content: content):
        path = export(model, tmp_path, arch=sim.info.arch if request.param == "native" else None)
        path.write_bytes(damage(path.read_bytes()))
        start = (
            "import gc, json, micropython\nfrom array import array\nshow = lambda x: print(json.dumps(x))\n"
        )
        (tmp_path / "script.py").write_text(start + script, encoding="utf-8")
        done = subprocess.run(
            [find_micropython(None), "script.py"],
            cwd=tmp_path,
            capture_output=True,
            encoding="utf-8",
            timeout=120,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return [json.loads(line) for line in done.stdout.split("\n") if line]

    return run


def as_array(window):
    return f"array({window.dtype.char!r}, {window.tobytes()!r})"


def raw_windows(model):
    raw = model.quantized.conversion.to_raw(hard_levels(model, count=1) * 1.01)
    special = [np.nan, -np.nan, np.inf, -np.inf, -0.0, 1e-45, -1e-45, 3e38]
    ends = np.resize(np.array([-32768, 32767, -1, 0, 1], np.int16), raw[0].shape)
    whole = np.clip(raw[:2], -32768, 32767).astype(np.int16)
    return [*raw, np.resize(np.float32(special), raw[0].shape), *whole, ends]


@settings(max_examples=25)
@given(graph_models)
def test_predict_equals_the_host_for_floats_and_int16(sim, model):
    for target in sim, Emu():
        target.load(build_program(model, arch=target.info.arch))
        for window in raw_windows(model):
            scores, answer, _ = driver(target).predict(window)
            assert scores.tolist() == model.scores(window[None])[0].tolist()
            if answer is not None:
                assert np.ravel(answer) == pytest.approx(model.predict(window[None]).ravel(), rel=1e-5)


def test_labels_stay_text_and_probabilities_match(device):
    labels = ('"); raise SystemExit #', "café \\ \U0001f600\n", "@micropython.viper\ndef x")
    model = benchmark_model("strided")
    model = replace(model, graph=replace(model.graph, task=Classes(labels)))
    window = raw_windows(model)[0]
    script = f"""
import model
show([model.labels[model.predict({as_array(window)})], model.labels, model.probabilities()])
"""
    [(label, shown, probabilities)] = device(model, script)
    assert (label, tuple(shown)) == (labels[model.predict(window[None])[0]], labels)
    assert probabilities == pytest.approx(
        activate(model.real(model.scores(window[None])), "softmax")[0], rel=1e-5
    )


def test_a_wrong_size_or_type_raises(device):
    script = """
import model
stream = model.Stream(4)
for call, argument in (
    (model.predict, array("f", range(599))), (model.predict, array("h", range(601))),
    (model.predict, array("i", range(600))), (model.predict, array("H", range(600))),
    (model.predict, list(range(600))), (model.predict, bytes(1200)), (model.predict, None),
    (stream.push, array("h", range(5))), (stream.push, array("f", range(6))), (stream.push, (1,) * 6),
    (model.Stream, 0),
):
    try:
        call(argument)
    except Exception as error:
        show(type(error).__name__)
"""
    wanted = ["ValueError"] * 2 + ["TypeError"] * 5 + ["ValueError", "TypeError", "TypeError", "ValueError"]
    assert device(benchmark_model("imu"), script) == wanted


@pytest.mark.parametrize(("kind", "hop", "chunk"), [("h", 7, 1), ("f", 30, 3), ("h", 130, 10)])
def test_a_stream_predicts_every_hop_on_the_latest_window(device, kind, hop, chunk):
    model, count = benchmark_model("imu"), 100 + 2 * hop + 8 - (108 + 2 * hop) % chunk
    samples = (np.random.default_rng(0).normal(size=(count, 6)) * 2).astype(kind)
    script = f"""
import model
samples, stream = {as_array(samples)}, model.Stream({hop}, {kind!r})
for _ in range(2):
    for at in range(0, {count}, {chunk}):
        answer = stream.push(samples[6 * at : 6 * (at + {chunk})])
        if answer is not None:
            show([at // {chunk}, answer, list(model.scores)])
    stream.reset()
"""
    ends = range(100, count + 1, hop)
    windows = np.array([samples[end - 100 : end] for end in ends])
    wanted = zip(
        [(end - 1) // chunk for end in ends], model.predict(windows), model.scores(windows), strict=True
    )
    assert device(model, script) == [[push, answer, scores.tolist()] for push, answer, scores in wanted] * 2


@pytest.mark.parametrize("device", ["native"], indirect=True)
def test_predicting_and_streaming_allocate_nothing(device):
    script = """
import model
def main():
    floats, whole, sample = array("f", range(600)), array("h", range(600)), array("f", range(6))
    stream, answers = model.Stream(10, "f"), 0
    micropython.heap_lock()
    model.predict(floats)
    model.predict(whole)
    for _ in range(120):
        answers += stream.push(sample) is not None
    micropython.heap_unlock()
    show(answers)
main()
"""
    assert device(benchmark_model("imu"), script) == [3]


@pytest.mark.parametrize("from_end", [20, 400, 3000])
def test_a_damaged_module_fails_its_self_check(device, from_end):
    def flip(content):
        return content[:-from_end] + bytes([content[-from_end] ^ 1]) + content[1 - from_end :]

    script = "try:\n    import model\nexcept RuntimeError as error:\n    show(str(error))"
    [message] = device(benchmark_model("strided"), script, flip)
    assert "self-check" in message


@pytest.mark.parametrize("existing", ["model.mpy", "model.py", "model"])
def test_export_leaves_a_users_files_alone(tmp_path, existing):
    (tmp_path / existing).write_text("mine")
    with pytest.raises(InputError, match="another --name"):
        export(benchmark_model("strided"), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("device", ["native"], indirect=True)
@pytest.mark.parametrize("samples", [20, 7, 301])
def test_a_drivers_buffer_is_read_where_it_lies(device, samples):
    model = replace(sensor_model(20, 3, [(0, 300), (900, 50)]), resampled=True)
    floats, halves = hard_raw(model, length=samples)
    script = f"""
import model
def main(take):
    micropython.heap_lock()
    model.predict(take)
    micropython.heap_unlock()
    show(list(model.scores))
data = {halves.tobytes()!r}
main({as_array(floats)})
main(bytearray(data))
for offset in range(0, 16, 2):
    main(memoryview(bytearray(bytes(offset) + data))[offset:])
odd = memoryview(bytearray(len(data) + 1))[1:]
for wrong in odd, bytearray(0), bytearray(len(data) + 2), bytearray(7), bytearray(6 * {LONGEST_TAKE + 1}):
    try:
        model.predict(wrong)
    except ValueError:
        show("refused")
"""
    wanted = [model.scores(take[None])[0].tolist() for take in (floats, *[halves] * 9)]
    assert device(model, script) == wanted + ["refused"] * 5


@pytest.mark.parametrize("activation", ["none", "relu", "sigmoid"])
@pytest.mark.parametrize("outputs", [1, 3])
def test_a_regression_gives_the_hosts_values(sim, outputs, activation):
    model = load_model(CNN1DConfig(signal_length=16, outputs=outputs, filters=[4], fc_units=0), seed=1)
    model = replace(model, graph=replace(model.graph, task=Regression((), activation)))
    windows = np.random.default_rng(0).normal(0, 3, (12, 16, 1)).astype(np.float32)
    assert (model.scores(windows) < 0).any() and (model.scores(windows) > 0).any()
    native = outputs == 1 and activation != "sigmoid"
    for target, engine in [(sim, "viper"), *[(Emu(), "simd")] * native]:
        target.load(build_program(model, engine, target.info.arch))
        answers = [np.ravel(driver(target).predict(window).answer) for window in windows]
        np.testing.assert_allclose(answers, model.predict(windows), rtol=1e-6)
