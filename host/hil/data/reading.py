"""How a model's data was read. The model stores it, so that no flag has to be given twice."""

import msgspec


class Reading(msgspec.Struct, frozen=True, omit_defaults=True):
    """Each field is what was used, whether a flag or the files decided it. None is unknown."""

    label: str | None = None
    """As `--label` takes it. `folder:-N` counts up from the file, so it holds for any part of the data."""
    task: str | None = None
    normal: tuple[str, ...] = ()
    """For the task `anomaly`: the classes that are healthy."""
    channels: tuple[str, ...] = ()
    rate: float | None = None
    """The windows' samples a second."""
    file_rates: tuple[tuple[str, float], ...] = ()
    rated_files: tuple[int, ...] = ()
    """Checksums of the files that `file_rates` was given for, which tell them from namesakes."""
    window: int | None = None
    hop: int | None = None
    """None where each recording is one window."""
    resampled: bool = False
    """Whether recordings of unequal lengths were each stretched to one window."""
    sound: bool = False
    mono: bool = False
    """Whether the channels of a WAV are mixed into one."""
    longest_clip: int | None = None
    """Sound of up to this many samples is one window, padded or cropped."""
    target_cap: float | None = None
    """0 is no cap."""
    group: str | None = None
    rows: str | None = None
    layout: str | None = None
    blank_lines: str | None = None
    pinned: tuple[tuple[str, str], ...] = ()
    """What retraining must know to move no recording across the split, as (a hashed name, its side)."""
