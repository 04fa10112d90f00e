"""Small models, and the `hil` command as a user starts it."""

import functools
import json
import os
import subprocess
import sys
import time
from typing import NamedTuple

import numpy as np

from hil.api.models import load_model
from hil.engines.build import build_program
from hil.graph.config import CNN1DConfig
from hil.graph.tensor import INPUT

TINY = {"signal_length": 32, "filters": [4], "fc_units": 0}


@functools.cache
def tiny_program(arch, seed=0, **keys):
    return build_program(load_model(CNN1DConfig(**TINY | keys), seed=seed), "viper", arch)


def write_config(folder, **keys):
    path = folder / "tiny.toml"
    path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in (TINY | keys).items()))
    return path


def random_levels(program, count, seed=0):
    shape = (count, *program.model.quantized.input_shape)
    return np.random.default_rng(seed).integers(-127, 128, shape, dtype=np.int8)


def assert_right(program, levels, inferences):
    scores = [inference.scores for inference in inferences]
    np.testing.assert_array_equal(scores, program.model.quantized.scores(levels, INPUT))


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


class Finished(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def start_hil(folder, *arguments):
    return subprocess.Popen(
        [sys.executable, "-m", "hil", *map(str, arguments)],
        cwd=folder,
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1", "COLUMNS": "200"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    with process:
        try:
            out, err = process.communicate(timeout=600)
        finally:
            process.kill()
    assert not any(line.startswith('  File "/') for line in err.splitlines()), err
    return Finished(process.returncode, out, err)


def run_hil(folder, *arguments):
    """Run the command in `folder`. A traceback of the host's fails the test."""
    return finish(start_hil(folder, *arguments))
