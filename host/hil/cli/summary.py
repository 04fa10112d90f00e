"""Show a model's layers, cost and memory; with --hop, a stream's cost too."""

import argparse
from pathlib import Path

from hil.cli import flags
from hil.cli.data_flags import add_data_flags, data_options

EXAMPLES = ("hil summary model.npz --hop 16", "hil summary network.toml --data recordings")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=flags.MODEL_HELP)
    parser.add_argument("--data", help="recordings that give a config the shape that it leaves out")
    flags.add_seed_flag(parser)
    add_data_flags(parser)


def main(args: argparse.Namespace) -> int:
    from hil.api.assessment import summarize
    from hil.api.models import load_model, read_for_training
    from hil.render.console import print_json, working
    from hil.render.terminal import show_summary

    with working() as progress:
        data = args.data and read_for_training(
            args.data, args.model, options=data_options(args), progress=progress
        )
        summary = summarize(
            load_model(args.model, seed=args.seed, data=data), Path(args.model).stem, progress, hop=args.hop
        )
    (print_json if args.json else show_summary)(summary)
    return 0
