"""All that is known of the data before it is read: the flags, the model, and how the model's was read."""

import logging
from dataclasses import dataclass, field

from hil.data.options import DataOptions, Expect
from hil.data.reading import Reading
from hil.errors import InputError

ANOMALY_LABELS = NORMAL, ANOMALY = "normal", "anomaly"


@dataclass(frozen=True)
class Spec:
    flags: DataOptions
    model: Expect
    notes: list[tuple[str, str]] = field(default_factory=list)
    """What was made of the files, for the user."""
    keeps_unlabelled: bool = False
    """Whether a log's rows with an empty label stay, as recordings with none."""

    def __post_init__(self) -> None:
        window, length = self.flags.window, self.model.length
        if window and length not in (None, window):
            raise InputError(f"--window is {window}, and the model takes {length}. Leave it out.")
        if self.flags.normal and not self.finds_anomalies:
            raise InputError(
                "--normal names the healthy classes for --task anomaly. Add that, or leave it out."
            )
        if self.flags.task == "anomaly" and self.classes not in ((), ANOMALY_LABELS):
            raise InputError("The model is a classifier, so it can't be given --task anomaly. Leave it out.")

    def log_notes(self) -> None:
        for topic, text in self.notes:
            if topic not in ("Dropped", "Layout", "Targets"):
                logging.getLogger("hil").info("%s: %s.", topic, text)

    def note(self, topic: str, text: str) -> None:
        if (topic, text) not in self.notes:
            self.notes.append((topic, text))

    @property
    def before(self) -> Reading:
        return self.model.reading or Reading()

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.labels or ()

    @property
    def task(self) -> str | None:
        by_model = "classification" if self.classes else "regression" if self.model.outputs else None
        return "classification" if self.finds_anomalies else self.flags.task or by_model or self.before.task

    @property
    def finds_anomalies(self) -> bool:
        return "anomaly" in (self.flags.task, self.before.task)

    @property
    def channel_names(self) -> tuple[str, ...]:
        return self.flags.channels or self.model.channel_names or self.before.channels

    @property
    def channel_count(self) -> int | None:
        return self.model.channels or len(self.channel_names) or None

    @property
    def window(self) -> int | None:
        return self.flags.window or self.model.length
