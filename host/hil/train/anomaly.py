"""A model of healthy data alone: a window's features, and their distance from the nearest usual ones."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from hil.data.dataset import Windows
from hil.data.spec import ANOMALY_LABELS
from hil.errors import InputError
from hil.graph.bands import linear_bands
from hil.graph.cnn import seeded
from hil.graph.fourier import RADICES
from hil.graph.glitches import usual_range
from hil.graph.model import Model
from hil.graph.network import FloatGraph, Node, layer
from hil.graph.operators import FloatOperator
from hil.graph.ops.average import Average
from hil.graph.ops.conv import Conv
from hil.graph.ops.distance import Distance, IntDistance, nearest
from hil.graph.ops.spectrum import Spectrum
from hil.graph.ops.to_levels import Normalise
from hil.graph.sliding import Sliding
from hil.graph.task import Anomaly
from hil.graph.tensor import INPUT, Shape, Tensor
from hil.passes.known_limit import FALSE_ALARMS, limit_for
from hil.passes.quantize import quantize
from hil.train.batches import channel_statistics
from hil.train.views import view_for_spectra

FEWEST_WINDOWS, MOST_CHANNELS = 4, 256

_MOST_WINDOWS, _MOST_VALUES = 4096, 1 << 25
_MOST_CENTRES, _WINDOWS_A_CENTRE, _CENTRE_BYTES = 16, 4, 32_768
_MOST_SAMPLES, _MOST_FEATURES = 4096, 512
_FOLDS = 5
_UNEXPLAINED = 0.6
"""Windows line up in time if their mean leaves less than this share of their variance."""
_HEADROOM = 3
"""An anomaly is often larger than anything healthy, and should not be clipped to look like it."""
_FILTER_TAPS, _MOST_BANDS = 16, 32
_FRAME_LENGTHS = min(RADICES), 512
_FRAMES_A_WINDOW = 6
_PASSBAND = 0.8
"""Nearer to half the rate, the spectrum tells which filter a recording went through."""

Features = tuple[Normalise, list[Node[FloatOperator]]]


@threadpool_limits.wrap(1)
def fit_anomaly(
    healthy: Windows, channel_names: Sequence[str] = (), seed: int = 0, *, cut: bool = False
) -> Model:
    """About `FALSE_ALARMS` of new healthy windows are taken for anomalies.

    Windows that were `cut` from longer recordings may start anywhere, whatever their hop makes it seem.
    """
    _check(healthy.x)
    rng, shape = seeded(seed), Shape(*healthy.x.shape[1:])
    x = healthy.off_the_grid(int(np.clip(_MOST_VALUES // shape.size, FEWEST_WINDOWS, _MOST_WINDOWS))).x
    if shape.size <= _MOST_SAMPLES and (shape.length < 2 * _FILTER_TAPS or (not cut and _line_up(x))):
        (view, layers), told_by = _samples(x), "their shape, sample by sample"
    elif shape.length >= min(RADICES):
        (view, layers), told_by = _mean_spectrum(x), "their spectrum"
    else:
        (view, layers), told_by = _mean_filtered(x), "their level, and their strength at some frequencies"
    logging.getLogger("hil").info("Windows are compared with healthy ones by %s.", told_by)

    # The centres are fitted to the very levels that the device will compute, and then put in their place.
    source = layers[-1].name if layers else INPUT
    features = FloatGraph.of(shape, layers).with_normalisation(view)
    blank = Distance(np.zeros((1, *features.shapes[source])), 1, np.ones(1))
    graph = features.with_layers([*layers, layer("distance", blank, source)])
    model = quantize(replace(graph, task=Anomaly(ANOMALY_LABELS), channel_names=tuple(channel_names)), x)
    levels = model.quantized.tensor(source, x)
    centres = np.rint(_centres(levels, rng)).astype(np.int8)
    limit = limit_for(_left_out_distances(levels, rng), FALSE_ALARMS)
    real = Distance(centres.astype(np.float32), limit, model.quantized.tensors[source].step)
    floats, integers = (
        each.with_layers([*each.layers[:-1], replace(each.layers[-1], op=op)])
        for each, op in ((model.graph, real), (model.quantized, IntDistance(centres, limit)))
    )
    return replace(model, graph=floats, quantized=integers)


def _check(x: np.ndarray) -> None:
    if len(x) < FEWEST_WINDOWS:
        raise InputError(
            f"There are {len(x)} healthy training windows, and it takes {FEWEST_WINDOWS} to tell how much "
            "they vary. Record more, or use a shorter --window."
        )
    if x.shape[2] > MOST_CHANNELS:
        raise InputError(
            f"An anomaly model takes up to {MOST_CHANNELS} channels. Choose some with --channels."
        )
    if not np.isfinite(x.sum(dtype=np.float64)):
        raise InputError("The training windows hold a missing or infinite value. Remove it or fill it in.")


def _centres(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    from scipy.cluster.vq import kmeans2

    rows = values.reshape(len(values), -1).astype(np.float32)
    most = min(
        _MOST_CENTRES, _CENTRE_BYTES // rows.shape[1], len(np.unique(rows, axis=0)) // _WINDOWS_A_CENTRE
    )
    with warnings.catch_warnings(action="ignore"):
        centres, members = kmeans2(rows, max(most, 1), minit="++" if most > 1 else "points", seed=rng)
    return centres[np.unique(members)].reshape(-1, *values.shape[1:])


def _left_out_distances(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each fold is a stretch of the windows, since neighbours may overlap."""
    folds = np.array_split(np.arange(len(values)), min(_FOLDS, len(values)))
    return np.concatenate(
        [nearest(values[fold], _centres(np.delete(values, fold, 0), rng)) for fold in folds]
    )


