# The agent's commands for files. Each can be repeated safely, because a reset may swallow its reply.
import hashlib
import os
import sys
from binascii import hexlify

_part = None  # The file that is being pushed.
_part_size = 0


def _size(path: str) -> "int | None":
    try:
        return os.stat(path)[6]
    except OSError:
        return None


def _close_part() -> None:
    global _part
    file, _part = _part, None
    if file:
        file.close()


def append(data: bytes, path: str, offset: int, commit: bool) -> int:
    "Add to the file if `offset` is its end, and return where its end is."
    global _part, _part_size
    try:
        if not _part:
            _part_size = _size(path) or 0
            _part = open(path, "ab")  # noqa: SIM115
        if offset == _part_size:
            # FAT reports a full disk by writing less.
            if _part.write(data) != len(data):
                raise OSError(28)
            _part_size += len(data)
        if commit:
            _close_part()
    except OSError:
        try:
            _close_part()
        finally:
            os.remove(path)
        raise
    return _part_size


def digest(_: bytes, path: str) -> "str | None":
    if _size(path) is None:
        return None
    hasher = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(512):
            hasher.update(block)
    return hexlify(hasher.digest()).decode()


def move(_: bytes, source: str, destination: str) -> None:
    os.rename(source, destination)


def tidy(_: bytes, folder: str, keep: list) -> int:
    "Remove the tool's other files from its folder, and return the size of those in `keep`."
    _close_part()
    for name in os.listdir(folder):
        # startswith takes a tuple only from 1.25.
        ours = name.startswith("_hil_") or name.startswith("hil_staged.")
        if ours and name not in keep and name != __name__ + ".mpy":
            os.remove(folder + "/" + name)
    return sum(_size(folder + "/" + name) or 0 for name in keep)


def _ends_with(path: str, mark: bytes) -> bool:
    try:
        with open(path, "rb") as file:
            file.seek(max(_size(path) - len(mark), 0))
            return file.read() == mark
    except OSError:
        return False


def claims(mark: bytes, name: str) -> list:
    "Each file or folder that `import name` could find, and whether it ends with the mark."
    found = []
    folders = [entry.rstrip("/") + "/" for entry in sys.path if entry and entry != os.getcwd()]
    folders.append("")
    for folder in folders:
        for path in (folder + name, folder + name + ".py", folder + name + ".mpy"):
            if _size(path) is not None:
                found.append((path, _ends_with(path, mark)))
    return found


def is_built_in(_: bytes, name: str) -> bool:
    "With no path to search, an import runs nobody's code."
    path = sys.path[:]
    loaded = sys.modules.pop(name, None)
    sys.path.clear()
    try:
        __import__(name)
        return True
    except ImportError:
        return False
    finally:
        sys.path.extend(path)
        if loaded:
            sys.modules[name] = loaded


def list_modules(_: bytes) -> None:
    try:
        help("modules")
    except NameError:
        pass
