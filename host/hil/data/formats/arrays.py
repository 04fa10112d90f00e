"""NumPy and MATLAB files: arrays of windows, or arrays that are one long recording."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hil.data.formats.contents import RATE_NAME, NoSignalError, Sheet, Stack, unnamed_columns
from hil.data.naming import WHO
from hil.data.sources import Source, check_expansion, check_size
from hil.data.vectors_file import is_vectors_file
from hil.data.wording import listed
from hil.errors import InputError

_X = ("x", "data", "windows", "signals", "inputs", "features", "samples")
_Y = ("y", "labels", "label", "targets", "target", "class", "activity", "gesture", "rul")
_CLASS_NAMES = ("labels", "classes", "classnames", "labelnames")
_CHANNEL_NAMES = ("channelnames", "channels", "columns", "featurenames")
_GROUPS = {who: (who, f"{who}s", f"{who}id", f"{who}ids") for who in WHO.split("|")}
_SIDES = ("", "train", "val", "valid", "validation", "test")
_FEW_CHANNELS = 10

Arrays = dict[str, np.ndarray]


def read_arrays(source: Source, labels: Source | None = None) -> list[Sheet | Stack]:
    """`labels` is the `y.npy` of an `x.npy`. A file with a split of its own gives a part for each side."""
    arrays = _load(source) | ({"y": next(iter(_load(labels).values()))} if labels else {})
    ours = is_vectors_file(source.name, arrays)
    keyed = {re.sub(r"[\W_]", "", key).lower(): array for key, array in arrays.items()}
    if "arr0" in keyed and len(keyed) <= 2:
        keyed = dict(zip("xy", keyed.values(), strict=False))
    if not any(_pick(keyed, _X, side) is not None for side in ("", "train", "test")):
        labelled = _pick(keyed, _Y) is not None
        signals = [array for array in keyed.values() if array.ndim == 3 or (array.ndim == 2 and labelled)]
        keyed |= {"x": signals[0]} if len(signals) == 1 else {}
    sides = [side for side in _SIDES if _pick(keyed, _X, side) is not None]
    sides = sides[1:] if sides[:2] == ["", "train"] else sides
    x, y = _pick(keyed, _X), _pick(keyed, _Y)
    are_axes = x is not None and x.ndim == 1 and (y is None or y.dtype.kind == "f" or "z" in keyed)
    parts = [_part(source, keyed, side, ours) for side in sides if not are_axes]
    parts = parts or [_side_by_side(source, arrays)]
    rates = (each for key, each in keyed.items() if re.fullmatch(f"{RATE_NAME}(hz)?", key) and each.size == 1)
    rate = next((float(each.item()) for each in rates if each.dtype.kind in "iuf" and each > 0), None)
    return [replace(part, rate=rate) for part in parts]


def _load(source: Source) -> Arrays:
    """The file's arrays by name. Nothing is unpickled."""
    if source.suffix == ".mat":
        return _load_matlab(source)
    with source.parsing("NumPy"):
        try:
            loaded = np.load(source.read(), allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {name: loaded[name] for name in loaded.dtype.names or ()} or {"x": loaded}
            check_expansion(source, loaded.zip)
            if "manifest" in loaded:
                raise NoSignalError(f"{source.name} is a model, and holds no signal")
            return {key: np.asarray(loaded[key]) for key in loaded.files}
        except ValueError as error:
            if "Object arrays" not in str(error):
                raise
            raise InputError(
                f"{source.name} holds pickled Python objects, which hil never loads. "
                "Save plain arrays: x.astype('float32'), and y.astype(str) for text labels."
            ) from error


def _load_matlab(source: Source) -> Arrays:
    from scipy.io import matlab

    with source.parsing("MATLAB"):
        if matlab.matfile_version(stream := source.read())[0] == 2:
            raise InputError(f"{source.name} is a MATLAB 7.3 file. Save it with save(..., '-v7').")
        check_size(source.name, sum(4 * math.prod(shape) for _, shape, _ in matlab.whosmat(stream)))
        arrays = dict(_flatten(matlab.loadmat(stream, simplify_cells=True), ""))
    # Names like X097_DE_time carry the recording's number, which would set each file's channels apart.
    numbered = {key: match for key in arrays if (match := re.fullmatch(r"[A-Za-z]?(\d{2,})_(.+)", key))}
    numbers = {match[1] for match in numbered.values()}
    own = {number for number in numbers if source.path.stem.lstrip("0") == number.lstrip("0")} or numbers
    if len(own) == 1:
        plain = {key: array for key, array in arrays.items() if key not in numbered}
        return {match[2]: arrays[key] for key, match in numbered.items() if match[1] in own} | plain
    return arrays


def _flatten(struct: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, np.ndarray]]:
    variables = {key: value for key, value in struct.items() if not key.startswith("__")}
    for key, value in variables.items():
        if isinstance(value, dict):
            yield from _flatten(value, prefix if len(variables) == 1 else f"{prefix}{key}.")
        elif isinstance(value, np.ndarray | int | float):
            array = np.asarray(value)
            is_text = array.dtype == object and all(isinstance(cell, str) for cell in array.flat)
            yield prefix + key, array.astype(str) if is_text else array


