"""The product of two tensors, a channel at a time."""

from collections.abc import Iterator

from hil.engines.viper.site import Kernel, Site
from hil.engines.viper.source import MAX_INDEX, Source, plus
from hil.graph.ops.multiply import IntMultiply
from hil.graph.tensor import HIGHEST

_UNROLL = 8


def multiply(site: Site[IntMultiply]) -> Iterator[Kernel]:
    op, code, (length, channels) = site.op, Source(), site.target
    named = zip(("source", "source1"), site.inputs, strict=True)
    (short, factors), (long, values) = sorted(named, key=lambda pair: pair[1].shape.length)
    broadcasts, floor = factors.shape.length < length, site.output.floor
    width = min(length, _UNROLL, MAX_INDEX // channels + 1)

    def factor(offset: int) -> str:
        return f"({plus(f'ptr8(other)[{offset}]', factors.floor)}) * gain"

    with code.loop("channels", channels, source=1, source1=1, target=1, table=1):
        code.point(long)
        code.add("y = target", f"other = {short}", "gain = ptr8(table)[0]")
        if broadcasts:
            code.add(f"factor = {factor(0)}")
        steps = {"p": channels, "y": channels, "other": 0 if broadcasts else channels}
        with code.loop("rows", length, width, **steps) if broadcasts else code.rows(length, width, **steps):
            for offset in range(0, width * channels, channels):
                code.add(f"a = {'factor' if broadcasts else factor(offset)}")
                product = f"({plus(f'p[{offset}]', values.floor)}) * a"
                code.add(f"a = ({plus(product, op.rounding - (floor << op.shift))}) >> {op.shift}")
                code.clamp(HIGHEST - floor, 0)
                code.store("y", offset, "a")
    yield Kernel("multiply", [code], op.gain.tobytes())
