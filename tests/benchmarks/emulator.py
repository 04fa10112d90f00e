"""How fast the cycle model runs each benchmark model: `python tests/benchmarks/emulator.py [ENGINE]`."""

import sys
from pathlib import Path
from time import process_time

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from hil.api.models import load_model
from hil.costs.estimate import estimate
from hil.engines.build import build_program
from hil.graph.tensor import INPUT
from hil.targets.emu import ModelledModule
from support.driving import network_cost

MODELS = Path(__file__).parents[2] / "vectors" / "models"
WARM_UP = 2


def main(engine="viper"):
    print(f"{'model':12}{'instructions':>14}{'code bytes':>12}{'estimate s':>12}{'M instructions/s':>18}")
    for path in sorted(MODELS.glob("*.toml")):
        model = load_model(path)
        program = build_program(model, engine)
        start = process_time()
        figures = estimate(program)
        estimating = process_time() - start

        module = ModelledModule(program)
        levels = model.probes[:1]
        for _ in range(WARM_UP):
            network_cost(module, program, levels[0])
        start, instructions = process_time(), 0
        while process_time() - start < 0.3:
            instructions += network_cost(module, program, levels[0]).instructions
        rate = instructions / (process_time() - start) / 1e6
        np.testing.assert_array_equal(
            np.frombuffer(module.read(program.scores), "<i4"), model.quantized.scores(levels, INPUT)[0]
        )
        print(
            f"{path.stem:12}{figures.instructions:14,}{figures.code_bytes:12,}{estimating:12.2f}{rate:18.1f}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
