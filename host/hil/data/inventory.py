"""Gives each file to the reader for its format, and accounts for those that hold no signal."""

import re
from functools import partial
from typing import Any

from hil.data.formats.arrays import read_arrays
from hil.data.formats.contents import NoSignalError, Sheet, Stack
from hil.data.formats.delimited import read_delimited
from hil.data.formats.edge_impulse import LABEL_INDEX, read_label_index, read_sample, with_labels
from hil.data.formats.ts import read_ts
from hil.data.formats.wav import read_wav
from hil.data.naming import names_at
from hil.data.sides import label_arrays, remaining_life_files
from hil.data.sources import Source, check_size
from hil.data.wording import class_key, listed
from hil.errors import InputError
from hil.progress import Progress

_TABLES = (".csv", ".tsv", ".txt", ".dat", ".log", ".data")
_ARRAYS = (".npz", ".npy", ".mat")
_OTHERS: dict[str, Any] = {".ts": read_ts, ".json": read_sample, ".wav": read_wav}
_SUFFIXES = (*_TABLES, *_ARRAYS, *_OTHERS)
FORMATS_HINT = f"hil reads {', '.join(_SUFFIXES)} files, and folders and zips of them."
_PAPERWORK = re.compile(r"read_?me.*|licen[cs]e|changelog|citation|metadata", re.I)
_NEVER_DATA = re.compile(
    r"\.(md|rst|pdf|docx?|pptx?|html?|xml|ya?ml|toml|ini|cfg|names|bib|png|jpe?g|gif|svg|mp4|mov|py|ipynb|m|r|c|h"
    r"|cpp|ino|sh|bat|mpy|onnx|tflite|pt|pth|keras)"
)


def read_files(
    files: list[Source], beside: list[Source], progress: Progress
) -> tuple[list[Sheet | Stack], dict[Source, str]]:
    """What the files hold, and why each other file gave nothing."""
    labels, index = label_arrays(files, beside), read_label_index(beside)
    alone = len(files) == 1
    companions = {*labels.values(), *remaining_life_files(beside, beside).values()}
    files = [file for file in files if (alone or file not in companions) and file.path.name != LABEL_INDEX]
    readable = [file for file in files if file.suffix in _SUFFIXES or (alone and not file.suffix)]
    skipped = _unknown_formats(files, readable, beside)
    total, done = sum(file.size for file in readable), 0
    check_size(files[0].name if alone and files else "The data", total)
    parts: list[Sheet | Stack] = []
    for file in readable:
        try:
            if file.path.name.endswith(".vectors.npz") and not alone:
                raise NoSignalError(f"{file.name} belongs to a model")
            if file.suffix in _ARRAYS:
                parts += read_arrays(file, labels.get(file))
                continue
            advance = partial(_advance, progress, done, total)
            part = _OTHERS[file.suffix](file) if file.suffix in _OTHERS else read_delimited(file, advance)
            indexed = isinstance(part, Sheet) and file.path in index
            parts.append(with_labels(part, index[file.path]) if indexed else part)
        except InputError as error:
            if not isinstance(error, NoSignalError) and (alone or not is_paperwork(file)):
                raise
            skipped[file] = str(error)
        finally:
            progress("Reading", done := done + file.size, total)
    if not parts:
        raise InputError(f"{skipped[readable[0]] if readable else 'There is no data file'}. {FORMATS_HINT}")
    # Whatever its name, a file with the columns of the others is a recording.
    usual = {part.names for part in parts if not is_paperwork(part.source)}
    skipped |= {part.source: "" for part in parts if usual and part.names not in usual}
    return [part for part in parts if part.source not in skipped], skipped


def _advance(progress: Progress, before: int, total: int, characters: int) -> None:
    progress("Reading", min(before + characters, total), total)


def is_paperwork(file: Source) -> bool:
    return bool(_PAPERWORK.fullmatch(file.path.name.partition(".")[0])) or file.folders[-1:] == ("meta",)


def _unknown_formats(files: list[Source], readable: list[Source], beside: list[Source]) -> dict[Source, str]:
    """The files in other formats, if skipping them loses no recording."""
    # A file may lie beside its conversion, or an archive beside its unpacked folder.
    known = [file for file in beside if file.suffix in _SUFFIXES]
    read = {(path.parent, path.stem.lower()) for file in known for path in (file.path, *file.path.parents)}
    # The UCR archive has each channel of a .ts file again as an .arff file.
    repeats = ".arff" if any(file.suffix == ".ts" for file in known) else None
    unknown = sorted(set(files) - set(readable), key=lambda file: file.name)
    lost = [
        file
        for file in unknown
        if not (is_paperwork(file) or _NEVER_DATA.fullmatch(file.suffix) or file.suffix in (repeats, ""))
        if (file.path.parent, re.sub(r"\.(csv|tsv|txt|tar)$", "", file.path.stem.lower())) not in read
    ]
    if lost:
        others = listed((file.short_name for file in lost[1:]), 5)
        raise InputError(
            f"{lost[0].name} may be data, and hil doesn't read {lost[0].suffix} files. Unpack it, save it as "
            f"CSV or .npz, or move it away if it is no recording.{others and f' Likewise {others}.'}"
        )
    return {file: f"{file.name} is in no format that hil reads" for file in unknown}


def check_no_class_is_lost(skipped: dict[Source, str], read: dict[Source, str], where: str) -> None:
    """`read` has each file's class, from the place `where` in its path."""
    classes = sorted(set(read.values()))
    keys, suffixes = set(map(class_key, classes)), {file.suffix for file in read}
    depths = {len(file.folders) for file in read}
    for file, cause in skipped.items():
        could_be_data = file.suffix in suffixes or (not file.suffix and where.startswith("folder"))
        if could_be_data and not is_paperwork(file) and len(file.folders) in depths:
            name = names_at([file], where, classes)[0]
            if name and class_key(name) not in keys:
                raise InputError(
                    f"{cause}, which leaves nothing of the class {name!r}. Record it again, or move it away."
                )
