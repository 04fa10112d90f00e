"""Install the stand-alone module on the board."""

import argparse

from hil.cli import flags

EXAMPLES = ("hil deploy model.npz", "hil deploy model.npz --port /dev/ttyACM0 --name gestures --engine simd")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=flags.MODEL_HELP)
    parser.add_argument("--name", default="model", help="what the device imports (default: model)")
    flags.add_engine_flag(parser)
    flags.add_seed_flag(parser)
    flags.add_target_flags(parser, emu=False)


def main(args: argparse.Namespace) -> int:
    from hil.api.models import load_model
    from hil.api.shipping import deploy
    from hil.module_names import module_name
    from hil.render.board_list import show_deployment
    from hil.render.console import print_json, working
    from hil.targets.connect import connect

    module_name(args.name)
    with working() as progress:
        model = load_model(args.model, seed=args.seed)
        with connect(**flags.target_settings(args)) as target:
            deployment = deploy(model, target, args.name, engine=args.engine, progress=progress)
    if args.json:
        print_json(deployment)
    else:
        show_deployment(deployment, model.trained)
    return 0
