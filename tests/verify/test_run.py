from dataclasses import replace

import numpy as np
import pytest

from hil.api.assessment import summarize
from hil.api.benchmarking import bench
from hil.api.models import load_model
from hil.api.prepare import prepare, run
from hil.data.dataset import Windows
from hil.engines.build import build_program
from hil.engines.catalogue import check_engine
from hil.errors import CheckError, InputError
from hil.graph.config import CNN1DConfig
from hil.graph.tensor import INPUT
from hil.targets.base import PanicError
from hil.targets.emu import Emu
from hil.targets.info import TargetInfo
from hil.verify import verification
from hil.verify.proof import prove_kernels
from hil.verify.vectors import edge_cases
from support.driving import driver
from support.graphs import BENCHMARKS, ROOT, benchmark_model, ops_of, with_int_ops

GOLDEN = ROOT / "vectors" / "format1" / "classifier.npz"


def corrupted(model, layer):
    op = ops_of(model.quantized)[layer]
    weight = op.weight.copy()
    weight[2, 0, 0] += -100 if weight[2, 0, 0] > 0 else 100
    return with_int_ops(model, **{layer: replace(op, weight=weight)})


@pytest.fixture
def push_instead(monkeypatch):
    """Makes the device get another model than the one that the host compares with."""

    def use(wrong):
        def build(program, arch):
            return replace(build_program(wrong, program.engine, arch), model=program.model)

        monkeypatch.setattr(verification, "for_arch", build)

    return use


@pytest.mark.parametrize("name", BENCHMARKS)
@pytest.mark.slow
def test_benchmarks_pass_in_the_simulator(sim, name):
    report = run(benchmark_model(name), sim, count=8)
    assert (report.passed, report.vectors.count, report.vectors.mismatches) == (True, 16, 0)
    assert report.quality is None
    assert report.latency_us.basis == "timed on this PC"
    assert report.esp32s3["simd"].cycles < report.esp32s3["viper"].cycles


def test_a_models_own_vectors_give_three_qualities():
    report = run(GOLDEN, Emu())
    stored = np.load(GOLDEN.with_suffix(".vectors.npz"))
    accuracy = np.mean(load_model(GOLDEN).predict(stored["x"]) == stored["y"])
    assert report.quality.device == report.quality.quantized == accuracy
    assert report.quality.float > 0.8
    assert report.latency_us.basis == "modelled"


@pytest.mark.parametrize(
    ("layer", "tensor"), [("conv1", "pool1"), ("conv2", "global_pool"), ("dense1", "dense1")]
)
@pytest.mark.slow
def test_a_corrupted_weight_fails_the_run_and_is_traced_and_replayed(
    sim, push_instead, tmp_path, layer, tensor
):
    model = load_model(GOLDEN)
    wrong = corrupted(model, layer)
    push_instead(wrong)
    report = prepare(GOLDEN, save_to=tmp_path).on(sim)
    found = report.vectors.first_mismatch
    assert not report.passed
    assert (found.layer, found.channel) == (layer, 2)

    levels = model.levels(np.load(found.saved)["x"])
    values = [each.quantized.activations(levels, INPUT)[tensor][0, found.step, 2] for each in (wrong, model)]
    assert [found.device, found.reference] == values

    again = run(GOLDEN, sim, vectors=found.saved).vectors.first_mismatch
    assert (again.vector, again.layer, again.step, again.device) == (0, layer, found.step, found.device)


def test_a_fault_in_input_conversion_alone_fails_the_run(sim, push_instead):
    model = load_model(GOLDEN)
    scale = replace(model.quantized.conversion, center=model.quantized.conversion.center + 4000)
    push_instead(with_int_ops(model, input=scale))
    report = run(GOLDEN, sim)
    assert not report.passed
    assert "predict()" in report.vectors.first_mismatch.layer


def test_a_wrong_vector_kernel_is_caught_before_any_vector(push_instead):
    model = load_model(GOLDEN)
    second = ops_of(model.quantized)["conv2"]
    push_instead(with_int_ops(model, conv2=replace(second, shift=second.shift + 1)))
    job = prepare(GOLDEN, engine="simd")
    with pytest.raises(CheckError, match=r"conv2 failed its known-answer test.*--engine viper"):
        job.on(Emu())
    assert (job.report.passed, job.report.vectors.count) == (False, 0)


def test_a_panic_in_a_vector_kernel_names_the_layer():
    class Panicking(Emu):
        def walk(self, data, steps):
            yield from super().walk(data, steps[:2])
            raise PanicError("IllegalInstruction")

    target, program = Panicking(), build_program(load_model(GOLDEN), "simd")
    target.load(program)
    with pytest.raises(PanicError, match=r"(?s)conv2 crashed.*IllegalInstruction.*--engine viper"):
        prove_kernels(driver(target))


@pytest.mark.parametrize("chip", ["ESP32", "ESP32S2", "ESP32-C3", None])
def test_simd_is_refused_on_other_chips(chip):
    check_engine("simd", TargetInfo(kind="board", chip="ESP32S3"))
    check_engine("simd", TargetInfo(kind="board", chip="ESP32-S3"))
    with pytest.raises(InputError, match="--engine viper"):
        check_engine("simd", TargetInfo(kind="board", chip=chip, arch="xtensawin"))


def test_edge_cases_reach_the_levels_that_they_name():
    model = benchmark_model("imu")
    levels = {name: model.levels(window[None])[0] for name, window in edge_cases(model).items()}
    assert (levels["highest"] == 127).all() and (levels["lowest"] == -127).all()
    assert np.flatnonzero(levels["impulse at the start"][:, 0]).tolist() == [0]
    assert np.flatnonzero(levels["impulse at the end"][:, 0]).tolist() == [99]
    assert levels["alternating signs"][:3, 0].tolist() == [127, -127, 127]


def test_windows_of_the_wrong_shape_are_refused(sim):
    with pytest.raises(InputError, match=r"\(N, 64, 1\)"):
        run(GOLDEN, sim, vectors=Windows(np.zeros((3, 63, 1), np.float32)))


def test_bench_times_what_each_target_can_run(sim):
    models = {"golden": load_model(GOLDEN)}
    on_pc, modelled = (bench(models, target).models[0].engines for target in (sim, Emu()))
    assert [name for name, timing in on_pc.items() if timing.time_us] == ["viper", "textbook", "bytecode"]
    assert [name for name, timing in modelled.items() if timing.time_us] == ["simd", "viper", "textbook"]
    assert modelled["simd"].speedup > modelled["viper"].speedup > 6


@pytest.mark.slow
def test_summary_tells_a_model_that_needs_psram():
    small, large = (
        CNN1DConfig(signal_length=128, filters=[8], pool_size=1, fc_units=units) for units in (8, 300)
    )
    assert summarize(load_model(small)).fits["viper"].without_psram
    fit = summarize(load_model(large)).fits["viper"]
    assert (fit.without_psram, fit.with_psram) == (False, True)


def test_a_callers_targets_are_reshaped_or_refused():
    stored = np.load(GOLDEN.with_suffix(".vectors.npz"))
    x, y = stored["x"], stored["y"]
    assert run(GOLDEN, Emu(), vectors=Windows(x, y[:, None])).quality == run(GOLDEN, Emu()).quality
    for wrong in y[1:], y.astype(str), y + 7:
        with pytest.raises(InputError, match="class indices from 0 to 2"):
            prepare(GOLDEN, vectors=Windows(x, wrong))
