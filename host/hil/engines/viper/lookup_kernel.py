"""A function of one value, by table."""

from collections.abc import Iterator

import numpy as np

from hil.engines.viper.site import Kernel, Site
from hil.engines.viper.source import MAX_INDEX
from hil.graph.ops.lookup import IntLookup
from hil.graph.tensor import LOWEST

_UNROLL = 16


def lookup(site: Site[IntLookup]) -> Iterator[Kernel]:
    """The tables go from one stored byte to another. Where there is only one, the tensor is one column."""
    tables = site.op.table[:, -site.zero - LOWEST :].astype(np.int16) - site.output.floor
    (columns, entries), code = tables.shape, site.start()
    rows = site.source.size // columns
    width = min(rows, _UNROLL, MAX_INDEX // columns + 1)
    with code.loop("columns", columns, source=1, target=1, table=entries):
        code.point("source")
        code.add("a = target")
        with code.loop("rows", rows, width, p=columns, a=columns):
            for offset in range(0, width * columns, columns):
                code.store("a", offset, f"ptr8(p[{offset}] + table)[0]")
    yield Kernel("look-up", [code], tables.astype(np.uint8).tobytes())
