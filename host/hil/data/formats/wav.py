"""WAV files, in 16-bit counts whatever their depth, which would otherwise set files apart."""

import re
from io import BytesIO

from hil.data.formats.contents import NoSignalError, Sheet, unnamed_columns
from hil.data.sources import Source

_UNKNOWN_LENGTH = b"\xff" * 4
_CHUNK_NAME = re.compile(rb"[A-Za-z][A-Za-z0-9 _]{3}")


def read_wav(source: Source) -> Sheet:
    import soundfile

    if not source.size:
        raise NoSignalError(f"{source.name} is empty")
    content = source.read()
    is_whole = _mend_length(content)
    with source.parsing("WAV"):
        try:
            values, rate = soundfile.read(content, dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise ValueError(error.error_string.rstrip(".")) from error
    if not len(values):
        raise NoSignalError(f"{source.name} is empty")
    values *= 2**15
    return Sheet(source, values, unnamed_columns(values.shape[1]), rate=float(rate), ends_early=not is_whole)


def _mend_length(content: BytesIO) -> bool:
    """Returns whether the file has all the samples that its header promises.

    A recorder that was not stopped leaves a length of 0, or an earlier one. Its samples run to the end.
    """
    with content.getbuffer() as file:
        at = 12 if file[:4] == b"RIFF" else len(file)
        while at + 8 <= len(file):
            size = int.from_bytes(file[at + 4 : at + 8], "little")
            end = at + 8 + size + size % 2
            if file[at : at + 4] == b"data":
                # A tag may follow the samples, with or without the byte that evens their length.
                if end + 8 <= len(file) and not any(_starts_tag(file[end - odd :]) for odd in {0, size % 2}):
                    file[4:8] = file[at + 4 : at + 8] = _UNKNOWN_LENGTH
                return end <= len(file) + 1 or size >= 0x7FFF0000
            at = end
    return True


def _starts_tag(rest: memoryview) -> bool:
    is_chunk = _CHUNK_NAME.match(rest[:4]) and int.from_bytes(rest[4:8], "little") <= len(rest)
    return bool(is_chunk) or rest[:3] in (b"ID3", b"TAG")
