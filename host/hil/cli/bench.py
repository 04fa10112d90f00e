"""Time the engines beside textbook viper and plain bytecode."""

import argparse
from pathlib import Path

from hil.cli import flags

EXAMPLES = ("hil bench --sim", "hil bench model.npz network.toml --emu")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models", nargs="*", metavar="MODEL", help=f"{flags.MODEL_HELP}; with none, the demo's"
    )
    flags.add_seed_flag(parser)
    flags.add_target_flags(parser)


def main(args: argparse.Namespace) -> int:
    from hil.api.benchmarking import bench
    from hil.api.models import DEMO_CONFIG, load_model
    from hil.render.console import print_json, working
    from hil.render.terminal import show_bench
    from hil.targets.connect import connect

    stems = [Path(path).stem for path in args.models]
    names = stems if len(set(stems)) == len(stems) else args.models
    sources = dict(zip(names, args.models, strict=True)) or {"demo": DEMO_CONFIG}
    with working() as progress:
        models = {name: load_model(source, seed=args.seed) for name, source in sources.items()}
        with connect(**flags.target_settings(args)) as target:
            result = bench(models, target, progress)
    (print_json if args.json else show_bench)(result)
    return 0
