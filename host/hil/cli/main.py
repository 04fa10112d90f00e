"""The `hil` command. A command's module imports what it needs only when it runs, so that help is instant."""

import argparse
import errno
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from hil.errors import HilError

COMMANDS = {
    "run": "run",
    "record": "record",
    "train": "train",
    "import": "import_onnx",
    "summary": "summary",
    "export": "export",
    "deploy": "deploy",
    "bench": "bench",
    "compare": "compare",
    "boards": "boards",
}
"""Each module has a docstring, `EXAMPLES`, `add_arguments(parser)` and `main(args) -> exit code`."""

_INTERRUPTED, _PIPE_CLOSED = 130, 141
_EPILOG = """examples:
  hil run --sim                      try it: no board and no data needed
  hil train recordings -o model.npz  train and quantize
  hil run model.npz                  verify on the connected board

exit codes: 0 passed, 1 a check failed, 2 bad input, 3 device or link failed"""


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print("hil", import_module("importlib.metadata").version("hil"))
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    raw = argparse.RawDescriptionHelpFormatter
    description = "From sensor recordings to a verified int8 1-D CNN on an ESP32-S3."
    parser = argparse.ArgumentParser("hil", description=description, epilog=_EPILOG, formatter_class=raw)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module_name in COMMANDS.items():
        module = import_module(f"hil.cli.{module_name}")
        examples = "\n  ".join(["examples:", *module.EXAMPLES])
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, epilog=examples, formatter_class=raw
        )
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print the result alone on stdout, as JSON")
        command.set_defaults(main=module.main)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = build_parser()
    arguments = list((sys.argv[1:] if argv is None else argv) or ["--help"])
    try:
        try:
            args = parser.parse_args(arguments)
        except SystemExit as refusal:
            if refusal.code and "run" in arguments:
                import_module("hil.cli.run").after_usage_error(arguments)
            raise
        return args.main(args)
    except HilError as error:
        return _fail(str(error), error.exit_code)
    except MemoryError:
        return _fail("This PC ran out of memory. Use less data, a smaller model or a lower --count.", 2)
    except KeyboardInterrupt:
        return _fail("Interrupted.", _INTERRUPTED)
    except OSError as error:
        # Stdout may be what failed, and Python flushes it once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        closed_on_windows = os.name == "nt" and error.errno == errno.EINVAL and not error.filename
        if isinstance(error, BrokenPipeError) or closed_on_windows:
            return _PIPE_CLOSED
        return _fail(f"{error}. Check the disk's free space and the permissions.", 2)


def _fail(message: str, exit_code: int) -> int:
    from hil.render.console import err, say

    say(f"hil: {message}", "red", err)
    return exit_code
