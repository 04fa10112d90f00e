"""What the integer model scores on public sound with default settings, as a Markdown table.

    python tests/benchmarks/sound_accuracy.py DATA_FOLDER [official] [speakers] [esc10] [--seeds N ...]

`live` moves each word to anywhere in the window, in white noise 20 dB below it. `sure of noise` is the share
of windows of noise alone in which a class gets a probability over 0.5. Exits with 1 if a goal is missed.
"""

import argparse
import re
import sys
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from hil.api.models import train_model
from hil.data.dataset import Windows
from hil.data.load import load_dataset
from hil.data.options import DataOptions
from hil.graph.task import probabilities

# The set, its labels, each file's fold from the words of its name, and the goal.
TRIALS = {
    "official": ("fsdd", "file:1", lambda words: "0-4" if int(words[2]) < 5 else "", 0.985),
    "speakers": ("fsdd", "file:1", lambda words: words[1], 0.82),
    "esc10": ("esc10", None, lambda words: words[0], 0.80),
}
MOST_LOST_WHEN_QUIET = 0.01


@cache
def everything(path, label):
    data = load_dataset(path, options=DataOptions(label=label))
    sides = [(side.x, side.y, side.groups, side.origins) for side in (data.train, data.test)]
    return data, Windows(*map(np.concatenate, zip(*sides, strict=True)))


def live(x, rng):
    moved = []
    for window in x[:, :, 0]:
        first, last = np.flatnonzero(np.diff(window))[[0, -1]]
        noise = rng.normal(0, window[first:last].std() / 10, len(window))
        moved.append(np.roll(window, rng.integers(-first, len(window) - last)) + noise)
    return np.rint(moved)[:, :, None].astype(np.float32)


def scores(model, test):
    rng = np.random.default_rng(0)
    right = [np.mean(model.predict(x) == test.y) for x in (test.x, np.rint(test.x / 4), live(test.x, rng))]
    noise = np.rint(rng.normal(size=test.x[:50].shape) * np.geomspace(3, 300, 50)[:, None, None])
    return *right, np.mean(probabilities(model.real(model.scores(noise))).max(axis=1) > 0.5)


def measure(folder, trial, seed):
    """Print a row, and return whether it meets its goals."""
    name, label, fold_of, goal = TRIALS[trial]
    data, windows = everything(folder / name, label)
    folds = np.array([fold_of(re.split("[-_]", Path(place).stem)) for place in windows.origins["place"]])
    rows, start = [], time.process_time()
    for fold in filter(None, np.unique(folds)):
        split = replace(data, train=windows.take(folds != fold), test=windows.take(folds == fold))
        model = train_model(split, seed=seed).model
        rows.append(scores(model, split.test))
    plain, quiet, *_ = means = np.mean(rows, axis=0)
    cells = [trial, seed, *map("{:.1%}".format, means), ", ".join(f"{row[0]:.1%}" for row in rows)]
    cells += [f"{model.graph.parameters:,}", f"{(time.process_time() - start) / len(rows):.0f}"]
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
    return plain >= goal and (trial != "official" or plain - quiet <= MOST_LOST_WHEN_QUIET)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("trials", nargs="*", default=list(TRIALS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    given = parser.parse_args()
    print("| Trial | Seed | int8 | Quarter volume | Live | Sure of noise | By fold | Parameters | CPU s |")
    print("|---" * 9 + "|")
    missed = [
        trial for trial in given.trials for seed in given.seeds if not measure(given.folder, trial, seed)
    ]
    sys.exit(f"Missed the goal: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
