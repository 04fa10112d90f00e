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
    "hil run model.npz --replay session.csv --hop 16 --out reports",
)
_EVENTS = "background", "confidence", "hold", "release"


def probability(text: str) -> float:
    return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)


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
        help="vectors to stream, from every class, before the edge cases; with --replay, predictions",
    )
    parser.add_argument("--out", metavar="DIR", help="write JSON, JUnit, Markdown and HTML reports here")
    flags.add_seed_flag(parser)
    flags.add_target_flags(parser)
    _add_replay_flags(parser)
    add_gate_flags(parser)
    add_data_flags(parser)


def _add_replay_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "replay", "--hop is the stream's: by default a cheap one, near an eighth of the window."
    )
    group.add_argument(
        "--replay", metavar="RECORDING", help="send a continuous recording through the module's Stream"
    )
    group.add_argument(
        "--background",
        type=lambda text: tuple(filter(None, map(str.strip, text.split(",")))),
        metavar="A,B",
        help="the classes that are no event (default: those with names like idle, noise or normal)",
    )
    group.add_argument(
        "--confidence",
        type=probability,
        metavar="P",
        help="the probability that an event needs (default 0.7)",
    )
    for flag, text in (
        ("--hold", "for how many hops an event has to be predicted (default 2)"),
        ("--release", "hops without it, before the same event can come again (default 4)"),
    ):
        group.add_argument(flag, type=flags.whole_number, metavar="N", help=text)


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
                replay=args.replay,
                events={name: getattr(args, name) for name in _EVENTS if getattr(args, name) is not None},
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
