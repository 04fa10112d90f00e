"""A classifier's novelty: its layers on both engines, its calibration and its cost."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from scipy.spatial.distance import cdist

from hil.api.models import load_model, train_demo, train_model
from hil.choices import ENGINES
from hil.costs.estimate import estimate
from hil.data.dataset import ORIGIN, Windows
from hil.data.load import load_dataset
from hil.data.synthetic import vibration_demo
from hil.engines.build import build_program
from hil.formats.model_file import read_model, save_model
from hil.graph.config import CNN1DConfig
from hil.graph.network import FloatGraph, layer
from hil.graph.ops.distance import Distance, nearest
from hil.graph.tensor import INPUT, Shape
from hil.passes.known_limit import limit_for
from hil.passes.novelty import with_novelty
from hil.passes.quantize import quantize
from support.graphs import benchmark_model, graph_models, seeds
from support.layers import assert_exact_everywhere, conv, noise


@cache
def demo():
    return train_demo().model


def given_novelty(model, count=40):
    raw = model.quantized.conversion.to_raw(noise(model.graph.input_shape, 2 * count) * 30)
    return with_novelty(model, Windows(raw[:count], np.arange(count) % 3), Windows(raw[count:])), raw


@given(seeds)
def test_the_nearest_distance_is_scipys(seed):
    rng = np.random.default_rng(seed)
    x, centres = rng.integers(-128, 128, (2, 5, 7, 3), np.int8)
    assert (
        nearest(x, centres).tolist()
        == cdist(x.reshape(5, -1), centres.reshape(5, -1), "sqeuclidean").min(1).tolist()
    )


@pytest.mark.slow
@settings(max_examples=15)
@given(seeds)
def test_a_distance_is_exact_on_both_engines(sim, seed):
    rng = np.random.default_rng(seed)
    shape = Shape(int(rng.choice([1, 2, 7, 40])), int(rng.choice([1, 3, 16, 19])))
    first = [layer("conv", conv(shape.channels, shape.channels, relu=True), INPUT)][: rng.integers(2)]
    centres = rng.integers(-128, 128, (rng.integers(1, 6), *shape)).astype(np.float32)
    last = layer(
        "distance", Distance(centres, int(rng.integers(1, 10**6)), np.ones(1)), "conv" if first else INPUT
    )
    assert_exact_everywhere(quantize(FloatGraph.of(shape, [*first, last]), noise(shape), trained=False), sim)


@pytest.mark.slow
@settings(max_examples=12)
@given(graph_models)
def test_any_network_keeps_its_scores_and_gives_the_hosts_novelty(sim, model):
    scored, raw = given_novelty(model)
    np.testing.assert_array_equal(scored.scores(raw), model.scores(raw))
    assert_exact_everywhere(scored, sim, count=2)
    sim.load(build_program(scored, arch=sim.info.arch))
    script = (
        f"from array import array\nmodel.predict(array('f', {raw[-1].tobytes()}))\nprint(model.novelty())"
    )
    assert float(sim.execute(script)) == pytest.approx(scored.novelty(raw[-1:])[0])


@pytest.mark.slow
def test_about_one_known_window_in_a_hundred_passes_1_and_strangers_do():
    known = np.concatenate([vibration_demo(seed).train.x for seed in range(1, 5)])
    assert 0.002 < np.mean(demo().novelty(known) > 1) < 0.03
    assert np.mean(demo().novelty(known[:100] * 0 + known.max()) > 1) > 0.95


@pytest.mark.slow
def test_the_model_file_keeps_the_novelty(tmp_path):
    save_model(demo(), tmp_path / "m.npz")
    windows = vibration_demo(1).test.x
    np.testing.assert_array_equal(read_model(tmp_path / "m.npz").novelty(windows), demo().novelty(windows))


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["cnn1d", "strided", "imu"])
def test_it_adds_under_five_percent_to_the_modelled_cycles(name, engine):
    plain = benchmark_model(name)
    before, after = (estimate(build_program(each, engine)) for each in (plain, given_novelty(plain)[0]))
    assert before.predict_cycles < after.predict_cycles < 1.05 * before.predict_cycles


def test_a_model_that_cannot_tell_gives_0():
    model = benchmark_model("strided")
    assert model.novelty(noise(model.graph.input_shape, 2)).tolist() == [0, 0]


@pytest.mark.parametrize(("classes", "held_out"), [([0, 1], 1), ([0, 0, 0, 1, 2, 2], 2), ([1] * 9, 3)])
def test_the_fewest_windows_and_constant_ones_give_a_limit(classes, held_out):
    model = load_model(CNN1DConfig(signal_length=16, filters=[4]))
    for x in noise((16, 1), len(classes) + held_out), np.zeros((len(classes) + held_out, 16, 1), np.float32):
        scored = with_novelty(model, Windows(x[held_out:], np.array(classes)), Windows(x[:held_out]))
        assert (scored.novelty(x[:held_out]) <= 1.5).all()


def test_a_layer_that_is_called_novelty_keeps_its_name():
    model = benchmark_model("strided")
    nodes = tuple(
        replace(node, name="novelty") if node.name == "conv1" else node for node in model.quantized.nodes
    )
    names = [
        node.name
        for node in given_novelty(replace(model, quantized=replace(model.quantized, nodes=nodes)))[
            0
        ].quantized.nodes
    ]
    assert len(set(names)) == len(names)


@pytest.mark.parametrize("count", [20, 100, 1000])
def test_the_limit_lets_about_the_asked_share_pass(count):
    rng = np.random.default_rng(0)
    fresh = 100 * rng.chisquare(8, 20_000)
    shares = [np.mean(fresh > limit_for(100 * rng.chisquare(8, count), 0.01)) for _ in range(100)]
    assert 0.005 < np.mean(shares) < 0.03


@pytest.mark.slow
@pytest.mark.parametrize("name", ["esp32_wand", "arduino_gestures"])
def test_a_gesture_model_rejects_still_and_shaken_input(shared_data, name):
    data = load_dataset(shared_data / name)
    model, x = train_model(data).model, data.train.x
    shaking = noise(x.shape[1:], 200) * x.std(axis=(0, 1))
    for strange in x.mean(axis=(0, 1)) + shaking / 50, x.mean(axis=(0, 1)) + shaking:
        assert np.mean(model.novelty(strange) > 1) >= 0.95
    assert np.mean(model.novelty(data.test.x) > 1) <= 0.05


def test_windows_move_off_the_grid_only_within_their_recording():
    origins = np.array([(place, start) for place in "ab" for start in range(0, 640, 64)], ORIGIN)
    ramps = np.float32(
        origins["sample"][:, None] + np.arange(128) + 5000 * (origins["place"] == "b")[:, None]
    )
    moved = Windows(ramps[:, :, None].copy(), origins=origins).off_the_grid(100).x[:, :, 0]
    assert (np.diff(moved) == 1).all() and len(set(moved[:, 0] % 64)) > 10
    assert ((moved - ramps) // 64 == 0).all()
