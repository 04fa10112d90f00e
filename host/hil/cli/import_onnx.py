"""Quantize an ONNX or TFLite model that was trained elsewhere."""

import argparse

from hil.cli import fit_flags
from hil.cli.data_flags import data_options

EXAMPLES = (
    "hil import model.onnx --data windows.npz -o model.npz",
    "hil import model.tflite --data recordings --labels idle,walk,run --std 4000",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .onnx or .tflite file")
    parser.add_argument(
        "--data",
        required=True,
        metavar="DATA",
        help="raw windows to calibrate on",
    )
    parser.add_argument(
        "--labels", default="", metavar="A,B,C", help="the classes, in the order of the outputs"
    )
    for flag, default, verb in ("--mean", None, "had taken off"), ("--std", 1, "were then divided by"):
        parser.add_argument(
            flag, type=numbers, default=default, metavar="X[,Y,Z]", help=f"what the values {verb} in training"
        )
    fit_flags.add_fitting_flags(parser)


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def main(args: argparse.Namespace) -> int:
    from hil.api.importing import import_onnx
    from hil.render.console import err, facts, out, working

    fit_flags.check_output(args)
    labels = [label.strip() for label in args.labels.split(",") if label.strip()]
    with working() as progress:
        fitted = import_onnx(
            args.model,
            args.data,
            test=args.test,
            labels=labels,
            mean=args.mean,
            std=args.std,
            options=data_options(args),
            progress=progress,
        )
    facts(fitted.dataset.understood, err if args.json else out)
    return fit_flags.save_and_show(fitted, args)
