"""The generated kernels against the reference: on real MicroPython, and as 32-bit Xtensa code."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hil.api.models import load_model
from hil.costs.estimate import estimate
from hil.engines import build
from hil.engines.viper import assemble, baked
from hil.engines.viper.assemble import candidates
from hil.engines.viper.site import sites
from hil.graph.config import CNN1DConfig
from hil.graph.tensor import INPUT
from hil.targets.emu import Emu
from support.driving import assert_layers_right, driver
from support.graphs import (
    BENCHMARKS,
    benchmark_model,
    config_models,
    graph_models,
    hard_levels,
    largest_layer,
    seeds,
    with_int_ops,
)
from support.viper_shapes import VIPER_SHAPES

pytestmark = pytest.mark.slow

WIDE = CNN1DConfig(
    signal_length=6, in_channels=37, filters=[131, 9], paddings=[1, 1], pool_size=[1, 2], fc_units=0
)

LANED_FORMS = [
    "table, 2 steps",
    "table, 2 channels",
    "table, 4 channels",
    "table, in chunks",
    "baked, 2 steps",
]

WHOLE_LAYERS = {
    "cnn1d": 236_712,
    "imu": 1_437_347,
    "pointwise": 1_578_736,
    "rul": 5_506_675,
    "separable": 1_258_537,
    "stream": 3_254_878,
    "strided": 155_728,
    "vibration": 1_319_572,
}
"""Instructions with each layer in one function, however large."""
C_PEER_ON_STRIDED = 328_627


def assert_exact(target, model, engine="viper", native=True):
    program = build.build_program(model, engine, target.info.arch if native else None)
    target.load(program)
    levels = hard_levels(model, count=1)
    scores = [each.scores.tolist() for each in driver(target).infer(levels)]
    assert scores == model.quantized.scores(levels, INPUT).tolist(), program.kernels.forms
    assert_layers_right(target, levels[1])


def force_forms(patch, pick):
    patch.setattr(assemble, "choices", lambda sites, candidates: [list(map(pick, candidates))])


@pytest.mark.parametrize("name", BENCHMARKS)
def test_benchmarks_are_exact_in_the_simulator(sim, name):
    assert_exact(sim, benchmark_model(name))


@settings(max_examples=40)
@given(config_models)
def test_random_configs_are_exact(sim, model):
    assert_exact(sim, model)
    assert_exact(Emu(), model)


@settings(max_examples=60)
@given(graph_models | config_models, seeds)
def test_any_choice_of_forms_is_exact(sim, model, seed):
    rng = np.random.default_rng(seed)
    with pytest.MonkeyPatch.context() as patch:
        force_forms(patch, lambda kernels: kernels[rng.integers(len(kernels))])
        assert_exact(sim, model)
        assert_exact(Emu(), model)


@pytest.mark.parametrize("form", [*LANED_FORMS, "table", "locals"])
@pytest.mark.parametrize("signs", [(127,), (-127,), (127, -127)])
def test_lanes_hold_the_largest_weights_on_the_largest_inputs(sim, monkeypatch, form, signs):
    model, rng = load_model(WIDE), np.random.default_rng(0)

    def extreme(node):
        weight = rng.choice(np.array(signs, np.int8), node.op.weight.shape)
        middle = -64 * weight.sum(axis=(1, 2), dtype=np.int32) * (node.name != "conv1") + (100 << 14)
        return replace(node.op, weight=weight, shift=14, bias=middle)

    model = with_int_ops(model, **{node.name: extreme(node) for node in model.quantized.layers[:-1]})
    force_forms(
        monkeypatch, lambda kernels: ([kernels[0]] + [each for each in kernels if each.form == form])[-1]
    )
    assert form in build.build_program(model).kernels.forms.values()
    assert_exact(sim, model)
    assert_exact(Emu(), model)


@settings(max_examples=12)
@given(graph_models | config_models)
def test_the_same_source_is_exact_as_bytecode(sim, model):
    assert_exact(sim, model, native=False)


@settings(max_examples=10)
@given(graph_models | config_models)
def test_the_baselines_are_exact(sim, model):
    assert_exact(sim, model, "textbook")
    assert_exact(sim, model, "bytecode")


@pytest.mark.parametrize("name", BENCHMARKS)
def test_modelled_cost_and_memory_are_within_their_limits(name):
    graph = benchmark_model(name).quantized
    cost = estimate(build.build_program(benchmark_model(name)))
    assert cost.instructions <= 1.1 * WHOLE_LAYERS[name]
    assert cost.code_bytes < 100_000
    assert cost.arena_bytes <= 2 * largest_layer(graph) + 4096


@pytest.mark.parametrize("name", VIPER_SHAPES)
def test_other_shapes_take_at_most_six_instructions_a_mac(name):
    model = load_model(VIPER_SHAPES[name])
    cost = estimate(build.build_program(model))
    assert cost.instructions <= 6 * model.quantized.macs
    assert cost.arena_bytes <= 2 * largest_layer(model.quantized) + 4096


@pytest.mark.parametrize("form", LANED_FORMS)
@pytest.mark.parametrize("filters", [5, 6, 7])
def test_lanes_hold_signed_inputs_whose_products_all_have_one_sign(sim, monkeypatch, form, filters):
    model = load_model(CNN1DConfig(signal_length=44, filters=[filters], kernels=[41], fc_units=0))
    first = model.quantized.layers[0].op
    signs = np.resize([1, -1, -1, 1, 1], filters)[:, None, None]
    weight = np.random.default_rng(0).integers(0, 128, first.weight.shape) * signs
    bias = np.full(filters, 64 << 13, np.int32)
    model = with_int_ops(model, conv1=replace(first, weight=weight.astype(np.int8), shift=13, bias=bias))
    force_forms(monkeypatch, lambda kernels: [kernels[0], *(k for k in kernels if k.form == form)][-1])
    assert build.build_program(model).kernels.forms["conv1"] == form
    assert_exact(sim, model)
    assert_exact(Emu(), model)


def test_viper_takes_under_half_the_instructions_of_the_c_peer():
    assert estimate(build.build_program(benchmark_model("strided"))).instructions <= C_PEER_ON_STRIDED / 2


@pytest.mark.parametrize("name", BENCHMARKS)
def test_functions_are_small_and_load_from_the_largest_down(name):
    program = build.build_program(benchmark_model(name))
    sizes = [len(code) for function, code in program.functions.items() if function in program.kernels.source]
    assert sizes == sorted(sizes, reverse=True)
    assert sizes[0] < 15_000


@settings(max_examples=20)
@given(graph_models | config_models, st.sampled_from(["baked", "baked, 2 steps"]))
def test_a_layer_is_exact_however_it_is_shared_among_functions(sim, model, form):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(baked, "MAX_FUNCTION_BYTES", 900)
        force_forms(patch, lambda kernels: next((each for each in kernels if each.form == form), kernels[0]))
        assert_exact(sim, model)
        assert_exact(Emu(), model)


def test_code_stays_small_however_deep_the_model():
    deep = CNN1DConfig(signal_length=8, filters=[24] * 40, paddings=["same"] * 40, pool_size=1)
    assert build.build_program(load_model(deep)).code_bytes < 100_000


@pytest.mark.parametrize("arch", ["xtensa", "rv32imc", "armv6m", "armv7emsp", "x86"])
@pytest.mark.parametrize("name", ["cnn1d", "pointwise", "rul"])
def test_other_chips_compile(arch, name):
    assert build.build_program(benchmark_model(name), "viper", arch).code_bytes > 0


@pytest.mark.parametrize("name", BENCHMARKS)
def test_the_source_avoids_the_emitters_faults(name):
    source = build.build_program(
        load_model(WIDE) if name == "cnn1d" else benchmark_model(name)
    ).kernels.source
    assert max(map(int, re.findall(r"\[(-?\d+)\] = ", source))) <= 255
    assert not re.search(r"\[-\d+\] = |[=(] ?[-~][a-z(]", source)
    for function in source.split("@micropython.viper"):
        assert len(set(re.findall(r"^ +(\w+) = ", function, re.MULTILINE))) < 240


@pytest.mark.parametrize(("filters", "groups"), [(130, 1), (300, 1), (264, 264)])
@pytest.mark.parametrize("pool", [1, 2, 3])
def test_every_form_is_exact_on_xtensa_at_indices_above_255(monkeypatch, filters, groups, pool):
    keys = {"in_channels": groups, "groups": groups, "pool_size": pool, "global_pool": "avg", "fc_units": 0}
    model = load_model(CNN1DConfig(signal_length=7, filters=[filters], kernels=[2], **keys))
    first = sites(model.quantized, model.probes)[0]
    for kernel in {each.form: each for each in candidates(first)}.values():
        chosen = iter([kernel])
        force_forms(monkeypatch, lambda kernels, chosen=chosen: next(chosen, kernels[0]))
        assert_exact(Emu(), model)
