"""These run on the simulator and the cycle model, or on a board with `--hil-port=PORT`."""

import numpy as np
import pytest

from hil.gate.gating import Gate
from support.graphs import BENCHMARKS, benchmark_model
from support.reports import classifier, regressor

pytestmark = pytest.mark.slow


def noise(model):
    return np.random.default_rng(0).normal(0, 2, (2, *model.graph.input_shape))


@pytest.mark.parametrize("name", BENCHMARKS)
def test_viper_equals_the_reference(hil_target, name):
    hil_target.assert_matches_reference(noise(hil_target.load(benchmark_model(name))))


@pytest.mark.hil_on("board", "emu")
@pytest.mark.parametrize("name", BENCHMARKS)
def test_simd_equals_the_reference(hil_target, name):
    hil_target.assert_matches_reference(noise(hil_target.load(benchmark_model(name), engine="simd")))


def test_a_trained_classifier_is_accurate_and_quick(hil_target):
    fitted = classifier()
    gate = Gate(min_accuracy=0.8, max_latency_us=5000)
    report = hil_target.assert_passes(fitted.model, gate, vectors=fitted.dataset.test, count=48)
    assert report.quality.device == report.quality.quantized


def test_a_regression_gives_the_hosts_values(hil_target):
    model, windows = hil_target.load(regressor().model), regressor().dataset.test.x[:8]
    assert np.array_equal(hil_target.predict(windows), model.predict(windows))
    hil_target.assert_matches_reference()
    hil_target.assert_latency("5ms")


@pytest.mark.hil_on("board", "sim")
def test_classifying_allocates_nothing(hil_target):
    hil_target.load(classifier().model)
    printed = hil_target.execute("""
        import array, gc

        def allocated(window):
            model.predict(window)
            before = gc.mem_alloc()
            for _ in range(10):
                model.predict(window)
            return gc.mem_alloc() - before

        print(allocated(array.array("f", range(64))))
    """)
    assert int(printed) == 0


@pytest.mark.hil_board
def test_the_board_runs_at_the_clock_in_its_report(hil_target):
    printed = hil_target.execute("import machine; print(machine.freq())")
    assert int(printed) == hil_target.info.clock_mhz * 1_000_000
