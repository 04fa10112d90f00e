"""The layers that a config describes, with every weight 0."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from hil.graph.cells import CELLS
from hil.graph.front_end import FRONT_END
from hil.graph.network import FloatGraph, Node, layer
from hil.graph.operators import FloatOperator
from hil.graph.ops.average import Average
from hil.graph.ops.concat import Concat
from hil.graph.ops.conv import Conv
from hil.graph.ops.max_pool import MaxPool
from hil.graph.ops.recurrent import Recurrent
from hil.graph.size_limits import check_size
from hil.graph.sliding import Sliding
from hil.graph.task import Classes, Regression
from hil.graph.tensor import INPUT

if TYPE_CHECKING:
    from hil.graph.config import CNN1DConfig


def skeleton_of(config: "CNN1DConfig") -> tuple[FloatGraph, dict[str, Conv], list[dict[str, Recurrent]]]:
    """With its convolutions, and the directions of each recurrent layer."""
    layers: list[Node[FloatOperator]] = []
    convolutions = {}

    def add(name: str, op: FloatOperator) -> None:
        layers.append(layer(name, op, layers[-1].name if layers else INPUT))

    def add_conv(name: str, shape: tuple[int, int, int], sliding: Sliding, groups: int, relu: bool) -> None:
        convolutions[name] = Conv(_zeros(*shape), _zeros(shape[0]), sliding, groups, relu)
        add(name, convolutions[name])

    if config.front_end:
        add(FRONT_END, config.front_end.spectrum(config.in_channels))
    for number, block in enumerate(config.blocks, 1):
        add_conv(f"conv{number}", block.weight_shape, block.sliding, block.groups, relu=True)
        if block.pool > 1:
            add(f"pool{number}", MaxPool(Sliding(block.pool, block.pool)))
    recurrents, channels = [], config.blocks[-1].filters
    for number, units in enumerate(config.recurrent_units or (), 1):
        assert config.recurrent
        name, rows = f"{config.recurrent}{number}", CELLS[config.recurrent].gates * units
        forward = Recurrent(
            config.recurrent,
            _zeros(rows, channels),
            _zeros(rows, units),
            _zeros(rows),
            _zeros(rows),
            every_step=bool(config.global_pool) or number < len(config.recurrent_units or ()),
        )
        directions = {name: forward}
        if config.bidirectional:
            directions[f"{name}_backward"] = replace(forward, reverse=True)
        layers += [layer(each, op, layers[-1].name) for each, op in directions.items()]
        if config.bidirectional:
            layers.append(layer(f"concat{number}", Concat("channels"), *directions))
        recurrents.append(directions)
        channels = units * len(directions)
    if config.global_pool:
        whole = Sliding(config.blocks[-1].result.length)
        add("global_pool", Average(whole) if config.global_pool == "avg" else MaxPool(whole))
    length, channels = config.features
    for number, units in enumerate(config.dense_units, 1):
        hidden = number < len(config.dense_units)
        add_conv(f"dense{number}", (units, length, channels), Sliding(length), 1, relu=hidden)
        length, channels = 1, units
    labels = tuple(map(str, range(config.num_classes or 0)))
    task = Classes(labels, "softmax" if config.use_softmax else "none") if labels else Regression()
    return FloatGraph.of(config.input_shape, layers, task), convolutions, recurrents


def _zeros(*shape: int) -> np.ndarray:
    check_size(math.prod(shape), 0, 0)
    return np.broadcast_to(np.float32(0), shape)
