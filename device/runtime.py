# The public face of a generated module. The constants, the engine's _run and buffers.py stand above it.
import struct
from array import array
from math import exp

# The firmware may read a number's digits to another float than the nearest.
_SCALES = list(array("f", _SCALE_BYTES))


@micropython.viper
def _item_bytes(buffer: object) -> int:
    "4 for floats, 2 for int16, 1 for the bytes of int16, and 0 for anything else."
    kind = type(buffer)
    if kind is array or kind is memoryview or kind is bytearray:
        # None has a typecode attribute, and indexing one to find out would allocate a float.
        typecode = ptr32(uint(id(buffer)))[_TYPECODE_WORD] & 127
        if typecode == _FLOAT32:
            return 4
        if typecode == _INT16:
            return 2
        return int(typecode == _BYTEARRAY)
    return 0


@micropython.viper
def _load(window: object, kind: int, last: int) -> object:
    "Run the stages before `last` on a window."
    directory = _directory
    notes = ptr32(uint(ptr8(directory)) + _NOTES_AT)
    address = uint(ptr8(window))
    notes[_WINDOW] = address
    notes[_WINDOW + 1] = address >> 16 >> 16
    notes[_KIND] = kind
    return _run(directory, 0, last)


@micropython.viper
def _infer(window: object) -> object:
    item = int(_item_bytes(window))
    if not item:
        raise TypeError("the window must be an array('h'), an array('f') or a bytearray of int16")
    if int(uint(ptr8(window))) & 1:
        raise ValueError("the window must start at an even address")
    length = int(len(window))
    if length != (2 * _VALUES if item == 1 else _VALUES):
        if _LONGEST_TAKE:
            return _load(_resample(window, item, length), _FLOAT32, _ANSWER + 1)
        raise ValueError(_WRONG_SIZE)
    return _load(window, _FLOAT32 if item == 4 else _INT16, _ANSWER + 1)


@micropython.viper
def _values() -> object:
    "The last prediction's scores in real units."
    steps, given = _SCALES, scores
    real = steps + []  # noqa: RUF005
    for index in range(_OUTPUTS):
        real[index] = steps[index] * given[index]
        if _RELU and int(given[index]) < 0:
            real[index] = 0.0
    return real


values = _values


def _sigmoid(value: float) -> float:
    return 1 / (1 + exp(min(-value, 80)))


def probabilities() -> list:
    "The last prediction's probability for each of `labels`."
    if not labels:
        raise TypeError("a regression has no probabilities")
    real = values()
    if _ONE_OUTPUT:
        return [_sigmoid(-real[0]), _sigmoid(real[0])]
    if _SIGMOID:
        return [_sigmoid(value) for value in real]
    top = max(real)
    powers = [exp(value - top) for value in real]
    total = sum(powers)
    return [power / total for power in powers]


def _converts(file: object) -> bool:
    "Check the conversion of either type, on a window's last rows. They start off a vector's boundary."
    levels = _arena[_CHECKED_AT : _CHECKED_AT + _CHECKED_BYTES]
    right = True
    struct.pack_into("<I", _directory, _RECORDS_AT, _CHECKED_ROW)
    for kind, item in (_INT16, 2), (_FLOAT32, 4):
        raw = memoryview(bytearray(item * (_CHECKED_VALUES + 1)))[item:]
        file.readinto(raw)
        levels[:] = bytes(_CHECKED_BYTES)
        _load(raw, kind, 1)
        right = file.read(_CHECKED_BYTES) == bytes(levels) and right
    struct.pack_into("<I", _directory, _RECORDS_AT, 0)
    return right


def _works(internal: dict) -> bool:
    "Set the buffers up, and check the module."
    with open(__file__, "rb") as file:
        file.seek(-_TAIL_BYTES, 2)
        _set_up(file, internal)
        # The harness runs a layer at a time itself, so that a crash can be pinned on one.
        if __name__.startswith("_hil"):
            return not _damaged()
        for _ in range(_KNOWN_ANSWERS):
            # A second of sound would not fit the heap twice, so it is read to where it will lie.
            levels = (
                _arena[_LEVELS_AT : _LEVELS_AT + _LEVEL_BYTES] if _LEVELS_AT >= 0 else bytearray(_LEVEL_BYTES)
            )
            file.readinto(levels)
            _load(levels, ord("b"), _ANSWER)
            if bytes(scores) != file.read(4 * _OUTPUTS):
                return False
        if _ANSWERS_NATIVELY and not labels and _run(_directory, _ANSWER, _ANSWER + 1) != values()[0]:
            return False
        return _converts(file) and not _damaged()


def _start() -> None:
    internal = _internal_buffers()
    if not (_works(internal) or (internal and _works({}))):
        raise RuntimeError("the model failed its self-check: deploy it again, with --engine viper")
