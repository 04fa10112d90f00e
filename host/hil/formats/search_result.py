"""What a search within a budget found. Its fields are the keys of `search` in `hil train --json`."""

from typing import Any

from hil.formats.report import Record
from hil.graph.task import Metric


class Tried(Record, kw_only=True):
    family: str
    config: dict[str, Any]
    parameters: int
    steps: int
    windows: int
    quality: float
    """Of the integer model on those validation windows. In an accuracy each class counts alike."""
    latency_us: float
    memory_bytes: int
    fits: bool
    """With room for what a finished model gains."""


class Search(Record, kw_only=True):
    engine: str
    mhz: int
    max_latency_us: float | None
    max_ram: float | None
    metric: Metric
    tried: list[Tried]
    """Each network's longest trial, from the fastest network to the slowest."""
    config: dict[str, Any]
    """The keys of the one that was chosen."""
    latency_us: float
    """With the next, what `hil run` finds for the model in the cycle model."""
    memory_bytes: int