def _part(source: Source, keyed: Arrays, side: str, ours: bool) -> Sheet | Stack:
    x, y = _pick(keyed, _X, side), _pick(keyed, _Y, side)
    x, y = _numbers(source, np.asarray(x)), keyed.get("y") if ours else y
    x = x[:, None] if x.ndim == 1 else x
    if x.ndim == 2 and len(x) < min(_FEW_CHANNELS, x.shape[1]) and (y is None or y.size == x.shape[1]):
        x = x.T
    names, classes = _text(keyed, _CHANNEL_NAMES, y), _text(keyed, _CLASS_NAMES, y)
    y = None if y is None else _answers(source, y, len(x), classes, ours)
    groups = {who: _pick(keyed, keys, side) for who, keys in _GROUPS.items()}
    tags = {who: each.ravel() for who, each in groups.items() if each is not None and each.size == len(x)}
    if x.ndim == 2 and (y is None or y.ndim == 1):
        names = names if len(names) == x.shape[1] else unnamed_columns(x.shape[1])
        sheet = Sheet(source, x, names, is_test=side == "test")
        for who, cells in tags.items():
            sheet = sheet.with_column(who, cells)
        return sheet if y is None else sheet.with_column("label", y)
    places = [f"{source.name}, {side and side + ' '}window {index}" for index in range(len(x))]
    task = ("regression" if y.dtype.kind == "f" else "classification") if ours and y is not None else None
    layout = "ntc" if ours or x.ndim == 2 else None
    stack = Stack(source, np.atleast_3d(x), places, y, task, layout, names, classes, tags)
    stack.is_test, stack.is_vectors = side == "test", ours
    return stack


def _pick(keyed: Arrays, names: tuple[str, ...], side: str = "") -> np.ndarray | None:
    keys = (key for name in names for key in (name + side, side + name))
    return next((keyed[key] for key in keys if key in keyed), None)


def _text(keyed: Arrays, names: tuple[str, ...], other_than: np.ndarray | None) -> tuple[str, ...]:
    for array in (keyed[name] for name in names if name in keyed):
        if array.dtype.kind in "US" and array is not other_than:
            return tuple(np.strings.strip(array.astype(str)).ravel().tolist())
    return ()


def _numbers(source: Source, x: np.ndarray) -> np.ndarray:
    if x.ndim == 4 and 1 in x.shape[1:]:
        x = x.squeeze(x.shape.index(1, 1))
    if x.dtype.kind not in "biuf" or not 1 <= x.ndim <= 3 or not x.size:
        raise InputError(
            f"{source.name} holds an array of {x.dtype} with shape {x.shape}. "
            "hil needs real numbers, as (windows, time, channels) or (time, channels)."
        )
    # A recording may have a clock, whose steps float32 would lose.
    with np.errstate(over="ignore"):
        return x.astype(np.float64 if x.ndim < 3 and x.itemsize == 8 else np.float32, copy=False)


def _answers(source: Source, y: np.ndarray, count: int, classes: tuple[str, ...], ours: bool) -> np.ndarray:
    """A label for each of `count` items, as numbers, rows of numbers or text."""
    y = y.reshape(count) if y.size == count else y
    y = y.astype(np.uint8) if y.dtype == bool else y
    if y.ndim not in (1, 2) or len(y) != count or y.dtype.kind not in ("biuf" if y.ndim == 2 else "biufUS"):
        raise InputError(
            f"{source.name} has {count:,} windows or samples, and labels of shape {y.shape}. "
            "Give one label for each."
        )
    if y.dtype.kind == "f" and not (finite := np.isfinite(y).reshape(count, -1).all(axis=1)).all():
        raise InputError(f"{source.name}: label {finite.argmin()} is missing. Fill it in or delete its data.")
    if y.ndim == 2 and not ours and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all():
        y = y.argmax(axis=1)
    if not classes or y.dtype.kind in "US" or y.ndim == 2 or (ours and y.dtype.kind == "f"):
        return y
    if y.min() < 0 or y.max() >= len(classes) or (y % 1).any():
        raise InputError(
            f"{source.name} names {len(classes)} classes, and y runs from {y.min()} to {y.max()}. "
            "Number the classes from 0."
        )
    return np.array(classes)[y.astype(int)]


def _side_by_side(source: Source, arrays: Arrays) -> Sheet:
    """The longest variables, as the columns of one recording."""
    signals = {
        key: array.reshape(len(array), -1) if len(array) == max(array.shape) else array.T
        for key, array in arrays.items()
        if array.dtype.kind in "biuf" and array.ndim in (1, 2) and array.size > 1
    }
    if not signals:
        raise NoSignalError(f"{source.name} holds no signal: it has {listed(arrays) or 'no arrays'}")
    length = max(map(len, signals.values()))
    signals = {key: array for key, array in signals.items() if len(array) == length}
    values = _numbers(source, np.hstack(list(signals.values())))
    if len(signals) == 1 and (values.shape[1] > 1 or "x" in signals):
        return Sheet(source, values, unnamed_columns(values.shape[1]))
    names = [
        key if array.shape[1] == 1 else f"{key}{index + 1}"
        for key, array in signals.items()
        for index in range(array.shape[1])
    ]
    return Sheet(source, values, tuple(names))
