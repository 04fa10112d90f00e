# The agent's commands for `hil record`, which the host adds to it when they are needed.
# A record is what one call of the sampler gives, and then its time. Records go into a ring, which is sent in
# chunks between samples. Nothing here allocates during a take, so the collector has no cause to run.
import builtins
import gc
import io
import select
import struct
import sys
from array import array
from binascii import crc32
from time import sleep_us, ticks_diff, ticks_us

_FIFO_BYTES = 128  # A write that the UART's FIFO has no room for sleeps until the next 10 ms tick.
_BYTE_US = 89  # 115200 baud, and a little to spare.
_STEP_US = 400  # The most that one step of the sender should take.
_WARM_UP_US = 100_000
_sampler = {"__name__": "sampler"}
_printed = io.StringIO()
_ring = None


def sampler_run(data: bytes, command: str, *arguments: object) -> object:
    "Carry out a command that runs the user's code, whose printing would wait for the line."
    show = print

    def keep(*values: object, **options: object) -> None:
        if options.get("file", sys.stdout) not in (sys.stdout, sys.stderr):
            show(*values, **options)
        elif _printed.tell() < 300:
            show(*values, file=_printed)

    builtins.print = keep
    try:
        return globals()[command](data, *arguments)
    finally:
        builtins.print = show


def sampler_load(source: bytes, name: str) -> dict:
    "Run the user's file, and say what it defines."
    exec(compile(source, name, "exec"), _sampler)
    channels = _sampler.get("channels")
    named = isinstance(channels, (tuple, list)) and all(isinstance(each, str) for each in channels)
    return {
        "channels": channels if named else None,
        "functions": [name for name in ("read", "read_block") if callable(_sampler.get(name))],
        "typecode": str(_sampler.get("typecode", "")),
    }


def sampler_types(_: bytes, count: int) -> list:
    "The types that `read` assigns. One that needs a buffer fails on a list, and any other will fail again."
    values = [None] * count
    try:
        _sampler["read"](values)
    except Exception:
        return []
    return [type(value).__name__ for value in values]


def sampler_printed(_: bytes) -> bytes:
    return _printed.getvalue().encode()


def sampler_reserve(_: bytes, chunks: int, chunk_bytes: int) -> int:
    "Make a ring of that many chunks or of as many as fit, and return how many it has."
    global _ring
    _ring = None
    gc.collect()
    while chunks and not _ring:
        try:
            # Unlike a bytearray, it copies a buffer in and out with no slice to allocate.
            _ring = io.BytesIO(chunks * chunk_bytes)
        except MemoryError:
            chunks = chunks * 15 // 16
    return chunks


def sampler_fetch(_: bytes, offset: int, size: int) -> bytes:
    _ring.seek(offset)
    return _ring.read(size)


def _sender(counts: list, chunk_bytes: int, capacity: int) -> object:
    """Sends chunks in short steps, each of which yields whether it found work.

    `counts` has the chunks that are filled and those that are sent. The frames equal those of `pack`, whose
    strings and long integers would soon call the collector, so the CRC is kept in two halves.
    """
    table = [crc32(bytes([byte]), 0xFFFFFFFF) ^ 0xFFFFFFFF for byte in range(256)]
    lows, highs = array("H", [each & 0xFFFF for each in table]), array("H", [each >> 16 for each in table])
    escaped = bytearray(256)
    for plain, pair in _ESCAPES:
        escaped[plain[0]] = pair[1]
    escape = _ESCAPES[0][1][0]
    end = 3 + chunk_bytes
    frame, line, key = bytearray(end + 4), bytearray(MARK * (2 * end + 10)), bytearray(1)
    chunk = memoryview(frame)[3:end]
    poller = select.poll()
    poller.register(sys.stdin, select.POLLIN)
    waiting, receive, write = poller.ipoll, sys.stdin.buffer.readinto, sys.stdout.buffer.write
    waiting(0)
    table = None
    asked = frames = queued = 0
    written = ticks_us()
    yield False
    while True:
        filled, sent = counts
        number, flag, heard = -1, 0, False
        for _ in waiting(0):
            heard = receive(key)
        if heard and key[0] & ASK_HIGH == ASK_HIGH:
            asked = key[0] & 63
        elif heard and key[0] & 0xE0 == ASK_LOW:
            number = sent - 1 - (sent - 1 - (asked << 5 | key[0] & 31) & 2047)
            if number <= filled - capacity:
                number = -1
        elif not heard and sent < filled:
            frames = frames + 1 & 7
            if not frames and sent + 8 < filled:
                number, flag = filled - 1, AHEAD
            else:
                number, counts[1] = sent, sent + 1
        if number < 0:
            yield heard
            continue
        _ring.seek(number % capacity * chunk_bytes)
        _ring.readinto(chunk)
        struct.pack_into("<BH", frame, 0, number & 255, NEWS | flag | number >> 8)
        low = high = 0xFFFF
        size = 1
        for at in range(end + 4):
            if not at & 3:
                yield True
            byte = frame[at]
            if at < end:
                # Mixed with its place, no steady signal can consist of bytes that take two to send.
                if at > 2:
                    byte ^= at
                index = low & 255 ^ byte
                low = (low >> 8 | (high & 255) << 8) ^ lows[index]
                high = high >> 8 ^ highs[index]
                if at == end - 1:
                    struct.pack_into("<HH", frame, end, low ^ 0xFFFF, high ^ 0xFFFF)
            if escaped[byte]:
                line[size] = escape
                size += 1
                byte = escaped[byte]
            line[size] = byte
            size += 1
        line[size] = 10
        size += 1
        yield True
        while 0 <= ticks_diff(ticks_us(), written) < queued - max(_FIFO_BYTES - size, 0) * _BYTE_US:
            yield False
        write(line, size)
        now = ticks_us()
        queued = max(queued - abs(ticks_diff(now, written)), 0) + size * _BYTE_US
        written = now
        yield True


