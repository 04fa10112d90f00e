# The agent's commands for feeding a signal, piece by piece, to an object of the loaded module.
_sink = None


def open_sink(_: bytes, maker: str, arguments: list, method: str) -> None:
    global _sink
    _sink = None
    gc.collect()
    _sink = getattr(getattr(_module, maker)(*arguments), method)


def feed(data: bytes, typecode: str, lengths: list, results: list) -> bytes:
    "For each piece: its times, and the size of what follows. That is any value, and then the results."
    timer, item, start = _timer(1), struct.calcsize(typecode), 0
    replies, returned = io.BytesIO(), [None]
    for length in lengths:
        if start:
            sys.stdout.buffer.write(TICK)
        store(memoryview(data)[start : start + length * item], typecode, length, 0)
        start += length * item
        replies.write(timer(_sink, _input, returned))
        answer = b""
        if returned[0] is not None:
            answer = _encoded(returned[0]) + b"".join([peek(b"", *each) for each in results])
        replies.write(struct.pack("<I", len(answer)) + answer)
    return replies.getvalue()
