"""WAV files, in 16-bit counts whatever their depth, which would otherwise set files apart."""

import warnings

import numpy as np

from hil.data.formats.contents import NoSignalError, Sheet, unnamed_columns
from hil.data.sources import Source


def read_wav(source: Source) -> Sheet:
    from scipy.io import wavfile

    with source.parsing("PCM or float WAV"), warnings.catch_warnings(action="ignore"):
        rate, samples = wavfile.read(source.read())
    if not len(samples):
        raise NoSignalError(f"{source.name} is empty")
    full_scale = 1 if samples.dtype.kind == "f" else 2 ** (8 * samples.itemsize - 1)
    values = samples.reshape(len(samples), -1).astype(np.float32)
    values -= full_scale if samples.dtype.kind == "u" else 0
    values *= 2**15 / full_scale
    return Sheet(source, values, unnamed_columns(values.shape[1]), rate=float(rate))
