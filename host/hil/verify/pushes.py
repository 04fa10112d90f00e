"""Cuts a signal into uneven pieces, pushes them to a module's `Stream`, and adds up each hop's time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hil.costs.estimate import scaling_cycles
from hil.costs.hop import ModelledStream
from hil.engines.model_program import ModelProgram
from hil.graph.cnn import seeded
from hil.graph.model import Model
from hil.graph.tensor import INPUT
from hil.link.channel import BLOCK_BYTES
from hil.targets.base import Fed, Sink, Target


@dataclass(frozen=True, eq=False)
class Pushes:
    """Prediction `n` is due at `window + n * hop` samples. Its hop is the samples since the one before."""

    samples: np.ndarray
    """`(T, C)`, of int16 or float32."""
    window: int
    hop: int
    seed: int

    @cached_property
    def windows(self) -> np.ndarray:
        """A view, with one for each prediction."""
        return sliding_window_view(self.samples, self.window, axis=0)[:: self.hop].swapaxes(1, 2)

    @cached_property
    def due(self) -> np.ndarray:
        return np.arange(self.window, len(self.samples) + 1, self.hop)

    @cached_property
    def ends(self) -> np.ndarray:
        """Where each piece stops. None is longer than a hop, since `push` gives only its latest prediction.

        Pieces fill a hop, fall short of it and cross its end, in only as many sizes as the cycle model holds.
        """
        hop, third, total = self.hop, self.hop // 3, len(self.samples)
        most = min(self.window, max(BLOCK_BYTES // self.samples[0].nbytes, 1))
        crossing = [(third, hop, hop - third), (hop - 1, 2, hop - 1)] if hop > 1 else []
        patterns = [(hop,), (1, hop - 1), (hop - third, third), *crossing]
        sizes = [_at_most(pattern, most) for pattern in patterns]
        chosen = seeded(self.seed).integers(len(sizes), size=total // hop + 1)
        ends = np.cumsum(
            np.concatenate([_at_most((self.window % hop,), most), *(sizes[at] for at in chosen)])
        )
        return np.append(ends[ends < total], total)

    @cached_property
    def hops(self) -> np.ndarray:
        """The hop that each piece starts in. It is below 0 while the window fills."""
        return (np.append(0, self.ends[:-1]) - self.window) // self.hop + 1

    @cached_property
    def completes(self) -> np.ndarray:
        """Whether each piece brings its hop's prediction."""
        return (self.hops >= 0) & (self.ends >= self.window + self.hops * self.hop)

    def hop_times(self, piece_times: np.ndarray) -> np.ndarray:
        counted = self.hops >= 0
        return np.bincount(self.hops[counted], piece_times[counted])[: len(self.due)]

    def part(self, first: int, count: int) -> "Pushes":
        """The samples of that many predictions."""
        stop = (first + count - 1) * self.hop + self.window
        return Pushes(self.samples[first * self.hop : stop], self.window, self.hop, self.seed)

    def on(self, target: Target, program: ModelProgram) -> Iterator[Fed]:
        """`target` has `program` loaded."""
        if not target.info.runs_python:
            return self.modelled(program, target.info.clock_mhz or 1)
        sink = Sink("Stream", (self.hop, self.samples.dtype.char), "push", program.results, self._rewind)
        return target.feed(sink, self.samples, self.ends)

    def _rewind(self, row: int) -> int:
        """The start of the latest window that was complete, so that the hops fall as before."""
        return max(row - self.window, 0) // self.hop * self.hop

    def modelled(self, program: ModelProgram, mhz: int) -> Iterator[Fed]:
        """The cycle model can't run the bytecode that scales a regression, so its answer is made here."""
        model, stream = program.model, ModelledStream(program, self.hop, self.samples.dtype.char)
        for start, stop in zip(np.append(0, self.ends), self.ends, strict=False):
            answer, cost = stream.push(self.samples[start:stop])
            if answer is None:
                yield Fed(cost.cycles / mhz, None, b"")
                continue
            content = b"".join(map(stream.module.read, program.results))
            value = answer if model.labels else model.task.answers(model.real(np.frombuffer(content, "<i4")))
            yield Fed((cost.cycles + scaling_cycles(program)) / mhz, np.asarray(value), content)


def reference_words(model: Model, windows: np.ndarray) -> np.ndarray:
    """What `Pushes.on` has to give for these windows."""
    graph = model.quantized
    tensors = graph.activations(model.levels(windows), INPUT)
    names = (graph.output, graph.novelty.tensor) if graph.novelty else (graph.output,)
    return np.hstack([tensors[name].reshape(len(windows), -1) for name in names])


def _at_most(sizes: tuple[int, ...], most: int) -> np.ndarray:
    split = [part for size in sizes for part in [most] * (size // most) + [size % most]]
    return np.array(list(filter(None, split)), np.int64)
