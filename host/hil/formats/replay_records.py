"""What a replay found: the keys under `replay` in `report.json`."""

from typing import Literal

from hil.formats.json_record import Record
from hil.targets.info import Basis


class HopTime(Record, kw_only=True):
    """Microseconds for all the calls of `Stream.push` in one hop. Never the PC's time."""

    basis: Basis
    mhz: int
    lasts: float
    """How long the sensor takes to deliver a hop."""
    mean: float
    slowest: float
    lag: float
    """The most work that is left over when the next hop's samples are in."""
    timed: int
    """How many of the recording's hops these are from. With none, they are from the model's probes."""


class Occurrence(Record, kw_only=True):
    """An event that the device gives, or a labelled one that it misses."""

    label: str
    seconds: float
    """Into the recording."""
    outcome: Literal["found", "missed", "repeated", "false alarm"] | None = None
    """None where the recording has no labels."""
    delay: float | None = None
    """Seconds from the labelled start."""


class Tally(Record, kw_only=True):
    found: int
    missed: int
    repeated: int
    false_alarms: int
    false_alarms_an_hour: float
    median_delay: float | None
    max_delay: float | None


class Detection(Record, kw_only=True):
    """What the module's `Events` makes of the predictions, with these arguments."""

    background: list[str]
    confidence: float
    hold: int
    release: int
    events: list[Occurrence] = []
    total: Tally | None = None
    classes: dict[str, Tally] = {}
    """Both need labels."""


class Trace(Record, kw_only=True):
    """The recording in columns of equal length, for the plot."""

    channels: list[str]
    lows: list[list[float]]
    highs: list[list[float]]
    """Both for each of the first channels, from 0 to 1 over its range."""
    truth: list[float | None]
    predicted: list[float | None]
    """The commonest class's index, or the mean of a regression's first output."""


class Replay(Record, kw_only=True):
    """A recording through the module's `Stream`. `Report.vectors` counts its predictions."""

    samples: int
    rate: float
    typecode: Literal["h", "f"]
    hop: int
    pieces: int
    labelled: bool
    windows: int
    """Those that `Report.quality` and `Report.predict_us` are from. They don't overlap."""
    trained_on: float
    """The share of the samples that the model may have been trained on."""
    hop_us: HopTime | None = None
    detection: Detection | None = None
    trace: Trace | None = None

    @property
    def seconds(self) -> float:
        return self.samples / self.rate
