"""The keys that describe a CNN, checked and resolved into one `Block` per convolution."""

import difflib
import math
import numbers
import reprlib
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

import numpy as np

from hil.errors import InputError
from hil.graph.cells import CELLS, CellName
from hil.graph.network import FloatGraph, Node, layer
from hil.graph.operators import FloatOperator
from hil.graph.ops.average import Average
from hil.graph.ops.concat import Concat
from hil.graph.ops.conv import Conv
from hil.graph.ops.max_pool import MaxPool
from hil.graph.ops.recurrent import Recurrent
from hil.graph.size_limits import MAX_BLOCKS, MAX_TENSOR_VALUES, check_size
from hil.graph.sliding import Sliding
from hil.graph.task import Classes, Regression
from hil.graph.tensor import INPUT, Shape

Padding = int | Literal["same", "causal"]
_Choice = TypeVar("_Choice", bound=str)

_REQUIRED = ("signal_length", "filters")
_ALIASES = {"out_channels": "filters", "kernel_sizes": "kernels"}
_RECURRENT_UNITS = 32
_DEFAULTS = {
    "in_channels": 1,
    "num_classes": 3,
    "outputs": None,
    "kernels": 3,
    "strides": 1,
    "paddings": 0,
    "dilations": 1,
    "groups": 1,
    "pool_size": 2,
    "fc_units": 32,
    "use_softmax": True,
    "global_pool": None,
    "batch_norm": False,
    "recurrent": None,
    "recurrent_units": None,
    "bidirectional": None,
}


@dataclass(frozen=True)
class Block:
    """One Conv1D, ReLU and MaxPool, with the shapes that go in and come out."""

    source: Shape
    filters: int
    sliding: Sliding
    groups: int
    pool: int

    @property
    def weight_shape(self) -> tuple[int, int, int]:
        return self.filters, self.sliding.size, self.source.channels // self.groups

    @property
    def convolved(self) -> Shape:
        return Shape(self.sliding.output_length(self.source.length), self.filters)

    @property
    def result(self) -> Shape:
        return Shape(self.convolved.length // self.pool, self.filters)


class CNN1DConfig:
    """A stack of Conv1D, ReLU and MaxPool blocks under a dense head.

    `signal_length` and `filters` (or `out_channels`) are required. `kernels` (or `kernel_sizes`), `strides`,
    `paddings`, `dilations`, `groups` and `pool_size` take one value for all blocks or one a block. The others
    are `in_channels`, `num_classes` or `outputs`, `fc_units`, `use_softmax`, `global_pool` and `batch_norm`.
    `recurrent` puts an LSTM or a GRU after the blocks, with `recurrent_units` (one value a layer) and
    `bidirectional`. The head then reads its final state, or with `global_pool` all its steps.
    """

    def __init__(self, /, **keys: Any) -> None:
        keys = _DEFAULTS | canonical_keys(keys)
        for name in _REQUIRED:
            if name not in keys:
                raise InputError(f"The config has no {name}. Add it.")
        self.signal_length = whole_number("signal_length", keys["signal_length"])
        self.in_channels = whole_number("in_channels", keys["in_channels"])
        self.num_classes, self.outputs = _head(keys)
        self.fc_units = whole_number("fc_units", keys["fc_units"], least=0)
        self.use_softmax = _flag("use_softmax", keys["use_softmax"])
        self.batch_norm = _flag("batch_norm", keys["batch_norm"])
        self.global_pool = _choice("global_pool", keys["global_pool"], ("avg", "max"))
        self.recurrent, self.recurrent_units, self.bidirectional = _recurrence(keys)

        count = len(keys["filters"]) if _is_list(keys["filters"]) else 1
        if not 1 <= count <= MAX_BLOCKS:
            raise InputError(f"filters lists {count} blocks. Give from 1 to {MAX_BLOCKS}.")
        self.filters, self.kernels, self.strides, self.dilations, self.groups, self.pool_size = (
            tuple(whole_number(place, value) for place, value in _per_block(name, keys[name], count))
            for name in ("filters", "kernels", "strides", "dilations", "groups", "pool_size")
        )
        self.paddings = tuple(
            checked_padding(place, value) for place, value in _per_block("paddings", keys["paddings"], count)
        )
        self.blocks = self._resolve_blocks()
        check_size(0, 0, max(self.input_shape.size, *(block.convolved.size for block in self.blocks)))
        self.skeleton, self.convolutions, self.recurrents = _skeleton(self)
        """The network and its layers that have weights. Those are all 0, and take no memory."""
        check_size(self.parameters, self.macs, max(shape.size for shape in self.skeleton.shapes.values()))

    @property
    def out_channels(self) -> tuple[int, ...]:
        return self.filters

    @property
    def kernel_sizes(self) -> tuple[int, ...]:
        return self.kernels

    @property
    def input_shape(self) -> Shape:
        return Shape(self.signal_length, self.in_channels)

    @property
    def features(self) -> Shape:
        """What the dense head reads."""
        last = self.blocks[-1].result
        if self.recurrent_units:
            return Shape(1, self.recurrent_units[-1] * (2 if self.bidirectional else 1))
        return Shape(1, last.channels) if self.global_pool else last

    @property
    def dense_units(self) -> tuple[int, ...]:
        scores = self.num_classes or self.outputs
        assert scores is not None
        return (self.fc_units, scores) if self.fc_units else (scores,)

    @property
    def parameters(self) -> int:
        """Weights and biases once batch norm is folded away."""
        return self.skeleton.parameters

    @property
    def macs(self) -> int:
        return self.skeleton.macs

    def as_keys(self) -> dict[str, Any]:
        """Keys that build this config again."""
        values = {name: getattr(self, name) for name in (*_REQUIRED, *_DEFAULTS)}
        return {name: value for name, value in values.items() if value is not None}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CNN1DConfig) and self.as_keys() == other.as_keys()

    def __repr__(self) -> str:
        return f"CNN1DConfig({', '.join(f'{name}={value!r}' for name, value in self.as_keys().items())})"

    def _resolve_blocks(self) -> tuple[Block, ...]:
        blocks = []
        source = self.input_shape
        for i, filters in enumerate(self.filters):
            sliding = padded_sliding(
                source.length, self.kernels[i], self.strides[i], self.dilations[i], self.paddings[i]
            )
            block = Block(source, filters, sliding, self.groups[i], self.pool_size[i])
            _check_block(f"Block {i + 1}", block)
            blocks.append(block)
            source = block.result
        return tuple(blocks)


