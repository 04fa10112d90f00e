"""Sample a sensor on the board into recordings."""

import argparse

from hil.cli import flags

EXAMPLES = (
    "hil record mpu6050.py --rate 100 --seconds 10 --label walk -o recordings",
    "hil record microphone.py --rate 16000 --seconds 1 --label yes --takes 20",
)


def hertz(text: str) -> float:
    number = text.lower().removesuffix("hz")
    return float(number.removesuffix("k")) * (1000 if number.endswith("k") else 1)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sampler", metavar="SAMPLER.py", help="MicroPython that defines `channels` and `read(sample)`"
    )
    parser.add_argument("--rate", type=hertz, required=True, metavar="HZ", help="samples a second")
    parser.add_argument(
        "--seconds", type=flags.seconds, required=True, metavar="S", help="the length of a take"
    )
    parser.add_argument("--label", required=True, metavar="NAME", help="the class, which names its folder")
    parser.add_argument(
        "-o",
        "--output",
        default="recordings",
        metavar="FOLDER",
        help="gets a folder for each label (default: recordings)",
    )
    parser.add_argument(
        "--takes", type=flags.whole_number, default=1, metavar="N", help="how many (default 1)"
    )
    parser.add_argument(
        "--countdown", type=float, default=3, metavar="S", help="seconds before each take (default 3)"
    )
    flags.add_target_flags(parser, emu=False)


def main(args: argparse.Namespace) -> int:
    from hil.capture.sampler import read_sampler
    from hil.capture.shelf import Shelf
    from hil.capture.takes import check_request, record
    from hil.render.console import working
    from hil.render.meters import Meters
    from hil.targets.connect import connect

    request = {name: getattr(args, name) for name in ("rate", "seconds", "takes", "countdown")}
    # Connecting stops whatever the board is running, so what can be refused without it is refused first.
    check_request(**request)
    read_sampler(args.sampler)
    Shelf(args.output, args.label)
    with working(), connect(**flags.target_settings(args)) as target, Meters(args.takes, args.json) as meters:
        record(args.sampler, target, label=args.label, folder=args.output, watch=meters.show, **request)
    return 0
