# The agent's commands for the loaded module. Each takes the request's bytes, then its arguments.
import builtins
import gc
import io
import struct
import sys
from array import array
from time import ticks_cpu, ticks_diff, ticks_us

from uctypes import addressof, bytearray_at

# A call with *arguments would allocate, and the collector might then run between the readings.
_TIMED = """def timed(function, %s returned=None):
 coarse, fine = ticks_us, ticks_cpu
 start_us = coarse()
 start = fine()
 value = function(%s)
 end = fine()
 end_us = coarse()
 if returned:
  returned[0] = value
 return pack("<ii", ticks_diff(end_us, start_us), ticks_diff(end, start))"""
_timers = {}
_module = None
_input = None
_input_bytes = None
_plan = None
_found_hz = None
_variables = {"__name__": "__main__", "model": None}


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


def load(_: bytes, folder: "str | None", name: str, input_bytes: int) -> str:
    "Import a module, from `folder` or as a user's program would, and return its file."
    global _module, _input, _input_bytes
    gc.collect()
    path = sys.path[:]
    if folder:
        sys.path.insert(0, folder)
    try:
        _module = _variables["model"] = __import__(name)
    finally:
        sys.path[:] = path
    _input = array("f", range((input_bytes + 3) // 4))
    _input_bytes = bytearray_at(addressof(_input), input_bytes)
    return _module.__file__


def store(data: bytes, typecode: str, length: int, start: int) -> None:
    "Write the input from the byte at `start`."
    # One array serves every type, since the collector may keep one that was dropped, and a second one may
    # not fit. An array starts with three machine words: its type, its typecode and its length.
    word = struct.calcsize("P")
    struct.pack_into("PP", bytearray_at(id(_input) + word, 2 * word), 0, ord(typecode), length)
    _input_bytes[start : start + len(data)] = data


def _resolved(function: str, arguments: list) -> list:
    "The function, and then its arguments."
    arguments.insert(0, function)
    return [
        _input if each is None else getattr(_module, each) if isinstance(each, str) else each
        for each in arguments
    ]


def _timer(count: int) -> object:
    if count not in _timers:
        names = "".join([f"a{index}," for index in range(count)])
        scope = {"ticks_us": ticks_us, "ticks_cpu": ticks_cpu, "ticks_diff": ticks_diff, "pack": struct.pack}
        exec(_TIMED % (names, names), scope)
        _timers[count] = scope["timed"]
    return _timers[count]


def plan(_: bytes, calls: list, result: list) -> None:
    "Keep the calls that `stream` makes, and what it reads after them."
    global _plan
    _plan = [(_timer(len(given)), _resolved(name, given), timed) for name, given, timed in calls], result


def stream(data: bytes, count: int, typecode: str, length: int) -> bytes:
    "The times and the result for each of the `count` inputs in `data`, or for the stored one."
    size = len(data) // count
    calls, result = _plan
    replies = []
    for index in range(count):
        if index:
            sys.stdout.buffer.write(TICK)
        store(memoryview(data)[index * size : (index + 1) * size], typecode, length, 0)
        reply = b""
        for timer, arguments, timed in calls:
            times = timer(*arguments)
            reply += times if timed else b""
        replies.append(reply + peek(b"", *result))
    return b"".join(replies)


def call(_: bytes, function: str, arguments: list) -> bytes:
    resolved = _resolved(function, arguments)
    return _encoded(resolved[0](*resolved[1:]))


def _encoded(value: object) -> bytes:
    "The first letter of its type, and the numbers in it."
    numbers = value if isinstance(value, list) else [] if value is None else [value]
    return type(value).__name__[0].encode() + b"".join([struct.pack("<d", each) for each in numbers])


def peek(_: bytes, variable: str, offset: int, size: int) -> bytes:
    return bytes(bytearray_at(addressof(getattr(_module, variable)) + offset, size))


def inspect(_: bytes) -> list:
    "The address of each buffer, and the indices of those that were written to where they should not be."
    return [[_module._address(memory) for memory in _module._guarded], _module._damaged()]


def _printing_to(printed: object, function: object, *arguments: object) -> object:
    show = print

    def capture(*values: object, **options: object) -> None:
        options.setdefault("file", printed)
        show(*values, **options)

    builtins.print = capture
    try:
        return function(*arguments)
    finally:
        builtins.print = show


def execute(source: bytes) -> bytes:
    "Run a snippet, which sees the loaded module as `model`, and return what it printed."
    printed = io.StringIO()
    _printing_to(printed, exec, source, _variables)
    return printed.getvalue().encode()
