"""For a model in a framework's own format, the one line that exports it. None is ever loaded here."""

from pathlib import Path

_KERAS = ".keras", ".h5", ".hdf5"
_PYTORCH = ".pt", ".pth", ".ckpt"


def export_advice(path: Path) -> str | None:
    suffix = path.suffix.lower()
    if suffix in _KERAS:
        model = f"keras.models.load_model({str(path)!r}, compile=False)"
        converter = f"tf.lite.TFLiteConverter.from_keras_model({model})"
        return (
            "It is a Keras model. Export it where you trained it, and import the result:\n"
            f"open({str(path.with_suffix('.tflite'))!r}, 'xb').write({converter}.convert())"
        )
    if suffix in _PYTORCH:
        example = "torch.zeros(1, channels, length)"
        return (
            "It is a PyTorch checkpoint. Load it into your model, export that with an input of the shape "
            "that it takes, and import the result:\n"
            f"torch.onnx.export(model.eval(), ({example},), {str(path.with_suffix('.onnx'))!r})"
        )
    return None
