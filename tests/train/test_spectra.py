import numpy as np
import pytest

from hil.api.assessment import assess
from hil.api.models import config_for, load_model, read_for_training, train_model
from hil.data.dataset import Dataset, Windows
from hil.data.load import load_dataset, load_windows
from hil.data.options import DataOptions
from hil.data.reading import Reading
from hil.errors import InputError
from hil.graph.config import CNN1DConfig
from hil.graph.ops.spectrum import STEP
from hil.graph.task import probabilities
from hil.passes.quantize import quantize
from hil.progress import silent
from hil.train.default_network import choose_config
from hil.train.spectra import SpectrumBatches
from hil.train.trainable import Network
from hil.train.views import plain_view
from support.sounds import save_wav, save_whistles, whistle

MEL = {"signal_length": 4000, "filters": [8], "frontend": "mel", "sample_rate": 8000}


def hums(count, seed, scale=1e-3):
    """Gravity on one of two channels, and a faint tone whose pitch is the class on the other."""
    rng, y = np.random.default_rng(seed), np.arange(count) % 2
    x = rng.normal(0, 1, (count, 512, 2))
    x[..., 1] += np.sin((0.9 + 0.2 * y[:, None]) * np.arange(512) + rng.uniform(0, 7, (count, 1)))
    return Windows((scale * (x + np.array([1000, 0]))).astype(np.float32), y)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"frontend": "mfcc"}, '"mel" or "spectrum"'),
        ({"frontend": None}, "sample_rate but no frontend"),
        ({"sample_rate": None}, "Add sample_rate"),
        ({"sample_rate": "16k"}, "samples a second"),
        ({"sample_rate": float("nan")}, "samples a second"),
        ({"frame_length": 400}, "one of 128, 256"),
        ({"frame_length": 2048, "signal_length": 2000}, "shorter frame_length"),
        ({"signal_length": 100}, "or no frontend"),
        ({"frame_hop": 300}, "would skip samples"),
        ({"frame_bins": 65}, "at most 64 mel"),
        ({"frame_bins": 0}, "frame_bins must be from 1"),
    ],
)
def test_a_misused_front_end(keys, message):
    with pytest.raises(InputError, match=message):
        CNN1DConfig(**MEL | keys)


def test_a_config_with_random_weights_takes_a_driver_s_counts():
    config = CNN1DConfig(**MEL)
    assert CNN1DConfig(**config.as_keys()) == config and config.block_input == (47, 32)
    model, counts = load_model(config), np.linspace(-32767, 32767, 4000).round().reshape(1, -1, 1)
    np.testing.assert_array_equal(model.levels(counts), counts)
    assert model.reading.rate == 8000


@pytest.mark.parametrize("scale", [1e-3, 1e6])
def test_training_sees_what_the_device_computes(scale):
    train = hums(32, 0, scale)
    config = choose_config(signal_length=512, in_channels=2, num_classes=2, frontend="spectrum")
    batches = SpectrumBatches(train, config, plain_view(train.x), np.random.default_rng(0), silent)
    seen = batches.draw()[0]
    model = quantize(batches.fed(Network(config, 0).graph([seen])), train.x)
    computed = model.quantized.activations(train.x)["frontend"]
    assert sorted(map(bytes, (seen / STEP).astype(np.int8))) == sorted(map(bytes, computed))
    assert np.mean(computed == model.graph.layers[0].op.floor) < 0.01 and computed.max() < 127


@pytest.mark.slow
def test_a_spectrum_learns_a_faint_tone_past_a_glitch(tmp_path):
    (tmp_path / "net.toml").write_text('frontend = "spectrum"\nsample_rate = 100')
    train, test = hums(200, 0), hums(100, 1)
    train.x[3, 7, 1] = -999
    model = train_model(Dataset(train, test, ("a", "b"), ("z", "x")), tmp_path / "net.toml", steps=150).model
    assert np.mean(model.predict(test.x) == test.y) >= 0.98 and model.reading.rate == 100


def test_recordings_are_brought_to_the_config_s_rate(tmp_path):
    folder, config = save_whistles(tmp_path / "data", (16_000,)), tmp_path / "net.toml"
    config.write_text('frontend = "mel"\nsample_rate = 8000')
    assert config_for(read_for_training(folder, config), config)[1].signal_length == 4000
    with pytest.raises(InputError, match="read at 16000 Hz"):
        config_for(read_for_training(folder, config, options=DataOptions(rate=16_000)), config)


@pytest.mark.slow
@pytest.mark.parametrize("has_background", [False, True])
def test_a_folder_of_wavs_gives_a_model_for_a_live_microphone(tmp_path, has_background):
    rng, folder = np.random.default_rng(1), save_whistles(tmp_path / "data", count=20)

    def room(length):
        hum = np.sin(0.1 * np.arange(length) + rng.uniform(0, 7))
        return rng.normal(0, 100, length) + 400 * has_background * hum

    if has_background:
        save_wav(folder / "very quiet" / "room.wav", room(160_000), 8000)
    fitted = train_model(load_dataset(folder), steps=400)
    model = fitted.model
    assert model.graph.has_front_end and assess(fitted).agreement == 1

    x = np.rint([room(4000) for _ in range(60)])[:, :, None]
    for index, start in enumerate(rng.integers(1600, size=40)):
        x[index, start : start + 2400, 0] += np.rint(whistle(rng, 8000, index % 2, 0.3) / 2)
    assert model.predict(x[:40]).tolist() == [0, 1] * 20
    assert probabilities(model.real(model.scores(x[40:])))[:, :2].max() < (0.3 if has_background else 0.7)

    other = load_windows(save_whistles(tmp_path / "new", (44_100,), 4, seed=2, channels=(2,)), model.expects)
    assert model.predict(other.x).tolist() == other.y.tolist() == [0] * 4 + [1] * 4


@pytest.mark.parametrize("length", [33, 64, 100, 128, 512, 3000])
def test_continuous_recordings_get_no_padding_where_the_window_allows(length):
    config = choose_config(continuous=True, signal_length=length, in_channels=3, num_classes=4)
    assert not any(block.sliding.padding for block in config.blocks)


@pytest.mark.slow
def test_steady_sounds_that_differ_only_in_loudness():
    def hisses(seed):
        y = np.arange(40) % 2
        x = np.random.default_rng(seed).normal(0, 300 * (1 + y[:, None, None]), (40, 4000, 1))
        return Windows(np.rint(x).astype(np.float32), y)

    data = Dataset(hisses(0), hisses(1), ("idle", "loaded"), ("x",), reading=Reading(rate=8000, sound=True))
    assert train_model(data, steps=300).model.predict(data.test.x).tolist() == data.test.y.tolist()


def test_a_regression_on_a_spectrum_keeps_the_order_of_its_frames():
    assert choose_config(signal_length=2048, outputs=1, frontend="spectrum").global_pool is None
