"""The distance to the nearest centre, a centre at a time."""

from collections.abc import Iterator

import numpy as np

from hil.engines.viper.site import Kernel, Site
from hil.engines.viper.source import Source
from hil.graph.ops.distance import IntDistance
from hil.graph.tensor import SUM_LIMIT

_UNROLL = 8


def distance(site: Site[IntDistance]) -> Iterator[Kernel]:
    op, code = site.op, Source()
    passes, rest = divmod(site.source.size, _UNROLL)
    # The centres are stored plus 128, whatever the levels are stored plus.
    apart = f" + {128 - site.zero}" * (site.zero != 128)

    def add_squares(count: int) -> None:
        for index in range(count):
            code.add(f"a = p[{index}] - ptr8(table)[{index}]{apart}", "total = a * a + total")
        code.advance("p", count)
        code.advance("table", count)

    code.add(f"least = {SUM_LIMIT}")
    with code.loop("centres", len(op.centres)):
        code.point("source")
        code.add("total = 0")
        if passes:
            with code.loop("left", passes):
                add_squares(_UNROLL)
        add_squares(rest)
        with code.block("if total < least:", 0.5):
            code.add("least = total")
    code.store("target", 0, f"least - {op.limit}", size=4)
    yield Kernel("distance", [code], (op.centres.astype(np.int16) + 128).astype(np.uint8).tobytes())
