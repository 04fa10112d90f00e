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
    from hil.api.models import read_for_training, train_model
    from hil.render.console import err, facts, out, working

    fit_flags.check_output(args)
    with working() as progress:
        data = read_for_training(
            args.data,
            args.config,
            replacing=args.output,
            test=args.test,
            options=data_options(args),
            progress=progress,
        )
    facts(data.understood, err if args.json else out)
    with working() as progress:
        fitted = train_model(data, args.config, seed=args.seed, steps=args.steps, progress=progress)
    return fit_flags.save_and_show(fitted, args)
