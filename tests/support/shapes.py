"""Configs unlike the benchmark models, for checking that the simd engine has no cliff."""

from hil.graph.config import CNN1DConfig


def _config(length, channels, filters, **keys):
    keys = {"global_pool": "avg", "fc_units": 0} | keys
    return CNN1DConfig(signal_length=length, in_channels=channels, filters=filters, **keys)


SHAPES = {
    "1 filter": _config(512, 1, [1, 1], kernels=[9, 9]),
    "3 filters": _config(257, 3, [3, 3], kernels=[5, 5]),
    "8 filters": _config(200, 3, [8, 8], kernels=[5, 3]),
    "12 and 24 filters": _config(200, 6, [12, 24], kernels=[5, 5]),
    "17 channels": _config(101, 17, [17, 17]),
    "33 channels": _config(99, 33, [33, 33]),
    "64 channels to 3": _config(100, 64, [3], kernels=[5], pool_size=1),
    "kernel of 251": _config(1000, 1, [16], kernels=[251]),
    "4,096 samples": _config(4096, 1, [16, 32], kernels=[7, 3]),
    "4,096, flattened": _config(4096, 1, [8, 8], kernels=[7, 3], pool_size=4, global_pool=None, fc_units=32),
    "length 1": _config(1, 200, [64, 64], kernels=[1, 1], pool_size=1),
    "stride 3": _config(301, 3, [16, 32], kernels=[7, 5], strides=[3, 3], pool_size=1),
    "dilated, causal": _config(
        256, 1, [16] * 4, dilations=[1, 2, 4, 8], paddings=["causal"] * 4, pool_size=1
    ),
    "dilated, 3 channels": _config(256, 3, [16], kernels=[9], dilations=[5]),
    "4 groups": _config(128, 32, [32, 64], groups=[4, 4]),
    "3 groups of 11": _config(128, 9, [33, 33], groups=[3, 3]),
    "depthwise 17": _config(128, 17, [17, 32], kernels=[7, 1], groups=[17, 1]),
    "depthwise 3, strided": _config(500, 3, [3, 16], kernels=[15, 1], groups=[3, 1], strides=[2, 1]),
    "depth multiplier 4": _config(128, 16, [64, 32], kernels=[5, 1], groups=[16, 1]),
    "640 taps": _config(32, 128, [256, 128], kernels=[5, 3]),
    "pool 5, 40 classes": _config(
        250, 2, [24, 40], pool_size=5, global_pool=None, fc_units=50, num_classes=40
    ),
}