def _line_up(x: np.ndarray) -> bool:
    """As heartbeats or machine cycles do, when each window starts at the same point of one."""
    shapes = (x - x.mean(axis=1, keepdims=True)) / channel_statistics(x)[1]
    from_the_others = (shapes - shapes.mean(axis=0)) * len(x) / (len(x) - 1)
    return bool(np.square(from_the_others).sum() < _UNEXPLAINED * np.square(shapes).sum())


def _with_headroom(x: np.ndarray) -> Normalise:
    (mean, std), usual = channel_statistics(x), np.stack(usual_range(x))
    reach = _HEADROOM * np.maximum(np.abs(usual - mean).max(axis=0), std)
    return Normalise(mean, std, limits=np.stack([mean - reach, mean + reach]))


def _samples(x: np.ndarray) -> Features:
    return _with_headroom(x), []


def _mean_spectrum(x: np.ndarray) -> Features:
    _, length, channels = x.shape
    frame = int(np.clip(1 << (2 * length // _FRAMES_A_WINDOW).bit_length() - 1, *_FRAME_LENGTHS))
    bands = linear_bands(count := min(_MOST_FEATURES // channels, _MOST_BANDS), frame)
    bands = bands[: max(int(_PASSBAND * count), 1)]
    view, spectrum = view_for_spectra(x), Spectrum(bands, frame // 2, np.zeros(1))
    conversion = view.quantize_wide(x)
    twin = spectrum.for_samples(conversion.outputs(Tensor(Shape(length, channels)))[0])
    # Level 0 is each band's usual power.
    usual = np.median(twin.unclamped(conversion.to_levels(x[:: len(x) // 64 + 1])), axis=(0, 1))
    zero = (np.rint(usual) + twin.offset).astype(np.float32)
    return view, _averaged("frontend", replace(spectrum, zero=zero), length)


def _mean_filtered(x: np.ndarray) -> Features:
    """For windows shorter than a frame: windowed cosines, of which the first and the last give the level."""
    _, length, channels = x.shape
    taps = min(_FILTER_TAPS, length)
    count, window = min(taps, _MOST_FEATURES // channels), np.hanning(taps + 2)[1:-1]
    filters = np.cos(np.pi * np.outer(np.arange(count - 1) / (count - 1), np.arange(taps) + 0.5)) * window
    filters[1:] -= np.outer(filters[1:].sum(axis=1), window / window.sum())
    weight = np.tile(np.vstack([filters, -window]), (channels, 1))[:, :, None].astype(np.float32)
    bank = Conv(weight, np.zeros(len(weight), np.float32), Sliding(taps, 2), channels, relu=True)
    return _with_headroom(x), _averaged("filters", bank, length)


def _averaged(name: str, op: FloatOperator, length: int) -> list[Node[FloatOperator]]:
    whole = Sliding(op.along_time.output_length(length))
    return [layer(name, op, INPUT), layer("global_pool", Average(whole), name)]
