"""For a model in a framework's own format, the one line that exports it. None is ever loaded here."""

from pathlib import Path

_KERAS = ".keras", ".h5", ".hdf5"
_PYTORCH = ".pt", ".pth", ".ckpt"


def export_advice(path: Path) -> str | None:
    suffix = path.suffix.lower()
    if suffix in _KERAS:
        # The converter refuses an LSTM or GRU unless the batch has a fixed size.
        return (
            "It is a Keras model. Export it where you trained it, and import the result:\n"
            f"m = keras.models.load_model({str(path)!r}, compile=False); "
            "m = keras.Sequential([keras.Input(m.input_shape[1:], batch_size=1), m]); "
            "lite = tf.lite.TFLiteConverter.from_keras_model(m).convert(); "
            f"open({str(path.with_suffix('.tflite'))!r}, 'xb').write(lite)"
        )
    if suffix in _PYTORCH:
        example = "torch.zeros(1, channels, length)"
        return (
            "It is a PyTorch checkpoint. Load it into your model, export that with an input of the shape "
            "that it takes, and import the result:\n"
            f"torch.onnx.export(model.eval(), ({example},), {str(path.with_suffix('.onnx'))!r})"
        )
    return None
