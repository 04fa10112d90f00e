"""List the connected boards, their firmware, and what is wrong with any of them."""

import argparse

from hil.cli import flags

EXAMPLES = ("hil boards", "hil boards --port /dev/ttyUSB0 --json", "hil boards --ignore /dev/ttyUSB1")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--port", help="examine only this port, URL or serial number, whatever it looks like")
    choice.add_argument("--ignore", metavar="PORT", help="from now on, open this device only if it is named")
    choice.add_argument(
        "--forget", metavar="PORT", help="forget whether this device is a board; 'all' for every device"
    )
    parser.add_argument(
        "--timeout", type=flags.seconds, metavar="SECONDS", help="the longest silence to wait through"
    )


def main(args: argparse.Namespace) -> int:
    from hil.errors import DeviceError
    from hil.render.board_list import show_boards
    from hil.render.console import print_json
    from hil.targets.survey import survey

    if args.ignore is not None or args.forget is not None:
        return _change_answer(args)
    found = survey(args.port, args.timeout, flags.asker(args))
    (print_json if args.json else show_boards)(found)
    # A list is an answer whatever is on it; a question about one port can fail.
    return DeviceError.exit_code if args.port and found.boards[0].problem else 0


def _change_answer(args: argparse.Namespace) -> int:
    from hil.errors import InputError
    from hil.link import answers
    from hil.link.ports import named_port, usb_ports
    from hil.render.console import print_json, say

    wanted = args.forget if args.ignore is None else args.ignore
    port = None if args.forget == "all" else named_port(wanted)
    if port and not port.usb:
        raise InputError(
            f"No connected USB device has the name or serial number {wanted}. Plug it in, or choose from: "
            f"{', '.join(map(str, usb_ports())) or 'none is connected'}."
        )
    if port and args.ignore is not None:
        answers.store(port, False)
        key, message = "ignored", f"hil will open {port} only if you name it with --port."
    else:
        answers.forget(port)
        key, message = "forgotten", f"hil has forgotten what you said of {port or 'every device'}."
    if args.json:
        print_json({key: port.device if port else "all"})
    else:
        say(message)
    return 0
