"""Reading a model that was trained in PyTorch or Keras. This module loads without the `onnx` package."""

import importlib.util
import logging
from pathlib import Path
from typing import NamedTuple

from hil.errors import InputError
from hil.files import PathLike
from hil.graph.axes import Layout
from hil.graph.network import FloatGraph

_LAYOUT_TEXT = {"ntc": "(N, T, C)", "nct": "(N, C, T)"}


class OnnxModel(NamedTuple):
    graph: FloatGraph
    layout: Layout
    """The order of the values in the ONNX model's input. The graph's is always `(N, T, C)`."""


def load_onnx(
    path: PathLike, *, length: int | None = None, channels: int | None = None, layout: Layout | None = None
) -> OnnxModel:
    """The model as a float graph with no labels.

    `length` sizes a dynamic time axis. It, `channels` and `layout` also settle how to read an input that no
    convolution or pool runs along. They never override the model, so check the graph's `input_shape`.
    """
    if importlib.util.find_spec("onnx") is None:
        raise InputError("Importing needs the onnx package. Install it with: python -m pip install onnx")
    from hil.importers.onnx.convert import convert
    from hil.importers.onnx.onnx_file import open_onnx

    try:
        return OnnxModel(*convert(open_onnx(Path(path)), length, channels, layout))
    except InputError as error:
        raise InputError(f"Can't import {path}. {error}") from error


def read_onnx(
    path: PathLike, *, length: int | None = None, channels: int | None = None, layout: Layout | None = None
) -> FloatGraph:
    """`load_onnx`'s graph, with a notice of the input's layout."""
    graph, found = load_onnx(path, length=length, channels=channels, layout=layout)
    logging.getLogger("hil").info(
        "The ONNX model takes %s with T = %d and C = %d.", _LAYOUT_TEXT[found], *graph.input_shape
    )
    return graph
