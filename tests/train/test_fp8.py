from dataclasses import replace

import numpy as np
import pytest

from hil.graph.cnn import CNN1D
from hil.graph.config import CNN1DConfig
from hil.train.fp8 import fp8_bytes, with_fp8_weights
from support.graphs import with_ops

GRAPH = CNN1D(CNN1DConfig(signal_length=64, filters=[16, 32])).graph


@pytest.mark.parametrize(
    ("kind", "largest", "given", "stored"), [("e4m3", 448, 105, 104), ("e5m2", 57344, 105, 112)]
)
def test_each_channel_is_rounded_on_its_own_scale(kind, largest, given, stored):
    scales = np.float32([1, 2**-20, 0] + [1] * 13)[:, None, None]
    first = replace(GRAPH.layers[0].op, weight=np.float32([[-largest], [given], [0]]) * scales)
    rounded = with_fp8_weights(with_ops(GRAPH, conv1=first), kind).layers[0].op
    np.testing.assert_array_equal(rounded.weight, np.float32([[-largest], [stored], [0]]) * scales)
    np.testing.assert_array_equal(rounded.bias, first.bias)


def test_size():
    channels = 16 + 32 + 32 + 3
    assert fp8_bytes(GRAPH) == 16_099 - channels + 8 * channels
