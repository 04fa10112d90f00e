"""The product of two tensors, a channel at a time."""

from collections.abc import Iterator

from hil.engines.viper.site import Kernel, Site
from hil.engines.viper.source import Source, plus
from hil.graph.ops.multiply import IntMultiply
from hil.graph.tensor import HIGHEST


def multiply(site: Site[IntMultiply]) -> Iterator[Kernel]:
    op, code, (length, channels) = site.op, Source(), site.target
    named = zip(("source", "source1"), site.inputs, strict=True)
    (short, factors), (long, values) = sorted(named, key=lambda pair: pair[1].shape.length)
    broadcasts = factors.shape.length < length
    # Without broadcasting, the whole tensor is one column.
    columns, rows = (channels, length) if broadcasts else (1, length * channels)
    factor = f"factor = {plus(f'ptr8({short})[0]', factors.floor)}"
    floor, top = site.output.floor, HIGHEST - site.output.floor
    with code.loop("columns", columns, source=1, source1=1, target=1):
        code.point(long)
        code.add("y = target", *[factor] * broadcasts)
        with code.loop("rows", rows, 1, p=columns, y=columns, **{short: int(not broadcasts)}):
            code.add(*[factor] * (not broadcasts))
            product = plus(f"({plus('p[0]', values.floor)}) * factor", op.rounding - (floor << op.shift))
            code.add(f"a = ({product}) >> {op.shift}")
            code.clamp(top, 0)
            code.store("y", 0, "a")
    yield Kernel("multiply", [code])
