# Answers the host's frames. framing.py, probe.py, storage.py and runner.py stand above this in one module.
import hashlib
import io
import json
import struct
import sys

import deflate


def _handle(request: bytes) -> bytes:
    "The reply: its length, then b'=' and bytes, b'j' and JSON, or b'!' and a traceback."
    try:
        end = request.index(b"\n")
        command, packed, arguments = json.loads(request[:end])
        data = request[end + 1 :]
        if packed:
            data = deflate.DeflateIO(io.BytesIO(data), deflate.RAW, 12).read()
        result = globals()[command](data, *arguments)
        reply = b"=" + result if isinstance(result, bytes) else b"j" + json.dumps(result).encode()
    except (Exception, SystemExit) as error:
        text = io.StringIO()
        sys.print_exception(error, text)
        reply = b"!" + text.getvalue().encode()
    return struct.pack("<I", len(reply)) + reply


def extend(source: bytes) -> None:
    "Add commands that few jobs need, so that the others don't pay for them in RAM."
    exec(source, globals())


def _answer_frames() -> None:
    # Every frame gets one answer, which carries a piece of the latest reply. A repeat changes nothing.
    read, write = sys.stdin.buffer.readline, sys.stdout.buffer.write
    current, pieces, reply = 0, None, b""
    while True:
        line = read(256)
        # The unix port passes Ctrl-C on as a byte.
        if not line or b"\x03" in line:
            return
        frame = unpack(line)
        if not frame:
            if line != b"\n":
                write(b"?")
            continue
        number, tag, piece = frame
        if (number - current) & 0x80:
            continue
        if number != current:
            current, pieces = number, {}
        index = tag & INDEX
        if pieces is not None and not tag & NUDGE:
            pieces[index] = piece
            if tag & RUN:
                write(TICK)
                request = b"".join([pieces[each] for each in range(index + 1)])
                pieces = reply = None
                reply = _handle(request)
        start = 0 if tag & RUN else (index + 1) * REPLY_PIECE
        write(MARK + pack(number, tag, b"" if tag & NUDGE else reply[start : start + REPLY_PIECE]))


def _cleaned_up() -> bool:
    try:
        _restore_clock()
        _close_part()
    except KeyboardInterrupt:
        return False
    return True


def serve() -> None:
    "Serve until Ctrl-C, which any tool can send: a host that dies leaves nothing to undo."
    # The first use of the chip's SHA unit keeps some RAM for good. Later, that would be behind a grown heap,
    # and would cut the largest free block in two.
    hashlib.sha256(bytes(512)).digest()
    print("hil agent ready")
    try:
        _answer_frames()
    finally:
        while not _cleaned_up():
            pass
