import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.data.dataset import Windows
from hil.data.load import load_dataset
from hil.errors import InputError
from hil.graph.config import CNN1DConfig
from hil.graph.ops.conv import Conv
from hil.passes.quantize import quantize
from hil.train.augment import augmented, blend, noise_level, resampled
from hil.train.batches import BATCH_SIZE, Batches, channel_statistics
from hil.train.default_network import MAX_PARAMETERS, choose_config
from hil.train.fit import data_keys, fit
from hil.train.views import plain_view

LABELS = ("slow", "fast")


def tones(count, seed, cycles=(3, 6)):
    """Raw counts with a large offset, beside a channel that never moves."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=count)
    angles = 2 * np.pi * (np.array(cycles)[y, None] * np.arange(48) / 48 + rng.random((count, 1)))
    x = 2000 + 100 * np.sin(angles) + rng.normal(0, 5, angles.shape)
    return Windows(np.stack([x, np.full_like(x, 0.1)], axis=2).astype(np.float32), y)


def score(graph, windows):
    return graph.task.quality(graph.scores(windows.x), windows.y)


@pytest.mark.parametrize(
    "config", [None, CNN1DConfig(signal_length=48, in_channels=2, num_classes=2, filters=[8])]
)
def test_learns_raw_sensor_values(config):
    seen = []
    graph = fit(
        tones(200, 0), LABELS, ("x", "y"), config, steps=100, progress=lambda *call: seen.append(call)
    )
    assert score(graph, tones(200, 1)) > 0.98
    assert (graph.task.labels, graph.channel_names, graph.normalisation.std[1]) == (LABELS, ("x", "y"), 1)
    assert seen[-1] == ("Training", 100, 100)


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_a_recurrent_layer_learns_the_order_of_distant_events(cell):
    """The convolution sees one step, and both classes hold the same values."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(0, 0.1, (400, 24, 1)).astype(np.float32), rng.integers(2, size=400)
    for start, sign in (2, 1), (13, -1):
        x[np.arange(400), start + rng.integers(8, size=400), 0] += sign * (2 * y - 1) * 2
    keys = {"filters": [4], "kernels": 1, "pool_size": 1, "fc_units": 0, "recurrent_units": 8}
    config = CNN1DConfig(signal_length=24, num_classes=2, recurrent=cell, **keys)
    assert (
        score(fit(Windows(x[:300], y[:300]), LABELS, config=config, steps=300), Windows(x[300:], y[300:]))
        > 0.95
    )


def test_learns_classes_that_differ_by_less_than_the_augmentation():
    close = (10, 10.3)
    assert score(fit(tones(300, 0, close), LABELS, steps=300), tones(200, 1, close)) > 0.95


def test_regression_answers_in_each_targets_own_units():
    rng = np.random.default_rng(0)
    level, slope = rng.normal(size=(2, 500, 1))
    x = (level + slope * np.linspace(-1, 1, 16))[:, :, None].astype(np.float32)
    y = np.hstack([5000 + 1000 * level, slope / 1000]).astype(np.float32)
    graph = fit(Windows(x[:400], y[:400]), (), steps=400)
    assert (np.sqrt(np.mean((graph.scores(x[400:]) - y[400:]) ** 2, axis=0)) < 0.15 * y.std(axis=0)).all()


def test_the_seed_alone_decides_the_bytes():
    train = tones(40, 0)
    before = train.x.copy()

    def weights(seed):
        layers = [node.op for node in fit(train, LABELS, seed=seed, steps=40).layers]
        return [layer.weight.tobytes() + layer.bias.tobytes() for layer in layers if isinstance(layer, Conv)]

    assert weights(1) == weights(1) != weights(2)
    assert np.array_equal(train.x, before)


@pytest.mark.parametrize("length", [1, 2, 3])
def test_the_least_data_that_can_be_learned(length):
    train = Windows(np.float32([0, 1]).repeat(length).reshape(2, length, 1), np.array([0, 1]))
    assert score(fit(train, LABELS, steps=60), train) == 1


