import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.errors import InputError
from hil.gate.change import compare
from hil.gate.gating import Gate
from hil.targets.info import TargetInfo
from support.reports import CrashingEmu, WrongEmu, check, classifier, on_board, regressor, report, slowed

STEADY = [1000, 1001, 999, 1002, 998, 1000, 1001]


def on_sim(pc_microseconds):
    changed = report()
    changed.target = TargetInfo(kind="sim", arch="x64", firmware="1.29.0")
    latency = changed.latency_us
    latency.median = latency.p95 = latency.max = pc_microseconds
    latency.repeats = [pc_microseconds] * 7
    return changed


@given(st.floats(0.5, 1.049) | st.floats(1.051, 20))
def test_modelled_cycles_fail_exactly_past_five_percent(factor):
    gated = Gate(baseline=report()).apply(slowed(report(), factor))
    assert gated.passed == (factor < 1.05)
    assert gated.baseline.slowdown == pytest.approx(factor - 1, abs=1e-4)
    assert ("conv2 grew the most" in check(gated, "latency").detail) != gated.passed


@given(st.floats(0.01, 1e7))
def test_the_pcs_time_is_never_gated(pc_microseconds):
    budget = report().predict_us.slowest
    assert Gate(baseline=on_sim(10), max_latency_us=budget).apply(on_sim(pc_microseconds)).passed
    assert not Gate(max_latency_us=budget * 0.999).apply(on_sim(pc_microseconds)).passed


def test_a_boards_noise_raises_no_alarm_and_hides_no_slowdown():
    rng = np.random.default_rng(0)

    def passes(factor):
        old, new = rng.normal(1000, 3, (2, 7))
        old[rng.integers(7)] *= 2
        new[rng.integers(7)] *= 2
        return Gate(baseline=on_board(old)).apply(on_board(new * factor)).passed

    assert all(passes(1) for _ in range(50))
    assert not any(passes(1.06) for _ in range(50))


def test_a_slowdown_within_the_spread_passes_and_says_so():
    noisy = np.array([900, 950, 980, 1000, 1050, 1100, 1150])
    gated = Gate(baseline=on_board(noisy)).apply(on_board(noisy + 70))
    assert gated.passed and "vary too much" in check(gated, "latency").detail
    assert not Gate(baseline=on_board(noisy)).apply(on_board(noisy + 300)).passed


def test_a_budget_on_a_board_has_to_hold_the_spread():
    assert Gate(max_latency_us=1004).apply(on_board(STEADY)).passed
    found = Gate(max_latency_us=1002).apply(on_board(STEADY)).checks[-1]
    assert not found.passed and "1 ms +/- 2.97 us, measured on the board" in found.detail


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"clock_mhz": 240}, "clock was 160 MHz and is now 240 MHz"),
        ({"firmware": "1.25.0"}, "firmware was 1.29.0 and is now 1.25.0"),
        ({"chip": "ESP32-C3"}, "chip was ESP32-S3"),
        ({"psram_bytes": 8_000_000}, "is now in PSRAM"),
        ({"kind": "emu"}, "target was a board and is now the cycle model"),
    ],
)
def test_another_setup_is_never_compared_in_silence(change, words):
    old, new = on_board(STEADY), on_board(STEADY, **change)
    with pytest.raises(InputError, match=words):
        Gate(baseline=old).apply(new)
    assert words in Gate(baseline=old, compare_anyway=True).apply(new).baseline.conflicts[0]


def test_another_engine_is_a_conflict_and_each_report_counts_its_own():
    old = report()
    old.engine = "simd"
    with pytest.raises(InputError, match="engine was simd and is now viper"):
        Gate(baseline=old).apply(report())
    assert not Gate(baseline=old, compare_anyway=True).apply(report()).passed


def test_harmless_differences_are_noted():
    assert compare(report(), report()).notes == []
    assert "was the cycle model and is now the simulator" in compare(report(), on_sim(1)).notes[0]
    moved = compare(on_board(STEADY), on_board(STEADY, port="COM3", serial_number="B", free_heap_bytes=1))
    assert not moved.conflicts and "serial number" in moved.notes[0]


@pytest.mark.parametrize(("stored", "now"), [("F412FA0A0B0C3FCA", "f412fa0a0b0c"), ("123456", None)])
def test_a_serial_number_as_0_1_0_stored_it_is_the_same_board(stored, now):
    assert compare(on_board(STEADY, serial_number=stored), on_board(STEADY, serial_number=now)).notes == []


def test_layers_are_matched_by_name():
    old, new = report(), report()
    layers = new.esp32s3["viper"].layers
    layers[0] = msgspec.structs.replace(layers[0], name="stem")
    layers[1] = msgspec.structs.replace(layers[1], form="other")
    notes = {pair.name: pair.note for pair in compare(old, new).layers}
    assert (notes["stem"], notes["conv1"], notes["dense1"]) == ("added", "removed", "")
    assert notes["conv2"].endswith("-> other")


def test_quality_limits_include_their_bound():
    accuracy, rmse = report().quality.device, report(regressor).quality.device
    assert Gate(min_accuracy=accuracy).apply(report()).passed
    assert Gate(max_rmse=rmse).apply(report(regressor)).passed
    assert not Gate(max_rmse=rmse * 0.99).apply(report(regressor)).passed
    worse = report()
    worse.quality.device -= 0.01
    assert not Gate(min_accuracy=accuracy).apply(worse).passed


def test_a_limit_that_cannot_be_evaluated_is_an_error():
    unlabelled = report()
    unlabelled.quality = None
    for gate, gated, words in (
        (Gate(min_accuracy=0), report(regressor), "Use --max-rmse"),
        (Gate(max_rmse=9), report(), "Use --min-accuracy"),
        (Gate(min_accuracy=0), unlabelled, "no labels"),
        (Gate(max_latency_us=1e9), report(classifier, CrashingEmu), "did not finish"),
    ):
        with pytest.raises(InputError, match=words):
            gate.apply(gated)


def test_unusable_settings_are_refused():
    for settings, words in (
        ({"max_regression": 0.1}, "needs a report"),
        ({"min_accuracy": 95}, "from 0 to 1"),
        ({"max_latency_us": float("nan")}, "must be a number"),
        ({"max_latency_us": "2ms"}, "must be a number"),
        ({"baseline": report(classifier, CrashingEmu)}, "did not finish"),
        ({"baseline": report(classifier, WrongEmu)}, "wrong answers"),
        ({"baseline": on_board([])}, "no latency"),
        ({"baseline": on_board([float("nan")])}, "no latency"),
        ({"baseline": slowed(report(), 0)}, "no latency"),
    ):
        with pytest.raises(InputError, match=words):
            Gate(**settings)


def test_a_baseline_from_another_revision_of_the_cycle_model_is_compared_by_instructions():
    old = report()
    cost = old.esp32s3["viper"]
    old.esp32s3["viper"] = msgspec.structs.replace(cost, revision=1, cycles=cost.cycles * 9 // 10)
    gated = Gate(baseline=old).apply(report())
    assert (gated.passed, gated.baseline.slowdown, gated.baseline.latency.unit) == (True, 0, "instructions")
    assert "Renew the baseline" in " ".join(gated.baseline.notes)

    old.esp32s3["viper"] = msgspec.structs.replace(cost, revision=1, instructions=cost.instructions * 9 // 10)
    assert Gate(baseline=old).apply(report()).passed
    old.model.macs -= 1
    assert not Gate(baseline=old).apply(report()).passed
