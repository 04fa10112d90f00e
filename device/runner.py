# The agent's commands for the model. Each takes the request's bytes, then its arguments.
import builtins
import gc
import io
import struct
import sys
from array import array
from time import ticks_cpu, ticks_diff, ticks_us

_LEVELS = 98  # ord("b")
_model = None
_window = None
_found_hz = None


def clock(_: bytes, hz: int) -> None:
    global _found_hz
    import machine

    _found_hz = _found_hz or machine.freq()
    machine.freq(hz)


def _restore_clock() -> None:
    if _found_hz:
        clock(b"", _found_hz)


def describe(_: bytes) -> dict:
    return probe()


def load(_: bytes, folder: "str | None", name: str) -> str:
    "Import a module, from `folder` or as a user's program would, and return its file."
    global _model
    gc.collect()
    path = sys.path[:]
    if folder:
        sys.path.insert(0, folder)
    try:
        _model = __import__(name)
    finally:
        sys.path[:] = path
    return _model.__file__


def store(data: bytes, kind: str, count: int, start: int) -> None:
    "Keep part of a window of `count` values, from the value at `start`."
    global _window
    if start == 0:
        _window = None
        _window = bytearray(count) if kind == "b" else array(kind, range(count))
    values = data if kind == "b" else array(kind, data)
    _window[start : start + len(values)] = values


def _timed_run(first: int, last: int) -> bytes:
    # Nothing between the readings allocates, so the collector can't run there.
    run, arena, directory, scores = _model._run, _model._arena, _model._directory, _model.scores
    microseconds, cycles = ticks_us, ticks_cpu
    start_us = microseconds()
    start_cycles = cycles()
    run(arena, directory, scores, first, last)
    end_cycles = cycles()
    end_us = microseconds()
    return struct.pack("<ii", ticks_diff(end_us, start_us), ticks_diff(end_cycles, start_cycles))


def _load_window() -> None:
    _model._load(_model._arena, _model._directory, _window, _LEVELS)


def infer(data: bytes, count: int, layers: int) -> bytes:
    "Times and scores for each of the `count` windows in `data`, or for the stored one."
    size = len(data) // count
    results = []
    for index in range(count):
        if index:
            sys.stdout.buffer.write(TICK)
        if data:
            store(data[index * size : (index + 1) * size], "b", size, 0)
        _load_window()
        results.append(_timed_run(0, layers) + bytes(_model.scores))
    return b"".join(results)


def time_layers(_: bytes, layers: int) -> bytes:
    _load_window()
    return b"".join([_timed_run(layer, layer + 1) for layer in range(layers)])


def peek(_: bytes, offset: int, size: int) -> bytes:
    return bytes(_model._arena[offset : offset + size])


def inspect(_: bytes) -> list:
    "The address of each buffer, and the indices of those that were written to where they should not be."
    return [[_model._address(memory) for memory in _model._guarded], _model._damaged()]


def predict(_: bytes) -> bytes:
    "The scores, the first letter of the answer's type, and the answer."
    answer = _model.predict(_window)
    values = answer if isinstance(answer, list) else [answer]
    kind = type(answer).__name__[0].encode()
    return bytes(_model.scores) + kind + b"".join([struct.pack("<d", value) for value in values])


def execute(source: bytes) -> bytes:
    "Run a snippet, which sees the loaded module as `model`, and return what it printed."
    printed = io.StringIO()
    show = print

    def capture(*values: object, **options: object) -> None:
        options.setdefault("file", printed)
        show(*values, **options)

    builtins.print = capture
    try:
        exec(source, {"__name__": "__main__", "model": _model})
    finally:
        builtins.print = show
    return printed.getvalue().encode()
