"""Models for tests: the benchmark configs, random configs and random graphs."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from hypothesis import strategies as st

from hil.api.models import load_model
from hil.graph.config import CNN1DConfig
from hil.graph.network import FloatGraph, Node
from hil.graph.operators import KINDS, FloatOperator
from hil.graph.ops.conv import Conv
from hil.graph.ops.to_levels import Normalise
from hil.graph.sliding import Sliding
from hil.graph.task import task_for
from hil.graph.tensor import INPUT, Shape, Tensor
from hil.passes.quantize import quantize

ROOT = Path(__file__).parents[2]
MODELS = ROOT / "vectors" / "models"
BENCHMARKS = sorted(path.stem for path in MODELS.glob("*.toml"))

seeds = st.integers(0, 2**32 - 1)


@cache
def benchmark_model(name):
    return load_model(MODELS / f"{name}.toml")


def with_ops(graph, **ops):
    """The graph with other operators in the nodes of those names."""
    assert set(ops) <= {node.name for node in graph.nodes}
    return replace(graph, nodes=tuple(replace(node, op=ops.get(node.name, node.op)) for node in graph.nodes))


def with_int_ops(model, **ops):
    return replace(model, quantized=with_ops(model.quantized, **ops))


def ops_of(graph):
    return {node.name: node.op for node in graph.nodes}


def largest_layer(graph):
    """The most values that a layer reads and writes."""
    return max(sum(graph.shapes[name].size for name in node.inputs + node.outputs) for node in graph.layers)


def hard_levels(model, seed=0, count=2):
    """Typical windows, full-scale noise, and both extremes."""
    rng, shape = np.random.default_rng(seed), model.probes.shape[1:]
    extremes = [np.full(shape, 127), np.full(shape, -128), rng.choice([-128, 127], shape)]
    return np.concatenate([model.probes[:count], rng.integers(-128, 128, (count, *shape)), extremes]).astype(
        np.int8
    )


def _pick(rng, options):
    return options[rng.integers(len(options))]


def _groups(rng, channels):
    """A group count that divides `channels`, and a filter count that it divides too."""
    groups = _pick(
        rng, [1, 1, 1, channels, _pick(rng, [g for g in range(1, channels + 1) if channels % g == 0])]
    )
    return groups, groups * _pick(rng, [1, 1, 2, 3] if groups > 4 else [1, 2, 3, 5, 8, 16, 17, 33 // groups])


def random_config(seed):
    rng = np.random.default_rng(seed)
    length, channels = _pick(rng, [1, 2, 5, 16, 23, 40, 61]), _pick(rng, [1, 1, 2, 3, 6, 16, 17])
    keys = {"signal_length": length, "in_channels": channels}
    blocks = []
    for _ in range(rng.integers(1, 4)):
        size, stride, dilation = (
            _pick(rng, [1, 2, 3, 3, 5, 9]),
            _pick(rng, [1, 1, 2, 3]),
            _pick(rng, [1, 1, 2, 4]),
        )
        span = (size - 1) * dilation + 1
        padding = _pick(rng, [0, 1, 3, "same", "causal"] if span <= length else ["same", "causal"])
        stride = 1 if isinstance(padding, str) else stride
        if not isinstance(padding, str):
            padding = min(padding, span - 1)
            length = (length + 2 * padding - span) // stride + 1
        groups, channels = _groups(rng, channels)
        pool = min(_pick(rng, [1, 1, 2, 2, 3, 4]), length)
        length //= pool
        blocks.append((channels, size, stride, padding, dilation, groups, pool))
    names = ("filters", "kernels", "strides", "paddings", "dilations", "groups", "pool_size")
    keys |= {name: list(values) for name, values in zip(names, zip(*blocks, strict=True), strict=True)}
    keys |= _pick(rng, [{"num_classes": 2}, {"num_classes": 5}, {"outputs": 1}, {"outputs": 3}])
    keys |= _pick(rng, [{}, {"global_pool": "avg"}, {"global_pool": "max"}])
    return CNN1DConfig(**keys, fc_units=_pick(rng, [0, 0, 7, 32]))


def example_kinds():
    """Every operator that offers an example. Nothing else has to list it."""
    kinds = (kind for _, kind in sorted(KINDS.items()) if issubclass(kind, FloatOperator))
    return [kind for kind in kinds if kind.example(np.random.default_rng(0), Shape(8, 4))]


def random_graph_model(seed, including=None):
    """Any operators in any order, and not only as a config lays them out."""
    rng = np.random.default_rng(seed)
    first = Shape(_pick(rng, [3, 8, 19, 32]), _pick(rng, [1, 3, 8, 16, 18]))
    layers, tensors = [], {INPUT: Tensor(first)}

    def append(op, *inputs):
        name, results = f"layer{len(layers)}", op.outputs(*map(tensors.get, inputs))
        outputs = (name, *(f"{name}.{index}" for index in range(1, len(results))))
        layers.append(Node(name, op, inputs, outputs))
        tensors.update(zip(outputs, results, strict=True))
        return _pick(rng, outputs)

    def conv(filters, sliding):
        return Conv.random(rng, (filters, sliding.size, tensors[current].shape.channels), sliding)

    current, kinds = INPUT, [_pick(rng, [Conv, Conv, *example_kinds()]) for _ in range(rng.integers(1, 5))]
    if including:
        kinds[rng.integers(len(kinds))] = including
    for kind in kinds:
        shape = tensors[current].shape
        if example := kind.example(rng, shape):
            # Further inputs are branches off the first.
            branches = (conv(shape.channels, Sliding(3, 1, 1, 1, 1)) for _ in range(example.inputs - 1))
            current = append(example.op, current, *(append(branch, current) for branch in branches))
    shape = tensors[current].shape
    if rng.integers(4) or shape.size > 64 or len(layers[-1].outputs) > 1:
        shape = tensors[append(replace(conv(3, Sliding(shape.length)), relu=False), current)].shape
    mean = rng.normal(0, 10.0 ** rng.integers(-1, 4), first.channels).astype(np.float32)
    std = (np.abs(mean) * 10.0 ** rng.uniform(-2, 1, first.channels)).astype(np.float32)
    labels = tuple(map(str, range(shape.size))) if shape.size > 1 and rng.integers(2) else ()
    windows = (rng.normal(size=(32, *first)) * std + mean).astype(np.float32)
    relative = tuple(np.flatnonzero(rng.random(first.channels) < _pick(rng, [0, 0, 0.5])).tolist())
    mean[list(relative)] = 0
    view = Normalise(mean, std, relative=relative)
    graph = FloatGraph.of(first, layers, task_for(labels)).with_normalisation(view)
    return quantize(graph, windows, trained=False, fine=not rng.integers(4))


configs = seeds.map(random_config)
config_models = seeds.map(lambda seed: load_model(random_config(seed), seed=seed))
graph_models = seeds.map(random_graph_model)
