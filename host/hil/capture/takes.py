"""`hil record`: count down, sample, and keep what came, for each take."""

import logging
import math
import time
from collections.abc import Callable
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from hil.capture.intake import Intake
from hil.capture.rehearsal import prepare, wrong_rate
from hil.capture.sampler import RAM_FULL, Outcome, Sampler, read_sampler
from hil.capture.shelf import Shelf
from hil.capture.stretches import cut_at_gaps
from hil.errors import DeviceError, InputError
from hil.files import PathLike
from hil.link.channel import Channel
from hil.link.repl import RemoteError
from hil.link.symptoms import LinkLost
from hil.targets.base import Target
from hil.targets.info import TargetInfo
from hil.targets.remote import RemoteTarget

_RATES = 0.1, 192_000
_GLANCE_SECONDS = 0.1
_START_SECONDS = 0.15
"""From the request for a take until the device is sure to be sampling."""


class Take(msgspec.Struct, kw_only=True, frozen=True):
    files: list[str]
    """One for each stretch without a gap."""
    samples: int
    late: int
    """Samples that were read over half a period after they were due. The files have their true times."""
    lost: int
    repeats: int
    """Frames that were damaged on the line, and came again."""
    finished: bool


class Recorded(msgspec.Struct, kw_only=True):
    label: str
    channels: tuple[str, ...]
    rate: float
    seconds: float
    allocates: bool
    """Whether the sampler makes garbage, which takes time to collect."""
    target: TargetInfo
    takes: list[Take]


class Moment(NamedTuple):
    recorded: Recorded
    """So far."""
    phase: Literal["countdown", "recording", "fetching", "saved"]
    done: float
    total: float
    """In seconds, but for fetching."""
    samples: np.ndarray
    """The latest few, one a row."""


Watch = Callable[[Moment], None]


def check_request(rate: float, seconds: float, takes: int, countdown: float) -> None:
    if not _RATES[0] <= rate <= _RATES[1]:
        raise InputError(f"--rate must be from {_RATES[0]} to {_RATES[1]:,} Hz, not {rate:g}.")
    if not (math.isfinite(seconds) and seconds * rate >= 1.5):
        raise InputError(f"{seconds:g} s at {rate:g} Hz is not two samples. Give more --seconds.")
    if takes < 1 or not 0 <= countdown <= 3600:
        raise InputError("--takes must be 1 or more, and --countdown from 0 to 3,600 seconds.")


def record(
    sampler: PathLike,
    target: Target,
    *,
    rate: float,
    seconds: float,
    label: str,
    folder: PathLike = "recordings",
    takes: int = 1,
    countdown: float = 3,
    watch: Watch = lambda moment: None,
) -> Recorded:
    """Run the sampler's file on the target, and write each take into `folder/label`.

    Whatever ends a take early, Ctrl-C included, is raised once the samples that had arrived are written.
    """
    check_request(rate, seconds, takes, countdown)
    file, shelf = read_sampler(sampler), Shelf(folder, label)
    if not isinstance(target, RemoteTarget):
        raise InputError(f"A sampler can't run on {target.info.title}. Use a board or the simulator.")

    done: list[Take] = []

    def remaining_takes(channel: Channel) -> Recorded:
        loaded = Sampler(channel, file, rate, forgiving=not target.info.measures)
        rehearsal = prepare(loaded, seconds)
        if printed := loaded.printed():
            start = "\n".join(printed.splitlines()[:3])
            logging.getLogger("hil").info("%s prints, which takes time. It began:\n%s", file.name, start)
        recorded = Recorded(
            label=label,
            channels=loaded.layout.channels,
            rate=rate,
            seconds=seconds,
            allocates=rehearsal.allocates,
            target=target.info,
            takes=done,
        )
        recorder = _Recorder(loaded, rehearsal, shelf, recorded, watch)
        while len(done) < takes:
            recorder.count_down(countdown)
            try:
                recorder.take()
            except LinkLost as lost:
                # To resume now would record whatever the sensor feels by then, under the same label.
                raise DeviceError(
                    f"Lost the {target.session.name} while recording: {lost.cause}. What had arrived is "
                    "kept. Check the cable and the power supply, and record again."
                ) from lost
            target.session.advance()
        return recorded

    target.unload()
    try:
        return target.session.run(remaining_takes)
    except RemoteError as error:
        if error.summary.startswith("MemoryError"):
            raise DeviceError(RAM_FULL) from error
        raise
    finally:
        # Only a fresh interpreter is rid of the sampler, its buses and its ring.
        target.session.restart()


