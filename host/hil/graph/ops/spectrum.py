"""The front end: frames of each channel's samples, to the logarithm of the power in some bands.

Output channel `c * bands + b` is band `b` of input channel `c`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hil.graph import fourier
from hil.graph.operators import FloatOperator, IntOperator, Operator, Sample
from hil.graph.sliding import Sliding
from hil.graph.tensor import HIGHEST, LOWEST, Shape, Tensor, levels

LEVELS_AN_OCTAVE = 8
"""Of power. A level is 0.38 dB, and the 256 of them span 96 dB."""
STEP = 1 / 32
"""The real value of a level."""
FRACTION_BITS = 5
FRACTION_LEVELS = np.rint(
    LEVELS_AN_OCTAVE * np.log2(1 + (np.arange(1 << FRACTION_BITS) + 0.5) / (1 << FRACTION_BITS))
).astype(np.int32)
"""What the bits after a sum's leading 1 add to its logarithm."""
_TRANSFORM_GAIN = 255
"""Levels: the squares of `fourier.transform` times `4**bits` are 2**31.875 times the power."""
_CHUNK_VALUES = 1 << 16


class _Frames(Operator):
    """`bank` is `(bands, frame length / 2)`: each band's weight for each bin."""

    bank: np.ndarray
    hop: int

    @property
    def frame_length(self) -> int:
        return 2 * self.bank.shape[1]

    @property
    def along_time(self) -> Sliding:
        return Sliding(self.frame_length, self.hop)

    def _shape(self, source: Tensor) -> Shape:
        length, channels = source.shape
        return Shape(self.along_time.output_length(length), channels * len(self.bank))

    def macs(self, *inputs: Tensor) -> int:
        """For each sample, two in the window and four in the bands, and two in each pass but the last."""
        frames = self._shape(inputs[0]).length * inputs[0].shape.channels
        return frames * self.frame_length * (4 + 2 * len(fourier.RADICES[self.frame_length]))

    def _each_frame(self, x: np.ndarray, bands_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`bands_of` takes `(frames, samples)`, a few at a time so that they stay in the cache."""
        frames = self.along_time.slide(x).swapaxes(2, 3)
        count, most = math.prod(frames.shape[:3]), _CHUNK_VALUES // self.frame_length
        places = (np.arange(start, min(start + most, count)) for start in range(0, count, most))
        parts = [bands_of(frames[np.unravel_index(each, frames.shape[:3])]) for each in places]
        return np.concatenate(parts).reshape(*frames.shape[:2], -1)


@dataclass(frozen=True, eq=False)
class IntSpectrum(_Frames, IntOperator):
    """It reads int16. `bank` is int16, from 0 to `2**fourier.UNIT_BITS`, and `offset` int32 for each output.

    A band is the sum of `(part * weight >> UNIT_BITS) * part` over its bins' real and imaginary parts. Its
    level is `logarithm(band) + 2 * LEVELS_AN_OCTAVE * bits + offset`, clamped from `floor` to 127.
    """

    kind = "int_spectrum"
    bank: np.ndarray
    hop: int
    offset: np.ndarray
    floor: int = LOWEST

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        shape = self._shape(inputs[0])
        return [levels(shape, np.full(shape.channels, STEP), unsigned=False)]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return [(self.unclamped(inputs[0]) + self.offset).clip(self.floor, HIGHEST).astype(np.int8)]

    def unclamped(self, samples: np.ndarray) -> np.ndarray:
        """The int16 levels before `offset`."""
        bands, bins = np.nonzero(self.bank)
        weights, starts = self.bank[bands, bins, None], np.flatnonzero(np.diff(bands, prepend=-1))
        points = fourier.bin_points(self.frame_length)[bins]

        def bands_of(frames: np.ndarray) -> np.ndarray:
            real, imaginary, bits = fourier.transform(np.ascontiguousarray(frames.T, np.int32))
            x, y = real[points], imaginary[points]
            power = (x * weights >> fourier.UNIT_BITS) * x + (y * weights >> fourier.UNIT_BITS) * y
            found = logarithm(np.add.reduceat(power, starts, dtype=np.int32))
            return (found + 2 * LEVELS_AN_OCTAVE * bits).T.astype(np.int16)

        return self._each_frame(samples, bands_of)

    def fault(self) -> str | None:
        bank = self.bank
        if self.frame_length not in fourier.RADICES:
            return f"has frames of {self.frame_length} samples"
        sound = bank.min() >= 0 and bank.max() <= 1 << fourier.UNIT_BITS and bank.any(axis=1).all()
        # A bin lies in two neighbouring bands at most.
        sound = sound and not bank[np.arange(len(bank))[:, None] > (bank > 0).argmax(axis=0) + 1].any()
        return None if sound and np.abs(self.offset).max() < 1 << 14 else "has bands that can't be summed"

    @property
    def weight_bytes(self) -> int:
        return 2 * int(np.count_nonzero(self.bank)) + self.offset.nbytes


def logarithm(sums: np.ndarray) -> np.ndarray:
    """In levels. A sum of 0 counts as 1."""
    fraction, exponent = np.frexp(np.maximum(sums, 1))
    following = (fraction * (2 << FRACTION_BITS)).astype(np.intp) - (1 << FRACTION_BITS)
    return LEVELS_AN_OCTAVE * (exponent - 1) + FRACTION_LEVELS[following]


@dataclass(frozen=True, eq=False)
class Spectrum(_Frames, FloatOperator):
    """A frame loses its mean, gets a Hann window, and has its DFT divided by its length.

    The result is `STEP * clip(LEVELS_AN_OCTAVE * log2(band's power) - zero, floor, 127)`.
    """

    kind = "spectrum"
    bank: np.ndarray
    hop: int
    zero: np.ndarray
    """Whole numbers, for each output channel."""
    floor: int = LOWEST

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        return [Tensor(self._shape(inputs[0]))]

    def apply(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return [STEP * (self.unclamped(inputs[0]) - self.zero).clip(self.floor, HIGHEST).astype(np.float32)]

    def unclamped(self, samples: np.ndarray) -> np.ndarray:
        """The levels before `zero`."""
        # Importing it takes longer than most commands do.
        from scipy import fft

        length = self.frame_length
        window = (fourier.hann(length) / length).astype(np.float32)

        def bands_of(frames: np.ndarray) -> np.ndarray:
            bins = fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * window, 2 * length)[:, 1::2]
            power = (bins.real**2 + bins.imag**2) @ self.bank.T
            return LEVELS_AN_OCTAVE * np.log2(np.maximum(power, np.finfo(np.float32).tiny))

        return self._each_frame(samples, bands_of)

    def quantize(self, *inputs: Sample) -> IntSpectrum:
        return self.for_samples(inputs[0].tensor)

    def for_samples(self, source: Tensor) -> IntSpectrum:
        """Its integer twin, which needs no calibration."""
        scale = np.repeat(2 * LEVELS_AN_OCTAVE * np.log2(source.step), len(self.bank))
        offset = np.rint(scale - self.zero - _TRANSFORM_GAIN).astype(np.int32)
        bank = np.rint(self.bank * (1 << fourier.UNIT_BITS)).astype(np.int16)
        return IntSpectrum(bank, self.hop, offset, self.floor)

    def title(self, *inputs: Tensor) -> str:
        return "spectrum"

    @classmethod
    def example(cls, rng: np.random.Generator, shape: Shape) -> None:
        """It can stand only on the input, so it has property tests of its own."""
        return None

    @property
    def takes_samples(self) -> bool:
        return True

    @property
    def absorbs_offset(self) -> bool:
        return True
