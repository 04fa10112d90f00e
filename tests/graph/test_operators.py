"""What every operator promises. Each is found by its `example`, so a new one needs no line here."""

from dataclasses import dataclass, field, fields, make_dataclass, replace

import numpy as np
import pytest

import hil
from hil.choices import ENGINES
from hil.engines.build import build_program
from hil.engines.simd import lowerings
from hil.engines.viper import forms
from hil.engines.viper.site import Kernel
from hil.formats.model_file import read_model, save_model
from hil.graph.network import FloatGraph, Node, layer
from hil.graph.operators import KINDS, FloatOperator, IntOperator
from hil.graph.ops.add import Add, IntAdd
from hil.graph.ops.conv import IntConv
from hil.graph.tensor import INPUT, Shape
from hil.passes.quantize import quantize
from hil.targets.emu import Emu
from support.driving import assert_layers_right
from support.graphs import (
    benchmark_model,
    example_kinds,
    hard_levels,
    ops_of,
    random_graph_model,
    with_int_ops,
)

each_operator = pytest.mark.parametrize("kind", example_kinds(), ids=lambda kind: kind.kind)


@each_operator
@pytest.mark.parametrize("seed", range(5))
def test_it_gives_the_tensors_that_it_declares(kind, seed):
    model = random_graph_model(seed, including=kind)
    raw = model.quantized.conversion.to_raw(hard_levels(model))
    for graph in model.graph, model.quantized:
        values = graph.activations(raw)
        assert {name: values[name].shape[1:] for name in graph.shapes} == graph.shapes
    for name in graph.shapes:
        tensor = graph.tensors[name]
        assert (values[name].dtype, len(tensor.step)) == (tensor.dtype, tensor.shape.channels)
        assert tensor.dtype != "int8" or values[name].min() >= tensor.floor


@each_operator
@pytest.mark.parametrize("seed", range(3))
def test_it_is_stored_whole_and_is_exact_on_every_engine(kind, seed, tmp_path):
    model = random_graph_model(seed, including=kind)
    save_model(model, tmp_path / "model.npz")
    opened, target = read_model(tmp_path / "model.npz"), Emu()
    assert opened.digest == model.digest
    for engine in ENGINES:
        target.load(build_program(opened, engine))
        assert_layers_right(target, hard_levels(model, count=1)[1])


def test_the_hash_survives_a_new_field_and_a_new_class_name():
    model = benchmark_model("strided")
    op = ops_of(model.quantized)["conv1"]
    later = make_dataclass(
        "Later", [("added", int, field(default=0))], bases=(IntConv,), frozen=True, eq=False, kw_only=True
    )
    same = later(**{each.name: getattr(op, each.name) for each in fields(op)})
    assert with_int_ops(model, conv1=same).digest == model.digest
    for change in {"added": 1}, {"shift": op.shift + 1}, {"bias": op.bias + 1}, {"weight": op.weight[::-1]}:
        assert with_int_ops(model, conv1=replace(same, **change)).digest != model.digest


@pytest.fixture
def halves_model(monkeypatch):
    """A model with an operator of two outputs, which only viper has a kernel for."""

    class Halves:
        def outputs(self, source):
            return [replace(source, shape=source.shape._replace(length=source.shape.length // 2))] * 2

        def apply(self, values):
            return np.split(values, 2, axis=1)

    @dataclass(frozen=True)
    class IntHalves(Halves, IntOperator):
        pass

    @dataclass(frozen=True)
    class FloatHalves(Halves, FloatOperator):
        example = None

        def quantize(self, source):
            return IntHalves()

        def title(self, source):
            return "halves"

    def copies(site):
        code, size = site.start(), site.target.size
        code.point("source")
        for index in range(2 * size):
            code.store(("target", "target1")[index // size], index % size, f"p[{index}]")
        yield Kernel("copy", [code])

    IntHalves.kind = "int_halves"
    monkeypatch.setitem(forms.FORMS, IntHalves, copies)
    assert IntHalves not in lowerings.LOWERINGS and "int_halves" not in KINDS
    layers = Node("halves", FloatHalves(), (INPUT,), ("early", "late")), layer("sum", Add(), "late", "early")
    windows = np.random.default_rng(0).standard_normal((64, 6, 3), np.float32)
    return quantize(FloatGraph.of(Shape(6, 3), layers), windows, trained=False)


def test_a_node_may_have_several_outputs(halves_model, sim):
    assert isinstance(ops_of(halves_model.quantized)["sum"], IntAdd)
    window = np.random.default_rng(1).uniform(-1, 1, (1, 6, 3))
    assert halves_model.predict(window)[0] == pytest.approx((window[0, :3] + window[0, 3:]).ravel(), abs=0.1)
    for target in sim, Emu():
        target.load(build_program(halves_model, "viper", target.info.arch))
        assert_layers_right(target, hard_levels(halves_model)[2])


def test_one_engines_refusal_is_recorded_and_the_other_goes_on(halves_model, tmp_path):
    why = "The simd engine has no kernel for halves (int_halves)."
    report = hil.run_job(halves_model, emu=True, count=2, out=tmp_path)
    assert (report.passed, list(report.esp32s3), report.refusals) == (True, ["viper"], {"simd": why})
    assert why in (tmp_path / "report.html").read_text("utf-8")
    assert hil.summarize(halves_model).refusals == {"simd": why}
    timings = hil.bench({"halves": halves_model}, Emu()).models[0].engines
    assert timings["viper"].time_us and timings["simd"].refusal == why
    with pytest.raises(hil.InputError, match="no kernel for halves") as caught:
        hil.run_job(halves_model, emu=True, engine="simd")
    assert caught.value.report.error == why
