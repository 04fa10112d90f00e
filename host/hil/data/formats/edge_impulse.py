"""Edge Impulse exports: a JSON file for each sample, and `info.labels` with their labels."""

import json
from pathlib import PurePosixPath

import numpy as np

from hil.data.formats.contents import NoSignalError, Sheet
from hil.data.sources import Source

LABEL_INDEX = "info.labels"
Spans = list[tuple[slice, str]]


def read_sample(source: Source) -> Sheet:
    content = source.read().getvalue()
    if b'"payload"' not in content:
        raise NoSignalError(f"{source.name} is no Edge Impulse sample")
    with source.parsing("Edge Impulse"):
        payload = json.loads(content)["payload"]
        names = tuple(str(sensor["name"]) for sensor in payload["sensors"])
        values = np.array(payload["values"], float).reshape(len(payload["values"]), len(names))
        rate = 1000 / interval if (interval := float(payload.get("interval_ms") or 0)) > 0 else None
    if not values.size:
        raise NoSignalError(f"{source.name} has no values")
    return Sheet(source, values, names, rate=rate)


def read_label_index(sources: list[Source]) -> dict[PurePosixPath, Spans]:
    """The labelled rows of each file."""
    index = {}
    for source in (source for source in sources if source.path.name == LABEL_INDEX):
        with source.parsing("Edge Impulse"):
            for entry in json.load(source.read())["files"]:
                label, path = entry["label"], source.path.parent / entry["path"]
                index[path] = [(slice(None), str(label["label"]))] if label.get("label") else []
                for span in label.get("labels", ()):
                    rows = slice(int(span["startIndex"]), int(span["endIndex"]) + 1)
                    index[path].append((rows, str(span["label"])))
    return index


def with_labels(sheet: Sheet, spans: Spans) -> Sheet:
    """The index's labels as a column, which is empty outside the spans."""
    codes = np.full(len(sheet.values), np.nan)
    for code, (rows, _) in enumerate(spans):
        codes[rows] = code
    return sheet.with_column(LABEL_INDEX, codes, [label for _, label in spans])
