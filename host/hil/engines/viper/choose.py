"""Picks each layer's form: the fewest instructions in all, within a budget of bytes."""

from collections.abc import Iterator

from hil.engines.viper import channelwise
from hil.engines.viper.baked import MAX_STAGED_TAPS, baked, baked_pairs
from hil.engines.viper.site import MAX_FUNCTION_BYTES, Kernel, Site
from hil.engines.viper.tabled import MAX_BLOCK, Lanes, block_table_bytes, tabled
from hil.quant.graph import IntAdd, IntAverage, IntConv, IntMaxPool

CODE_BUDGET = 95_000
# Tables beyond a byte a weight. On a PSRAM board they pass through a small cache.
_EXTRA_TABLE_BUDGET = 32_000
# A block's table is read again for every window, so it should fit the 32 kB cache beside the activations.
_CACHED_BYTES, _SMALL_BLOCK = 27_000, 8
_LEAST_BAKED_BYTES_A_WEIGHT = 8
# Bytes also cost RAM and time on the wire, so each has to save this many instructions.
_LEAST_GAIN_A_BYTE = 0.2
# For code and extra tables together.
_BUDGETS = (127_000, 100_000, 84_000, 70_000, 58_000, 48_000, 40_000, 32_000, 24_000, 16_000, 8_000)


def candidates(site: Site) -> Iterator[Kernel]:
    match site.layer:
        case IntAdd():
            yield channelwise.add(site)
        case IntAverage():
            yield channelwise.average(site)
        case IntMaxPool():
            yield channelwise.max_pool(site)
        case IntConv():
            yield from _convolutions(site, site.layer)


def _convolutions(site: Site, layer: IntConv) -> Iterator[Kernel]:
    steps, outputs = site.target.length * layer.pool, site.target.channels // layer.groups
    taps = layer.weight[0].size
    all_lanes: list[Lanes] = ["one", "steps", "channels"]
    for lanes in all_lanes:
        if (lanes == "steps" and steps == 1) or (lanes == "channels" and outputs == 1):
            continue
        # Equal blocks, each at most a half, a quarter, ... of the largest.
        counts = {-(-outputs // (MAX_BLOCK[lanes] >> halvings)) for halvings in range(6)}
        for block in sorted({-(-outputs // count) for count in counts}):
            if steps == 1 or block <= _SMALL_BLOCK or block_table_bytes(taps, lanes, block) <= _CACHED_BYTES:
                yield tabled(site, lanes, block)
    if steps > 1 and taps <= channelwise.MAX_LOCAL_TAPS:
        yield channelwise.weights_in_locals(site)
    if layer.weight.size * _LEAST_BAKED_BYTES_A_WEIGHT <= CODE_BUDGET:
        yield baked(site)
        if steps > 1 and taps * layer.groups <= MAX_STAGED_TAPS:
            yield baked_pairs(site)


def choices(sites: list[Site]) -> list[list[Kernel]]:
    """A kernel for each layer, in several ways: the fastest first, and then ever smaller ones."""
    options = [_loadable(list(candidates(site))) for site in sites]
    plain_tables = [_plain_table_bytes(site) for site in sites]
    found = [_choose(options, plain_tables, budget) for budget in _BUDGETS]
    return [chosen for index, chosen in enumerate(found) if chosen not in found[:index]]


def _loadable(kernels: list[Kernel]) -> list[Kernel]:
    most = max(MAX_FUNCTION_BYTES, min(kernel.largest_part for kernel in kernels))
    return [kernel for kernel in kernels if kernel.largest_part <= most]


def _choose(options: list[list[Kernel]], plain_tables: list[int], budget: int) -> list[Kernel]:
    """Start from the smallest forms, then keep making the change that saves most for the bytes it adds."""

    def extra_table(index: int, kernel: Kernel) -> int:
        return max(len(kernel.table) - plain_tables[index], 0)

    def size(index: int, kernel: Kernel) -> int:
        return kernel.code_bytes + extra_table(index, kernel)

    chosen = [min(kernels, key=lambda kernel: size(index, kernel)) for index, kernels in enumerate(options)]
    while True:
        code_left = CODE_BUDGET - sum(kernel.code_bytes for kernel in chosen)
        table_left = _EXTRA_TABLE_BUDGET - sum(extra_table(*pair) for pair in enumerate(chosen))
        left = budget - sum(size(*pair) for pair in enumerate(chosen))
        changes = [
            ((now.executed - new.executed) / max(size(index, new) - size(index, now), 1), index, new)
            for index, now in enumerate(chosen)
            for new in options[index]
            if new.code_bytes - now.code_bytes <= code_left
            and size(index, new) - size(index, now) <= left
            and extra_table(index, new) - extra_table(index, now) <= max(table_left, 0)
        ]
        if not changes or (best := max(changes, key=lambda change: change[0]))[0] < _LEAST_GAIN_A_BYTE:
            return chosen
        _, index, chosen[index] = best


def _plain_table_bytes(site: Site) -> int:
    """A byte a weight and a word a bias, and a few percent for the rows' own bytes."""
    weights = site.layer.weight.size if isinstance(site.layer, IntConv) else 0
    return weights + weights // 16 + 4 * site.target.channels
