"""Write the stand-alone module into a folder."""

import argparse

from hil.cli import flags

EXAMPLES = ("hil export model.npz -o lib", "hil export model.npz -o lib --name gestures --engine simd")
_ARCHITECTURES = (
    "xtensawin",
    "xtensa",
    "rv32imc",
    "armv6m",
    "armv7m",
    "armv7emsp",
    "armv7emdp",
    "x64",
    "bytecode",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=flags.MODEL_HELP)
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="the folder to write to")
    parser.add_argument("--name", default="model", help="what the device imports (default: model)")
    flags.add_engine_flag(parser)
    parser.add_argument(
        "--arch",
        choices=_ARCHITECTURES,
        default="xtensawin",
        metavar="ARCH",
        help=f"{', '.join(_ARCHITECTURES)}; the default, xtensawin, is the ESP32-S3",
    )
    flags.add_seed_flag(parser)


def main(args: argparse.Namespace) -> int:
    from hashlib import sha256

    from hil.api.models import load_model
    from hil.api.shipping import export
    from hil.render.console import print_json, say
    from hil.render.text import size

    model = load_model(args.model, seed=args.seed)
    arch = None if args.arch == "bytecode" else args.arch
    path = export(model, args.output, args.name, engine=args.engine, arch=arch)
    if args.json:
        file = {
            "path": str(path),
            "bytes": path.stat().st_size,
            "sha256": sha256(path.read_bytes()).hexdigest(),
        }
        print_json(file | {"engine": args.engine, "arch": args.arch})
    else:
        say(f"Wrote {path} ({size(path.stat().st_size)}{'' if model.trained else ', random weights'}).")
        say(f"Copy it to the board, then: import {args.name}; {args.name}.predict(window)")
    return 0
