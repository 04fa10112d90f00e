"""`hil record` in the terminal: the countdown, each channel's level, and what each take left."""

import math
import time
from contextlib import ExitStack
from typing import Self

import numpy as np
from rich.bar import Bar
from rich.console import Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from hil.capture.takes import Moment, Recorded
from hil.data.wording import counted, listed
from hil.printable import printable
from hil.render.console import bars_hidden, err, out, print_json, say

_FRAME_SECONDS = 0.1
_BAR_CELLS = 40


class Meters:
    """Bars on a terminal, and a line a second in a log. With `as_json`, stdout gets the result alone."""

    def __init__(self, takes: int, as_json: bool) -> None:
        self._takes = takes
        self._as_json = as_json
        self._live = Live(console=err, transient=True, auto_refresh=False, redirect_stdout=False)
        self._stack = ExitStack()
        self._recorded: Recorded | None = None
        self._shown: tuple[str, float] = "", -math.inf
        self._range: np.ndarray | None = None

    def __enter__(self) -> Self:
        self._stack.enter_context(bars_hidden())
        self._stack.callback(self._live.stop)
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()
        if self._as_json and self._recorded:
            print_json(self._recorded)

    def show(self, moment: Moment) -> None:
        self._recorded = moment.recorded
        if moment.phase == "saved":
            self._live.update("")
            self._live.stop()
            self._report(moment.recorded)
            return
        phase, at = self._shown
        if phase == moment.phase and time.monotonic() < at + (_FRAME_SECONDS if err.is_terminal else 0.95):
            return
        if moment.phase == "fetching" and moment.total < 20:
            return
        self._shown = moment.phase, time.monotonic()
        names, samples = (
            moment.recorded.channels,
            np.nan_to_num(moment.samples.astype(float), posinf=0, neginf=0),
        )
        if err.is_terminal:
            heading = Text(
                printable(self._heading(moment)), "bold red" if moment.phase == "recording" else "bold"
            )
            self._live.update(Group(heading, self._bars(names, samples)))
            self._live.start()
            self._live.refresh()
        else:
            shown = samples[-1:] if moment.phase != "fetching" else []
            levels = "".join(
                f"  {name} {value:.5g}" for row in shown for name, value in zip(names, row, strict=True)
            )
            say(self._heading(moment) + levels, console=err)

    def _heading(self, moment: Moment) -> str:
        take = f"{moment.recorded.label}, take {len(moment.recorded.takes) + 1} of {self._takes}"
        if moment.phase == "countdown":
            return f"{take}: starts in {math.ceil(moment.total - moment.done)}"
        if moment.phase == "recording":
            return f"{take}: recording, {moment.done:.1f} of {moment.total:g} s"
        return f"{take}: done; fetching the rest, {moment.done / moment.total:.0%}"

    def _bars(self, names: tuple[str, ...], samples: np.ndarray) -> Table:
        """Each bar spans the latest samples, on a scale of all that the channel has shown."""
        grid = Table.grid(padding=(0, 2))
        grid.add_column()
        grid.add_column(justify="right", min_width=8)
        if not len(samples):
            return grid
        seen = samples if self._range is None else np.vstack([samples, self._range])
        self._range = np.array([seen.min(axis=0), seen.max(axis=0)])
        for name, values, (low, high) in zip(names, samples.T, self._range.T, strict=True):
            cells = (values - low) / (high - low or 1) * (_BAR_CELLS - 1)
            bar = Bar(_BAR_CELLS, cells.min(), cells.max() + 1, width=_BAR_CELLS, color="green")
            grid.add_row(printable(name), f"{values[-1]:.5g}", bar, f"{low:.5g} to {high:.5g}")
        return grid

    def _report(self, recorded: Recorded) -> None:
        take, console = recorded.takes[-1], err if self._as_json else out
        whole = take.finished and not take.lost
        counts = f"{counted(take.samples, 'sample')} at {recorded.rate:g} Hz"
        counts += f", {take.late:,} late, {take.lost:,} lost"
        say(
            f"Take {len(recorded.takes)}{'' if take.finished else ', cut short'}: {counts}. "
            + (f"Wrote {listed(take.files, 4)}" if take.files else "Nothing was written."),
            "green" if whole else "yellow",
            console,
        )
        if take.lost:
            cause = (
                "create no floats, lists or bytes in the sampler" if recorded.allocates else "check the cable"
            )
            say(f"  No file spans a gap. To have none, lower --rate or {cause}.", "yellow", console)
