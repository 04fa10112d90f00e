"""The config keys of a front end, checked, with those that are left out chosen from the window."""

import math
import numbers
import reprlib
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from hil.errors import InputError
from hil.graph.bands import linear_bands, mel_bands
from hil.graph.config_keys import FRONT_END_KEYS, checked_choice, whole_number
from hil.graph.fourier import RADICES
from hil.graph.ops.spectrum import Spectrum
from hil.graph.sliding import Sliding
from hil.graph.tensor import Shape

FRONT_END = "frontend"
"""The layer's name."""
SHORTEST_FRAME = min(RADICES)
_MOST_RATE = 1e8
_MEL_FRAME_SECONDS, _MEL_HOP_SECONDS = 0.032, 0.01
_MOST_FRAMES = 128
_UNTRAINED_ZERO = 24


@dataclass(frozen=True)
class FrontEnd:
    frontend: Literal["mel", "spectrum"]
    sample_rate: float | None
    frame_length: int
    frame_hop: int
    frame_bins: int

    def result(self, source: Shape) -> Shape:
        frames = Sliding(self.frame_length, self.frame_hop).output_length(source.length)
        return Shape(frames, source.channels * self.frame_bins)

    def spectrum(self, channels: int) -> Spectrum:
        """With levels that suit a microphone's counts. Training sets them from the data."""
        if self.frontend == "mel":
            assert self.sample_rate
            bank = mel_bands(self.frame_bins, self.frame_length, self.sample_rate)
        else:
            bank = linear_bands(self.frame_bins, self.frame_length)
        zero = np.full(channels * self.frame_bins, _UNTRAINED_ZERO, np.float32)
        return Spectrum(bank, self.frame_hop, zero)


def front_end_of(keys: dict[str, Any], window: int) -> FrontEnd | None:
    kind, rate = checked_choice("frontend", keys["frontend"], ("mel", "spectrum")), checked_rate(keys)
    given = {name: whole_number(name, keys[name]) for name in FRONT_END_KEYS[2:] if keys[name] is not None}
    if kind is None:
        for name in (name for name in FRONT_END_KEYS if keys[name] is not None):
            raise InputError(f'The config has {name} but no frontend. Add frontend = "mel" or "spectrum".')
        return None
    if kind == "mel" and rate is None:
        raise InputError('frontend = "mel" needs the samples a second. Add sample_rate, such as 16000.')
    mel_rate = rate if kind == "mel" else None
    length = given.get("frame_length") or _usual_length(window, mel_rate)
    if length not in RADICES:
        raise InputError(f"frame_length must be one of {', '.join(map(str, RADICES))}, not {length}.")
    if length > window:
        remedy = "a shorter frame_length" if window >= SHORTEST_FRAME else "no frontend"
        raise InputError(
            f"A frame of {length} samples does not fit in a window of {window}. "
            f"Use a longer signal_length, or {remedy}."
        )
    hop = given.get("frame_hop") or _usual_hop(window, length, mel_rate)
    if hop > length:
        raise InputError(f"frame_hop = {hop} would skip samples. Give at most the frame_length, {length}.")
    bins = given.get("frame_bins") or (min(length // 8, 40) if mel_rate else 64)
    if bins > (most := length // (4 if mel_rate else 2)):
        raise InputError(
            f"frame_bins is {bins}, and a frame of {length} samples gives at most {most} {kind} bins. "
            "Use fewer, or a longer frame_length."
        )
    return FrontEnd("mel" if mel_rate else "spectrum", rate, length, hop, bins)


def checked_rate(keys: dict[str, Any]) -> float | None:
    if (rate := keys.get("sample_rate")) is None:
        return None
    if isinstance(rate, bool) or not isinstance(rate, numbers.Real) or not 0 < float(rate) <= _MOST_RATE:
        raise InputError(f"sample_rate must be samples a second, such as 16000, not {reprlib.repr(rate)}.")
    return float(rate)


def _usual_length(window: int, mel_rate: float | None) -> int:
    wanted = _MEL_FRAME_SECONDS * mel_rate if mel_rate else min(window / 4, 512)
    fitting = [length for length in RADICES if length <= window] or [SHORTEST_FRAME]
    return min(fitting, key=lambda length: abs(math.log(length / wanted)))


def _usual_hop(window: int, length: int, mel_rate: float | None) -> int:
    """A multiple of 16 samples, and longer in a long window."""
    hop = max(_MEL_HOP_SECONDS * mel_rate if mel_rate else length / 2, window / _MOST_FRAMES)
    return min(16 * math.ceil(hop / 16), length)
