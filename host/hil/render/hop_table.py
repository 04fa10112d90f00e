"""What a stream costs at one hop, on the terminal."""

from collections.abc import Mapping

from hil.choices import DEFAULT_MHZ
from hil.formats.report import Estimate
from hil.formats.results import HopRows
from hil.graph.tensor import INPUT
from hil.render.console import say, table
from hil.render.text import duration


def show_hop(hop: HopRows, costs: Mapping[str, Estimate]) -> None:
    table(
        f"Steps that a stream computes at each hop of {hop.samples:,}",
        ("Layer", "Computed", "Of"),
        (
            (name, f"{computed:,}", f"{length:,}")
            for name, (computed, length) in hop.rows.items()
            if length > 1
        ),
    )
    pushes = {engine: cost.stream_cycles for engine, cost in costs.items() if cost.stream_cycles}
    rows = [
        ("Cycles", *(f"{cycles:,}" for cycles in pushes.values())),
        (
            "Fewer than predict()",
            *(f"{_whole(costs[name]) / cycles:.1f}x" for name, cycles in pushes.items()),
        ),
        (f"At {DEFAULT_MHZ} MHz", *(duration(cycles / DEFAULT_MHZ) for cycles in pushes.values())),
    ]
    if hop.seconds:
        available = hop.seconds * DEFAULT_MHZ * 1e6
        rows.append(("Share of a core", *(f"{cycles / available:.2%}" for cycles in pushes.values())))
    if pushes:
        table("One hop's Stream.push, modelled: not measured on a board", ("", *pushes), rows)
    say(_advice(hop))


def _whole(cost: Estimate) -> int:
    return cost.predict_int16_cycles or cost.predict_cycles


def _advice(hop: HopRows) -> str:
    multiple, (computed, length) = hop.cheap_multiple, hop.rows[INPUT]
    if hop.samples >= length:
        return "Windows this far apart share no samples, so each is computed whole."
    if computed == length:
        return "This model takes each window less its first sample, so no hop is cheap."
    if multiple == 1:
        return "No stride or pool limits the choice of a hop."
    cheap = f"The cheap hops are the multiples of {multiple:,}"
    if hop.samples % multiple:
        nearest = -(-hop.samples // multiple) * multiple
        return f"{cheap}. At this one a stride or a pool starts again; try {nearest:,}."
    return f"{cheap}, as this one is."
