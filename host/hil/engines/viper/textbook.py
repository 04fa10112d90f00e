"""Convolution as nested loops with index arithmetic: the baseline that `hil bench` measures against."""

from collections.abc import Iterator

from hil.engines.viper.site import Kernel, Site, unsigned_weights
from hil.engines.viper.source import WORD_OFFSET, words
from hil.graph.ops.conv import IntConv
from hil.graph.tensor import HIGHEST


def textbook(site: Site[IntConv]) -> Iterator[Kernel]:
    op, code = site.op, site.start()
    outputs, size, width = op.weight.shape
    code.point("source")
    code.add(
        "bias = ptr32(table)",
        f"w = ptr8(table + {4 * outputs})",
        f"y = ptr{8 * site.output.item_bytes}(target)",
    )
    with code.block(f"for row in range({site.target.length}):"), code.block(f"for o in range({outputs}):"):
        code.add(f"first = o // {outputs // op.groups} * {width}" if op.groups > 1 else "first = 0")
        code.add(f"best = {-WORD_OFFSET}")
        with code.block(f"for step in range({op.pool}):"):
            code.add(f"t = (row * {op.pool} + step) * {op.sliding.stride}", f"a = bias[o] - {WORD_OFFSET}")
            with code.block(f"for k in range({size}):"), code.block(f"for c in range({width}):"):
                code.add(f"b = w[(o * {size} + k) * {width} + c]")
                with code.block("if b > 127:"):
                    code.add("b -= 256")
                code.add(f"a += p[(t + k * {op.sliding.dilation}) * {site.source.channels} + first + c] * b")
            with code.block("if a > best:"):
                code.add("best = a")
        if site.output.dtype == "int8":
            code.add(f"best = (best >> {op.shift}) + {-op.floor}")
            for beyond, limit in (("<", 0), (">", HIGHEST - op.floor)):
                with code.block(f"if best {beyond} {limit}:"):
                    code.add(f"best = {limit}")
        code.add(f"y[row * {outputs} + o] = best")
    yield Kernel("textbook", [code], words(unsigned_weights(site)[1]) + op.weight.tobytes())
