"""Convolutions with the weights as data, cut beforehand into chunks whose sums fit 16 bits for any input.

So two windows share a word with no bound to keep, which pays where few channels would share its cost. A
chunk's inputs go into locals, and each channel is then one run of multiplications. There is code for a few
lengths of chunk. The table has the biases and the count of chunks, and then for each chunk a bit that names
its length and each channel's weights plus 128.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from hil.engines.viper.site import Kernel, Site, Sweep, tap_offsets, unsigned_weights
from hil.engines.viper.source import MAX_INDEX, WORD_OFFSET, Source, words
from hil.engines.viper.tabled import blocks, each_block
from hil.graph.ops.conv import IntConv
from hil.graph.tensor import HIGHEST, LOWEST
from hil.passes.arena import aligned

_MAX_BLOCK = 16
_LENGTHS_TRIED, _MOST_LENGTHS = 7, 5
"""Besides a length of 1, which always fits."""
_HALF = 0x8000


def chunked(site: Site[IntConv]) -> Iterator[Kernel]:
    """With code for ever more lengths, each the one that saves the most chunks."""
    weights = unsigned_weights(site)[0]
    outputs, taps = site.target.channels // site.op.groups, weights.shape[1]
    if outputs > _MAX_BLOCK or tap_offsets(site)[-1] >= taps:
        return
    limit = (_HALF - 1) // _middle(site)
    fits = [_longest_from(weights[each], limit, MAX_INDEX // outputs) for each in blocks(site, outputs)]
    common = Counter(length for each in fits for length in each).most_common(_LENGTHS_TRIED)
    lengths, untried = [1], [length for length, _ in common if length > 1]
    for _ in range(min(_MOST_LENGTHS, len(untried))):
        options = {length: [_cut(each, [*lengths, length]) for each in fits] for length in untried}
        best, cuts = min(options.items(), key=lambda option: sum(map(len, option[1])))
        lengths.append(best)
        untried.remove(best)
        yield _kernel(site, cuts)


def _middle(site: Site) -> int:
    """Inputs are taken from the middle of their range, so that a sum can go as far down as up."""
    return (HIGHEST + site.zero + 1) // 2


def _kernel(site: Site[IntConv], cuts: list[list[int]]) -> Kernel:
    weights, bias = unsigned_weights(site)
    bias, block = bias + _middle(site) * weights.sum(axis=1), len(weights) // len(cuts)
    counts = Counter(length for cut in cuts for length in cut)
    runs = {length: count / len(cuts) for length, count in counts.most_common()}
    pairs = zip(blocks(site, block), cuts, strict=True)
    tables = [_table(weights[each], bias[each], cut, list(runs)) for each, cut in pairs]
    table_bytes = aligned(max(map(len, tables)), 4)
    code = site.start()
    sweep = Sweep(code, site, lanes=2)
    with each_block(sweep, block, table_bytes):
        _window(sweep, block, runs)
    return Kernel("table, in chunks", [code], b"".join(table.ljust(table_bytes, b"\0") for table in tables))


def _longest_from(weights: np.ndarray, limit: int, longest: int) -> list[int]:
    """For each tap, how many from there on have magnitudes that sum to at most `limit` in every channel."""
    totals = np.pad(np.abs(weights).cumsum(axis=1), ((0, 0), (1, 0)))
    ends = np.min([np.searchsorted(row, row[:-1] + limit, side="right") for row in totals], axis=0)
    return np.minimum(ends - 1 - np.arange(len(ends)), longest).tolist()


def _cut(fits: list[int], lengths: list[int]) -> list[int]:
    """The fewest chunks of these lengths."""
    best = [(0, 0)] * (len(fits) + 1)
    for tap in reversed(range(len(fits))):
        best[tap] = min((best[tap + length][0] + 1, length) for length in lengths if length <= fits[tap])
    chunks, tap = [], 0
    while length := best[tap][1]:
        chunks.append(length)
        tap += length
    return chunks


def _table(weights: np.ndarray, bias: np.ndarray, cut: list[int], lengths: list[int]) -> bytes:
    parts = np.split((weights - LOWEST).astype(np.uint8), np.cumsum(cut)[:-1], axis=1)
    chunks = (bytes([1 << lengths.index(part.shape[1])]) + part.tobytes() for part in parts)
    return words([*bias, len(cut)]) + b"".join(chunks) + b"\0"


def _window(sweep: Sweep, block: int, runs: dict[int, float]) -> None:
    """`both` adds up whole words, and may wrap. Less the upper halves, it is the sum of the lower ones."""
    code, left = sweep.code, sum(runs.values())
    for channel in range(block):
        code.add(f"both{channel} = 0", f"high{channel} = 0")
    code.add("tap = x")
    code.advance("p", 4 * (block + 1))
    with code.block("while p[0]:", left):
        for index, (length, count) in enumerate(runs.items()):
            test = f"{'el' * bool(index)}if p[0] & {1 << index}:"
            with code.block("else:" if 0 < index == len(runs) - 1 else test, count / left):
                _chunk(code, block, length, sweep.lane_gap, _middle(sweep.site))
    code.point("table")
    code.add(f"excess = ({code.at('ptr32', block)} - {WORD_OFFSET}) * {_HALF}")
    for channel in range(block):
        code.add(f"a = {code.at('ptr32', channel)} - {WORD_OFFSET}")
        code.add(f"low = both{channel} - (high{channel} << 16) - excess + a", f"high = high{channel} + a")
        sweep.put(channel, ["low", "high"])


def _chunk(code: Source, block: int, length: int, lane_gap: int, middle: int) -> None:
    inputs = [f"x{tap}" for tap in range(length)]
    code.add("a = tap")
    for tap, name in enumerate(inputs):
        code.add(f"{name} = ptr8(a)[{lane_gap + tap}] * 65536 + ptr8(a)[{tap}] - {middle * 0x10001}")
    # This undoes the weights' 128, and keeps the lower half from borrowing from the upper.
    code.add(f"tap = a + {length}", f"start = ({' + '.join(inputs)}) * {LOWEST} + {_HALF}")
    for channel in range(block):
        for tap, name in enumerate(inputs):
            code.add(f"a = p[{1 + channel * length + tap}] * {name} + {'a' if tap else 'start'}")
        code.add(f"both{channel} = a + both{channel}", f"high{channel} = (a >> 16) + high{channel}")
    code.advance("p", 1 + block * length)
