"""The windows that a run streams: the model's own or generated ones, and edge cases."""

import numpy as np

from hil.data.dataset import Windows
from hil.errors import InputError
from hil.graph.cnn import seeded
from hil.graph.model import Model

MAX_GENERATED_VALUES = 1 << 28
# By default, about 20 s of a 115200-baud line or 3 s of the cycle model, whichever comes first.
_DEFAULT_BYTES, _DEFAULT_MACS = 200_000, 40_000_000
_FRONT_END_WORK = 4
"""How many times longer the cycle model takes over the 16-bit code of a front end."""
_FEWEST, _MOST = 16, 248


def generated(model: Model, count: int | None, seed: int) -> Windows:
    """The model's probe windows, shifted in time, scaled and with noise added."""
    shape = model.graph.input_shape
    if count is None:
        count = min(max(_DEFAULT_BYTES // shape.size, _FEWEST), modelled_count(model), _MOST)
    if count * shape.size > MAX_GENERATED_VALUES or count > 1_000_000:
        raise InputError(f"{count:,} vectors of {shape.size:,} values are too many to hold. Lower --count.")
    rng = seeded(seed)
    steps = (np.arange(shape.length) + rng.integers(shape.length, size=(count, 1))) % shape.length
    typical = model.probes[rng.integers(len(model.probes), size=(count, 1)), steps]
    gain, noise = rng.uniform(0.5, 1.5, (count, 1, 1)), rng.uniform(0, 20, (count, 1, 1))
    typical = typical[..., : shape.channels]
    if model.quantized.conversion.wide:
        # Samples may use little of their range, and a spectrum shows noise that is far below them.
        noise *= typical.std() / 200
    levels = typical * gain + rng.standard_normal(typical.shape, np.float32) * noise
    return Windows(model.quantized.conversion.to_raw(levels))


def checked(model: Model, windows: Windows) -> Windows:
    """A caller's windows, with targets in the one shape that can't broadcast into a wrong score."""
    x = np.asarray(windows.x, np.float32)
    model.levels(x[:1])
    if windows.y is None:
        return Windows(x)
    y, classes = np.asarray(windows.y), len(model.labels)
    shape = (len(x),) if classes else (len(x), model.graph.outputs)
    fits = y.dtype.kind in "iuf" and y.shape[:1] == shape[:1] and y.size == np.prod(shape)
    if not fits or (classes and not np.isin(y, range(classes)).all()):
        wanted = f"class indices from 0 to {classes - 1}" if classes else "numbers"
        raise InputError(
            f"The windows' y must be {wanted}, shaped {shape}. It is {y.dtype}, shaped {y.shape}."
        )
    return Windows(x, y.reshape(shape).astype(np.int64 if classes else np.float32))


def modelled_count(model: Model) -> int:
    """As many vectors as the cycle model runs in a few seconds."""
    graph = model.quantized
    work = max(graph.macs, graph.values) * (_FRONT_END_WORK if graph.conversion.wide else 1)
    return max(_DEFAULT_MACS // work, _FEWEST)


def edge_cases(model: Model) -> dict[str, np.ndarray]:
    """Raw `(T, C)` windows, by name."""
    shape = model.graph.input_shape
    steps = np.broadcast_to(np.arange(shape.length)[:, None], shape)
    highest = model.quantized.conversion.highest
    signs = 1 - 2 * ((steps + np.arange(shape.channels)) % 2)
    levels = {
        "mid-scale": np.zeros(shape),
        "highest": np.full(shape, highest),
        "lowest": np.full(shape, -highest),
        "impulse at the start": (steps == 0) * highest,
        "impulse at the end": (steps == shape.length - 1) * highest,
        "alternating signs": signs * highest,
    }
    raw = {name: model.quantized.conversion.to_raw(window) for name, window in levels.items()}
    far = signs * 10.0 ** ((steps * 7) % 61 - 30)
    return {"zeros": np.zeros(shape, np.float32), **raw, "tiny and huge values": far.astype(np.float32)}
