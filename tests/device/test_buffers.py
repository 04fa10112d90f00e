"""Guards, and the move from PSRAM to internal RAM, on real MicroPython."""

import subprocess
from dataclasses import replace

import pytest

from hil.api.benchmarking import bench
from hil.api.prepare import run
from hil.api.shipping import deploy, export
from hil.device.layout import WIFI_BYTES, kept_inside, padded
from hil.engines import build
from hil.errors import CheckError, DeviceError
from hil.targets.emu import Emu
from hil.targets.interpreter import find_micropython
from hil.testing import Device
from hil.xtensa.stock import AddressMap
from support.graphs import benchmark_model

pytestmark = pytest.mark.slow

STRAYS = {
    "before the arena": ("int(uint(ptr8(_arena))) - 1", "the arena"),
    "after the arena": ("int(uint(ptr8(_arena))) + {arena}", "the arena"),
    "before the weights": ("{weights} - 20", "the input's scale"),
    "after the weights": ("{weights} + 28", "the input's scale"),
    "in the weights": ("{weights} + 4", "the input's scale"),
}


@pytest.fixture(params=STRAYS)
def stray(request, monkeypatch):
    """Makes viper's `_run` store one byte where it should not, and where that changes no score."""
    address, victim = STRAYS[request.param]
    link = build._link

    def faulty(model, engine, arch, kernels):
        if arch != faulty.arch:
            return link(model, engine, arch, kernels)
        weights = "(((ptr32(directory)[1] << 16) << 16) | ptr32(directory)[0])"
        store = f"    ptr8({address.format(arena=kernels.plan.size, weights=weights)})[0] = 1\n"
        head = "stage: int, last: int) -> int:\n"
        return link(model, engine, arch, replace(kernels, source=kernels.source.replace(head, head + store)))

    def on(target):
        faulty.arch = target.info.arch
        monkeypatch.setattr(build, "_link", faulty)
        return victim

    return on


def test_a_stray_write_stops_the_cycle_model(stray):
    stray(Emu())
    with pytest.raises(DeviceError, match="a store to bytes"):
        run(benchmark_model("strided"), Emu(), count=2)


def test_a_stray_write_fails_every_way_of_running(sim, stray):
    model, victim = benchmark_model("strided"), stray(sim)
    report = run(model, sim, count=2)
    assert not report.passed
    assert f"wrote to or beside {victim}." in next(
        each.detail for each in report.checks if each.name == "memory intact"
    )
    with pytest.raises(CheckError, match="self-check"):
        deploy(model, sim)
    with pytest.raises(CheckError, match="wrote to or beside"):
        bench({"model": model}, sim)
    device = Device(sim)
    device.load(model)
    with pytest.raises(AssertionError, match="wrote to or beside"):
        device.assert_matches_reference()


def test_the_arena_and_the_most_read_weights_go_inside_first():
    sizes, by_use = (5000, 40_000, 9000, 2000), (3, 2, 1, 0)
    assert kept_inside(sizes, by_use, 200_000, 180_000) == [3, 2, 1, 0]
    assert kept_inside(sizes, by_use, WIFI_BYTES + 20_000, 180_000) == [3, 2, 0]
    assert kept_inside(sizes, by_use, 200_000, 4000) == [3]
    assert kept_inside(sizes, by_use, WIFI_BYTES, 90_000) == []


SCRIPT = """
import sys
class esp32:
    HEAP_EXEC = 1
    idf_heap_info = lambda kind: [(0, {free}, {free}, 0)]
sys.modules["esp32"] = esp32
{sabotage}
path, modules = sys.path[:], set(sys.modules)
import model
assert sys.path == path and set(sys.modules) - modules == set(["model"])
with open("/proc/self/maps") as maps:
    code = [[int(end, 16) for end in line.split()[0].split("-")] for line in maps if " rwx" in line]
print([any(low <= model._address(each) < high for low, high in code) for each in model._guarded])
"""
# Internal RAM that does not hold what is written to it.
BAD_RAM = """
import binascii
class flaky:
    calls = []
    crc32 = lambda data: binascii.crc32(data) + (flaky.calls.append(1) or len(flaky.calls) == 1)
sys.modules["binascii"] = flaky
"""


@pytest.fixture
def in_code_memory(sim, tmp_path, monkeypatch):
    """Imports a module on a PC that passes for a PSRAM board, and says which buffers lie among the code."""
    if sim.info.arch != "x64":
        pytest.skip("this needs the native emitter of x86-64")

    def imported(free, psram=(0, 1 << 62), sram=(0, 1 << 62), alias=0, sabotage=""):
        monkeypatch.setitem(build.ADDRESS_MAPS, "x64", AddressMap(psram, sram, alias))
        export(benchmark_model("strided"), tmp_path, arch="x64")
        script = SCRIPT.format(free=free, sabotage=sabotage)
        command = [find_micropython(), "-c", script]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stdout + done.stderr
        return eval(done.stdout)

    return imported


def test_with_psram_the_buffers_move_into_a_function_that_is_never_called(in_code_memory):
    sizes = [each.size for each in build.build_program(benchmark_model("strided")).buffers]
    assert all(in_code_memory(200_000))
    all_but_one = WIFI_BYTES + 100 + sum(map(padded, sorted(sizes)[:-1]))
    assert in_code_memory(all_but_one) == [size != max(sizes) for size in sizes]


@pytest.mark.parametrize(
    "board",
    [{"free": WIFI_BYTES}, {"psram": (0, 1)}, {"sram": (0, 1)}, {"alias": -16}, {"sabotage": BAD_RAM}],
    ids=["Wi-Fi needs it", "no PSRAM", "code in other RAM", "no alias", "fails the self-check"],
)
def test_otherwise_they_stay_on_the_heap(in_code_memory, board):
    assert not any(in_code_memory(**{"free": 200_000} | board))
