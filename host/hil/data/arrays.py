"""NumPy and MATLAB files: arrays of windows, or arrays that are one long recording."""

import math
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from io import BytesIO
from tokenize import TokenError
from typing import Any

import numpy as np

from hil.data.folder_layout import as_recording, window_layout
from hil.data.options import DataOptions, Expect
from hil.data.recording import Corpus, Kind, Recording, answered, class_name, is_regression, listed
from hil.data.sources import Source, check_expansion, check_size
from hil.data.table import Table, unnamed_columns
from hil.data.vectors_file import is_vectors_file
from hil.errors import InputError

_X = ("x", "data", "windows", "signals", "inputs", "features", "samples")
_Y = ("y", "labels", "label", "targets", "target")
_CLASS_NAMES = ("labels", "classes", "classnames", "labelnames")
_CHANNEL_NAMES = ("channelnames", "channels", "columns", "featurenames")
_GROUPS = ("groups", "group", "subjects", "subject")

Arrays = dict[str, np.ndarray]


def load_arrays(source: Source) -> Arrays:
    """The file's arrays by name. Nothing is unpickled."""
    with source.open() as stream:
        # Seeking in a zip's member unpacks it again from the start.
        content = BytesIO(stream.read()) if isinstance(stream, zipfile.ZipExtFile) else stream
        try:
            if source.suffix == ".mat":
                return _load_matlab(source, content)
            loaded = np.load(content, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {name: loaded[name] for name in loaded.dtype.names or ()} or {"x": loaded}
            check_expansion(source.name, loaded.zip, source.size)
            return {key: np.asarray(loaded[key]) for key in loaded.files}
        except InputError:
            raise
        except (ValueError, EOFError, MemoryError, RuntimeError, TokenError, zipfile.BadZipFile) as error:
            if "Object arrays" in str(error):
                raise InputError(
                    f"{source.name} holds pickled Python objects, which hil never loads. "
                    "Save plain arrays: x.astype('float32'), and y.astype(str) for text labels."
                ) from error
            raise InputError(f"{source.name} is not a whole NumPy file. Save or copy it again.") from error


def _load_matlab(source: Source, stream: Any) -> Arrays:
    from scipy.io import loadmat, whosmat

    try:
        check_size(source.name, sum(4 * math.prod(shape) for _, shape, _ in whosmat(stream)))
        variables = loadmat(stream, simplify_cells=True)
    except InputError:
        raise
    except NotImplementedError as error:
        raise InputError(f"{source.name} is a MATLAB 7.3 file. Save it with save(..., '-v7').") from error
    except Exception as error:  # SciPy's reader fails in many ways on a damaged file.
        raise InputError(f"{source.name} is not a whole MATLAB file. Save or copy it again.") from error
    arrays = dict(_flatten(variables, ""))
    # Names like X097_DE_time carry the recording's number, which would set each file's channels apart.
    numbered = {key: match for key in arrays if (match := re.fullmatch(r"[A-Za-z]?(\d{2,})_(.+)", key))}
    numbers = {match[1] for match in numbered.values()}
    own = {number for number in numbers if source.path.stem.lstrip("0") == number.lstrip("0")} or numbers
    if len(own) == 1:
        return {match[2]: arrays[key] for key, match in numbered.items() if match[1] in own}
    return arrays


def _flatten(struct: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, np.ndarray]]:
    variables = {key: value for key, value in struct.items() if not key.startswith("__")}
    for key, value in variables.items():
        if isinstance(value, dict):
            yield from _flatten(value, prefix if len(variables) == 1 else f"{prefix}{key}.")
        elif isinstance(value, np.ndarray):
            is_text = value.dtype == object and all(isinstance(cell, str) for cell in value.flat)
            yield prefix + key, value.astype(str) if is_text else value


