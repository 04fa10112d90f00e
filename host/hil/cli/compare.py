"""Show what changed between two reports, layer by layer."""

import argparse

from hil.cli.gate_flags import add_regression_flags

EXAMPLES = (
    "hil compare baseline.json reports/report.json",
    "hil compare before after --max-regression 2%",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="a report.json, or the folder that holds it")
    parser.add_argument("new", metavar="NEW", help="the same, from a later run")
    add_regression_flags(
        parser, "exit with 1 if NEW failed, is less accurate, or is slower or larger by more than this"
    )


def main(args: argparse.Namespace) -> int:
    from hil.gate.change import compare, finished
    from hil.gate.gating import Gate
    from hil.gate.regression import comparison_checks
    from hil.render.change_tables import show_change
    from hil.render.console import print_json

    old, new = finished(args.old, "OLD"), finished(args.new, "NEW")
    change, checks = compare(old, new), []
    if args.max_regression is not None:
        Gate(baseline=old, compare_anyway=args.compare_anyway).require_setup(new.engine, new.target)
        checks = comparison_checks(old, new, args.max_regression)
    if args.json:
        print_json(change)
    else:
        show_change(old, new, change, checks)
    return 0 if all(check.passed for check in checks) else 1
