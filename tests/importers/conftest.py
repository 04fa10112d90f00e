import contextlib

import numpy as np
import pytest

from hil.errors import InputError
from hil.importers.imported import read_network


@pytest.fixture
def damaged_copies(tmp_path):
    """How many of some damaged copies of a file still import. The rest must raise InputError."""

    def count(path, copies):
        whole, rng, imported = np.fromfile(path, np.uint8), np.random.default_rng(0), 0
        for copy in range(copies):
            content = whole[: rng.integers(1, len(whole))].copy() if copy % 20 == 0 else whole.copy()
            places = rng.integers(len(content), size=rng.integers(1, 4))
            content[places] = rng.choice([0, 1, 2, 127, 128, 255, rng.integers(256)], len(places))
            content.tofile(tmp_path / "damaged")
            with contextlib.suppress(InputError):
                graph = read_network(tmp_path / "damaged").graph
                with np.errstate(all="ignore"):
                    imported += graph.scores(np.zeros((1, *graph.input_shape), np.float32)).size > 0
        return imported

    return count
