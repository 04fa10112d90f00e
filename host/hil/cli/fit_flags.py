"""What `hil train` and `hil import` share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from hil.cli.data_flags import add_data_flags
from hil.errors import InputError

if TYPE_CHECKING:
    from hil.api.models import Fitted


def add_fitting_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--test", metavar="DATA", help="held-out data; without it, some of DATA is held out")
    parser.add_argument("-o", "--output", default="model.npz", metavar="FILE", help="default: model.npz")
    add_data_flags(parser)


def check_output(args: argparse.Namespace) -> None:
    """Refuse a bad destination before the long work, not after it."""
    from hil.formats.model_file import check_destination, vectors_path

    check_destination(args.output)
    if vectors_path(args.output).resolve() in [
        Path(path).resolve() for path in (args.data, args.test) if path
    ]:
        raise InputError(
            f"Saving would replace {vectors_path(args.output)}, the data. Choose another name with -o."
        )


def save_and_show(fitted: "Fitted", args: argparse.Namespace) -> int:
    from hil.api.assessment import assess
    from hil.render.console import print_json
    from hil.render.fit_table import show_fit

    fitted.save(args.output)
    result = assess(fitted, Path(args.output).stem)
    if args.json:
        print_json(result)
    else:
        show_fit(result, args.output)
    return 0
