"""Show a model's layers, cost and memory, and whether it fits."""

import argparse
from pathlib import Path

from hil.cli import flags

EXAMPLES = ("hil summary model.npz", "hil summary network.toml --json")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=flags.MODEL_HELP)
    flags.add_seed_flag(parser)


def main(args: argparse.Namespace) -> int:
    from hil.api.assessment import summarize
    from hil.api.models import load_model
    from hil.render.console import print_json, working
    from hil.render.terminal import show_summary

    with working() as progress:
        summary = summarize(load_model(args.model, seed=args.seed), Path(args.model).stem, progress)
    (print_json if args.json else show_summary)(summary)
    return 0
