"""Edge Impulse exports: a JSON file for each sample, and `info.labels` with their labels."""

from pathlib import PurePosixPath
from typing import TypeVar

import msgspec
import numpy as np

from hil.data.formats.contents import NoSignalError, Sheet
from hil.data.sources import Source
from hil.errors import InputError

LABEL_INDEX = "info.labels"
T = TypeVar("T")


class Sensor(msgspec.Struct):
    name: str


class Payload(msgspec.Struct):
    sensors: list[Sensor]
    values: list[list[float | None] | float]
    interval_ms: float = 0


class Sample(msgspec.Struct):
    payload: Payload


class Span(msgspec.Struct, rename="camel"):
    """Both ends are inside the span."""

    start_index: int
    end_index: int
    label: str


class Label(msgspec.Struct):
    label: str | None = None
    labels: list[Span] = []


class Entry(msgspec.Struct):
    path: str
    label: Label


class Index(msgspec.Struct):
    files: list[Entry]


def read_sample(source: Source) -> Sheet:
    content = source.read().getvalue()
    if b'"payload"' not in content:
        raise NoSignalError(f"{source.name} is no Edge Impulse sample")
    payload = _decode(source, content, Sample).payload
    names = tuple(sensor.name for sensor in payload.sensors)
    rows = [row if isinstance(row, list) else [row] for row in payload.values]
    if not rows or not names:
        raise NoSignalError(f"{source.name} has no values")
    for number, row in enumerate(rows, 1):
        if len(row) != len(names):
            raise InputError(
                f"{source.name}, row {number}: the row has {len(row)} values for {len(names)} sensors. "
                "Complete it or delete it."
            )
    rate = 1000 / payload.interval_ms if payload.interval_ms > 0 else None
    return Sheet(source, np.array(rows, float), names, rate=rate)


def read_label_index(sources: list[Source]) -> dict[PurePosixPath, Label]:
    return {
        source.path.parent / entry.path: entry.label
        for source in sources
        if source.path.name == LABEL_INDEX
        for entry in _decode(source, source.read().getvalue(), Index).files
    }


def with_labels(sheet: Sheet, label: Label) -> Sheet:
    """The index's labels as a column, which is empty outside the labelled spans."""
    spans = label.labels or ([Span(0, len(sheet.values), label.label)] if label.label else [])
    codes = np.full(len(sheet.values), np.nan)
    for code, span in enumerate(spans):
        codes[span.start_index : span.end_index + 1] = code
    return sheet.with_column(LABEL_INDEX, codes, [span.label for span in spans])


def _decode(source: Source, content: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(content.decode("utf-8-sig"), type=shape)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{source.name} is not a file of an Edge Impulse export: {error}. Export it again or remove it."
        ) from error
