"""Lists the files in a folder or a zip, within limits."""

import os
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import IO

from hil.data.wording import natural_order
from hil.errors import InputError

MAX_BYTES = 4 << 30
MAX_FILES = 200_000
MAX_FOLDER_DEPTH = 16
MAX_ZIP_DEPTH = 2
MAX_EXPANSION = 200
EXPANSION_FREE_BYTES = 256 << 20

_LITTER = ("__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini")


@dataclass(frozen=True, eq=False)
class Source:
    """One file, on disk or in a zip. `name` is for messages; in `path`, a zip is a folder."""

    name: str
    path: PurePosixPath
    folders: tuple[str, ...]
    """Those between the path that was given and the file."""
    size: int
    opener: Callable[[], IO[bytes]]

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def short_name(self) -> str:
        return "/".join((*self.folders, self.path.name))

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with self.opener() as stream:
                yield stream
        except OSError as error:
            raise InputError(f"Can't read {self.name}: {error.strerror or error}.") from error
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
            raise InputError(f"Can't unpack {self.name}: {error}. Unpack or download it again.") from error

    @contextmanager
    def parsing(self, kind: str) -> Iterator[None]:
        """Around a library's reader, which fails in many ways on a damaged file."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            cause = f"{self.name} is not a whole {kind} file ({str(error)[:100]})"
            raise InputError(f"{cause}. Save, copy or download it again, or remove it.") from error

    def read(self) -> BytesIO:
        """For readers that seek: seeking in a zip's member unpacks it again from the start."""
        with self.open() as stream:
            return BytesIO(stream.read())

    def checksum(self, length: int = -1) -> int:
        with self.open() as stream:
            return zlib.crc32(stream.read(length))


def list_files(path: Path, open_zips: ExitStack) -> tuple[list[Source], list[Source]]:
    """The files at `path` in a fixed order, and those that may hold their labels or their test set."""
    try:
        if path.is_dir():
            files = _unpacked(list(_walk(path)), open_zips, depth=0)
        elif path.exists() and not path.is_file():
            raise InputError(f"{path} is not a regular file. Save the data to a file first.")
        elif path.suffix.lower() == ".zip":
            files = _unpacked(_members(_on_disk(path), (), open_zips, depth=0), open_zips, depth=1)
        else:
            neighbours = (each for each in sorted(path.parent.glob("[!.]*")) if each.is_file())
            return [_on_disk(path)], list(map(_on_disk, neighbours))
    except OSError as error:
        raise InputError(f"Can't read {error.filename}: {error.strerror}. Check the path.") from error
    return files, files


def check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{name} holds {size / 2**30:.1f} GiB of data, and the limit is {MAX_BYTES >> 30} GiB. "
            "Use a part of it."
        )


def check_expansion(source: Source, archive: zipfile.ZipFile) -> None:
    size = sum(member.file_size for member in archive.infolist())
    check_size(source.name, size)
    if size > max(EXPANSION_FREE_BYTES, source.size * MAX_EXPANSION):
        raise InputError(
            f"{source.name} unpacks to {size // source.size} times its size, and the limit is "
            f"{MAX_EXPANSION}. If you trust it, unpack it and give the folder."
        )


def _is_litter(name: str) -> bool:
    return name.startswith((".", "~$")) or name in _LITTER


def _on_disk(path: Path, folders: tuple[str, ...] = ()) -> Source:
    # Unlike `resolve`, this keeps the names of linked folders, which may be the classes.
    whole = PurePosixPath(Path(os.path.normpath(path.absolute())).as_posix())
    return Source(str(path), whole, folders, path.stat().st_size, lambda: path.open("rb"))


def _walk(root: Path) -> Iterator[Source]:
    def refuse(error: OSError) -> None:
        raise error

    visited: set[Path] = set()
    count = 0
    for parent, inner, names in os.walk(root, onerror=refuse, followlinks=True):
        folder = Path(parent)
        if folder.resolve() in visited:
            inner.clear()
            continue
        visited.add(folder.resolve())
        folders = folder.relative_to(root).parts
        _check_limits(str(root), len(folders), count := count + len(names) + len(inner))
        inner[:] = sorted(name for name in inner if not _is_litter(name))
        paths = (folder / name for name in names if not _is_litter(name))
        yield from (_on_disk(path, folders) for path in paths if path.is_file())


def _unpacked(found: list[Source], open_zips: ExitStack, depth: int) -> list[Source]:
    files = [file for file in found if file.suffix != ".zip"]
    # A zip that lies beside its unpacked files would count them twice.
    present = defaultdict(list)
    for file in files:
        present[file.path.name, file.size].append(file)
    checksums = cache(lambda *key: {file.checksum() for file in present[key]})
    for packed in (file for file in found if file.suffix == ".zip"):
        members = _members(packed, (*packed.folders, packed.path.stem), open_zips, depth)
        members = _unpacked(members, open_zips, depth + 1)
        for member in members:
            if not (known := checksums(member.path.name, member.size)) or member.checksum() not in known:
                files.append(member)
        _check_limits(packed.name, 0, len(files))
    return sorted(files, key=lambda file: (natural_order(file.short_name), file.name))


def _members(packed: Source, folders: tuple[str, ...], open_zips: ExitStack, depth: int) -> list[Source]:
    if depth >= MAX_ZIP_DEPTH:
        raise InputError(f"{packed.name} is nested more than {MAX_ZIP_DEPTH} zips deep. Unpack it first.")
    with packed.parsing("zip"):
        archive = open_zips.enter_context(zipfile.ZipFile(packed.read() if depth else packed.name))
    check_expansion(packed, archive)
    members: list[Source] = []
    for member in archive.infolist():
        inside = PurePosixPath(member.filename.replace("\\", "/").lstrip("/"))
        if not member.is_dir() and not any(map(_is_litter, inside.parts)):
            _check_limits(packed.name, len(inside.parts) - 1, len(members))
            path, opener = packed.path.with_suffix("") / inside, partial(archive.open, member)
            within = folders + inside.parts[:-1]
            members.append(Source(f"{packed.name}/{inside}", path, within, member.file_size, opener))
    return members


def _check_limits(name: str, depth: int, count: int) -> None:
    if depth > MAX_FOLDER_DEPTH:
        raise InputError(f"{name} is more than {MAX_FOLDER_DEPTH} folders deep. Give the data's own folder.")
    if count > MAX_FILES:
        raise InputError(f"{name} holds more than {MAX_FILES:,} files. Give a folder with fewer.")
