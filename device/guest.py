# The agent's commands for a user's own module. They join runner.py's when the first is uploaded.
import os
from binascii import crc32, hexlify, unhexlify

_guests = {}
_guest_file = None
_guest_arrays = []  # For each: the function's view of it, its bytes with the guards, and their pattern.
_guest_guard = 0


class _GuestDisk:
    "A filesystem with one module, so that an upload wears no flash and leaves no file."

    def mount(self, *_: object) -> None:
        pass

    umount = mount

    def stat(self, path: str) -> tuple:
        if path != "/_hil_guest.mpy":
            raise OSError(2)
        return (0x8000,) + (0,) * 9

    def open(self, *_: object) -> object:
        _guest_file.seek(0)
        return _guest_file


class _GuestRoom:
    "Gives `array` its length, where bytes would take the same room again."

    def __init__(self, length: int) -> None:
        self.length = length

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> object:
        return iter(())


class _GuestOutput(io.IOBase):
    "Keeps the start of what is printed."

    text = b""

    def write(self, data: bytes) -> int:
        if len(self.text) < 4000:
            self.text += data
        return len(data)


def _traceback(error: object) -> str:
    text = io.StringIO()
    sys.print_exception(error, text)
    return text.getvalue()


def guest_file(data: bytes, size: int, start: int) -> None:
    global _guest_file
    if not start:
        _guest_arrays.clear()
        _guest_file = io.BytesIO(size)
    _guest_file.write(data)


def guest_import(_: bytes, key: int) -> "str | None":
    "Returns the traceback, if the module raises an exception."
    global _guest_file
    _guests.pop(key, None)
    gc.collect()
    os.mount(_GuestDisk(), "/_hil")
    sys.path.insert(0, "/_hil")
    try:
        _guests[key] = _printing_to(_GuestOutput(), __import__, "_hil_guest")
    except (Exception, SystemExit) as error:
        return _traceback(error)
    finally:
        _guest_file = None
        sys.modules.pop("_hil_guest", None)
        sys.path.remove("/_hil")
        os.umount("/_hil")


def guest_arrays(patterns: bytes, shapes: list, repeats: int) -> None:
    "Make a call's arrays, each between two guards that repeat 256 bytes of `patterns`."
    global _guest_guard
    _guest_arrays.clear()
    gc.collect()
    guard = _guest_guard = 256 * repeats
    for index, (typecode, size) in enumerate(shapes):
        item, pattern = struct.calcsize(typecode), patterns[256 * index : 256 * index + 256]
        items = array(typecode, _GuestRoom((size + 2 * guard) // item))
        memory = memoryview(bytearray_at(addressof(items), size + 2 * guard))
        memory[:guard] = memory[-guard:] = pattern * repeats
        _guest_arrays.append((memoryview(items)[guard // item : -guard // item], memory, pattern))


def guest_write(data: bytes, index: int, start: int) -> None:
    start += _guest_guard
    _guest_arrays[index][1][start : start + len(data)] = data


def guest_read(_: bytes, index: int, start: int, size: int) -> bytes:
    start += _guest_guard
    return bytes(_guest_arrays[index][1][start : start + size])


def _stray(memory: memoryview, pattern: bytes) -> "int | None":
    "The first byte of the guards that has changed, counted from the array's start."
    for side in len(memory) - _guest_guard, 0:
        for start in range(side, side + _guest_guard, 256):
            if pattern != memory[start : start + 256]:
                return (
                    start
                    - _guest_guard
                    + [memory[start + at] == pattern[at] for at in range(256)].index(False)
                )


def _from_host(value: object) -> object:
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return _guest_arrays[value["array"]][0]
    return struct.unpack("<d", unhexlify(value["float"]))[0]


def _to_host(value: object) -> object:
    if value is None or isinstance(value, (bool, int, str)):
        return value
    if isinstance(value, float):
        return {"float": hexlify(struct.pack("<d", value)).decode()}
    if isinstance(value, (bytes, bytearray)):
        return {"bytes": hexlify(value).decode()}
    if isinstance(value, dict):
        return {"dict": [_to_host(each) for each in value.items()]}
    if not isinstance(value, (tuple, list, array, memoryview)):
        raise TypeError(
            "a " + type(value).__name__ + " can't be returned to the PC. Return numbers or arrays."
        )
    items = [_to_host(each) for each in value]
    return {"tuple": items} if isinstance(value, tuple) else items


def guest_call(_: bytes, key: int, name: str, arguments: list, timed: bool) -> dict:
    "The result, or with `timed` the two clocks' readings, and the state of each array."
    arguments = [_from_host(each) for each in arguments]
    printed, value, error = _GuestOutput(), None, None
    try:
        function = getattr(_guests[key], name)
        if timed:
            timer = _timer(len(arguments))
            gc.collect()
            value = struct.unpack("<ii", _printing_to(printed, timer, function, *arguments))
        else:
            value = _to_host(_printing_to(printed, function, *arguments))
    except (Exception, SystemExit) as raised:
        error = _traceback(raised)
    arrays = [(crc32(view), _stray(memory, pattern)) for view, memory, pattern in _guest_arrays]
    return {"value": value, "error": error, "printed": printed.text.decode(), "arrays": arrays}
