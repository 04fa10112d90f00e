"""Convolution as nested loops with index arithmetic: the baseline that `hil bench` measures against."""

from hil.engines.viper.site import Kernel, Site, unsigned_weights
from hil.engines.viper.source import WORD_OFFSET, words
from hil.quant.graph import HIGHEST, IntConv


def textbook(site: Site) -> Kernel:
    layer, code = site.layer, site.start()
    assert isinstance(layer, IntConv)
    outputs, size, width = layer.weight.shape
    window, last = layer.window, site.graph.is_last(layer)
    code.point("source")
    code.add("bias = ptr32(table)", f"w = ptr8(table + {4 * outputs})", f"y = ptr{32 if last else 8}(target)")
    with code.block(f"for row in range({site.target.length}):"), code.block(f"for o in range({outputs}):"):
        code.add(f"first = o // {outputs // layer.groups} * {width}" if layer.groups > 1 else "first = 0")
        code.add(f"best = {-WORD_OFFSET}")
        with code.block(f"for step in range({layer.pool}):"):
            code.add(f"t = (row * {layer.pool} + step) * {window.stride}", f"a = bias[o] - {WORD_OFFSET}")
            with code.block(f"for k in range({size}):"), code.block(f"for c in range({width}):"):
                code.add(f"b = w[(o * {size} + k) * {width} + c]")
                with code.block("if b > 127:"):
                    code.add("b -= 256")
                code.add(f"a += p[(t + k * {window.dilation}) * {site.source.channels} + first + c] * b")
            with code.block("if a > best:"):
                code.add("best = a")
        if not last:
            code.add(f"best = (best >> {layer.shift}) + {-layer.floor}")
            for beyond, limit in (("<", 0), (">", HIGHEST - layer.floor)):
                with code.block(f"if best {beyond} {limit}:"):
                    code.add(f"best = {limit}")
        code.add(f"y[row * {outputs} + o] = best")
    return Kernel("textbook", [code], words(unsigned_weights(site)[1]) + layer.weight.tobytes())
