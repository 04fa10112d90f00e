"""Finds the tensors that can lie inside others, so that joining and slicing them moves nothing."""

from collections.abc import Mapping
from typing import NamedTuple

from hil.graph.network import IntGraph, Node
from hil.graph.pieces import Piece
from hil.graph.tensor import INPUT, Shape


class View(NamedTuple):
    whole: str
    offset: int
    """Bytes from the first row of the whole."""


class Views(NamedTuple):
    homes: dict[str, View]
    """By the tensor that lies inside another."""
    moves: dict[str, list[Piece]]
    """By layer, the pieces that still have to be copied."""


def find_views(
    graph: IntGraph, pitches: Mapping[str, int], zeros: Mapping[str, int], alignment: int = 1
) -> Views:
    """A view is one unbroken run of bytes, at a multiple of `alignment` in its whole."""
    views = Views({}, {})

    def pitch(name: str) -> int:
        return pitches.get(name, graph.shapes[name].channels)

    def place(node: Node, piece: Piece) -> bool:
        source, (target,) = node.inputs[piece.source], node.outputs
        shape = Shape(len(piece.steps), len(piece.channels))
        if shape == graph.shapes[target]:
            part, whole, step, channel = target, source, piece.steps[0], piece.channels[0]
        else:
            part, whole, step, channel = source, target, piece.first_step, piece.first_channel
        offset = step * pitch(whole) + channel
        whole_rows = shape.channels == graph.shapes[whole].channels and piece.steps.step == 1
        unbroken = (shape.length == 1 or whole_rows) and (shape.channels == 1 or piece.channels.step == 1)
        same_bytes = piece.table is None and zeros.get(part) == zeros.get(whole)
        # Padding would overwrite its neighbours.
        free = part not in (INPUT, *views.homes) and not any(
            reader.op.along_time.padding for reader in graph.readers(part)
        )
        if fits := unbroken and same_bytes and free and offset % alignment == 0:
            views.homes[part] = View(whole, offset)
        return fits

    for node in graph.layers:
        pieces = node.op.pieces(*graph.sources(node))
        views.moves[node.name] = [piece for piece in pieces if not place(node, piece)]
    return views
