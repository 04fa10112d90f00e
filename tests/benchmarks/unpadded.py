"""What the default network scores on continuous recordings, with padding and without, as a Markdown table.

python tests/benchmarks/unpadded.py DATA [DATA ...] [--seeds N ...] [--rate FILE=HZ ...]
"""

import argparse

import numpy as np

from hil.api.models import train_model
from hil.cli.data_flags import add_data_flags, data_options
from hil.data.load import load_dataset
from hil.train.default_network import choose_config
from hil.train.fit import data_keys


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    add_data_flags(parser)
    given = parser.parse_args()
    print("| Set | Window | Test windows | Padding | int8 | int8 by seed | MACs |\n" + "|---" * 7 + "|")
    for path in given.sets:
        data = load_dataset(path, options=data_options(given))
        for continuous in (False, True):
            config = choose_config(continuous=continuous, **data_keys(data.train, data.labels))
            models = (train_model(data, config, seed=seed).model for seed in given.seeds)
            found = [np.mean(model.predict(data.test.x) == data.test.y) for model in models]
            cells = path, config.signal_length, len(data.test), config.paddings[0], f"{np.mean(found):.1%}"
            cells += ", ".join(map("{:.1%}".format, found)), f"{config.macs:,}"
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
