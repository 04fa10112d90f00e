"""Kernels that take one output channel at a time, with its constants in locals: small code for any width."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from hil.engines.viper.site import Kernel, Site, Sweep, tap_offsets, unsigned_weights
from hil.engines.viper.source import MAX_INDEX, WORD_OFFSET, Source, words
from hil.graph.ops.add import IntAdd
from hil.graph.ops.average import IntAverage
from hil.graph.ops.conv import IntConv
from hil.graph.ops.max_pool import IntMaxPool

MAX_LOCAL_TAPS = 128
_UNROLL = 16


def weights_in_locals(site: Site[IntConv]) -> Kernel:
    """A convolution with few taps for each output, such as a wide depthwise one."""
    weights, bias = unsigned_weights(site)
    groups, outputs = site.op.groups, site.target.channels
    first_input = np.arange(outputs) // (outputs // groups) * (site.source.channels // groups)
    constants = {"first": first_input, "bias": bias} | {f"w{tap}": row for tap, row in enumerate(weights.T)}
    code = site.start()
    with _each_output(code, site, constants) as sweep:
        for tap, offset in enumerate(tap_offsets(site)):
            code.add(f"a = p[{offset}] * w{tap} + {'a' if tap else 'bias'}")
        sweep.put(0, ["a"])
    return Kernel("locals", [code], _table(constants))


def add(site: Site[IntAdd]) -> Iterator[Kernel]:
    op, floors = site.op, np.array([each.floor for each in site.inputs])
    constants = {"bias": op.bias + floors @ op.gains, "gain0": op.gains[0], "gain1": op.gains[1]}
    code = site.start()
    code.add("apart = source1 - source")
    with _each_output(code, site, constants) as sweep:
        code.add("a = p[0] * gain0 + bias")
        code.point("int(uint(p)) + apart")
        sweep.put(0, ["p[0] * gain1 + a"])
    yield Kernel("add", [code], _table(constants))


def average(site: Site[IntAverage]) -> Iterator[Kernel]:
    op = site.op
    excess = site.zero * op.sliding.size * op.gain.astype(np.int64)
    constants = {"bias": op.bias - excess, "gain": op.gain}
    code = site.start()
    with _each_output(code, site, constants) as sweep:
        code.add("a = 0")
        for samples in _window_samples(code, site):
            code.add(f"a = {' + '.join(samples)} + a")
        sweep.put(0, ["a * gain + bias"])
    yield Kernel("average", [code], _table(constants))


def max_pool(site: Site[IntMaxPool]) -> Iterator[Kernel]:
    code = site.start()
    with _each_output(code, site, {}):
        code.add("a = 0")
        for samples in _window_samples(code, site):
            for sample in samples:
                with code.block(f"if {sample} > a:", 0.5):
                    code.add(f"a = {sample}")
        code.store("y", 0, "a")
    yield Kernel("max pool", [code])


def _table(constants: dict[str, np.ndarray]) -> bytes:
    return words(np.column_stack(list(constants.values())))


@contextmanager
def _each_output(code: Source, site: Site, constants: dict[str, np.ndarray]) -> Iterator[Sweep]:
    """Visit every output with `p` at its first input: its own channel, unless `first` says another."""
    sweep = Sweep(code, site)
    steps = {"source": int("first" not in constants), "target": 1, "table": 4 * len(constants)}
    with code.loop("channels", site.target.channels, 1, **steps):
        if constants:
            code.point("table")
        code.add(*(f"{name} = {code.at('ptr32', at)} - {WORD_OFFSET}" for at, name in enumerate(constants)))
        with sweep.windows("source + first" if "first" in constants else "source", width=1):
            code.point("x")
            yield sweep


def _window_samples(code: Source, site: Site) -> Iterator[list[str]]:
    """Yield the samples under the window, a few at a time, from inside the loop that moves `p` over them."""
    size, step = site.sliding.size, site.tap_step
    width = min(size, _UNROLL, max(4, MAX_INDEX // step + 1))
    passes, remainder = divmod(size, width)
    with code.loop("samples", passes, p=width * step):
        yield [f"p[{index * step}]" for index in range(width)]
    if remainder:
        skipped = width if passes == 1 else 0
        yield [f"p[{(skipped + index) * step}]" for index in range(remainder)]
