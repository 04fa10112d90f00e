"""Picks each layer's form: the fewest instructions in all, within a budget of bytes."""

from collections.abc import Iterator
from itertools import compress

from hil.engines.viper.site import MAX_FUNCTION_BYTES, Kernel, Site

CODE_BUDGET = 92_500
_CALL_BYTES = 450
"""A function's way in, and the call of it."""
# Tables beyond a byte a weight. On a PSRAM board they pass through a small cache.
_EXTRA_TABLE_BUDGET = 32_000
# Bytes also cost RAM and time on the wire, so each has to save this many instructions.
_LEAST_GAIN_A_BYTE = 0.2
# For code and extra tables together.
_BUDGETS = (127_000, 100_000, 84_000, 70_000, 58_000, 48_000, 40_000, 32_000, 24_000, 16_000, 8_000)
_NOVELTY_BUDGET = 4000


def choices(sites: list[Site], candidates: list[list[Kernel]]) -> list[list[Kernel]]:
    """A kernel for each layer, in several ways: the fastest first, and then ever smaller ones."""
    options = list(map(_loadable, candidates))
    plain_tables = [_plain_table_bytes(site) for site in sites]
    # The novelty's few layers have bytes of their own, so that they can't cost a convolution its best form.
    scoring = [not site.graph.behind_scores.isdisjoint(site.node.outputs) for site in sites]

    def among(wanted: bool, budget: int) -> Iterator[Kernel]:
        kept = [each == wanted for each in scoring]
        return iter(_choose(list(compress(options, kept)), list(compress(plain_tables, kept)), budget))

    parts = ({True: among(True, budget), False: among(False, _NOVELTY_BUDGET)} for budget in _BUDGETS)
    found = [[next(part[each]) for each in scoring] for part in parts]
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
        code_left = CODE_BUDGET - sum(
            kernel.code_bytes + _CALL_BYTES * len(kernel.parts) for kernel in chosen
        )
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
    weights = max(site.op.weight_bytes - 4 * site.target.channels, 0)
    return weights + weights // 16 + 4 * site.target.channels
