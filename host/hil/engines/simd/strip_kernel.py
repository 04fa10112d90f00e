"""A layer whose windows are short enough to write out whole, so that their overheads can be scheduled away.

Each strip's data is a record: the constants that stay in registers, the lanes' image if the biases need one,
and the constants that are streamed. Neighbouring strips that come to the same code share it, in a loop.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hil.engines.simd.biases import IMAGE_BYTES, LANE_BITS, as_products, lane_images
from hil.engines.simd.placed import Kernel
from hil.engines.simd.products import advancing
from hil.engines.simd.registers import ARENA, COUNTERS, ROWS_SLOT, SCRATCH, SHIFT, SOURCE, STREAM, TARGET
from hil.engines.simd.scheduling import LOAD, Schedule, schedule
from hil.engines.simd.strip_steps import IMAGE, LEAVE, ROWS_LEFT, Pass
from hil.engines.simd.strips import cuttings
from hil.engines.simd.sums import LANES, Sums, row_pitch
from hil.xtensa.assembler import BRANCH_BYTES, Label, Loop, size
from hil.xtensa.isa import STACK_POINTER

_MOST_BODIES = 4
_MULTIPLICATION_BYTES = 4
_BASES = dict(zip((SOURCE, TARGET, STREAM), COUNTERS[2:], strict=True))
"""Where each pointer's place at the start of a strip is kept."""


class _Rows(NamedTuple):
    """How a pass covers them: with enough output vectors to move the input on by whole vectors."""

    a_vector: int
    vectors: int
    vector_bytes: int

    @property
    def a_pass(self) -> int:
        return self.a_vector * self.vectors