GOOD = tones(8, 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"train": Windows(GOOD.x)}, "no labels"),
        ({"train": GOOD.take(slice(0))}, "at least one window"),
        ({"train": Windows(GOOD.x, GOOD.y + 1)}, "class index from 0 to 1"),
        ({"train": Windows(GOOD.x * np.float32([1] * 7 + [np.nan])[:, None, None], GOOD.y)}, "index 7"),
        ({"labels": ("slow",)}, "only the class 'slow'"),
        ({"labels": ()}, r"\(8, outputs\)"),
        (
            {"config": CNN1DConfig(signal_length=48, filters=[4])},
            "in_channels = 1, but the data has in_channels = 2",
        ),
        ({"steps": 0}, "steps must be"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(InputError, match=message):
        fit(**{"train": GOOD, "labels": LABELS} | change)


def test_a_network_too_large_to_train_is_refused():
    config = CNN1DConfig(signal_length=200_000, num_classes=2, filters=[64], global_pool="avg")
    with pytest.raises(InputError, match="limit is 4 GB"):
        fit(Windows(np.zeros((2, 200_000, 1), np.float32), np.arange(2)), LABELS, config=config)


@given(
    st.integers(1, 16_384),
    st.integers(1, 64),
    st.sampled_from(["num_classes", "outputs"]),
    st.integers(2, 60),
)
def test_the_chosen_network_is_small_for_any_shape(length, channels, head, count):
    config = choose_config(signal_length=length, in_channels=channels, **{head: count})
    assert config.parameters <= MAX_PARAMETERS and config.macs < 5_000_000
    assert config.kernels[0] >= config.strides[0]


def test_data_that_no_small_network_fits():
    with pytest.raises(InputError, match="in_channels = 30,000"):
        choose_config(signal_length=100, in_channels=30_000, num_classes=2)


def test_every_window_comes_once_a_pass():
    count = 3 * BATCH_SIZE
    windows = Windows(np.arange(count, dtype=np.float32).reshape(-1, 1, 1), np.arange(count))
    batches = Batches(windows, count, plain_view(windows.x), np.random.default_rng(0))
    x, targets = map(np.concatenate, zip(*(batches.draw() for _ in range(3)), strict=True))
    assert sorted(targets.argmax(axis=1)) == list(range(count))
    np.testing.assert_allclose(
        x.ravel() * batches.normalisation.std + batches.normalisation.mean, targets.argmax(axis=1), atol=1e-4
    )


def test_statistics_keep_a_small_signal_on_a_large_offset():
    x = np.random.default_rng(0).normal([1e6, 0], [1, 1e-12], (3000, 400, 2)).astype(np.float32)
    mean, std = channel_statistics(x)
    np.testing.assert_allclose([mean[0], *std], [1e6, 1, 1e-12], rtol=0.01)


def test_spikes_are_not_taken_for_noise():
    rng = np.random.default_rng(0)
    x = rng.normal(0, 0.01, (20, 500, 1)) + 10 * (rng.random((20, 500, 1)) < 0.02)
    assert noise_level(x).max() < 0.05


def test_a_blended_window_has_the_target_of_its_parts():
    targets = np.eye(8, dtype=np.float32)
    x = targets[:, :, None].copy()
    blend(x, targets, np.random.default_rng(0), strength=1)
    np.testing.assert_array_equal(x[:, :, 0], targets)
    assert (np.diag(targets)[:4] == 1).all() and (abs(np.diag(targets)[4:] - 0.75) < 0.25).all()


@pytest.mark.parametrize(
    ("keys", "stride", "pools"),
    [
        ({"signal_length": 720}, 1, (8, 2, 2, 2, 1)),
        ({"signal_length": 2048, "in_channels": 3}, 8, (2, 2, 2, 2, 1)),
        ({"signal_length": 720, "continuous": True}, 4, (2, 2, 2, 1)),
    ],
)
def test_a_long_series_is_pooled_where_that_is_cheap(keys, stride, pools):
    config = choose_config(num_classes=3, **keys)
    assert (config.strides[0], config.pool_size) == (stride, pools)


def test_augmentation_parts():
    rng = np.random.default_rng(0)
    wave = np.sin(np.arange(2000, dtype=np.float32) / 50)[None, :, None]
    np.testing.assert_allclose(
        noise_level(wave + rng.normal(0, [0.01, 0.5], (1, 2000, 2))), [[[0.01, 0.5]]], rtol=0.1
    )
    ramps = np.float32([[0, 10, 20], [5, 3, 1]])[:, :, None]
    assert resampled(ramps, np.float32([[-1, 0.5, 9], [2, 1.5, 0]]))[:, :, 0].tolist() == [
        [0, 5, 20],
        [1, 2, 5],
    ]
    np.testing.assert_allclose(augmented(wave, rng, strength=0), wave, atol=1e-6)
    assert not np.allclose(augmented(wave, rng), wave, atol=0.01)


@pytest.mark.slow
def test_a_bilstm_tells_remaining_life_in_integers(shared_data):
    data = load_dataset(shared_data / "cmapss")
    blocks = {"filters": [32, 32, 32], "paddings": 1, "pool_size": 1, "batch_norm": True, "fc_units": 0}
    config = CNN1DConfig(
        **data_keys(data.train, ()), **blocks, recurrent="lstm", recurrent_units=24, bidirectional=True
    )
    model = quantize(fit(data.train, (), config=config), data.train.x)
    assert np.sqrt(np.mean((model.real(model.scores(data.test.x)) - data.test.y) ** 2)) <= 13.5
