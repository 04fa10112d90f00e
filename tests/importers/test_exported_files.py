"""Files that PyTorch, Keras and TensorFlow wrote, against their own runtimes."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from hil.api.importing import import_onnx
from hil.errors import InputError
from hil.graph.task import activate
from hil.importers.imported import read_network
from hil.passes.quantize import quantize
from support.onnx_models import check_model

pytestmark = pytest.mark.slow

FROM_PYTORCH = (
    "bilstm catpool elu gelu gru inception leaky logsm lstm relu6 se silu tanh tcn_chomp tcn_pad_last"
)
FROM_KERAS = "keras_plain.tflite keras_plain_int8.tflite keras_separable.tflite keras_separable.onnx"


@pytest.mark.parametrize("name", [*(f"{name}.onnx" for name in FROM_PYTORCH.split()), *FROM_KERAS.split()])
def test_trained_networks_keep_their_accuracy(shared_data, name):
    path, windows = shared_data / "exported" / name, shared_data / "exported" / "windows.npz"
    imported, fitted = read_network(path), import_onnx(path, windows)
    model, test = fitted.model, fitted.dataset.test
    original = imported.original_outputs(test.x)
    if not imported.quantized:
        expected = np.exp(original) if name == "logsm.onnx" else original
        given = activate(model.graph.scores(test.x), model.task.activation)
        np.testing.assert_allclose(given, expected, atol=1e-4, rtol=0)
    right = np.sum(model.predict(test.x) == test.y)
    assert right >= np.sum(original.argmax(axis=1) == test.y) - 0.01 * len(test.y)
    check_model(model, 1)


@pytest.mark.parametrize(
    ("name", "spread"),
    [("tflite/keras_har_conv1d_float.tflite", 0.02), ("onnx/gesture_cnn_lstm_torch.onnx", 1)],
)
def test_published_float_models(shared_data, name, spread):
    imported = read_network(shared_data / name)
    graph = imported.graph
    x = spread * np.random.default_rng(0).standard_normal((16, *graph.input_shape), np.float32)
    expected = imported.original_outputs(x)
    assert np.ptp(expected, axis=0).max() > 0.01
    np.testing.assert_allclose(activate(graph.scores(x), graph.task.activation), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("name", "middle", "spread"), [("str_ww", 0.5, 0.12), ("ad01", -25, 3)])
def test_published_int8_models(shared_data, name, middle, spread):
    imported = read_network(shared_data / "tflite" / f"mlperf_{name}_int8.tflite")
    noise = gaussian_filter(
        np.random.default_rng(0).standard_normal((200, *imported.graph.input_shape)), (0, 2, 2)
    )
    x = (middle + spread * (noise / noise.std()).clip(-3, 3)).astype(np.float32)
    model, original = quantize(imported.graph_for(x), x), imported.original_outputs(x)
    given = activate(model.real(model.scores(x)), model.task.activation)
    assert imported.quantized and np.std(given - original) < 0.25 * original.std(axis=0).mean()


@pytest.mark.parametrize(("name", "why"), [("mlperf_kws_int8", "2-D"), ("mww_hey_jarvis_v2", "keeps state")])
def test_published_models_that_are_refused(shared_data, name, why):
    with pytest.raises(InputError, match=why):
        read_network(shared_data / "tflite" / f"{name}.tflite")


def test_a_mean_that_keras_left_out_is_not_guessed(shared_data):
    imported = read_network(shared_data / "exported" / "keras_separable.onnx")
    x = np.load(shared_data / "exported" / "windows.npz")["x_train"]
    for other in x + 1, 3 * x:
        with pytest.raises(InputError, match="--mean"):
            imported.graph_for(other)
        assert imported.graph_for(other, centred=True) is imported.graph


def test_damage_to_an_int8_file(shared_data, damaged_copies):
    assert 0 < damaged_copies(shared_data / "exported" / "keras_plain_int8.tflite", 400) < 400
