"""The front end: each channel's frame is staged and sized, transformed, and summed into its bands' levels."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from hil.engines.simd.fourier_code import HALVES, MINUS_MEAN, PAIR, add_halves, transform
from hil.engines.simd.placed import Kernel, Layer
from hil.engines.simd.registers import ARENA, BEST_SUM, SCRATCH, SHIFT, SOURCE, STREAM, SUM, TARGET
from hil.engines.simd.sums import LANES
from hil.graph import fourier
from hil.graph.ops.spectrum import FRACTION_BITS, FRACTION_LEVELS, LEVELS_AN_OCTAVE, IntSpectrum
from hil.xtensa.isa import STACK_POINTER

_TABLE = BEST_SUM
_SAMPLES, _LEVELS, _OFFSETS, _BITS = range(16, 32, 4)
"""Words of the stack frame, which outlast the transform."""


def spectrum_scratch_bytes(op: IntSpectrum) -> int:
    """The transform's two buffers."""
    return 4 * op.frame_length


def spectrum(layer: Layer[IntSpectrum]) -> Iterator[Kernel]:
    yield _SpectrumKernel(layer)


class _SpectrumKernel(Kernel):
    form = "spectrum"

    def __init__(self, layer: Layer[IntSpectrum]) -> None:
        op, (source,), (target,) = layer.node.op, layer.sources, layer.targets
        assert target
        super().__init__(layer.unroll_bytes, reads=target.length * source.channels)
        self._op, self._source, self._channels = op, source, source.channels
        self._staged, self._spare = layer.scratch, layer.scratch + 2 * op.frame_length
        self.data += FRACTION_LEVELS.astype(np.uint8).tobytes()
        self.take_rows(target.length)
        for pointer, place, rows in ((SOURCE, source, op.hop), (TARGET, target, 1)):
            self.asm.add(pointer, ARENA, place.offset)
            self.skip_to_first_row(pointer, rows * place.pitch)
        with self.each_pass():
            self._row(target.pitch)

    @property
    def reach(self) -> int:
        """Staging loads two vectors ahead."""
        return self._source.row(self._source.length) + PAIR

    def _row(self, pitch: int) -> None:
        """From the frame at `SOURCE` to the row at `TARGET`. It leaves both at the next."""
        asm, op, length = self.asm, self._op, self._op.frame_length
        weights = np.zeros_like(op.bank)
        weights[:, fourier.bin_points(length)] = op.bank
        weights = weights.reshape(len(weights), -1, HALVES)
        # Bands that touch equally many vectors share a loop, so they are summed in that order.
        order = np.argsort(weights.any(axis=2).sum(axis=1), kind="stable")
        offsets = op.offset.reshape(self._channels, -1)[:, order] + 31 * LEVELS_AN_OCTAVE
        asm.add(_TABLE, STREAM, add_halves(self, np.stack(np.broadcast_arrays(offsets, order), axis=2)))
        with asm.repeat(self._channels):
            self._note("s32i", {SOURCE: _SAMPLES, TARGET: _LEVELS, _TABLE: _OFFSETS})
            self._stage()
            self._size()
            points, sums = transform(self, length, self._staged, self._spare)
            self._bands(weights[order], points, sums)
            self._levels(sums)
            self._note("l32i", {SOURCE: _SAMPLES})
            asm.add(SOURCE, SOURCE, 2)
            asm.add(TARGET, TARGET, len(op.bank))
        asm.add(SOURCE, SOURCE, 2 * self._channels * (op.hop - 1))
        asm.add(TARGET, TARGET, pitch - len(op.offset))

    def _note(self, access: str, places: dict[int, int]) -> None:
        self.asm.items += [(access, register, STACK_POINTER, place) for register, place in places.items()]

    def _stage(self) -> None:
        """Align the samples. It leaves their sum in ACCX, and their extremes at `TARGET`."""
        asm, length = self.asm, self._op.frame_length
        low, high, samples, ones, largest, smallest = range(6)
        if self._channels > 1:
            asm.add(TARGET, ARENA, self._staged)
            with asm.repeat(length // HALVES):
                for lane in range(HALVES):
                    asm("l16ui", SUM, SOURCE, 0)
                    asm.add(SOURCE, SOURCE, 2 * self._channels)
                    asm("s16i", SUM, TARGET, 2 * lane)
                asm.add(TARGET, TARGET, LANES)
            asm.add(SOURCE, ARENA, self._staged)
        asm.add(_TABLE, STREAM, add_halves(self, np.repeat([1, -32768, 32767], HALVES)))
        asm.items += [("ee.vld.128.ip", register, _TABLE, LANES) for register in (ones, largest, smallest)]
        asm.items += [("ee.ld.128.usar.ip", register, SOURCE, LANES) for register in (low, high)]
        asm("ee.zero.accx")
        asm.add(TARGET, ARENA, self._staged)
        with asm.repeat(length // HALVES):
            asm("ee.src.q.qup", samples, low, high)
            asm("ee.ld.128.usar.ip", high, SOURCE, LANES)
            asm("ee.vmulas.s16.accx", samples, ones)
            asm("ee.vmax.s16", largest, largest, samples)
            asm("ee.vmin.s16", smallest, smallest, samples)
            asm("ee.vst.128.ip", samples, TARGET, LANES)
        asm.add(TARGET, ARENA, self._spare)
        for register, name in ((largest, "ee.vmax.s16"), (smallest, "ee.vmin.s16")):
            # Each round halves the lanes that count.
            asm.items += [("ee.vunzip.16", register, samples), (name, register, register, samples)] * 3
            asm("ee.vst.128.ip", register, TARGET, LANES if register == largest else -LANES)

    def _size(self) -> None:
        """From those, what `transform` needs."""
        asm, length = self.asm, self._op.frame_length
        mean, above, below = SUM, SOURCE, BEST_SUM
        asm.constant(SHIFT, 0)
        asm("ee.srs.accx", mean, SHIFT, 0)
        asm.add(mean, mean, length // 2)
        asm.constant(SCRATCH, fourier.LOWEST_MEAN)
        asm.items += [
            ("srai", mean, mean, length.bit_length() - 1),
            ("max", mean, mean, SCRATCH),
            ("l16si", above, TARGET, 0),
            ("l16si", below, TARGET, LANES),
            ("sub", above, above, mean),
            ("sub", below, mean, below),
            ("neg", mean, mean),
            ("s16i", mean, TARGET, 0),
            ("addi", below, below, -1),
            ("max", above, above, below),
            ("nsau", above, above),
            ("movi", SHIFT, 32),
            ("sub", SHIFT, SHIFT, above),
            ("movi", SCRATCH, 2 * LEVELS_AN_OCTAVE),
            ("mull", SCRATCH, SCRATCH, SHIFT),
            ("addi", SHIFT, SHIFT, 1),
            ("s32i", SCRATCH, STACK_POINTER, _BITS),
            ("ee.vldbc.16.ip", MINUS_MEAN, TARGET, 0),
        ]

    def _bands(self, weights: np.ndarray, points: int, sums: int) -> None:
        """`weights` is `(bands, pairs, lanes)`. Only the pairs that a band touches are read."""
        asm, touched = self.asm, weights.any(axis=2)
        real, imaginary, weighted_real, weighted_imaginary, weight = range(5)
        places = PAIR * np.nonzero(touched)[1]
        asm.add(SUM, STREAM, add_halves(self, weights[touched]))
        # The last multiplication loads a vector of these as weights, which nothing uses.
        asm.add(_TABLE, STREAM, add_halves(self, np.pad(np.diff(places) - LANES, (0, HALVES))))
        asm.add(SOURCE, ARENA, points + int(places[0]))
        asm.add(TARGET, ARENA, sums)
        asm.constant(SHIFT, fourier.UNIT_BITS)
        asm("ssr", SHIFT)
        asm.constant(SHIFT, 0)
        asm("ee.vld.128.ip", weight, SUM, LANES)
        for pairs, bands in groupby(touched.sum(axis=1).tolist()):
            with asm.repeat(len(list(bands))):
                asm("ee.zero.accx")
                with asm.repeat(pairs):
                    asm("l16si", SCRATCH, _TABLE, 0)
                    asm("ee.vld.128.ip", real, SOURCE, LANES)
                    asm("ee.vld.128.ip", imaginary, SOURCE, 0)
                    asm("ee.vmul.s16", weighted_real, real, weight)
                    asm("ee.vmul.s16", weighted_imaginary, imaginary, weight)
                    asm("ee.vmulas.s16.accx.ld.ip", weight, SUM, LANES, weighted_real, real)
                    asm("add.n", SOURCE, SOURCE, SCRATCH)
                    asm("ee.vmulas.s16.accx", weighted_imaginary, imaginary)
                    asm("addi", _TABLE, _TABLE, 2)
                asm("ee.srs.accx", SCRATCH, SHIFT, 0)
                asm("s32i", SCRATCH, TARGET, 0)
                asm("addi", TARGET, TARGET, 4)

    def _levels(self, sums: int) -> None:
        """The table gives each sum's offset, and its place in the row."""
        asm, level, other = self.asm, SUM, SCRATCH
        self._note("l32i", {TARGET: _LEVELS, _TABLE: _OFFSETS, SHIFT: _BITS})
        asm.add(SOURCE, ARENA, sums)
        with asm.repeat(len(self._op.bank)):
            asm.items += [
                ("l32i", level, SOURCE, 0),
                ("movi", other, 1),
                ("max", level, level, other),
                ("nsau", other, level),
                ("ssl", other),
                ("sll", level, level),
                ("extui", level, level, 31 - FRACTION_BITS, FRACTION_BITS),
                ("add.n", level, level, STREAM),
                ("l8ui", level, level, 0),
                ("subx8", other, other, SHIFT),
                ("sub", level, level, other),
                ("l16si", other, _TABLE, 0),
                ("addi", SOURCE, SOURCE, 4),
                ("add.n", level, level, other),
                ("movi", other, self._op.floor),
                ("max", level, level, other),
                ("clamps", level, level, 7),
                ("l16ui", other, _TABLE, 2),
                ("addi", _TABLE, _TABLE, 4),
                ("add.n", other, other, TARGET),
                ("s8i", level, other, 0),
            ]
