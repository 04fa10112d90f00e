"""The terminal: consoles that print users' text as text, tables, progress and JSON."""

import logging
import sys
import textwrap
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import msgspec
from rich import box
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.progress import BarColumn, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bars
from rich.table import Table

from hil.printable import printable
from hil.progress import Progress


class _Output(Console):
    def on_broken_pipe(self) -> None:
        # rich would exit with 1, which here means that a check failed.
        self.quiet = True
        raise BrokenPipeError


out = _Output(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)

_SECONDS_BETWEEN_LOG_LINES = 5
_SHORT_HEADING = 10
_live_bars: list[Bars] = []


def say(text: str = "", style: str = "", console: Console = out) -> None:
    # The terminal wraps long lines itself, which keeps a path or a command in one piece for copying.
    console.print(printable(text), style=style, soft_wrap=True)


def paragraph(text: str, indent: int = 0) -> None:
    """For sentences that hold nothing to copy."""
    say(textwrap.fill(printable(text), max(out.width, 40), subsequent_indent=" " * indent))


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> None:
    """Print a table whose first `left` columns are words and the rest figures."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    cells = [[printable(cell) for cell in row] for row in rows]
    for index, name in enumerate(header):
        # A long heading wraps, so that the figures under it never have to.
        width = max([_SHORT_HEADING, *(cell_len(row[index]) for row in cells)])
        justify: JustifyMethod = "left" if index < left else "right"
        grid.add_column(textwrap.fill(name, width, break_long_words=False), justify=justify, overflow="fold")
    for row in cells:
        grid.add_row(*row)
    say()
    say(title, "bold")
    out.print(grid)


def facts(rows: Iterable[tuple[str, str]], console: Console = out) -> None:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold")
    grid.add_column(overflow="fold")
    for topic, text in rows:
        grid.add_row(printable(topic), printable(text))
    console.print(grid)


def to_json(result: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(result)) + b"\n"


def print_json(result: object) -> None:
    sys.stdout.buffer.write(to_json(result))
    sys.stdout.flush()


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), "dim", err)


@contextmanager
def working() -> Iterator[Progress]:
    """Show notices and progress on stderr: bars on a terminal, and a line now and then in a log."""
    logger, handler = logging.getLogger("hil"), _Notices()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        if err.is_terminal:
            columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
            with Bars(
                *columns, TimeRemainingColumn(), console=err, transient=True, redirect_stdout=False
            ) as bars:
                _live_bars.append(bars)
                yield _in_bars(bars)
        else:
            yield _in_lines()
    finally:
        _live_bars.clear()
        logger.removeHandler(handler)


@contextmanager
def bars_hidden() -> Iterator[None]:
    """Live bars hide the cursor, and redraw over a line that is being typed."""
    for bars in _live_bars:
        bars.stop()
    yield
    for bars in _live_bars:
        bars.start()


def _in_bars(bars: Bars) -> Progress:
    tasks: dict[str, TaskID] = {}

    def show(task: str, done: int, total: int) -> None:
        if task not in tasks:
            tasks[task] = bars.add_task(printable(task))
        bars.update(tasks[task], completed=done, total=total, visible=done < total)

    return show


def _in_lines() -> Progress:
    last = time.monotonic()

    def show(task: str, done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_BETWEEN_LOG_LINES:
            last = time.monotonic()
            say(f"{task}: {done:,} of {total:,}", console=err)

    return show
