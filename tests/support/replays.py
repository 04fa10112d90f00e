"""A made-up accelerometer, models of it, and recordings to replay."""

from functools import cache

import numpy as np

from hil.api.models import train_model
from hil.data.dataset import Dataset, Windows
from hil.data.reading import Reading
from hil.graph.config import CNN1DConfig

RATE, WINDOW = 100, 32
PITCHES = {"idle": 0, "shake": 1.5, "wave": 0.4}
SESSION = ("idle", 200), ("wave", 100), ("idle", 100), ("shake", 150), ("wave", 100), ("idle", 150)


def motion(name, samples, rng):
    phase = np.arange(samples)[:, None] * PITCHES[name] + rng.uniform(0, 7) + (0, 1)
    return (np.sin(phase) * 5000 * bool(PITCHES[name]) + rng.normal(0, 200, (samples, 2))).astype(np.int16)


def session(plan=SESSION, seed=1):
    """The samples, and each one's label."""
    rng = np.random.default_rng(seed)
    samples = np.concatenate([motion(name, count, rng) for name, count in plan])
    return samples, [name for name, count in plan for _ in range(count)]


def write_log(path, samples, labels=None, rate=RATE):
    header = ["time_ms"] * bool(rate) + ["x", "y"] + ["label"] * bool(labels)
    rows = [
        [*([1000 * at / rate] if rate else []), *sample, *([labels[at]] if labels else [])]
        for at, sample in enumerate(samples.tolist())
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in [header, *rows]), encoding="utf-8")
    return path


@cache
def motions(regression=False):
    """Tells the three motions apart, or else gives the pitch."""
    rng, y = np.random.default_rng(0), np.arange(150) % 3
    x = np.float32([motion(list(PITCHES)[label], WINDOW, rng) for label in y])
    windows = Windows(x, np.float32(list(PITCHES.values()))[y, None] if regression else y)
    reading = Reading(rate=RATE, channels=("x", "y"))
    dataset = Dataset(windows, windows, () if regression else tuple(PITCHES), ("x", "y"), reading=reading)
    shape = {
        "signal_length": WINDOW,
        "in_channels": 2,
        "outputs" if regression else "num_classes": 1 if regression else 3,
    }
    config = CNN1DConfig(filters=[8], kernels=5, global_pool="avg", fc_units=0, **shape)
    return train_model(dataset, config, steps=250).model
