"""Models with any input scale that the graph allows, and hard windows for them."""

from dataclasses import replace

import numpy as np

from hil.graph.cnn import CNN1D
from hil.graph.config import CNN1DConfig
from hil.graph.ops.to_levels import INPUT_SHIFT, Normalise, ToLevels, as_int16
from hil.graph.tensor import HIGHEST, HIGHEST_SAMPLE
from hil.passes.quantize import quantize
from support.front_ends import front_end_model
from support.graphs import with_int_ops

SPECIAL = np.float32([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 1e-45, -1e-45, 3e38, -3e38])


def random_scale(rng, channels, wide=False):
    lowest, highest = [(0, 1), (-2, 8), (-14, 26), (-14, 26), (-100, 101)][rng.integers(5)]
    bits = rng.integers(lowest, highest, channels)
    limit = (
        np.full(channels, HIGHEST_SAMPLE)
        if wide
        else 2 ** rng.uniform(rng.choice([7, 14]), 15, channels) // 1
    )
    center = rng.integers(-1, 2, channels) * (rng.integers(0, (1 << 23) - limit) >> rng.choice([0, 4, 8, 23]))
    multiplier = limit**0 if wide else (HIGHEST << INPUT_SHIFT) // limit
    arrays = (each.astype(np.int32) for each in (bits, center, limit, multiplier))
    return ToLevels(*arrays, std=np.ones(channels), wide=wide)


def small_network(length, channels, **keys):
    config = CNN1DConfig(signal_length=length, in_channels=channels, filters=[2], pool_size=1, **keys)
    return CNN1D(config).graph


def random_conversion(seed, scalar=False):
    """If `scalar`, it is one that simd leaves to the CPU."""
    rng = np.random.default_rng(seed)
    length, channels = int(rng.choice([3, 4, 9, 30, 67])), int(rng.choice([1, 2, 3, 6, 14, 16, 17, 70]))
    if not scalar and rng.random() < 0.25:
        model = front_end_model(128, length, 4, 2, channels % 4 or 1)
        scale = random_scale(rng, model.graph.input_shape.channels, wide=True)
        counts = replace(scale, fraction_bits=0 * scale.center, center=0 * scale.center)
        return with_int_ops(model, input=counts if rng.integers(2) else scale)
    scale = random_scale(rng, channels)
    if scalar or rng.random() < 0.25:
        relative = tuple(np.flatnonzero(rng.random(channels) < rng.choice([0, 0.5])).tolist())
        scale = replace(scale, relative=relative, fine=not relative or bool(rng.integers(2)))
    model = quantize(small_network(length, channels), rng.normal(size=(4, length, channels)), fine=scale.fine)
    return with_int_ops(model, input=scale)


def sensor_model(length, channels, sensors, **options):
    """Calibrated on channels that have these means and deviations, in turn."""
    mean, std = np.resize(np.float32(sensors), (channels, 2)).T
    view = Normalise(mean, std, relative=options.pop("relative", ()))
    windows = np.random.default_rng(0).normal(mean, std, (4, length, channels)).astype(np.float32)
    return quantize(
        small_network(length, channels, global_pool="avg").with_normalisation(view), windows, **options
    )


def hard_raw(model, seed=0, length=None):
    """A float32 window and an int16 one."""
    rng, scale = np.random.default_rng(seed), model.quantized.conversion
    shape = length or model.graph.input_shape.length, len(scale.center)
    near = scale.to_raw(rng.uniform(-1.1, 1.1, shape) * scale.highest)
    anything = rng.integers(0, 2**32, shape, np.uint32).view(np.float32)
    small = np.ldexp(near, rng.integers(-26, 10, shape) * (np.abs(near) < 1e30))
    floats = np.choose(
        rng.choice([0, 0, 1, 2, 3], shape), [near, small, anything, rng.choice(SPECIAL, shape)]
    )
    spread = rng.integers(-32768, 32768, shape) >> rng.integers(0, 16, shape)
    ends = rng.choice([-32768, -32767, 32767], shape)
    kinds = rng.choice(3, shape, p=[0.6, 0.38, 0.02])
    return floats, np.choose(kinds, [as_int16(near + rng.integers(-1, 2, shape)), spread, ends]).astype(
        np.int16
    )
