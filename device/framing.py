# The frame format. The host imports this file, and it is compiled into the agent.
import struct
from binascii import crc32

MARK = b"\xc0"  # Starts a frame from the device. Neither it nor TICK occurs in UTF-8 text.
TICK = b"\xc1"  # Sent alone as the device starts on a request, and on each further window of it.
RUN = 0x8000  # A tag is an index, with RUN on a request's last frame or NUDGE on an empty probe.
NUDGE = 0x4000
INDEX = 0x3FFF
REPLY_PIECE = 64
NEWS = RUN | NUDGE  # On a frame that a running request sends unasked.

# The escape byte comes first. Ctrl-C stays armed, Ctrl-D drives a REPL, and lines may translate newlines.
_ESCAPES = [(bytes([byte]), bytes([0xA5, byte ^ 0x20])) for byte in b"\xa5\x03\x04\n\r\xc0\xc1"]


def pack(number: int, tag: int, piece: bytes) -> bytes:
    frame = struct.pack("<BH", number, tag) + piece
    frame += struct.pack("<I", crc32(frame))
    for plain, escaped in _ESCAPES:
        frame = frame.replace(plain, escaped)
    return frame + b"\n"


def unpack(line: bytes) -> "tuple[int, int, bytes] | None":
    "The request number, the tag and the piece, or None if the frame is damaged."
    frame = line.rstrip(b"\r\n")
    for plain, escaped in reversed(_ESCAPES):
        frame = frame.replace(escaped, plain)
    if len(frame) < 7 or struct.pack("<I", crc32(frame[:-4])) != frame[-4:]:
        return None
    return frame[0], frame[1] | frame[2] << 8, frame[3:-4]
