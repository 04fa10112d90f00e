"""Writes recordings where, and as, `hil train` reads them with no flag: a folder a label."""

import csv
import io
import itertools
import re
import tempfile
import wave
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hil.capture.records import Layout
from hil.capture.stretches import Stretch
from hil.data.columns import is_label_name
from hil.data.naming import is_session
from hil.data.wording import as_number, plain_name
from hil.errors import InputError
from hil.files import PathLike

_CLOCK = "time_us"
_NO_FOLDER = re.compile(r'[<>:"/\\|?*]|^([. ]|~\$|__)|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.I)
"""On some system, or to training, which skips hidden ones."""
_TAKE = re.compile(r"take(\d{1,9})\.(csv|wav)", re.I)


def check_label(label: str) -> None:
    if not (label.isprintable() and 0 < len(label.encode()) <= 100) or _NO_FOLDER.search(label):
        raise InputError(
            f"The label {label[:100]!r} can't name a folder on every system. "
            "Give a short --label of letters, digits, - and _, such as door_open."
        )
    if is_session(label):
        raise InputError(
            f"Training takes a folder named {label!r} for a part of the data, not for a class. "
            f"Give another --label, such as class_{label}."
        )


def check_channels(sampler: str, names: Sequence[str]) -> None:
    seen = {plain_name(_CLOCK)}
    for name in names:
        if not name.isprintable() or not plain_name(name) or as_number(name) is not None or "#" in name:
            problem = "can't head a column"
        elif is_label_name(name):
            problem = "would be taken for the label in training"
        elif plain_name(name) in seen:
            problem = "has the name of another column"
        else:
            seen.add(plain_name(name))
            continue
        raise InputError(f"The channel {name[:100]!r} in {sampler} {problem}. Rename it.")


class Shelf:
    """The folder of one label. It is made with the first recording, but checked before any is taken."""

    def __init__(self, folder: PathLike, label: str) -> None:
        check_label(label)
        self.folder = Path(folder, label)
        try:
            nearest = next(each for each in (self.folder, *self.folder.parents) if each.exists())
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise self._refusal(error) from error

    def _refusal(self, error: OSError) -> InputError:
        return InputError(f"Can't write in {self.folder}: {error.strerror}. Choose another folder with -o.")

    def add(self, layout: Layout, stretch: Stretch) -> Path:
        """Write a new file, numbered after all that are there."""
        suffix, content = (
            ("wav", _wav(layout, stretch)) if layout.in_blocks else ("csv", _csv(layout, stretch))
        )
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            taken = (int(found[1]) for each in self.folder.iterdir() if (found := _TAKE.fullmatch(each.name)))
            paths = (
                self.folder / f"take{each:03}.{suffix}" for each in itertools.count(max(taken, default=0) + 1)
            )
            return next(path for path in paths if _create(path, content))
        except OSError as error:
            raise self._refusal(error) from error


def _create(path: Path, content: bytes) -> bool:
    """False if the name is taken, as it may just have been by another run."""
    try:
        file = path.open("xb")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(content)
    except OSError:
        path.unlink()
        raise
    return True


def _csv(layout: Layout, stretch: Stretch) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow([_CLOCK, *layout.channels])
    # A float32's own text is the shortest that reads back as it.
    text.writelines(
        f"{time},{','.join(map(str, row))}\n"
        for time, row in zip(stretch.times_us, stretch.values, strict=True)
    )
    return text.getvalue().encode()


def _wav(layout: Layout, stretch: Stretch) -> bytes:
    content = io.BytesIO()
    with wave.open(content, "wb") as file:
        file.setnchannels(len(layout.channels))
        file.setsampwidth(2)
        file.setframerate(layout.rate)
        file.writeframes(stretch.values.astype(np.int16).tobytes())
    return content.getvalue()
