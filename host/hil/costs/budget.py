"""A budget of time and memory, and what a network would take of it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hil.costs.estimate import predict_cycles
from hil.engines.build import build_program
from hil.graph.model import Model
from hil.targets.emu import ModelledModule

# Room for what a finished model gains, such as its novelty score, and for a slower window than those tried.
_TIME_MARGIN, _BYTES_MARGIN = 1.12, 2500


class Price(NamedTuple):
    microseconds: float
    bytes: int

    @property
    def with_margin(self) -> "Price":
        return Price(self.microseconds * _TIME_MARGIN, self.bytes + _BYTES_MARGIN)


@dataclass(frozen=True)
class Budget:
    max_latency_us: float | None
    max_ram: float | None
    engine: str
    mhz: int

    def share(self, price: Price) -> float:
        """Of the tighter limit: up to 1 fits."""
        pairs = (price.microseconds, self.max_latency_us), (price.bytes, self.max_ram)
        return max(cost / limit for cost, limit in pairs if limit)

    def affords(self, price: Price) -> bool:
        return self.share(price.with_margin) <= 1

    def price(self, model: Model, windows: np.ndarray) -> Price:
        """The module's memory, and its slowest `predict` on a few raw windows. It may raise `Refusal`."""
        program = build_program(model, self.engine)
        module = ModelledModule(program)
        cycles = max(predict_cycles(module, program, window) for window in program.as_given(windows))
        return Price(cycles / self.mhz, program.footprint.total)