class _Recorder:
    def __init__(
        self, sampler: Sampler, rehearsal: Outcome, shelf: Shelf, recorded: Recorded, watch: Watch
    ) -> None:
        self._sampler = sampler
        self._shelf = shelf
        self.recorded = recorded
        self._watch = watch
        # At the highest rates there is no time to send anything until the take is over.
        self._quiet = (
            0 if rehearsal.sent or rehearsal.records <= sampler.layout.chunk_records else recorded.seconds
        )

    def _intake(self) -> Intake:
        return Intake(self._sampler.layout, self._sampler.capacity)

    def count_down(self, seconds: float) -> None:
        sampler, start = self._sampler, time.monotonic()
        shown, glanced = self._intake(), -math.inf
        while (done := time.monotonic() - start) < seconds:
            # A sensor may not be read faster than its rate, before the take's first sample either.
            if glanced + 1 / sampler.layout.rate <= done <= seconds - 1 / sampler.layout.rate:
                shown, glanced = self._intake(), done
                outcome = sampler.sample(1, shown, lambda: None)
                sampler.check_ending(outcome)
                sampler.fetch(outcome, shown, lambda *_: None)
            self._watch(Moment(self.recorded, "countdown", done, seconds, shown.newest()))
            time.sleep(max(min(done + _GLANCE_SECONDS, seconds) + start - time.monotonic(), 0))

    def take(self) -> None:
        sampler, seconds, intake = self._sampler, self.recorded.seconds, self._intake()
        layout, start, due, finished = sampler.layout, time.monotonic(), 0, False

        def sampling() -> None:
            if (done := time.monotonic() - start) > min(_START_SECONDS, seconds / 2):
                self._watch(Moment(self.recorded, "recording", min(done, seconds), seconds, intake.newest()))

        def fetching(done: int, total: int) -> None:
            self._watch(Moment(self.recorded, "fetching", done, total, intake.newest()))

        try:
            outcome = sampler.sample(layout.slots(seconds), intake, sampling, self._quiet)
            sampler.fetch(outcome, intake, fetching)
            due, finished = (
                min(outcome.slots * layout.record_samples, layout.samples(seconds)),
                not outcome.ending,
            )
        finally:
            self._keep(intake, due, finished)
        sampler.check_ending(outcome)
        if outcome.ending == "full":
            raise DeviceError(
                f"The link fell behind, and the device's RAM was full after {due / layout.rate:.1f} s. "
                "What it held is kept. Give a lower --rate or fewer --seconds."
            )
        if not self.recorded.takes[-1].files:
            raise DeviceError("The take had too many gaps for any of it to be kept. Give a lower --rate.")

    def _keep(self, intake: Intake, due: int, finished: bool) -> None:
        layout = self._sampler.layout
        if not due:
            intake.forget_ahead()
        cut = cut_at_gaps(layout, *intake.records(), due, made_up=self._sampler.forgiving)
        if cut.rate:
            raise wrong_rate(self._sampler, cut.rate)
        self.recorded.takes.append(
            Take(
                files=[str(self._shelf.add(layout, stretch)) for stretch in cut.stretches],
                samples=sum(len(stretch.values) for stretch in cut.stretches),
                late=cut.late,
                lost=cut.lost,
                repeats=intake.repeats,
                finished=finished,
            )
        )
        self._watch(Moment(self.recorded, "saved", 1, 1, intake.newest()))
