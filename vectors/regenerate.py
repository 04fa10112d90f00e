"""Write the golden models, their vectors and the scores that they must give.

    python vectors/regenerate.py

They go into a folder for the current model format. Folders of released formats are never rewritten, because
they prove that stored models still open and still give the same scores.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from hil.api.models import load_model, train_model
from hil.data.dataset import Windows
from hil.data.synthetic import vibration_demo
from hil.data.vectors_file import save_vectors
from hil.formats.model_file import FORMAT, save_model, vectors_path
from hil.graph.cnn import CNN1D
from hil.graph.config import CNN1DConfig
from hil.graph.model import Model
from hil.graph.network import FloatGraph, layer
from hil.graph.ops.add import Add
from hil.graph.ops.concat import Concat
from hil.graph.ops.conv import Conv
from hil.graph.ops.lookup import Lookup, X
from hil.graph.ops.max_pool import MaxPool
from hil.graph.ops.multiply import Multiply
from hil.graph.ops.recurrent import Recurrent
from hil.graph.ops.slice import Slice
from hil.graph.sliding import Sliding
from hil.graph.tensor import INPUT, Shape
from hil.passes.novelty import with_novelty
from hil.passes.quantize import quantize
from hil.train.anomaly import fit_anomaly
from hil.verify.vectors import edge_cases, generated

FOLDER = Path(__file__).parent / f"format{FORMAT}"


def classifier() -> tuple[Model, Windows]:
    config = CNN1DConfig(signal_length=64, filters=[6, 8], kernels=[7, 5], global_pool="max", fc_units=0)
    fitted = train_model(vibration_demo(0), config)
    return fitted.model, fitted.dataset.test.spread(12)


def residual_regression() -> tuple[Model, Windows]:
    """One of every kind of layer that format 1 had, with random weights."""
    keys = {"filters": [4, 4], "paddings": ["same", "causal"], "groups": [1, 2], "dilations": [1, 2]}
    config = CNN1DConfig(
        signal_length=20, in_channels=3, outputs=2, pool_size=1, global_pool="avg", fc_units=0, **keys
    )
    graph = CNN1D(config).graph
    first, second, average, dense = graph.layers
    add, pool = (
        layer("add", Add(), first.name, second.name),
        layer("pool", MaxPool(Sliding(3, 1, 1, 1, 1)), "add"),
    )
    graph = graph.with_layers([first, second, add, pool, replace(average, inputs=("pool",)), dense])
    model = quantize(graph, np.random.default_rng(0).standard_normal((64, 20, 3), np.float32), trained=False)
    return model, generated(model, 12, seed=0)


def gated_recurrent() -> tuple[Model, Windows]:
    """The operators that format 2 added, and its relative and fine input."""
    rng, shape = np.random.default_rng(0), Shape(12, 4)
    lstm, gru = (
        Recurrent(
            cell, *rng.normal(0, 0.4, (2, gates * 4, 4)), *rng.normal(0, 0.2, (2, gates * 4)), reverse=back
        )
        for cell, gates, back in (("lstm", 4, False), ("gru", 3, True))
    )
    layers = [
        layer("conv", Conv.random(rng, (4, 3, 4), Sliding(3)), INPUT),
        layer("gate", Lookup(("sigmoid", X)), "conv"),
        layer("gated", Multiply(), "conv", "gate"),
        layer("lstm", lstm, "gated"),
        layer("gru", gru, "gated"),
        layer("both", Concat("channels"), "lstm", "gru"),
        layer("part", Slice("time", 1, 9, 4), "both"),
        layer("dense", replace(Conv.random(rng, (3, 2, 8), Sliding(2)), relu=False), "part"),
    ]
    graph = FloatGraph.of(shape, layers).map_ops(lambda op: op.in_float32())
    graph = graph.with_normalisation(replace(graph.normalisation, relative=(1,)))
    model = quantize(graph, rng.standard_normal((64, *shape), np.float32), trained=False, fine=True)
    return model, generated(model, 12, seed=0)


def mel_with_novelty() -> tuple[Model, Windows]:
    """The front end and its 16-bit input, and the layers of a classifier's novelty."""
    keys = {"frontend": "mel", "sample_rate": 8000, "frame_length": 128, "frame_hop": 64, "frame_bins": 8}
    model = load_model(CNN1DConfig(signal_length=384, filters=[4], global_pool="max", fc_units=0, **keys))
    known = generated(model, 40, seed=1)
    return with_novelty(model, known, known), generated(model, 12, seed=0)


def anomaly() -> tuple[Model, Windows]:
    data = vibration_demo(0)
    return fit_anomaly(data.train.take(data.train.y == 0), cut=True), Windows(data.test.spread(12).x)


def main() -> None:
    for make in classifier, residual_regression, gated_recurrent, mel_with_novelty, anomaly:
        path = FOLDER / f"{make.__name__}.npz"
        if path.exists():
            print(f"Kept {path.name}. Delete it first if its format has not been released.")
            continue
        model, windows = make()
        save_model(model, path)
        save_vectors(vectors_path(path), windows, model.labels, model.digest)
        scores = {"vectors": model.scores(windows.x).tolist()}
        scores |= {name: model.scores(window[None]).tolist() for name, window in edge_cases(model).items()}
        path.with_suffix(".scores.json").write_text(json.dumps(scores) + "\n")
        print(f"Wrote {path.name}.")


if __name__ == "__main__":
    main()
