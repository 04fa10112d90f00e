import numpy as np
import pytest

from hil.errors import InputError
from hil.graph.config import CNN1DConfig
from hil.graph.config_file import load_config

STANDARD = {"signal_length": 64, "filters": [16, 32]}


def test_aliases_scalars_and_defaults_give_one_config():
    config = CNN1DConfig(**STANDARD)
    assert config == CNN1DConfig(signal_length=np.int64(64), out_channels=(16, 32), kernel_sizes=3)
    assert config == CNN1DConfig(**config.as_keys()) != CNN1DConfig(**STANDARD, fc_units=0)
    assert (config.in_channels, config.num_classes, config.pool_size, config.fc_units) == (1, 3, (2, 2), 32)


@pytest.mark.parametrize(
    ("keys", "pads", "length"),
    [
        ({"paddings": "same", "kernels": 4}, (1, 2), 64),
        ({"paddings": "same", "kernels": 5, "strides": 3}, (2, 2), 22),
        ({"paddings": "causal", "dilations": 4}, (8, 0), 64),
        ({"paddings": 5}, (5, 5), 72),
    ],
)
def test_padding(keys, pads, length):
    block = CNN1DConfig(**STANDARD, **keys).blocks[0]
    assert ((block.sliding.pad_left, block.sliding.pad_right), block.convolved.length) == (pads, length)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kernels": [3, 40]}, "Block 2: kernel 40 .* input has 31"),
        ({"pool_size": [2, 30]}, "Block 2: pool_size 30 .* 29 steps"),
        ({"groups": [1, 3]}, "Block 2: groups = 3 .* 16 input channels .* 32 filters"),
        ({"strides": [1, 0]}, "Block 2: strides must be from 1"),
        ({"paddings": ["full", 0]}, "Block 1: paddings must be a number"),
        ({"kernels": [3]}, "kernels has 1 values, but filters has 2"),
        ({"filters": []}, "0 blocks"),
        ({"filters": [1] * 65}, "65 blocks"),
        ({"filters": [16, 2.5]}, "Block 2: filters must be a whole number"),
        ({"signal_length": None}, "no signal_length"),
        ({"signal_length": "64"}, "whole number"),
        ({"fc_units": True}, "whole number"),
        ({"batch_norm": "yes"}, "true or false"),
        ({"global_pool": "mean"}, '"avg" or "max"'),
        ({"recurrent": "rnn"}, '"lstm" or "gru"'),
        ({"recurrent_units": 8}, "recurrent_units but no recurrent"),
        ({"bidirectional": True}, "bidirectional but no recurrent"),
        ({"recurrent": "gru", "bidirectional": 1}, "true or false"),
        ({"recurrent": "gru", "recurrent_units": []}, "0 layers"),
        ({"recurrent": "gru", "recurrent_units": [8, 0]}, "recurrent_units must be from 1"),
        ({"recurrent": "gru", "recurrent_units": 10**7}, "parameters, and the limit"),
        ({"num_classes": 1}, "outputs = 1"),
        ({"num_classes": 3, "outputs": 1}, "both num_classes and outputs"),
        ({"out_channels": [8, 8]}, "both out_channels and filters"),
        ({"stride": 2}, "Did you mean strides"),
        ({"fc_units": 10**6}, "parameters, and the limit"),
        ({"signal_length": 10**7}, "values in one tensor, and the limit"),
        ({"signal_length": 10**30}, "must be from 1 to"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(InputError, match=message):
        CNN1DConfig(**STANDARD | keys)


def test_recurrent_layers_stand_between_the_blocks_and_the_head():
    config = CNN1DConfig(**STANDARD, recurrent="LSTM", recurrent_units=[5, 4], bidirectional=True)
    assert list(config.skeleton.shapes.items())[4:-2] == [
        ("pool2", (14, 32)),
        ("lstm1", (14, 5)),
        ("lstm1_backward", (14, 5)),
        ("concat1", (14, 10)),
        ("lstm2", (1, 4)),
        ("lstm2_backward", (1, 4)),
        ("concat2", (1, 8)),
    ]
    assert CNN1DConfig(**config.as_keys()) == config


def test_a_file_may_leave_out_what_the_data_tells(tmp_path):
    path = tmp_path / "net.toml"
    path.write_bytes(b"\xef\xbb\xbffilters = [8]\r\nin_channels = 3\r\n")
    config = load_config(path, {"signal_length": 20, "in_channels": 3, "outputs": 2})
    assert config == CNN1DConfig(signal_length=20, in_channels=3, outputs=2, filters=[8])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"signal_length = 64", "signal_length = 64, but the data has signal_length = 20"),
        (b"outputs = 2", "outputs = 2, but the data has num_classes = 2"),
        (b"filters = [8", "not valid UTF-8 TOML"),
        (b"\xff\xfe", "not valid UTF-8 TOML"),
        (b"filters = " + b"[" * 5000, "not valid UTF-8 TOML"),
        (b"#" * 100_000, "at most 65,536 bytes"),
        (None, "Check the path"),
    ],
    ids=["length", "task", "syntax", "binary", "nested", "huge", "missing"],
)
def test_file_refusals_name_the_file(tmp_path, content, message):
    path = tmp_path / "net.toml"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=rf"net\.toml.*{message}"):
        load_config(path, {"signal_length": 20, "num_classes": 2})
