"""`hil boards` and `hil deploy` in the terminal."""

from hil.formats.results import Deployment
from hil.render.console import facts, say
from hil.render.text import placement_line, size, target_line
from hil.targets.survey import FoundBoard, Survey


def show_boards(survey: Survey) -> None:
    for board in survey.boards:
        say(str(board.port), "bold")
        facts(_facts(board))
        say(*((board.problem, "red") if board.problem else ("Ready.", "green")))
        say()
    for device in survey.unopened:
        say(device.reason, "dim" if device.declined else "yellow")
    if not survey.boards and all(device.declined for device in survey.unopened):
        say("No board is connected. Plug one in with a cable that carries data, or try `hil run --sim`.")
    for port in survey.ignored:
        say(f"Left alone, as it does not look like a board: {port}", "dim")


def _facts(board: FoundBoard) -> list[tuple[str, str]]:
    room = {"heap": board.free_heap_bytes, "for code": board.free_code_bytes, "disk": board.free_disk_bytes}
    rows = {
        "USB": ", ".join(filter(None, (board.usb_id, board.link))),
        "Serial number": board.serial_number,
        "Chip": board.chip,
        "Firmware": board.firmware and f"MicroPython {board.firmware}, {board.arch or 'no native emitter'}",
        "Clock": f"{board.clock_mhz} MHz" if board.clock_mhz else None,
        "PSRAM": None
        if board.psram_bytes is None
        else size(board.psram_bytes)
        if board.psram_bytes
        else "none",
        "Free": ", ".join(f"{size(free)} {kind}" for kind, free in room.items() if free is not None),
    }
    return [(topic, value) for topic, value in rows.items() if value]


def show_deployment(deployment: Deployment, trained: bool) -> None:
    what = f"{deployment.path} ({size(deployment.bytes)}{'' if trained else ', random weights'})"
    say(f"Installed {what}." if deployment.changed else f"{what} is installed already.", "green")
    say(f"It passed its self-check on: {target_line(deployment.target)}")
    if deployment.placement:
        say(f"Memory: {placement_line(deployment.placement)}.")
    if not deployment.target.keeps_files:
        say("The simulator keeps no files: this was a rehearsal. `hil export` writes the module to a folder.")
    else:
        say(f"On the board: import {deployment.name}; {deployment.name}.predict(window)")
