"""Copies levels, or looks them up in tables."""

from collections.abc import Iterator

import numpy as np

from hil.engines.viper.site import Kernel, Site, views
from hil.engines.viper.source import MAX_INDEX, Source, element, plus
from hil.engines.walks import Walk, walks
from hil.graph.pieces import Piece
from hil.graph.tensor import LOWEST
from hil.passes.timeline import slides

_UNROLL = 32
_ROW_BY_ROW_SLACK = 1.03
"""Beside viper's convolutions these layers cost a stream little, even whole."""


def moves(site: Site) -> Iterator[Kernel]:
    whole = _moves(site, by_rows=False)
    if slides(site.graph, site.node):
        by_rows = _moves(site, by_rows=True)
        whole = by_rows if by_rows.executed <= _ROW_BY_ROW_SLACK * whole.executed else whole
    yield whole


def _moves(site: Site, *, by_rows: bool) -> Kernel:
    pieces = views(site.graph).moves[site.node.name]
    parts, tables = [], b""
    for piece in pieces:
        source = site.inputs[piece.source]
        # The tables go from one stored byte to another.
        table = None if piece.table is None else piece.table[:, source.floor - LOWEST :].astype(np.int16)
        table_bytes = table.shape[1] if table is not None and len(table) > 1 else 0
        options = walks(piece, source.shape.channels, site.target.channels, table_bytes)[
            : 1 if by_rows else None
        ]
        parts.append(
            min(
                (_walk(site, piece, walk, len(tables), by_rows) for walk in options), key=lambda x: x.executed
            )
        )
        if table is not None:
            tables += (table - site.output.floor).astype(np.uint8).tobytes()
    return Kernel("look-up" if tables else "copy" if pieces else "in place", parts, tables)


def _walk(site: Site, piece: Piece, walk: Walk, table_start: int, by_rows: bool) -> Source:
    code, outer, inner = Source(), walk.outer, walk.inner
    source = f"source{piece.source or ''}"
    width = min(inner.items, _UNROLL, MAX_INDEX // max(inner.source, inner.target) + 1)
    for name, start in (source, walk.source), ("target", walk.target):
        code.advance(name, start)
    code.advance("table", 0 if piece.table is None else table_start)
    row = "row" if inner.table else "table"
    steps = {source: outer.source, "target": outer.target, "table": outer.table}
    with code.rows(outer.items, 1, **steps) if by_rows else code.loop("outer", outer.items, **steps):
        code.point(source)
        code.add("a = target", *["row = table"] * bool(inner.table))
        with code.loop("inner", inner.items, width, p=inner.source, a=inner.target, row=inner.table):
            for index in range(width):
                value = f"p[{index * inner.source}]"
                if piece.table is None:
                    value = plus(value, site.inputs[piece.source].floor - site.output.floor)
                else:
                    value = element(plus(f"{value} + {row}", index * inner.table), 0)
                code.store("a", index * inner.target, value)
    return code
