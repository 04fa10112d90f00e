"""Modelled cost of the viper engine on the benchmark models, and on shapes that it was not tuned to.

python tests/benchmarks/viper.py
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from hil.api.models import load_model
from hil.costs.estimate import estimate
from hil.engines.build import build_program
from hil.targets.emu import ModelledModule
from support.driving import network_cost
from support.graphs import largest_layer
from support.viper_shapes import VIPER_SHAPES

MODELS = Path(__file__).parents[2] / "vectors" / "models"


def report(name, model):
    program = build_program(model)
    cost, graph = estimate(program), model.quantized
    noise = np.random.default_rng(0).choice([-127, 127], graph.input_shape)
    saturated = network_cost(ModelledModule(program), program, noise.astype(np.int8)).cycles
    print(
        f"{name:24}{graph.macs:10,}{cost.instructions / graph.macs:8.2f}{cost.cycles / graph.macs:8.2f}"
        f"{saturated / graph.macs:10.2f}{cost.code_bytes:8,}{cost.ram_bytes:9,}"
        f"{cost.arena_bytes / (2 * largest_layer(graph) + 4096):7.0%}"
    )


if __name__ == "__main__":
    print(f"{'per MAC, modelled':24}      MACs  instr.  cycles saturated    code      RAM  arena/limit")
    for path in sorted(MODELS.glob("*.toml")):
        report(path.stem, load_model(path))
    for name, config in VIPER_SHAPES.items():
        report(name, load_model(config))