def read_arrays(source: Source, arrays: Arrays, options: DataOptions, expect: Expect) -> Corpus | Table:
    ours = is_vectors_file(source.name, arrays)
    keyed = {re.sub(r"[\W_]", "", key).lower(): array for key, array in arrays.items()}
    if "arr0" in keyed and len(keyed) <= 2:
        keyed = dict(zip("xy", keyed.values(), strict=False))
    side = next((side for side in ("", "train", "test") if _pick(keyed, _X, side) is not None), "")
    x, y = _pick(keyed, _X, side), _pick(keyed, _Y, side)
    if x is None:
        x = _only(array for array in keyed.values() if array.ndim == 3 or (array.ndim == 2 and y is not None))
    if y is None and x is not None and x.ndim == 3:
        others = (
            array for key, array in keyed.items() if key not in (*_GROUPS, *_CHANNEL_NAMES, "t", "time")
        )
        y = _only(array for array in others if array.shape == (len(x),))
    if x is None or (x.ndim == 1 and (y is None or y.dtype.kind == "f" or "z" in keyed)):
        return _table_of_vectors(source, arrays)
    x = _numbers(source, x)
    class_names = _text(keyed, _CLASS_NAMES, other_than=y)
    channel_names = _text(keyed, _CHANNEL_NAMES)
    if ours:
        # Its channels and class numbers are the model's own already.
        y = keyed.get("y")
        quantities = y is not None and y.dtype.kind == "f"
        options = replace(options, task="regression" if quantities else "classification")
        class_names = () if quantities else _text(keyed, ("labels",)) or expect.labels or ()
        channel_names = expect.channel_names or ()
    if x.ndim < 3 and (recording := as_recording(source, x, y, options, expect)) is not None:
        if side == "train" and _pick(keyed, _X, "test") is not None:
            raise InputError(
                f"{source.name} holds a training and a test recording. Save each in a file of its own, "
                "or give --rows series if each row is a whole window."
            )
        answers = None if y is None else _answers(source, y, len(recording), class_names, options)
        return _table(source, recording, channel_names, answers)

    layout = "ntc" if ours or x.ndim == 2 else window_layout(source, x.shape, channel_names, options, expect)

    def recordings(x: np.ndarray, y: np.ndarray | None, noun: str) -> list[Recording]:
        places = [f"{source.name}, {noun} {index}" for index in range(len(x))]
        x = x[:, :, None] if x.ndim == 2 else x if layout == "ntc" else x.transpose(0, 2, 1)
        finite = np.isfinite(x).all(axis=(1, 2))
        if not finite.all():
            raise InputError(f"{places[finite.argmin()]} has a missing or infinite value. Fill or delete it.")
        if y is None:
            return answered(places, x, None, False)
        y = _answers(source, y, len(x), class_names, options)
        quantities = y.dtype.kind not in "US" and (y.ndim > 1 or is_regression(y, options, expect))
        return answered(places, x, y, quantities or options.task == "regression")

    found = recordings(x, y, "window")
    length, channels = found[0].values.shape
    if (expect.length or length) != length and not options.window:
        raise InputError(
            f"{source.name} holds windows of {length} samples, and the model takes {expect.length}. "
            "Give data of that length, or cut longer windows with --window."
        )
    names = channel_names if len(channel_names) == channels else unnamed_columns(channels)
    description = f"an array of shape {x.shape}"
    if x.ndim == 3:
        description += f", as (windows, {'time, channels' if layout == 'ntc' else 'channels, time'})"
    corpus = Corpus(description, Kind.SERIES, names, found, layout=layout)
    corpus.class_order = tuple(map(class_name, class_names))
    groups = _pick(keyed, _GROUPS, side)
    if groups is not None and groups.size == len(found):
        for recording_, group in zip(found, groups.ravel().tolist(), strict=True):
            recording_.group = f"group {group}"
    if side != "test" and (x_test := _pick(keyed, _X, "test")) is not None:
        if x_test.shape[1:] != x.shape[1:]:
            raise InputError(
                f"{source.name} has test windows of shape {x_test.shape[1:]} and training windows of shape "
                f"{x.shape[1:]}. Save both in one shape."
            )
        corpus.own_test = recordings(_numbers(source, x_test), _pick(keyed, _Y, "test"), "test window")
    return corpus


def _pick(keyed: Arrays, names: tuple[str, ...], side: str) -> np.ndarray | None:
    keys = (key for name in names for key in (name + side, side + name))
    return next((keyed[key] for key in keys if key in keyed), None)


def _only(arrays: Iterable[np.ndarray]) -> np.ndarray | None:
    found = list(arrays)
    return found[0] if len(found) == 1 else None


def _text(keyed: Arrays, names: tuple[str, ...], other_than: np.ndarray | None = None) -> tuple[str, ...]:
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
    with np.errstate(over="ignore"):
        return x.astype(np.float32, copy=False)


def _answers(
    source: Source, y: np.ndarray, count: int, class_names: tuple[str, ...], options: DataOptions
) -> np.ndarray:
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
    one_hot = y.ndim == 2 and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all()
    if one_hot and options.task != "regression":
        y = y.argmax(axis=1)
    if y.ndim == 2 and options.task == "classification":
        raise InputError(f"{source.name} has {y.shape[1]} labels for each window. A classifier takes one.")
    if not class_names or y.dtype.kind in "US" or y.ndim == 2:
        return y
    if y.min() < 0 or y.max() >= len(class_names) or (y % 1).any():
        raise InputError(
            f"{source.name} names {len(class_names)} classes, and y runs from {y.min()} to {y.max()}. "
            "Number the classes from 0."
        )
    return np.array(class_names)[y.astype(int)]


def _table(source: Source, x: np.ndarray, names: tuple[str, ...], answers: np.ndarray | None) -> Table:
    names = names if len(names) == x.shape[1] else unnamed_columns(x.shape[1])
    if answers is None:
        return Table(source, x, names)
    if answers.ndim > 1:
        raise InputError(f"{source.name} has several targets for each sample. Cut it into windows first.")
    words = {}
    if answers.dtype.kind in "US":
        distinct, answers = np.unique(answers.astype(str), return_inverse=True)
        words[x.shape[1]] = distinct.tolist()
    return Table(source, np.column_stack([x, answers.astype(np.float32)]), (*names, "label"), words=words)


def _table_of_vectors(source: Source, arrays: Arrays) -> Table:
    """The longest variables, side by side."""
    signals = {
        key: array.reshape(len(array), -1) if len(array) == max(array.shape) else array.T
        for key, array in arrays.items()
        if array.dtype.kind in "biuf" and array.ndim in (1, 2) and array.size > 1
    }
    if not signals or "manifest" in arrays:
        raise InputError(
            f"{source.name} holds no signal: it has {listed(arrays) or 'no arrays'}. "
            "Save the windows as x and their labels as y."
        )
    length = max(map(len, signals.values()))
    signals = {key: array for key, array in signals.items() if len(array) == length}
    values = _numbers(source, np.hstack(list(signals.values())))
    if len(signals) == 1 and (values.shape[1] > 1 or "x" in signals):
        return Table(source, values, unnamed_columns(values.shape[1]))
    names = [
        key if array.shape[1] == 1 else f"{key}{index + 1}"
        for key, array in signals.items()
        for index in range(array.shape[1])
    ]
    return Table(source, values, tuple(names))
