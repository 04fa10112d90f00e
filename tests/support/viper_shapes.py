"""Configs unlike the benchmark models, for checking that the viper engine has no cliff."""

from hil.graph.config import CNN1DConfig


def shape(length, channels, filters, kernels, pool_size=2, global_pool="avg", fc_units=0, **keys):
    keys |= {"global_pool": global_pool} if global_pool else {}
    return CNN1DConfig(
        signal_length=length,
        in_channels=channels,
        filters=filters,
        kernels=kernels,
        pool_size=pool_size,
        fc_units=fc_units,
        **keys,
    )


VIPER_SHAPES = {
    "3, 17, 33 channels": shape(101, 3, [17, 33], [5, 3]),
    "5, 7, 11 channels": shape(200, 5, [7, 11], [7, 7]),
    "one filter": shape(300, 9, [1], [15]),
    "kernel 127": shape(600, 1, [8, 16], [127, 5], strides=[4, 1]),
    "kernel 31, twice": shape(200, 4, [24, 24], [31, 31]),
    "kernel 255, 6 channels": shape(400, 6, [12], [255], strides=[8]),
    "length 1": shape(1, 96, [96, 48], [1, 1], 1, None),
    "length 3": shape(3, 40, [72, 40], [3, 3], 1, paddings=["same", "same"]),
    "4,096 samples": shape(4096, 1, [8, 16, 24], [16, 7, 5], 4, strides=[4, 1, 1]),
    "4,096 samples, 3 axes": shape(4096, 3, [8, 12], [9, 5], [8, 4]),
    "pool 3": shape(243, 2, [18, 27], [7, 5], 3),
    "stride 3, dilation 5": shape(300, 4, [20, 30], [5, 5], 1, strides=[3, 1], dilations=[1, 5]),
    "dilation 16, causal": shape(96, 8, [32] * 3, [3] * 3, 1, dilations=[1, 4, 16], paddings=["causal"] * 3),
    "4 groups": shape(64, 16, [64, 64], [3, 5], groups=[1, 4]),
    "wide depthwise": shape(48, 8, [192, 192, 24], [1, 9, 1], 1, groups=[1, 192, 1]),
    "depthwise x4": shape(128, 6, [24, 32], [15, 1], groups=[6, 1]),
    "130 channels": shape(24, 12, [130, 70], [3, 3]),
    "large dense": shape(128, 3, [24], [5], 2, None, 40),
    "dense to 2 classes": shape(256, 2, [16, 32], [5, 3], 1, None, num_classes=2),
    "12 blocks": shape(40, 6, [24] * 12, [3] * 12, 1, paddings=["same"] * 12),
}
