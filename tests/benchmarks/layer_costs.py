"""Modelled costs of recurrent layers, tables and the front end: `python tests/benchmarks/layer_costs.py`."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from hil.choices import ENGINES
from hil.graph.fourier import RADICES
from support.front_ends import frame_cycles, front_end_model
from support.layers import LOOKUP_SHAPES, LOOKUPS, first_layer_cost, lookup_model, recurrent_model

RECURRENT_SHAPES = (30, 32, 32), (4, 32, 32), (30, 32, 24), (64, 3, 16), (30, 64, 64), (30, 128, 128)


def row(name, model, count):
    costs = {engine: first_layer_cost(model, engine) for engine in ENGINES}
    print(f"{name:34}{costs['simd'].cycles / count:14.3f}{costs['viper'].instructions / count:20.2f}")


def main():
    print(f"{'for each MAC':34}{'simd cycles':>14}{'viper instructions':>20}")
    for cell in "lstm", "gru":
        for length, inputs, units in RECURRENT_SHAPES:
            model = recurrent_model(cell, length, inputs, units)
            graph = model.quantized
            row(f"{cell} {inputs} -> {units}, {length} steps", model, graph.node_macs(graph.layers[0]))
    print("\nfor each value")
    for name in LOOKUPS:
        for shape in LOOKUP_SHAPES:
            row(f"{name}, {shape.length} steps of {shape.channels}", lookup_model(name, shape), shape.size)
    print(f"\n{'for a frame, to mel bands':34}{'simd cycles':>14}{'viper cycles':>20}")
    for length in RADICES:
        bands = min(40, length // 8)
        model = front_end_model(length, length * 5 // 16, bands, frames=8)
        simd, viper = (max(frame_cycles(model, engine)) for engine in ("simd", "viper"))
        print(f"{f'{length} samples to {bands}':34}{simd:14,.0f}{viper:20,.0f}")


if __name__ == "__main__":
    main()
