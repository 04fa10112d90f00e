"""Modelled cycles per nominal MAC of the simd engine: `python tests/benchmarks/simd.py`."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from hil.api.models import load_model
from hil.costs.estimate import estimate
from hil.engines.build import build_program
from support.graphs import BENCHMARKS, benchmark_model
from support.shapes import SHAPES

COLUMNS = ("MACs", "cycles", "cycles/MAC", "predict/run", "code bytes", "arena bytes", "bytes/weight")


def row(name, model):
    graph, program = model.quantized, build_program(model, "simd")
    figures = estimate(program)
    weights = sum(node.op.weight.size for node in graph.layers if hasattr(node.op, "weight"))
    cells = (
        f"{graph.macs:,}",
        f"{figures.cycles:,}",
        f"{figures.cycles / graph.macs:.3f}",
        f"{figures.predict_cycles / figures.cycles:.2f}",
        f"{figures.code_bytes:,}",
        f"{figures.arena_bytes:,}",
        f"{(program.ram_bytes - figures.arena_bytes) / weights:.2f}",
    )
    print(f"{name:22}" + "".join(f"{cell:>14}" for cell in cells))


def main():
    print(f"{'model':22}" + "".join(f"{column:>14}" for column in COLUMNS))
    for name in BENCHMARKS:
        row(name, benchmark_model(name))
    print()
    for name, config in SHAPES.items():
        row(name, load_model(config))


if __name__ == "__main__":
    main()
