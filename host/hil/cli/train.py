"""Train a model on recordings, and quantize it."""

import argparse

from hil.cli import fit_flags, flags
from hil.cli.data_flags import data_options

EXAMPLES = (
    "hil train recordings -o model.npz",
    "hil train log.csv --label activity --window 128 --hop 32 -o model.npz",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="a file, a folder or a zip of recordings")
    parser.add_argument(
        "--config", metavar="FILE", help="the network, as TOML; without it, chosen from the data"
    )
    parser.add_argument(
        "--steps", type=flags.whole_number, metavar="N", help="training steps, if not the default"
    )
    flags.add_seed_flag(parser)
    fit_flags.add_fitting_flags(parser)


def main(args: argparse.Namespace) -> int:
    from hil.api.models import train_model
    from hil.data.load import load_dataset
    from hil.data.options import Expect
    from hil.graph.config_file import stated_length
    from hil.render.console import err, facts, out, working

    fit_flags.check_output(args)
    expect = Expect(stated_length(args.config) if args.config else None)
    with working() as progress:
        data = load_dataset(
            args.data, test=args.test, options=data_options(args), expect=expect, progress=progress
        )
    facts(data.understood, err if args.json else out)
    with working() as progress:
        fitted = train_model(data, args.config, seed=args.seed, steps=args.steps, progress=progress)
    return fit_flags.save_and_show(fitted, args)
