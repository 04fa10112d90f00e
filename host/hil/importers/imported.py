"""Reading a model that was trained in PyTorch or Keras. This module loads without `onnx` and LiteRT."""

import importlib.util
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hil.errors import InputError
from hil.files import PathLike
from hil.graph.axes import Layout
from hil.graph.network import FloatGraph
from hil.importers.export_lines import export_advice
from hil.importers.original import run_original
from hil.importers.saturation import without_idle_limits
from hil.importers.tracing.convert import Traced, convert, folded
from hil.importers.tracing.steps import Source, read_bytes

log = logging.getLogger("hil")

_LAYOUT_TEXT = {"ntc": "(N, T, C)", "nct": "(N, C, T)"}
_TFLITE_MARK = b"TFL3"
# In standard deviations, how far data may be from a Normalization layer's own and still count as the same.
_NEAR = 0.1


@dataclass(frozen=True, eq=False)
class Imported:
    """A file's network. Windows are `(N, T, C)`, in the real units that the file's model takes."""

    path: Path
    graph: FloatGraph
    """With no labels. Quantize that of `graph_for`, which has seen the data."""
    quantized: bool
    """Whether the file was. `graph` then has the real values of its weights, and does not round."""
    runtime: str
    lacks_mean: bool
    traced: Traced

    @property
    def layout(self) -> Layout:
        """The order of the values in the file's input."""
        return self.traced.layout

    def graph_for(
        self, windows: np.ndarray, *, classifies: bool = False, centred: bool = False
    ) -> FloatGraph:
        """The graph to calibrate on `windows`. `centred` says that the user's `--mean` was taken off them."""
        graph = self.graph
        with _importing(self.path):
            if self.quantized:
                graph = folded(without_idle_limits(self.traced, windows, classifies=classifies))
            if self.lacks_mean and not centred:
                _require_zero_mean(graph, windows)
        return graph

    def original_outputs(self, windows: np.ndarray) -> np.ndarray:
        """`(N, outputs)` from the file itself, run by `runtime`, after any softmax or sigmoid."""
        dimensions = self.traced.dimensions
        given = windows if self.layout == "ntc" else windows.swapaxes(1, 2)
        batches = np.resize(given, (-(-len(windows) // dimensions[0]), *dimensions))
        return run_original(self.path, self.runtime, batches).reshape(-1, self.graph.outputs)[: len(windows)]

    def original_classes(self, windows: np.ndarray) -> np.ndarray:
        outputs = self.original_outputs(windows)
        threshold = 0.5 if self.graph.task.activation == "sigmoid" else 0
        return (
            (outputs[:, 0] > threshold).astype(np.int64) if outputs.shape[1] == 1 else outputs.argmax(axis=1)
        )


def read_network(
    path: PathLike, *, length: int | None = None, channels: int | None = None, layout: Layout | None = None
) -> Imported:
    """Open an ONNX or TFLite file, whatever its name.

    `length` sizes a dynamic time axis. It, `channels` and `layout` also settle how to read an input that no
    convolution or pool runs along. They never override the model, so check the graph's `input_shape`.
    """
    path = Path(path)
    with _importing(path):
        source, runtime = _open(path)
        traced = convert(source, length, channels, layout)
        graph = folded(traced.graph)
    log.info("The model takes %s with T = %d and C = %d.", _LAYOUT_TEXT[traced.layout], *graph.input_shape)
    return Imported(path, graph, source.quantized, runtime, source.lacks_mean, traced)


@contextmanager
def _importing(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Can't import {path}. {error}") from error


def _open(path: Path) -> tuple[Source, str]:
    if advice := export_advice(path):
        raise InputError(advice)
    content = read_bytes(path)
    if content[4:8] == _TFLITE_MARK:
        _require("ai_edge_litert")
        from hil.importers.tflite.tflite_file import open_tflite

        return open_tflite(content), "LiteRT"
    if path.suffix.lower() == ".tflite":
        raise InputError("It does not begin as a .tflite file does. Convert the model again.")
    _require("onnx")
    from hil.importers.onnx.onnx_file import open_onnx

    source = open_onnx(content, path.parent)
    if source.quantized:
        _require("onnxruntime")
    return source, "onnxruntime"


def _require(module: str) -> None:
    if importlib.util.find_spec(module) is None:
        package = module.replace("_", "-")
        raise InputError(
            f"That needs the {package} package. Install it with: python -m pip install {package}"
        )


def _require_zero_mean(graph: FloatGraph, windows: np.ndarray) -> None:
    """The file has the layer's variance, which shows whether this is the data that it was adapted to."""
    mean, std = windows.mean(axis=(0, 1), dtype=np.float64), windows.std(axis=(0, 1), dtype=np.float64)
    stored = graph.normalisation.std
    if (np.abs([mean, std - stored]) > _NEAR * stored).any():
        raise InputError(
            "Keras left the mean of its Normalization layer out of the file. Give that layer's `mean` as "
            f"--mean, or export a .tflite file. This data's mean is {','.join(f'{m:.6g}' for m in mean)}."
        )
    log.warning(
        "Keras left the mean of its Normalization layer out of the file. This data has the layer's variance "
        "and is centred, so the mean is taken as 0. If it was not, give --mean."
    )
