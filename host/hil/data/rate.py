"""Settles on one sample rate, and brings recordings to it."""

from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatch
from fractions import Fraction
from pathlib import PurePosixPath
from shlex import quote
from statistics import median

import numpy as np

from hil.data.recording import Recording
from hil.data.sources import Source
from hil.data.spec import Spec
from hil.data.wording import counted, in_doubt, listed
from hil.errors import InputError

TOLERANCE = 1.02
"""Rates this close are one: a logger's own drift is as large."""
UNITLESS_TOLERANCE = 1.1
MOST_UPSAMPLING = 100
CHECKED_BYTES = 1 << 16


def settle_rate(recordings: list[Recording], spec: Spec, wanted: float | None) -> float | None:
    """Gives each recording its rate, and returns `wanted` or else the lowest, which all can supply."""
    sources = {each.source for each in recordings}
    for pattern, _ in spec.flags.file_rates:
        if not any(_matches(source, pattern) for source in sources):
            raise InputError(f"--rate names {pattern}, and no file or folder of the data has that name.")
    given = {s: rate for pattern, rate in spec.flags.file_rates for s in sources if _matches(s, pattern)}
    for each in recordings:
        each.rate = given.get(each.source) or each.rate
    remembered = {s: _remembered(s, spec) for s in dict.fromkeys(e.source for e in recordings if not e.rate)}
    for each in recordings:
        each.rate = each.rate or remembered[each.source]
    silent = [each for each in recordings if not each.rate]
    _check_unitless(silent)
    stated = sorted(each.rate for each in recordings if each.rate)
    lowest = [rate for rate in stated if rate <= stated[0] * TOLERANCE]
    assumed = spec.flags.rate or spec.before.rate
    if silent and not assumed and (given or lowest != stated):
        raise InputError(
            f"{silent[0].source.name} doesn't state its sample rate, and other files have {_rates(stated)} "
            f"Hz. Give that of the files that state none, as in --rate {_rounded(stated[0]):g}"
        )
    if not (rate := wanted or (lowest and _rounded(median(lowest)))):
        return None
    for each in silent:
        each.rate = assumed or rate
    if others := sorted(each.rate for each in recordings if each.rate and _factor(each, rate) != 1):
        caveat = "; the slower ones lack its highest frequencies" if others[0] < rate else ""
        spec.note("Resampled", f"{counted(len(others), 'recording')} from {_rates(others)} Hz{caveat}")
    return rate


def _remembered(source: Source, spec: Spec) -> float | None:
    """The rate that training was given for this file. Another file of its name may have another."""
    for pattern, rate in reversed(spec.before.file_rates):
        if not _matches(source, pattern):
            continue
        names_one_file = PurePosixPath(pattern).name in (source.path.name, source.path.stem)
        if not names_one_file or source.checksum(CHECKED_BYTES) in spec.before.rated_files:
            return rate
        if spec.flags.rate in (None, spec.before.rate):
            readings = {
                f"{pattern}={spec.before.rate:g}": "the model's rate",
                f"{pattern}={rate:g}": "that of its namesake",
            }
            doubt = f"{source.name} is not the file of that name whose rate was given in training"
            raise InputError(in_doubt(doubt, "--rate", readings))
    return None


def rated_files(recordings: list[Recording], file_rates: Iterable[tuple[str, float]]) -> tuple[int, ...]:
    sources = {each.source for each in recordings}
    rated = {source for pattern, _ in file_rates for source in sources if _matches(source, pattern)}
    return tuple(sorted({source.checksum(CHECKED_BYTES) for source in rated}))


def _rounded(rate: float) -> float:
    return float(f"{rate:.3g}") if rate < 1000 else float(round(rate))


def _rates(rates: list[float]) -> str:
    return listed(dict.fromkeys(f"{_rounded(rate):g}" for rate in rates), 6)


def _matches(source: Source, pattern: str) -> bool:
    """Whether the pattern is the end of the file's path, or of a folder's that the data has it in."""
    places = [source.path, source.path.with_suffix(""), *source.path.parents[: len(source.folders) + 1]]
    pattern = pattern.replace("\\", "/").removeprefix("./").strip("/")
    return any(str(place).endswith(f"/{pattern}") or fnmatch(str(place), f"*/{pattern}") for place in places)


def _check_unitless(recordings: list[Recording]) -> None:
    steps = sorted(((each.step, each.source) for each in recordings if each.step), key=lambda pair: pair[0])
    if steps and steps[-1][0] > UNITLESS_TOLERANCE * steps[0][0]:
        (short, fast), (long, slow) = steps[0], steps[-1]
        raise InputError(
            f"The clock of {fast.name} steps by {short:.3g} and that of {slow.name} by {long:.3g}, in no "
            "stated unit, so their sample rates differ. Put the unit in the header, as in time_ms, or give "
            f"each rate. For milliseconds: --rate {1000 / long:.4g} --rate "
            f"{quote(f'{fast.short_name}={1000 / short:.4g}')}"
        )


def is_same_rate(one: float, other: float) -> bool:
    return 1 / TOLERANCE <= one / other <= TOLERANCE


def _factor(recording: Recording, rate: float | None) -> Fraction | int:
    if not (rate and recording.rate) or is_same_rate(rate, recording.rate):
        return 1
    ratio = rate / recording.rate
    if not 1e-4 <= ratio <= MOST_UPSAMPLING:
        raise InputError(
            f"{recording.source.name} has {recording.rate:g} samples a second, too far from {rate:g} to "
            "resample. If its clock misleads, give its rate with --rate FILE=HZ."
        )
    return Fraction(ratio).limit_denominator(round(200 / min(ratio, 1)))


def length_at(recording: Recording, rate: float | None) -> int:
    return -(-len(recording) * _factor(recording, rate) // 1)


def gives_a_window(recording: Recording, rate: float | None, window: int | None) -> bool:
    return recording.is_one_window or length_at(recording, rate) >= (window or 0)


def at_rate(recording: Recording, rate: float | None) -> Recording:
    """Resampled through a low-pass filter, so that no higher frequency folds into those that remain."""
    factor = _factor(recording, rate)
    if factor == 1:
        return recording
    from scipy.signal import resample_poly

    # The filter's ripple would turn a large offset, such as gravity, into a tone.
    level = recording.values.mean(axis=0, dtype=np.float64)
    values = resample_poly(recording.values - level, factor.numerator, factor.denominator, padtype="edge")
    targets = recording.targets
    if targets is not None and targets.ndim == 2:
        targets = targets[np.arange(len(values)) * factor.denominator // factor.numerator]
    values, skipped = (values + level).astype(np.float32), round(recording.skipped * factor)
    return replace(recording, values=values, targets=targets, rate=rate, skipped=skipped)
