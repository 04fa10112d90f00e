"""The flags that decide whether a run passes."""

import argparse
from collections.abc import Callable
from typing import Any

from hil.errors import InputError
from hil.gate import limits


def _flag_type(parse: Callable[[str], float]) -> Callable[[str], float]:
    def convert(text: str) -> float:
        try:
            return parse(text)
        except InputError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return convert


def add_regression_flags(group: argparse._ActionsContainer, limit_help: str) -> None:
    group.add_argument(
        "--max-regression", type=_flag_type(limits.parse_regression), metavar="PERCENT", help=limit_help
    )
    group.add_argument(
        "--compare-anyway",
        action="store_true",
        help="accept a baseline from another engine, target, chip, clock or firmware",
    )


def add_budget_flags(group: argparse._ActionsContainer) -> None:
    for flag, parse, metavar, text in (
        ("--max-latency", limits.parse_latency, "TIME", "the deadline for predict(), as in 800us or 2ms"),
        ("--max-ram", limits.parse_size, "SIZE", "for code and data together, as in 64kB"),
    ):
        group.add_argument(flag, type=_flag_type(parse), metavar=metavar, help=text)


def add_gate_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "gate", "A missed limit exits with 1. With no board, latency is modelled, not timed."
    )
    group.add_argument(
        "--baseline",
        metavar="REPORT",
        help="an earlier report.json to compare latency, memory and quality with",
    )
    add_regression_flags(group, "the most that latency or memory may exceed the baseline's (default 5%%)")
    add_budget_flags(group)
    for flag, parse, metavar, text in (
        ("--min-accuracy", limits.parse_accuracy, "SHARE", "for a classifier, as in 95%% or 0.95"),
        ("--min-recall", limits.parse_accuracy, "SHARE", "the same, for each class"),
        ("--max-rmse", limits.parse_rmse, "X", "for a regression, in the targets' units"),
    ):
        group.add_argument(flag, type=_flag_type(parse), metavar=metavar, help=text)


def gate_limits(args: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `Gate`."""
    names = (
        "baseline",
        "max_regression",
        "min_accuracy",
        "min_recall",
        "max_rmse",
        "max_ram",
        "compare_anyway",
    )
    return {name: getattr(args, name) for name in names} | {"max_latency_us": args.max_latency}