def strip_kernels(sums: Sums, unroll_bytes: int) -> Iterator[Kernel]:
    pitch = row_pitch(sums.channels)
    fold = max(LANES // pitch, 1)
    rows = _Rows(fold, LANES // math.gcd(LANES, fold * sums.step), fold * pitch)
    most = unroll_bytes // _MULTIPLICATION_BYTES // max(rows.vectors // 2, 1)
    if sums.copies or sums.length <= rows.a_pass:
        return
    if len(sums.taps) * sums.pool > most or len(np.unique(sums.taps)) < len(sums.taps):
        return
    biases = as_products(sums.bias)
    for strips in cuttings(sums):
        for lanewise in (True, False):
            passes = [Pass(sums, strip, biases, lanewise, fold * sums.step) for strip in strips]
            if all(each.suits(most) for each in passes) and (runs := _runs(sums, passes, rows)):
                yield StripKernel(sums, rows, runs, unroll_bytes)
                if lanewise and not passes[0].skew:
                    return


def _runs(sums: Sums, passes: list[Pass], rows: _Rows) -> list[tuple[Schedule, list[Pass]]] | None:
    """The passes that can share their code, with that code."""
    runs: list[list[Pass]] = []
    last_vectors = -(-sums.length // rows.a_vector) % rows.vectors
    for each in passes:
        for vector in range(rows.vectors):
            each.add_vector(vector * rows.a_vector * sums.step, vector * rows.vector_bytes)
            if vector + 1 == last_vectors:
                each.add_exit(rows.a_pass)
        if runs and _continues(runs[-1], each):
            runs[-1].append(each)
        elif len(runs) < _MOST_BODIES:
            runs.append([each])
        else:
            return None
    moves = rows.a_pass * sums.step, rows.vectors * rows.vector_bytes
    codes = ((schedule(tuple(run[0].steps), *moves), run) for run in runs)
    scheduled = [(code, run) for code, run in codes if code and size(code.lines) <= BRANCH_BYTES]
    return scheduled if len(scheduled) == len(runs) else None


def _continues(run: list[Pass], following: Pass) -> bool:
    spacings = np.diff([(each.origin, each.strip.target) for each in (*run[-2:], following)], axis=0)
    alike = (following.steps, following.skew) == (run[0].steps, run[0].skew)
    return alike and bool((spacings == spacings[0]).all())


class StripKernel(Kernel):
    def __init__(
        self, sums: Sums, rows: _Rows, runs: list[tuple[Schedule, list[Pass]]], unroll_bytes: int
    ) -> None:
        super().__init__(unroll_bytes, reads=sums.length * sums.pool)
        assert sums.target is not None
        self.form = "lanewise" if runs[0][1][0].lanewise else "broadcast"
        self.take_rows(sums.length, rows.a_pass)
        first = runs[0][1][0]
        self._at = {SOURCE: first.origin, TARGET: 0, STREAM: 0}
        """How far each of `_BASES` has come. A lone strip needs none of them, and uses the pointers."""
        self._bases = _BASES if len(runs) + len(runs[0][1]) > 2 else {each: each for each in _BASES}
        self.asm.add(self._bases[SOURCE], ARENA, first.origin)
        self.asm.add(self._bases[TARGET], ARENA, sums.target)
        self.asm.add(self._bases[STREAM], STREAM, 0)
        self.skip_to_first_row(self._bases[SOURCE], sums.step)
        self.skip_to_first_row(self._bases[TARGET], row_pitch(sums.channels))
        self.asm.constant(SHIFT, min(sums.shift, LANE_BITS - 1))
        for code, run in runs:
            self._emit(code, run)
        travel = (self._passes - 1) * rows.a_pass * sums.step
        self._reach = travel + max(
            max(each.origin for each in run) + code.furthest + LANES for code, run in runs
        )

    @property
    def reach(self) -> int:
        return self._reach

    def _emit(self, code: Schedule, run: list[Pass]) -> None:
        asm, start = self.asm, len(self.data)
        for each in run:
            constants = [levels for levels, _ in each.constants]
            bias = each.strip.gather(each.sums.bias)[None]
            self.data += b"".join(constants[number] for number in code.held.values())
            self.data += lane_images(bias).tobytes() if each.biases is None else b""
            self.data += b"".join(constants[number] for number in code.streamed)
        places = {SOURCE: run[0].origin, TARGET: run[0].strip.target, STREAM: start}
        outer, asm.items = asm.items, []
        self._start(code, run[0], {pointer: place - self._at[pointer] for pointer, place in places.items()})
        self._loop(code)
        if len(run) > 1:
            spacings = {
                SOURCE: run[1].origin - run[0].origin,
                TARGET: run[1].strip.target - run[0].strip.target,
                STREAM: (len(self.data) - start) // len(run),
            }
            for pointer, spacing in spacings.items():
                asm.add(self._bases[pointer], self._bases[pointer], spacing)
                self._at[pointer] += len(run) * spacing
            asm.items = [Loop(len(run), tuple(asm.items))]
        asm.items = outer + asm.items

    def _start(self, code: Schedule, first: Pass, offsets: dict[int, int]) -> None:
        """Load what the first pass expects, and set the pointers. The strip is `offsets` from the bases."""
        asm = self.asm
        if first.skew:
            asm.add(SCRATCH, ARENA, first.skew)
            asm("ee.ld.128.usar.ip", 0, SCRATCH, 0)
        image = LANES * len(code.held)
        if first.biases is None:
            asm.add(IMAGE, self._bases[STREAM], offsets[STREAM] + image)
        shifts = {SOURCE: 0, TARGET: 0, STREAM: image + IMAGE_BYTES * (first.biases is None)}
        for pointer, offset in offsets.items():
            loads = [
                (register, LANES * index) for index, register in enumerate(code.held) if pointer == STREAM
            ]
            loads += [(register, shifts[pointer] + at) for register, by, at in code.early if by == pointer]
            stops = [*(at for _, at in loads), shifts[pointer] + code.starts.get(pointer, 0)]
            asm.add(pointer, self._bases[pointer], offset + stops[0])
            for (register, at), following in zip(loads, stops[1:], strict=True):
                asm.items += advancing(asm, (LOAD, register, pointer, None), following - at)

    def _loop(self, code: Schedule) -> None:
        asm, done, leaves = self.asm, Label(), LEAVE in code.lines
        if leaves:
            asm("l32i", ROWS_LEFT, STACK_POINTER, ROWS_SLOT)
        with self.each_pass():
            asm.items += [(*line, done) if line == LEAVE else line for line in code.lines]
        if leaves:
            asm.place(done)
