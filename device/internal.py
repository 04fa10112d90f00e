# Gets internal RAM on an ESP32-S3 whose heap is in PSRAM. The firmware has no call for that, but it loads
# machine code there, and the same bytes can be written at a second address. So this imports a function that
# is as long as the buffers together, and never calls it. Like all machine code, it lasts until a reset.
import io
import struct
import sys

_MARK = b"hil's buffers..."


class _OneModule:
    "A filesystem that holds one .mpy file, whatever its name."

    def __init__(self, content: bytes) -> None:
        self.content = content

    def mount(self, *_: object) -> None:
        pass

    umount = mount

    def stat(self, path: str) -> tuple:
        if not path.endswith(".mpy"):
            raise OSError(2)
        return (0x8000,) + (0,) * 9

    def open(self, *_: object) -> object:
        return io.BytesIO(self.content)


def _import_function(size: int) -> object:
    import vfs

    # The container gives a function's length, times 8, plus 2 for viper, in groups of seven bits.
    number = size << 3 | 2
    length = bytes([number >> 21 | 128, number >> 14 & 127 | 128, number >> 7 & 127 | 128, number & 127])
    before, after = _RESERVER
    vfs.mount(_OneModule(b"".join([before, length, _MARK, bytes(size - len(_MARK)), after])), "/_hil_ram")
    sys.path.insert(0, "/_hil_ram")
    try:
        return __import__("_hil_ram").reserved
    finally:
        sys.path.pop(0)
        sys.modules.pop("_hil_ram", None)
        vfs.umount("/_hil_ram")


def _reserve(size: int) -> "memoryview | None":
    from uctypes import bytearray_at

    function = _import_function(len(_MARK) + size)
    # A function is four machine words, and the last points at its code.
    code = struct.unpack("4P", bytearray_at(id(function), struct.calcsize("4P")))[3]
    if _SRAM[0] <= code <= _SRAM[1] - len(_MARK) - size:
        memory = memoryview(bytearray_at(code - _ALIAS, len(_MARK) + size))
        if bytes(memory[: len(_MARK)]) == _MARK:
            return memory[len(_MARK) :]
    return None


def _internal_buffers() -> dict:
    "Internal RAM for those buffers that get some, by index."
    if not _PSRAM[0] <= _address(scores) < _PSRAM[1]:
        return {}
    import esp32

    regions = esp32.idf_heap_info(esp32.HEAP_EXEC)
    free, largest = sum(region[1] for region in regions), max(region[2] for region in regions)
    chosen = kept_inside(_SIZES, _BY_USE, free, largest)
    try:
        memory = _reserve(sum(padded(_SIZES[index]) for index in chosen)) if chosen else None
    except MemoryError:
        # Another task took the block meanwhile.
        memory = None
    found = {}
    for index in chosen if memory else ():
        size = padded(_SIZES[index])
        found[index], memory = memory[:size], memory[size:]
    return found
