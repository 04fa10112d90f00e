"""int16 signals, and small models with a front end."""

from dataclasses import replace

import numpy as np

from hil.api.models import load_model
from hil.engines.build import build_program
from hil.engines.model_program import LOAD_LEVELS
from hil.graph.config import CNN1DConfig
from hil.graph.fourier import RADICES
from hil.targets.emu import ModelledModule
from support.graphs import seeds, with_int_ops

TOP, BOTTOM = 32767, -32768


def hard_sounds(length, rng):
    """By name: what drives the transform's sums, its mean or its scaling to their ends."""
    time = np.arange(length)
    lone = time % 97 == rng.integers(97)
    squares = {
        f"square of {period:.1f}": np.where(time % period < period / 2, TOP, BOTTOM)
        for period in (2, 4, rng.uniform(2, 16), rng.uniform(16, length))
    }
    sounds = {
        **squares,
        "impulses": lone * TOP,
        "impulses from the lower rail": np.where(lone, TOP, BOTTOM),
        "impulses from the upper rail": np.where(lone, BOTTOM, TOP),
        "upper rail": np.full(length, TOP),
        "lower rail": np.full(length, BOTTOM),
        "silence": 0 * time,
        "one count": rng.integers(-1, 1, length),
        "one count on the lower rail": BOTTOM + lone,
        "both rails": rng.choice([BOTTOM, TOP], length),
        "ramp": np.linspace(BOTTOM, TOP, length),
        "swelling noise": rng.uniform(-1, 1, length) * np.geomspace(1, TOP, length),
        "noise on an offset": rng.normal(rng.uniform(-2e4, 2e4), 10 ** rng.uniform(0, 3), length),
    }
    return {name: np.rint(sound).astype(np.int16) for name, sound in sounds.items()}


def hard_windows(model, rng):
    """Every hard sound in turn, in a random order, with another in each channel."""
    length, channels = model.graph.input_shape
    sounds = rng.permutation([*hard_sounds(length, rng).values()])
    return sounds[np.add.outer(range(len(sounds)), range(channels)) % len(sounds)].swapaxes(1, 2)


def front_end_model(length, hop, bands, frames, channels=1, mel=True, floor=-128):
    config = CNN1DConfig(
        signal_length=length + hop * (frames - 1),
        in_channels=channels,
        frontend="mel" if mel else "spectrum",
        sample_rate=16000,
        frame_length=length,
        frame_hop=hop,
        frame_bins=bands,
        filters=[4],
        kernels=[1],
        paddings=[0],
        pool_size=[1],
        global_pool="avg",
        fc_units=0,
    )
    model = load_model(config)
    # No one offset leaves both the loudest and the faintest sounds unclamped.
    node = model.quantized.layers[0]
    offset = node.op.offset + np.resize(np.array([-90, 40, -35, 170], np.int32), bands * channels)
    return with_int_ops(model, **{node.name: replace(node.op, offset=offset, floor=floor)})


def random_front_end(seed):
    rng = np.random.default_rng(seed)
    length, mel = int(rng.choice([128, 128, *RADICES])), bool(rng.integers(2))
    hop, frames = int(rng.integers(1, length + 1)), int(rng.choice([1, 2, 5]))
    bands, channels = int((length // (2 + 2 * mel)) ** rng.random()), int(rng.choice([1, 1, 2, 3]))
    return front_end_model(length, hop, bands, frames, channels, mel, int(rng.choice([-128, -100, 0])))


def frame_cycles(model, engine):
    """Modelled, for one channel of each hard sound. The call from Python is left out."""
    program, graph = build_program(model, engine), model.quantized
    module, frames = ModelledModule(program), graph.results(graph.layers[0])[0].shape.length
    for window in hard_windows(model, np.random.default_rng(0)):
        module.write(window)
        module.call(LOAD_LEVELS)
        call, whole = (module.call(program.run(0, layers))[1].cycles for layers in (0, 1))
        yield (whole - call) / frames / window.shape[1]


front_end_models = seeds.map(random_front_end)
