"""One layer's kernel: loops over columns, steps and pooling around the products of one window.

Each column's data is a record in the weights: a head, the factors that stay in registers, the bias lanes if
it has any, and the factors that are streamed.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from hil.engines.simd import products
from hil.engines.simd.biases import LANE_BITS, lane_images, load_lanes
from hil.engines.simd.placed import Kernel
from hil.engines.simd.products import Products, advancing
from hil.engines.simd.registers import (
    ARENA,
    BEST,
    BEST_SUM,
    BIAS,
    FLOOR,
    INPUTS,
    SCORES_SLOT,
    SCRATCH,
    SHIFT,
    SOURCE,
    STREAM,
    SUM,
    TARGET,
)
from hil.engines.simd.sums import LANES, Sums, row_pitch
from hil.engines.simd.tiling import Tiling
from hil.graph.tensor import HIGHEST, LOWEST, SUM_LIMIT
from hil.xtensa.isa import STACK_POINTER
from hil.xtensa.rolling import roll


class _ColumnKernel(Kernel, ABC):
    width: int
    """Bytes from one column's output to the next one's."""
    row: int
    """Bytes from one step's output to the next one's."""

    def __init__(self, sums: Sums, tiling: Tiling, unroll_bytes: int) -> None:
        super().__init__(unroll_bytes, reads=sums.length * sums.pool)
        self.sums, self.tiling = sums, tiling
        if sums.target is None:
            self.asm("l32i", TARGET, STACK_POINTER, SCORES_SLOT)
        else:
            self.asm.add(TARGET, ARENA, sums.target)
            self.take_rows(sums.length, tiling.step // sums.step)
            self.skip_to_first_row(TARGET, row_pitch(sums.channels))
        # Where there is one window in all, the pointer has nowhere to go after it.
        self._advance = sums.phase if sums.pool > 1 else tiling.step if tiling.steps > 1 else 0
        self._emit()

    @property
    def reach(self) -> int:
        """Idle lanes read past the input, to no effect."""
        tiling = self.tiling
        last = (
            tiling.origins.max() + (tiling.steps - 1) * tiling.step + (self.sums.pool - 1) * self.sums.phase
        )
        return (int(last) + tiling.chunks[-1] & -LANES) + LANES * (1 + tiling.shifted)

    @abstractmethod
    def _emit(self) -> None: ...

    @contextmanager
    def _columns(self, window: Products, word: np.ndarray | None, image: np.ndarray | None) -> Iterator[int]:
        """Lay the records out and loop over them. Yields the bytes of one that each window reads.

        `word` is loaded into `BIAS`, and `image` comes before the streamed factors.
        """
        asm, tiling = self.asm, self.tiling
        columns, first = len(tiling.origins), int(tiling.origins[0])
        spacing = int(tiling.origins[1]) - first if columns > 1 else 0
        regular = (np.diff(tiling.origins) == spacing).all()
        head = np.zeros((columns, 4 if word is not None or not regular else 0), "<i4")
        if head.size:
            head[:, 0], head[:, 1] = 0 if word is None else word, tiling.origins
        parts = [head, tiling.factors[:, list(window.held.values())]]
        repeated = [*([] if image is None else [image]), tiling.factors[:, window.streamed]]
        rows = [np.ascontiguousarray(part).reshape(columns, -1).view(np.uint8) for part in parts + repeated]
        self.data += np.hstack(rows).tobytes()
        repeated_bytes = sum(part.nbytes for part in repeated) // columns

        if regular:
            asm.add(SOURCE, ARENA, first + tiling.chunks[0])
            self.skip_to_first_row(SOURCE, self.sums.step)
        with asm.repeat(columns):
            if not regular:
                # The clamp keeps the reads within the arena, whatever the weights hold.
                asm("l32i", SOURCE, STREAM, 4)
                asm.constant(SCRATCH, int(tiling.origins.max()))
                asm("minu", SOURCE, SOURCE, SCRATCH)
                asm("add.n", SOURCE, SOURCE, ARENA)
                asm.add(SOURCE, SOURCE, tiling.chunks[0])
                self.skip_to_first_row(SOURCE, self.sums.step)
            if word is not None:
                asm("l32i", BIAS, STREAM, 0)
            asm.add(STREAM, STREAM, head[0].nbytes)
            for register in window.held:
                asm("ee.vld.128.ip", register, STREAM, LANES)
            once = tiling.steps * self.sums.pool == 1
            yield 0 if once else repeated_bytes
            if columns > 1:
                asm.add(STREAM, STREAM, 0 if once else repeated_bytes)
                self.rewind(TARGET, self.row, self.width)
                if regular:
                    self.rewind(SOURCE, self._stride, spacing)

    @property
    def _stride(self) -> int:
        """How far one step moves `SOURCE`."""
        return self.tiling.step if self.tiling.steps > 1 else self.sums.pool * self._advance

    def _multiply(self, window: Products, rewind: int) -> None:
        self.asm.items += roll(window.lines, self.asm.unroll_bytes // 2)
        self.asm.add(STREAM, STREAM, -rewind)

    def _next_step(self) -> None:
        self.asm.add(SOURCE, SOURCE, self._stride - self.sums.pool * self._advance)


class VectorKernel(_ColumnKernel):
    """Sixteen outputs at a time, in the 20-bit lanes."""

    width = LANES

    def _emit(self) -> None:
        asm, sums, tiling = self.asm, self.sums, self.tiling
        self.row = max(row_pitch(sums.channels), LANES)
        copies = sums.copies and tiling.picks is None
        if copies:
            self.form, window = "maximum", Products({}, [], products.fetches(asm, tiling, self._advance)[0])
        elif tiling.picks is None:
            self.form, window = (
                "lanewise",
                products.pairs(asm, tiling, self._advance, load_lanes(STREAM), "qacc"),
            )
        else:
            self.form, window = (
                "broadcast",
                products.broadcast(asm, tiling, self._advance, load_lanes(STREAM)),
            )

        # The read-out saturates at both ends, so only a ReLU or a maximum needs more than that.
        clamps = sums.floor == 0 or sums.pool > 1
        if sums.floor == 0:
            asm("ee.zero.q", FLOOR)
        elif clamps:
            self.data += np.full(LANES, LOWEST, np.int8).tobytes()
            asm("ee.vld.128.ip", FLOOR, STREAM, LANES)
        asm.constant(SHIFT, min(sums.shift, LANE_BITS - 1))
        result = INPUTS[0]

        def one_window(so_far: int) -> None:
            self._multiply(window, rewind)
            if not copies:
                # A read-out right after a multiplication is under suspicion on silicon. The cycle between
                # them is a stall anyway, and going back to the first factor usually fills it.
                if not rewind:
                    asm("nop")
                asm("ee.srcmb.s8.qacc", result, SHIFT, 0)
            if clamps:
                asm("ee.vmax.s8", BEST, so_far, result)

        image = None if copies else lane_images(tiling.bias)
        with self._columns(window, None, image) as rewind, self.each_pass():
            if sums.pool <= 2:
                for so_far in (FLOOR, BEST)[: sums.pool]:
                    one_window(so_far)
            else:
                asm("ee.vmax.s8", BEST, FLOOR, FLOOR)
                with asm.repeat(sums.pool):
                    one_window(BEST)
            self._next_step()
            asm.items += advancing(asm, ("ee.vst.128.ip", BEST if clamps else result, TARGET, None), self.row)


class DotKernel(_ColumnKernel):
    """One output at a time, in the 40-bit accumulator, which no sum can fill."""

    form = "dot"

    def _emit(self) -> None:
        asm, sums, tiling = self.asm, self.sums, self.tiling
        self.width, self.row = (
            (4, 0) if sums.target is None else (1, row_pitch(sums.channels) * (sums.length > 1))
        )
        window = products.pairs(asm, tiling, self._advance, [("ee.zero.accx",)], "accx")
        window = replace(window, lines=products.spaced(window.lines))
        with self._columns(window, tiling.bias[:, 0], None) as rewind, self.each_pass():
            if sums.pool > 1:
                asm.constant(BEST_SUM, -2 * SUM_LIMIT)
            with asm.repeat(sums.pool):
                self._multiply(window, rewind)
                asm.constant(SCRATCH, 0)
                asm("ee.srs.accx", SUM, SCRATCH, 0)
                if sums.pool > 1:
                    asm("max", BEST_SUM, BEST_SUM, SUM)
            self._next_step()
            asm("add.n", SUM, BEST_SUM if sums.pool > 1 else SUM, BIAS)
            if sums.target is None:
                asm("s32i", SUM, TARGET, 0)
            else:
                asm("srai", SUM, SUM, min(sums.shift, 31))
                for limit, clamp in ((sums.floor, "max"), (HIGHEST, "min")):
                    asm.constant(SCRATCH, limit)
                    asm(clamp, SUM, SUM, SCRATCH)
                asm("s8i", SUM, TARGET, 0)
                asm.add(TARGET, TARGET, self.row)
