"""The flags that say how to read data, shared by every command that reads some."""

import argparse
from dataclasses import fields
from typing import Any

from hil.data.options import CHOICES, DataOptions


def add_data_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading data", "Each is worked out from the files unless you give it.")
    group.add_argument("--window", type=int, metavar="N", help="samples in a window")
    group.add_argument("--hop", type=int, metavar="N", help="samples from one window's start to the next")
    group.add_argument(
        "--channels", type=_names, metavar="A,B,C", help="the columns to use, by name or by number from 1"
    )
    group.add_argument(
        "--label",
        metavar="WHERE",
        help="a column's name or number, 'folder', 'folder:N' for the Nth folder down, 'file', or 'file:N' "
        "for the Nth word of the file's name",
    )
    group.add_argument(
        "--group",
        metavar="WHERE",
        help="what stays on one side of the split: a column, 'folder:N', 'file:N', or 'none'",
    )
    group.add_argument(
        "--rate",
        type=_rate,
        action="append",
        metavar="[FILE=]HZ",
        help="the model's sample rate; with FILE=, that of a file or folder that states none",
    )
    group.add_argument(
        "--layout",
        type=str.lower,
        choices=CHOICES["layout"],
        help="a 3-D array's axes: (windows, time, channels) or (windows, channels, time)",
    )
    group.add_argument(
        "--task",
        choices=CHOICES["task"],
        help="whether labels are classes or quantities; 'anomaly' learns healthy data, and needs none",
    )
    group.add_argument(
        "--normal", type=_names, metavar="A,B", help="for anomalies: the classes that are healthy, or 'all'"
    )
    group.add_argument(
        "--target-cap",
        type=float,
        metavar="X",
        help="cap regression targets at X (125 for run-to-failure tables; 0 for no cap)",
    )
    group.add_argument(
        "--rows", choices=CHOICES["rows"], help="whether a table's row is one moment or a whole window"
    )
    group.add_argument(
        "--blank-lines", choices=CHOICES["blank_lines"], help="whether a blank line ends a recording"
    )


def data_options(args: argparse.Namespace) -> DataOptions:
    rates = dict(args.rate or ())
    given: dict[str, Any] = dict(vars(args), rate=rates.pop("", None), file_rates=tuple(rates.items()))
    return DataOptions(**{field.name: given[field.name] for field in fields(DataOptions)})


def _rate(text: str) -> tuple[str, float]:
    file, _, rate = text.rpartition("=")
    number = rate.lower().removesuffix("hz")
    try:
        return file, float(number.removesuffix("k")) * (1000 if number.endswith("k") else 1)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a rate such as 100, or run.csv=12kHz") from None


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())
