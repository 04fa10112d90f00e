"""What training with no config scores on public data, as a Markdown table.

    python tests/benchmarks/accuracy.py DATA_FOLDER [SET ...]

Exits with 1 if a quantized mean misses its goal.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

from hil.api.models import train_model
from hil.data.load import load_dataset
from hil.train.fp8 import FP8_KINDS, with_fp8_weights

# The least accuracy, or for a regression the largest RMSE.
GOALS = {
    "ECG200": 0.89,
    "FordA": 0.95,
    "GunPoint": 0.99,
    "BasicMotions": 0.99,
    "JapaneseVowels": 0.97,
    "cmapss": 13.5,
}


def qualities(model, windows, targets):
    """Float, each FP8 format, then int8."""
    graphs = [model.graph, *(with_fp8_weights(model.graph, kind) for kind in FP8_KINDS)]
    results = [*(graph.scores(windows) for graph in graphs), model.real(model.scores(windows))]
    return [model.task.quality(result, targets) for result in results]


def measure(path, seeds):
    """Print the set's rows, and return whether it meets its goal."""
    data = load_dataset(path)
    start = time.process_time()
    models = [train_model(data, seed=seed).model for seed in seeds]
    seconds = (time.process_time() - start) / len(seeds)
    graph = models[0].graph
    text = "{:.1%}".format if data.labels else "{:.2f}".format
    means = []
    for name, targets in ((path.name, data.test.y), (f"{path.name}, uncapped", data.uncapped_test_targets)):
        if targets is not None:
            table = np.array([qualities(model, data.test.x, targets) for model in models])
            means.append(table[:, -1].mean())
            cells = *map(text, table.mean(axis=0)), ", ".join(map(text, table[:, -1]))
            print(
                f"| {name} | {' | '.join(cells)} | {graph.parameters:,} | {graph.macs:,} | {seconds:.1f} |",
                flush=True,
            )
    goal = GOALS.get(path.name)
    return goal is None or (means[0] >= goal if data.labels else means[0] <= goal)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*", default=list(GOALS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    print("| Set | Float | E4M3 | E5M2 | int8 | int8 by seed | Parameters | MACs | CPU s |")
    print("|---" * 9 + "|")
    missed = [name for name in arguments.sets if not measure(arguments.folder / name, arguments.seeds)]
    sys.exit(f"Missed the goal: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
