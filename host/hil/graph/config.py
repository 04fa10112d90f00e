"""The keys that describe a CNN, checked and resolved into one `Block` per convolution."""

from dataclasses import dataclass
from typing import Any

from hil.errors import InputError
from hil.graph.config_keys import (
    DEFAULTS,
    FRONT_END_KEYS,
    REQUIRED,
    Padding,
    canonical_keys,
    checked_choice,
    checked_flag,
    checked_head,
    checked_padding,
    checked_recurrence,
    is_list,
    per_block,
    whole_number,
)
from hil.graph.front_end import front_end_of
from hil.graph.size_limits import MAX_BLOCKS, check_size
from hil.graph.skeleton import skeleton_of
from hil.graph.sliding import Sliding
from hil.graph.tensor import Shape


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
    `frontend` puts log spectra before the blocks, with `sample_rate`, `frame_length`, `frame_hop` and
    `frame_bins`.
    """

    def __init__(self, /, **keys: Any) -> None:
        keys = DEFAULTS | canonical_keys(keys)
        for name in REQUIRED:
            if name not in keys:
                raise InputError(f"The config has no {name}. Add it.")
        self.signal_length = whole_number("signal_length", keys["signal_length"])
        self.in_channels = whole_number("in_channels", keys["in_channels"])
        self.num_classes, self.outputs = checked_head(keys)
        self.fc_units = whole_number("fc_units", keys["fc_units"], least=0)
        self.use_softmax = checked_flag("use_softmax", keys["use_softmax"])
        self.batch_norm = checked_flag("batch_norm", keys["batch_norm"])
        self.global_pool = checked_choice("global_pool", keys["global_pool"], ("avg", "max"))
        self.recurrent, self.recurrent_units, self.bidirectional = checked_recurrence(keys)
        self.front_end = front_end_of(keys, self.signal_length)

        count = len(keys["filters"]) if is_list(keys["filters"]) else 1
        if not 1 <= count <= MAX_BLOCKS:
            raise InputError(f"filters lists {count} blocks. Give from 1 to {MAX_BLOCKS}.")
        self.filters, self.kernels, self.strides, self.dilations, self.groups, self.pool_size = (
            tuple(whole_number(place, value) for place, value in per_block(name, keys[name], count))
            for name in ("filters", "kernels", "strides", "dilations", "groups", "pool_size")
        )
        self.paddings = tuple(
            checked_padding(place, value) for place, value in per_block("paddings", keys["paddings"], count)
        )
        self.blocks = self._resolve_blocks()
        check_size(0, 0, max(self.input_shape.size, *(block.convolved.size for block in self.blocks)))
        self.skeleton, self.convolutions, self.recurrents = skeleton_of(self)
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
    def block_input(self) -> Shape:
        """What the first block reads."""
        return self.front_end.result(self.input_shape) if self.front_end else self.input_shape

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

    @property
    def front_end_macs(self) -> int:
        return self.skeleton.node_macs(self.skeleton.layers[0]) if self.front_end else 0

    def as_keys(self) -> dict[str, Any]:
        """Keys that build this config again."""
        values = {
            name: getattr(self.front_end, name, None) if name in FRONT_END_KEYS else getattr(self, name)
            for name in (*REQUIRED, *DEFAULTS)
        }
        return {name: value for name, value in values.items() if value is not None}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CNN1DConfig) and self.as_keys() == other.as_keys()

    def __repr__(self) -> str:
        return f"CNN1DConfig({', '.join(f'{name}={value!r}' for name, value in self.as_keys().items())})"

    def _resolve_blocks(self) -> tuple[Block, ...]:
        blocks = []
        source = self.block_input
        for i, filters in enumerate(self.filters):
            sliding = padded_sliding(
                source.length, self.kernels[i], self.strides[i], self.dilations[i], self.paddings[i]
            )
            block = Block(source, filters, sliding, self.groups[i], self.pool_size[i])
            _check_block(f"Block {i + 1}", block)
            blocks.append(block)
            source = block.result
        return tuple(blocks)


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


def _check_block(place: str, block: Block) -> None:
    check_convolution(place, block.source, block.filters, block.sliding, block.groups)
    if block.result.length < 1:
        raise InputError(
            f"{place}: pool_size {block.pool} is more than the {block.convolved.length} steps that its "
            "convolution leaves. Use less pooling, more padding or a longer signal."
        )
