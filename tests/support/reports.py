"""Reports of real runs of small models, and ways to make them go wrong."""

from copy import deepcopy
from dataclasses import replace
from functools import cache

import msgspec
import numpy as np

from hil.api.models import train_model
from hil.api.prepare import prepare
from hil.data.dataset import Dataset, Windows
from hil.data.synthetic import vibration_demo
from hil.errors import DeviceError
from hil.gate.speed import spread_of
from hil.graph.config import CNN1DConfig
from hil.targets.emu import Emu
from hil.targets.info import Event, TargetInfo

FILES = ("benchmark.json", "junit.xml", "report.html", "report.json", "summary.md")
BOARD = TargetInfo(
    kind="board",
    arch="xtensawin",
    chip="ESP32-S3",
    firmware="1.29.0",
    clock_mhz=160,
    psram_bytes=0,
    free_heap_bytes=230_000,
    free_code_bytes=150_000,
    port="/dev/ttyACM0",
)


def config_text(filters=8):
    return f"signal_length = 32\nfilters = [4, {filters}]\nfc_units = 0\n"


@cache
def classifier():
    config = CNN1DConfig(signal_length=64, filters=[4, 8], fc_units=0)
    return train_model(vibration_demo(), config, steps=150)


@cache
def regressor():
    demo = vibration_demo()
    train, test = (Windows(part.x, part.x.std(axis=1)) for part in (demo.train, demo.test))
    config = CNN1DConfig(signal_length=64, filters=[4], outputs=1, global_pool="avg", fc_units=0)
    return train_model(Dataset(train, test, (), demo.channel_names), config, steps=150)


class WrongEmu(Emu):
    """Gives a wrong score for the fourth window of a batch."""

    def stream(self, inputs, calls, result):
        for index, timed in enumerate(super().stream(inputs, calls, result)):
            scores = np.frombuffer(timed.content, "<i4").copy()
            scores[0] += 4000 * (index == 3 and len(inputs) > 8)
            yield timed._replace(content=scores.tobytes())


class CrashingEmu(Emu):
    def stream(self, inputs, calls, result):
        yield from super().stream(inputs[:5], calls, result)
        dump = "Guru Meditation Error: Core  1 panic'ed\r\n\x1b[0;31mBacktrace: 0x40381f29 <&>"
        self.events.append(Event(kind="panic", cause="StoreProhibited", vector=5, dump=dump))
        raise DeviceError("The device crashed.")


@cache
def _report(fitted, target):
    run = prepare(fitted().model, vectors=fitted().dataset.test, count=24)
    try:
        return run.on(target())
    except DeviceError:
        return run.report


def report(fitted=classifier, target=Emu):
    """A copy that the test may change."""
    return deepcopy(_report(fitted, target))


def slowed(original, factor, layer=1):
    """The whole model takes `factor` times the cycles, all because of one layer."""
    changed, cost = deepcopy(original), original.esp32s3[original.engine]
    extra, layers = int(np.ceil(cost.cycles * (factor - 1))), list(cost.layers)
    layers[layer] = msgspec.structs.replace(layers[layer], cycles=layers[layer].cycles + extra)
    changed.esp32s3[original.engine] = msgspec.structs.replace(
        cost, cycles=cost.cycles + extra, layers=layers
    )
    return changed


def on_board(repeats, **target):
    """As if a board had measured `repeats`."""
    changed = report()
    changed.target = msgspec.structs.replace(BOARD, **target)
    changed.latency_us.basis, changed.latency_us.repeats = "measured on the board", list(map(float, repeats))
    wait = changed.predict_us
    wait.basis, wait.repeats = changed.latency_us.basis, changed.latency_us.repeats
    if wait.repeats:
        wait.slowest, wait.spread = float(np.median(repeats)), spread_of(wait.repeats)
    return changed


def check(gated, name):
    return next(each for each in gated.checks if each.name.startswith(name))


def relabelled(labels):
    fitted = classifier()
    model = replace(
        fitted.model, graph=replace(fitted.model.graph, task=replace(fitted.model.task, labels=labels))
    )
    return prepare(model, vectors=fitted.dataset.test, count=12).on(Emu())
