"""Train a model on recordings, and quantize it."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from hil.choices import ENGINES
from hil.cli import fit_flags, flags
from hil.cli.data_flags import data_options
from hil.cli.gate_flags import add_budget_flags
from hil.errors import InputError

if TYPE_CHECKING:
    from hil.data.dataset import Dataset

EXAMPLES = (
    "hil train recordings -o model.npz",
    "hil train log.csv --label activity --window 128 --hop 32 -o model.npz",
    "hil train recordings --max-latency 3ms --max-ram 64kB -o model.npz",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="a file, a folder or a zip of recordings")
    parser.add_argument(
        "--config", metavar="FILE", help="the network, as TOML; without it, chosen from the data"
    )
    parser.add_argument(
        "--steps", type=flags.whole_number, metavar="N", help="training steps, if not the default"
    )
    flags.add_seed_flag(parser)
    fit_flags.add_fitting_flags(parser)
    group = parser.add_argument_group(
        "budget", "Finds the most accurate network that hil run passes with the same flags."
    )
    add_budget_flags(group)
    flags.add_engine_flag(group)
    flags.add_freq_flag(group, "the clock that is modelled")
    parser.set_defaults(engine=None)


def main(args: argparse.Namespace) -> int:
    from hil.api.models import read_for_training, train_model
    from hil.render.console import err, facts, out, working

    has_budget = args.max_latency or args.max_ram
    if (args.engine or args.freq) and not has_budget:
        raise InputError(
            "--engine and --freq are part of a budget, and without one a model suits any. "
            "Add --max-latency or --max-ram, or leave them out."
        )
    fit_flags.check_output(args)
    with working() as progress:
        data = read_for_training(
            args.data,
            args.config,
            replacing=args.output,
            test=args.test,
            options=data_options(args),
            progress=progress,
        )
    facts(data.understood, err if args.json else out)
    if has_budget:
        return _search(data, args)
    with working() as progress:
        fitted = train_model(data, args.config, seed=args.seed, steps=args.steps, progress=progress)
    return fit_flags.save_and_show(fitted, args)


def _search(data: "Dataset", args: argparse.Namespace) -> int:
    from msgspec.structs import asdict

    from hil.api.assessment import assess
    from hil.api.search import search_model
    from hil.render.console import print_json, working
    from hil.render.search_table import show_search

    with working() as progress:
        found = search_model(
            data,
            args.config,
            max_latency_us=args.max_latency,
            max_ram=args.max_ram,
            engine=args.engine or ENGINES[0],
            freq_mhz=args.freq,
            seed=args.seed,
            steps=args.steps,
            progress=progress,
        )
    if not args.json:
        show_search(found.search, found.config_path(args.output))
        return fit_flags.save_and_show(found, args)
    found.save(args.output)
    print_json(asdict(assess(found, Path(args.output).stem)) | {"search": found.search})
    return 0