def sampler_take(
    _: bytes,
    form: list,
    chunk_bytes: int,
    capacity: int,
    slots: int,
    pace: list,
    forgiving: bool,
) -> dict:
    """Call the sampler once in each of `slots` periods, or as fast as it lets if it paces itself.

    A slot that has passed is left out. If `forgiving`, time that overruns outside the sampler does not count.
    """
    function, typecode, length, checked = form
    read, paced = _sampler[function], function == "read"
    values, stamp = array(typecode, [0] * length), array("i", [0])
    # An array('h') would drop the upper bits of a larger number without a word.
    given = array("i", [0] * length) if checked else values
    block_bytes = len(bytes(values))
    period, period_rest = pace  # Microseconds, and nanoseconds more.
    counts = [0, 0]
    sender = _sender(counts, chunk_bytes, capacity)
    next(sender)
    slot = records = at = clock = rest = busy = longest = 0
    ending = detail = None
    gc.collect()
    allocated = gc.mem_alloc()
    try:
        last = ticks_us()
        # What a driver has kept from before the take is not followed by what it gives next.
        while not paced and ticks_diff(ticks_us(), last) < _WARM_UP_US:
            read(given)
        last, overdue = ticks_us(), 0
        while slot < slots:
            if not at and counts[0] - counts[1] >= capacity:
                ending = "full"
                break
            result = read(given)
            if checked:
                for index in range(length):
                    values[index] = given[index]
                if not -32768 <= min(given) <= max(given) <= 32767:
                    ending, detail = "range", list(given)
                    break
            elif not paced and result is not None and result != block_bytes:
                ending, detail = "short", repr(result)
                break
            stamp[0] = clock if paced else clock + ticks_diff(ticks_us(), last) & CLOCK_MASK
            _ring.seek(counts[0] % capacity * chunk_bytes + at)
            at += _ring.write(values) + _ring.write(stamp)
            if at == chunk_bytes:
                at, counts[0] = 0, counts[0] + 1
            records += 1

            now = ticks_us()
            took, last = ticks_diff(now, last), now
            clock = clock + took & CLOCK_MASK
            busy, longest = min(busy + took, CLOCK_MASK), max(longest, took)
            slot += 1
            rest += period_rest
            overdue = overdue + took - period - rest // 1000 if paced else -period // 3 - _STEP_US // 2
            rest %= 1000
            limit = max(overdue, 0) if forgiving else CLOCK_MASK
            while overdue < 0 and slot < slots:
                if overdue > -_STEP_US or not next(sender):
                    if not paced:
                        break
                    if overdue < -_STEP_US:
                        sleep_us(min(-overdue - _STEP_US // 2, 2000))
                now = ticks_us()
                took, last = min(ticks_diff(now, last), limit - overdue), now
                clock = clock + took & CLOCK_MASK
                overdue += took
            while paced and overdue >= period + (rest + period_rest) // 1000:
                slot += 1
                rest += period_rest
                overdue -= period + rest // 1000
                rest %= 1000
        allocated = gc.mem_alloc() - allocated
    except (Exception, SystemExit) as error:
        text = io.StringIO()
        sys.print_exception(error, text)
        ending, detail, allocated = "raised", text.getvalue(), 0
    return {
        "records": records,
        "slots": min(slot, slots),
        "sent": counts[1],
        "clock_us": clock,
        "busy_us": (busy - longest) // (records - 1) if records > 1 else busy,
        "allocates": abs(allocated) > 256,
        "ending": ending,
        "detail": detail,
    }
