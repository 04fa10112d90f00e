"""Push a model, stream vectors, and compare with the host."""

import argparse
import shlex

from hil.cli import flags
from hil.cli.data_flags import add_data_flags, data_options
from hil.cli.gate_flags import add_gate_flags, gate_limits
from hil.errors import HilError, InputError

EXAMPLES = (
    "hil run --sim",
    "hil run model.npz --port /dev/ttyACM0",
    "hil run model.npz --emu --engine simd --max-latency 2ms --out reports",
    "hil run model.npz --emu --baseline baseline.json --min-accuracy 95%",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", metavar="MODEL", help=f"{flags.MODEL_HELP}; with none, a demo")
    flags.add_engine_flag(parser)
    parser.add_argument(
        "--vectors", metavar="PATH", help="data to stream, in place of the model's vectors file"
    )
    parser.add_argument(
        "--count",
        type=flags.whole_number,
        metavar="N",
        help="vectors to stream, from every class, before the edge cases",
    )
    parser.add_argument("--out", metavar="DIR", help="write JSON, JUnit, Markdown and HTML reports here")
    flags.add_seed_flag(parser)
    flags.add_target_flags(parser)
    add_gate_flags(parser)
    add_data_flags(parser)


def main(args: argparse.Namespace) -> int:
    from hil.api.job import run_job, void_reports
    from hil.render.console import print_json, working
    from hil.render.terminal import show_run

    try:
        options = data_options(args)
    except InputError as error:
        if args.out:
            void_reports(args.out, str(error))
        raise
    show = print_json if args.json else show_run
    try:
        with working() as progress:
            report = run_job(
                args.model,
                out=args.out or None,
                vectors=args.vectors,
                options=options,
                engine=args.engine,
                count=args.count,
                seed=args.seed,
                progress=progress,
                **flags.target_settings(args),
                **gate_limits(args),
            )
    except HilError as error:
        partial = error.report
        if partial and (
            not isinstance(error, InputError) if args.json else partial.vectors.count or partial.events
        ):
            show(partial)
        raise
    show(report)
    return 0 if report.passed else 1


def after_usage_error(arguments: list[str]) -> None:
    """The last run's verdict must not stand for a run that never started."""
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    parser.add_argument("--out", nargs="?")
    args, _ = parser.parse_known_args(arguments)
    if args.out:
        from hil.api.job import void_reports

        void_reports(args.out, f"The command line was refused: hil {shlex.join(arguments)}")
