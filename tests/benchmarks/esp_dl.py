"""The simd engine beside ESP-DL, on the 1-D layers that Espressif times: `python tests/benchmarks/esp_dl.py`.

Ours are modelled: one layer, which stores every output, with the call from Python. Theirs are measured on
silicon at 240 MHz, with the operator's overhead (tools/ops_test in espressif/esp-dl, at 1eff435).
"""

import numpy as np

from hil.costs.estimate import estimate
from hil.engines.build import build_program
from hil.graph.network import FloatGraph, layer
from hil.graph.ops.conv import Conv
from hil.graph.sliding import Sliding
from hil.graph.tensor import INPUT, Shape
from hil.passes.quantize import quantize

# The input, filters, the kernel, groups, ReLU, and ESP-DL's microseconds.
LAYERS = {
    "32 x 16 -> 32, K = 5, stride 2": (Shape(32, 16), 32, Sliding(5, 2, 1, 2, 2), 1, True, 44),
    "50 x 16 -> 32, K = 1": (Shape(50, 16), 32, Sliding(1), 1, False, 48),
    "50 x 3 -> 16, K = 3, stride 2": (Shape(50, 3), 16, Sliding(3, 2), 1, True, 39.5),
    "50 x 32 depthwise, K = 3": (Shape(50, 32), 32, Sliding(3), 32, True, 52),
}


def model(shape, filters, window, groups, relu):
    rng = np.random.default_rng(0)
    length = window.output_length(shape.length)
    weight, head = (
        rng.standard_normal(size, np.float32)
        for size in ((filters, window.size, shape.channels // groups), (1, length, filters))
    )
    layers = (
        layer("layer", Conv(weight, np.zeros(filters, np.float32), window, groups, relu), INPUT),
        layer("head", Conv(head, np.zeros(1, np.float32), Sliding(length)), "layer"),
    )
    return quantize(FloatGraph.of(shape, layers), rng.standard_normal((64, *shape), np.float32))


if __name__ == "__main__":
    print(f"{'':32}    MACs  simd, modelled  per MAC  ESP-DL, measured  per MAC  ratio")
    for name, (*settings, microseconds) in LAYERS.items():
        built = model(*settings)
        cost, macs = estimate(build_program(built, "simd")), built.graph.node_macs(built.graph.layers[0])
        ours, theirs = cost.call_cycles + cost.layers[0].cycles, round(240 * microseconds)
        both = f"{ours:16,}{ours / macs:9.3f}{theirs:18,}{theirs / macs:9.3f}"
        print(f"{name:32}{macs:8,}{both}{theirs / ours:7.1f}")
