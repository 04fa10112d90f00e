"""Flags that several commands share."""

import argparse
import math
from typing import TYPE_CHECKING, Any

from hil.choices import CLOCKS_MHZ, ENGINES

if TYPE_CHECKING:
    from hil.link.consent import Ask

MODEL_HELP = "a trained .npz, or a .toml config, which gets random weights"


def whole_number(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def seconds(text: str) -> float:
    value = float(text.removesuffix("s"))
    if not (math.isfinite(value) and 0 < value <= 86_400):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0 and up to a day")
    return value


def add_seed_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help="seeds all that is random (default 0)"
    )


def add_engine_flag(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--engine",
        type=str.lower,
        choices=ENGINES,
        default="viper",
        help="viper (default) runs on any chip; simd uses the ESP32-S3's vector unit",
    )


def add_freq_flag(parser: argparse._ActionsContainer, meaning: str) -> None:
    text = f"80, 160 or 240: {meaning} (default 160)"
    parser.add_argument("--freq", type=int, choices=CLOCKS_MHZ, metavar="MHZ", help=text)


def add_target_flags(parser: argparse.ArgumentParser, *, emu: bool = True) -> None:
    group = parser.add_argument_group("target", "With none of these, hil finds the one connected board.")
    choice = group.add_mutually_exclusive_group()
    choice.add_argument("--port", help="a serial port, a pyserial URL or a USB serial number")
    choice.add_argument("--sim", action="store_true", help="the unix MicroPython on this PC")
    if emu:
        choice.add_argument("--emu", action="store_true", help="the ESP32-S3 cycle model")
    group.add_argument("--micropython", metavar="PATH", help="the MicroPython for --sim")
    add_freq_flag(group, "the board's clock for the run, or the one that is modelled")
    group.add_argument(
        "--timeout", type=seconds, metavar="SECONDS", help="the longest silence to wait through"
    )
    parser.set_defaults(emu=False)


def asker(args: argparse.Namespace) -> "Ask | None":
    """What reads --json is a program, even where it has passed its terminal on."""
    from hil.render.question import ask_about

    return None if args.json else ask_about


def target_settings(args: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `connect`."""
    names = ("sim", "emu", "port", "micropython", "timeout")
    return {name: getattr(args, name) for name in names} | {"freq_mhz": args.freq, "ask": asker(args)}
