# The public face of a generated module. The constants, the engine's _load and _run, and buffers.py stand
# above it.
from array import array
from math import exp


@micropython.viper
def _infer(window: object) -> int:
    kind = 0
    length = 0
    if type(window) is array:
        # Arrays have no typecode attribute, and indexing one to find out would allocate a float.
        header = ptr32(uint(id(window)))
        kind = header[_TYPECODE_WORD] & 255
        length = header[_LENGTH_WORD]
    if kind != _FLOAT32 and kind != _INT16:
        raise TypeError("the window must be an array('h') or an array('f')")
    if length != _VALUES:
        raise ValueError(_WRONG_SIZE)
    arena = _arena
    directory = _directory
    results = scores
    _load(arena, directory, window, kind)
    _run(arena, directory, results, 0, _LAYERS)

    # Scores stay within 2**29 of zero, so this offset orders them alike on 32-bit and 64-bit machines.
    score = ptr32(results)
    best = 0
    highest = 0
    for index in range(_OUTPUTS):
        value = (score[index] + 0x20000000) & 0x3FFFFFFF
        if value > highest:
            best = index
            highest = value
    if _OUTPUTS == 1:
        best = int(highest > 0x20000000)
    return best


def values() -> list:
    "The last prediction's scores in real units."
    real = [scores[index] * _SCALES[index] for index in range(_OUTPUTS)]
    return [max(value, 0.0) for value in real] if _ACTIVATION == "relu" else real


def _sigmoid(value: float) -> float:
    return 1 / (1 + exp(min(-value, 80)))


def probabilities() -> list:
    "The last prediction's probability for each of `labels`."
    if not labels:
        raise TypeError("a regression has no probabilities")
    real = values()
    if _OUTPUTS == 1:
        return [_sigmoid(-real[0]), _sigmoid(real[0])]
    if _ACTIVATION == "sigmoid":
        return [_sigmoid(value) for value in real]
    top = max(real)
    powers = [exp(value - top) for value in real]
    total = sum(powers)
    return [power / total for power in powers]


def _regress(window: array) -> object:
    _infer(window)
    real = values()
    if _ACTIVATION == "sigmoid":
        real = [_sigmoid(value) for value in real]
    return real if _OUTPUTS > 1 else real[0]


predict = _infer if labels else _regress


def _works(internal: dict) -> bool:
    "Set the buffers up, and check the module."
    with open(__file__, "rb") as file:
        file.seek(-_TAIL_BYTES, 2)
        _set_up(file, internal)
        # The harness runs a layer at a time itself, so that a crash can be pinned on one.
        for _ in range(0 if __name__.startswith("_hil") else _KNOWN_ANSWERS):
            _load(_arena, _directory, file.read(_LEVELS), ord("b"))
            _run(_arena, _directory, scores, 0, _LAYERS)
            if bytes(scores) != file.read(4 * _OUTPUTS):
                return False
    return not _damaged()


def _start() -> None:
    internal = _internal_buffers()
    if not (_works(internal) or (internal and _works({}))):
        raise RuntimeError("the model failed its self-check: deploy it again, with --engine viper")


_start()
