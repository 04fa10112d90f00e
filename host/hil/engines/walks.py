"""The orders in which a kernel can visit a block of values, to copy each or to look it up."""

from typing import NamedTuple

from hil.graph.pieces import Piece


class Run(NamedTuple):
    """How many items, and the bytes from one to the next in the source, the target and the tables."""

    items: int
    source: int
    target: int
    table: int = 0


class Walk(NamedTuple):
    source: int
    target: int
    """Where it starts in each."""
    outer: Run
    inner: Run


def walks(piece: Piece, source_pitch: int, target_pitch: int, table_bytes: int = 0) -> list[Walk]:
    """The first goes row by row. `table_bytes` is the size of a channel's table, if each has its own."""
    source = piece.steps[0] * source_pitch + piece.channels[0]
    target = piece.first_step * target_pitch + piece.first_channel
    rows = Run(len(piece.steps), piece.steps.step * source_pitch, target_pitch)
    columns = Run(len(piece.channels), piece.channels.step, 1, table_bytes)
    other = columns, rows
    if rows[1:] == tuple(columns.items * stride for stride in columns[1:]):
        other = Run(1, 0, 0), columns._replace(items=rows.items * columns.items)
    return [Walk(source, target, rows, columns), Walk(source, target, *other)]
