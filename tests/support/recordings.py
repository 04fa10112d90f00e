"""Small sensor logs whose every sample can be traced."""

import argparse
import re
import shlex
from functools import partial

import msgspec
import numpy as np
import pytest

from hil.cli.data_flags import add_data_flags, data_options
from hil.data.load import load_dataset
from hil.data.options import Expect
from hil.data.reading import Reading
from hil.errors import InputError


def signal(rows, channels=3, seed=0):
    return np.random.default_rng(seed).normal(0, 3, (rows, channels)).round(3).astype(np.float32)


def csv_text(values, header="ax,ay,az"):
    lines = [
        ",".join(cell if isinstance(cell, str) else f"{cell:.10g}" for cell in row) for row in _plain(values)
    ]
    return "\n".join([header, *lines] if header else lines) + "\n"


def _plain(values):
    return values.astype(float).round(3).tolist() if isinstance(values, np.ndarray) else values


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def write_logs(folder, names, rows=600):
    return write(folder, {name: csv_text(signal(rows, seed=seed)) for seed, name in enumerate(names)})


def labelled_rows(labels, run=200, seed=0):
    values = _plain(signal(run * len(labels), seed=seed))
    return [[*row, labels[index // run]] for index, row in enumerate(values)]


def samples(windows):
    return {row.tobytes() for row in windows.x.reshape(-1, windows.x.shape[2])}


def assert_same(one, other):
    assert one.labels == other.labels
    for ours, theirs in ((one.train, other.train), (one.test, other.test)):
        np.testing.assert_array_equal(ours.x, theirs.x)
        np.testing.assert_array_equal(ours.y, theirs.y)


def model_of(dataset):
    """What a model that was trained on `dataset` expects."""
    outputs = None if dataset.labels else dataset.train.y.shape[1]
    shape, names = dataset.train.x.shape[1:], dataset.channel_names
    reading = msgspec.json.decode(msgspec.json.encode(dataset.reading), type=Reading)
    return Expect(*shape, names, dataset.labels or None, outputs, dataset.resampled, reading, dataset.seen)


def flags(text):
    """`DataOptions` from flags as a user types them."""
    parser = argparse.ArgumentParser()
    add_data_flags(parser)
    return data_options(parser.parse_args(shlex.split(text)))


def offers(path):
    """The flags that a refusal offers, each with a call that loads the data with it."""
    with pytest.raises(InputError) as refusal:
        load_dataset(path)
    found = re.findall(r"^  (--.+?)   ", str(refusal.value), re.MULTILINE)
    return {flag: partial(load_dataset, path, options=flags(flag)) for flag in found}


def told(dataset):
    return "\n".join(f"{topic}: {text}" for topic, text in dataset.understood)
