"""The viper engine's table: for each operator, the forms that its kernel can take."""

from collections.abc import Callable, Iterator

from hil.engines.viper import channelwise
from hil.engines.viper.baked import MAX_STAGED_TAPS, baked, baked_pairs
from hil.engines.viper.choose import CODE_BUDGET
from hil.engines.viper.chunked import chunked
from hil.engines.viper.distance_kernel import distance
from hil.engines.viper.move_kernel import moves
from hil.engines.viper.multiply_kernel import multiply
from hil.engines.viper.recurrent_kernel import recurrent
from hil.engines.viper.site import Kernel, Site
from hil.engines.viper.spectrum_kernel import spectrum
from hil.engines.viper.tabled import MAX_BLOCK, Lanes, block_table_bytes, tabled
from hil.engines.viper.textbook import textbook
from hil.graph.ops.add import IntAdd
from hil.graph.ops.average import IntAverage
from hil.graph.ops.concat import IntConcat
from hil.graph.ops.conv import IntConv, IntScores
from hil.graph.ops.distance import IntDistance
from hil.graph.ops.lookup import IntLookup
from hil.graph.ops.max_pool import IntMaxPool
from hil.graph.ops.multiply import IntMultiply
from hil.graph.ops.recurrent import IntRecurrent
from hil.graph.ops.slice import IntSlice
from hil.graph.ops.spectrum import IntSpectrum

Forms = dict[type, Callable[[Site], Iterator[Kernel]]]

# A block's table is read again for every window, so it should fit the 32 kB cache beside the activations.
_CACHED_BYTES, _SMALL_BLOCK = 27_000, 8
_LEAST_BAKED_BYTES_A_WEIGHT = 8


def _convolutions(site: Site[IntConv]) -> Iterator[Kernel]:
    op = site.op
    steps, outputs = site.target.length * op.pool, site.target.channels // op.groups
    taps = op.weight[0].size
    all_lanes: list[Lanes] = ["one", "steps", "channels", "bytes"]
    for lanes in all_lanes:
        if (lanes == "steps" and steps == 1) or (lanes in ("channels", "bytes") and outputs == 1):
            continue
        # Equal blocks, each at most a half, a quarter, ... of the largest.
        counts = {-(-outputs // (MAX_BLOCK[lanes] >> halvings)) for halvings in range(6)}
        for block in sorted({-(-outputs // count) for count in counts}):
            if steps == 1 or block <= _SMALL_BLOCK or block_table_bytes(taps, lanes, block) <= _CACHED_BYTES:
                yield tabled(site, lanes, block)
    if steps > 1:
        yield from chunked(site)
    if steps > 1 and taps <= channelwise.MAX_LOCAL_TAPS:
        yield channelwise.weights_in_locals(site)
    if op.weight.size * _LEAST_BAKED_BYTES_A_WEIGHT <= CODE_BUDGET:
        yield baked(site)
        if steps > 1 and taps * op.groups <= MAX_STAGED_TAPS:
            yield baked_pairs(site)


FORMS: Forms = {
    IntAdd: channelwise.add,
    IntAverage: channelwise.average,
    IntConcat: moves,
    IntConv: _convolutions,
    IntDistance: distance,
    IntLookup: moves,
    IntMaxPool: channelwise.max_pool,
    IntMultiply: multiply,
    IntRecurrent: recurrent,
    IntScores: _convolutions,
    IntSlice: moves,
    IntSpectrum: spectrum,
}
TEXTBOOK: Forms = {IntConv: textbook, IntScores: textbook}
"""What the baselines have in place of those."""
