"""What the user and the model say about how to read data. Light to import: the CLI's parser uses it."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from hil.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from hil.data.reading import Reading

CHOICES = {
    "layout": ("ntc", "nct"),
    "task": ("classification", "regression", "anomaly"),
    "rows": ("samples", "series"),
    "blank_lines": ("split", "ignore"),
}


@dataclass(frozen=True)
class DataOptions:
    """The data flags. None leaves the choice to the reader, which reports it in `Dataset.understood`."""

    window: int | None = None
    hop: int | None = None
    channels: tuple[str, ...] | None = None
    """Column names, or column numbers from 1."""
    label: str | None = None
    """A column's name or number, `folder`, `folder:N`, `file`, or `file:N` for the Nth word of the name."""
    layout: str | None = None
    """The axes of a 3-D array: `ntc` is (windows, time, channels) and `nct` is (windows, channels, time)."""
    task: str | None = None
    normal: tuple[str, ...] | None = None
    """For the task `anomaly`: the classes that are healthy, or `("all",)`."""
    target_cap: float | None = None
    """The largest regression target. Run-to-failure tables get 125; 0 turns the cap off."""
    rows: str | None = None
    """Whether a table's row is one moment of every channel (`samples`) or a whole window (`series`)."""
    blank_lines: str | None = None
    """Whether a blank line ends a recording (`split`) or means nothing (`ignore`)."""
    group: str | None = None
    """What stays on one side of the split: a column, a place as for `label`, or `none`."""
    rate: float | None = None
    """The model's sample rate in Hz, which is also that of files that state none."""
    file_rates: tuple[tuple[str, float], ...] = ()
    """(A file's or folder's name or pattern, its rate in Hz)."""

    def __post_init__(self) -> None:
        for name in ("window", "hop"):
            value = getattr(self, name)
            if value is not None and value < 1:
                raise InputError(f"--{name} is {value}. Give a number of samples, 1 or more.")
        if self.target_cap is not None and not self.target_cap >= 0:
            raise InputError(f"--target-cap is {self.target_cap}. Give a positive number, or 0 for no cap.")
        for rate in (self.rate, *dict(self.file_rates).values()):
            if rate is not None and not 0 < rate < math.inf:
                raise InputError(f"--rate is {rate:g}. Give the samples a second, as in --rate 100.")
        if self.channels is not None and not self.channels:
            raise InputError("--channels is empty. Name at least one column, as in --channels ax,ay,az.")
        for name, choices in CHOICES.items():
            value = getattr(self, name)
            if value is not None and value not in choices:
                raise InputError(f"--{name.replace('_', '-')} is {value!r}. Choose {' or '.join(choices)}.")


@dataclass(frozen=True)
class Expect:
    """What a model needs of the data. None, or an empty tuple, is unknown."""

    length: int | None = None
    channels: int | None = None
    channel_names: tuple[str, ...] | None = None
    labels: tuple[str, ...] | None = None
    """A classifier's class names, in the order of its outputs."""
    outputs: int | None = None
    """The number of a regression model's targets. Leave it None for a classifier."""
    resampled: bool | None = None
    """`Dataset.resampled` of the data that the model was trained on."""
    reading: "Reading | None" = None
    seen: "np.ndarray | None" = field(default=None, compare=False, repr=False)
    """`Dataset.reading` and `Dataset.seen` of that data, if the model has them."""
    front_end: bool | None = None
    stereo: bool = False
    """Whether a config that is to be trained has a front end, and whether it states two channels."""


DEFAULT_OPTIONS = DataOptions()
NO_MODEL = Expect()