def _skeleton(config: CNN1DConfig) -> tuple[FloatGraph, dict[str, Conv], list[dict[str, Recurrent]]]:
    """With its convolutions, and the directions of each recurrent layer."""
    layers: list[Node[FloatOperator]] = []
    convolutions = {}

    def add(name: str, op: FloatOperator) -> None:
        layers.append(layer(name, op, layers[-1].name if layers else INPUT))

    def add_conv(name: str, shape: tuple[int, int, int], sliding: Sliding, groups: int, relu: bool) -> None:
        convolutions[name] = Conv(_zeros(*shape), _zeros(shape[0]), sliding, groups, relu)
        add(name, convolutions[name])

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


def check_against_data(keys: dict[str, Any], from_data: dict[str, int]) -> None:
    """Refuse config keys that contradict the data's signal_length, in_channels, num_classes or outputs."""
    rivals = {"num_classes": "outputs", "outputs": "num_classes"}
    for name, value in from_data.items():
        for given in (name, rivals.get(name)):
            if given in keys and (given, keys[given]) != (name, value):
                raise InputError(
                    f"The config has {given} = {reprlib.repr(keys[given])}, but the data has "
                    f"{name} = {value}. Correct the key, or leave it out of the config file."
                )


def padded_sliding(length: int, size: int, stride: int, dilation: int, padding: Padding) -> Sliding:
    """Same padding gives `ceil(length / stride)` steps, any odd zero on the right; causal pads the left."""
    span = Sliding(size, dilation=dilation).span
    if padding == "causal":
        return Sliding(size, stride, dilation, span - 1, 0)
    if padding == "same":
        total = max(0, (length - 1) // stride * stride + span - length)
        return Sliding(size, stride, dilation, total // 2, total - total // 2)
    return Sliding(size, stride, dilation, padding, padding)


def check_convolution(place: str, source: Shape, filters: int, sliding: Sliding, groups: int) -> None:
    if source.channels % groups or filters % groups:
        raise InputError(
            f"{place}: groups = {groups} must divide both the {source.channels} input channels "
            f"and the {filters} filters. Change groups or the channel counts."
        )
    if sliding.output_length(source.length) < 1:
        raise InputError(
            f"{place}: kernel {sliding.size} with dilation {sliding.dilation} spans {sliding.span} steps, "
            f"but its input has {source.length} and {sliding.padding} of padding. "
            "Use a smaller kernel, more padding, less pooling or a longer signal."
        )


def whole_number(place: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InputError(f"{place} must be a whole number, not {reprlib.repr(value)}.")
    if not least <= int(value) <= MAX_TENSOR_VALUES:
        raise InputError(f"{place} must be from {least} to {MAX_TENSOR_VALUES:,}, not {reprlib.repr(value)}.")
    return int(value)


def checked_padding(place: str, value: Any) -> Padding:
    if not isinstance(value, str):
        return whole_number(place, value, least=0)
    named: dict[str, Padding] = {"same": "same", "causal": "causal", "valid": 0}
    if value.lower() not in named:
        raise InputError(f'{place} must be a number, "same" or "causal", not {reprlib.repr(value)}.')
    return named[value.lower()]


def _check_block(place: str, block: Block) -> None:
    check_convolution(place, block.source, block.filters, block.sliding, block.groups)
    if block.result.length < 1:
        raise InputError(
            f"{place}: pool_size {block.pool} is more than the {block.convolved.length} steps that its "
            "convolution leaves. Use less pooling, more padding or a longer signal."
        )


def canonical_keys(keys: dict[str, Any]) -> dict[str, Any]:
    """Spell aliases one way, and drop keys that are set to None."""
    known = [*_REQUIRED, *_DEFAULTS, *_ALIASES]
    for name in keys:
        if name not in known:
            near = difflib.get_close_matches(name.lower(), known, n=1)
            remedy = f"Did you mean {near[0]}?" if near else f"The keys are {', '.join(known)}."
            raise InputError(f"Unknown config key {reprlib.repr(name)}. {remedy}")
    keys = {name: value for name, value in keys.items() if value is not None}
    for first, second in (*_ALIASES.items(), ("num_classes", "outputs")):
        if first in keys and second in keys:
            raise InputError(f"The config has both {first} and {second}. Keep one.")
    return {_ALIASES.get(name, name): value for name, value in keys.items()}


def _head(keys: dict[str, Any]) -> tuple[int | None, int | None]:
    if keys["outputs"] is not None:
        return None, whole_number("outputs", keys["outputs"])
    classes = whole_number("num_classes", keys["num_classes"])
    if classes == 1:
        raise InputError("num_classes must be at least 2. For regression, write outputs = 1 in its place.")
    return classes, None


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {reprlib.repr(value)}.")
    return value


def _choice(name: str, value: Any, choices: tuple[_Choice, ...]) -> _Choice | None:
    chosen = next((each for each in choices if isinstance(value, str) and value.lower() == each), None)
    if value is not None and chosen is None:
        listed = " or ".join(f'"{each}"' for each in choices)
        raise InputError(f"{name} must be {listed}, or left out, not {reprlib.repr(value)}.")
    return chosen


def _recurrence(keys: dict[str, Any]) -> tuple[CellName | None, tuple[int, ...] | None, bool | None]:
    cell, units = _choice("recurrent", keys["recurrent"], tuple(CELLS)), keys["recurrent_units"]
    both = keys["bidirectional"] is not None and _flag("bidirectional", keys["bidirectional"])
    if cell is None:
        if both or units is not None:
            name = "bidirectional" if both else "recurrent_units"
            raise InputError(f'The config has {name} but no recurrent. Add recurrent = "lstm" or "gru".')
        return None, None, None
    listed = units if _is_list(units) else [_RECURRENT_UNITS if units is None else units]
    if not 1 <= len(listed) <= MAX_BLOCKS:
        raise InputError(f"recurrent_units lists {len(listed)} layers. Give from 1 to {MAX_BLOCKS}.")
    return cell, tuple(whole_number("recurrent_units", each) for each in listed), both


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _per_block(name: str, value: Any, count: int) -> list[tuple[str, Any]]:
    """Each block's value, with the words that name it in an error."""
    if not _is_list(value):
        return [(name, value)] * count
    if len(value) != count:
        raise InputError(f"{name} has {len(value)} values, but filters has {count} blocks. Give one a block.")
    return [(f"Block {i + 1}: {name}", item) for i, item in enumerate(value)]
