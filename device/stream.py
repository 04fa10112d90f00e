# Prediction on samples as they arrive. It stands below runtime.py and schedule.py in a generated module.
#
# A stream's directory is followed by the rows that it keeps, and then by the raw samples that the next hop
# converts. Every hop runs the same rows, from before the window is full: what the first ones compute from
# no samples has moved out of the window by then.
import struct


@micropython.viper
def _copy(target: int, source: int, size: int) -> object:
    "Forwards, so the source may overlap the target from above."
    if not (target | source) & 3:
        while size >= 32:
            ptr32(target)[0] = ptr32(source)[0]
            ptr32(target)[1] = ptr32(source)[1]
            ptr32(target)[2] = ptr32(source)[2]
            ptr32(target)[3] = ptr32(source)[3]
            ptr32(target)[4] = ptr32(source)[4]
            ptr32(target)[5] = ptr32(source)[5]
            ptr32(target)[6] = ptr32(source)[6]
            ptr32(target)[7] = ptr32(source)[7]
            target += 32
            source += 32
            size -= 32
    while size >= 4:
        ptr8(target)[0] = ptr8(source)[0]
        ptr8(target)[1] = ptr8(source)[1]
        ptr8(target)[2] = ptr8(source)[2]
        ptr8(target)[3] = ptr8(source)[3]
        target += 4
        source += 4
        size -= 4
    for index in range(size):
        ptr8(target)[index] = ptr8(source)[index]


@micropython.viper
def _accept(stream: object, samples: object) -> object:
    "Check the samples, and note their type so that _push knows the next ones by it."
    notes = ptr32(uint(ptr8(stream._directory)) + _NOTES_AT)
    item = int(_item_bytes(samples))
    if not item or int(item == 4) != int(notes[_KIND] == _FLOAT32):
        raise TypeError("the samples must be an array of the stream's type, or for 'h' a bytearray")
    if int(len(samples)) * item % notes[_SAMPLE_BYTES] or int(uint(ptr8(samples))) & 1:
        raise ValueError("the buffer must hold whole samples: one value for each channel")
    head = ptr32(uint(id(samples)))
    notes[_TYPE] = head[0]
    notes[_TYPECODE] = head[_TYPECODE_WORD] & 255
    notes[_ITEM_BYTES] = item


# A viper function that names no global skips a prologue of several hundred cycles.
@micropython.viper
def _push(stream: object, samples: object) -> object:
    directory = stream._directory
    base = int(uint(ptr8(directory)))
    notes = ptr32(base + _NOTES_AT)
    identify = stream._id
    head = ptr32(uint(identify(samples)))
    if int(uint(head)) & 3 or head[0] != notes[_TYPE] or head[_TYPECODE_WORD] & 255 != notes[_TYPECODE]:
        accept = stream._accept
        accept(stream, samples)
    left = head[_LENGTH_WORD] * notes[_ITEM_BYTES]
    given = int(uint(ptr8(samples)))
    if left % notes[_SAMPLE_BYTES] or given & 1:
        accept = stream._accept
        accept(stream, samples)

    raw = base + notes[_RAW_AT]
    size = notes[_RAW_BYTES]
    hop = notes[_HOP]
    answer = directory
    answered = 0
    while left:
        due = notes[_DUE]
        count = left if left < due else due
        window = given + due - size
        if count < due or due < size or hop < size:
            # Only the last `size` bytes before a hop are read.
            skipped = due - size if due > size else 0
            if count > skipped:
                copy = stream._copy
                copy(raw + size - due + skipped, given + skipped, count - skipped)
            window = raw
        given += count
        left -= count
        notes[_DUE] = due - count
        if count == due:
            notes[_DUE] = hop
            notes[_WINDOW] = window
            notes[_WINDOW + 1] = window >> 16 >> 16
            run = stream._run
            if notes[_WAITING]:
                # The last layer keeps no rows, and would spoil the last prediction's scores.
                run(directory, 0, _ANSWER - 1)
                notes[_WAITING] = notes[_WAITING] - 1
            else:
                answer = run(directory, 0, _ANSWER + 1)
                answered = 1
            if hop < size:
                copy = stream._copy
                copy(raw, raw + hop, size - hop)
    if answered:
        return answer
    return None


class Stream:
    "Predicts on the latest window once it is full, and then every `hop` samples."

    push = _push

    def __init__(self, hop: int, typecode: str = "h") -> None:
        if typecode not in ("h", "f"):
            raise ValueError("the typecode must be 'h' or 'f'")
        if not 0 < hop * _CHANNELS < 1 << 27:
            raise ValueError("the hop must be at least 1 sample")
        self._id, self._accept, self._copy = id, _accept, _copy
        self._run = _run if _ANSWERS_NATIVELY else _run_regression
        self._notes, records, size = stream_notes(_STAGES, _CHANNELS, hop, typecode, _DIRECTORY_BYTES)
        memory = memoryview(bytearray(size + 15))
        self._directory = memory[-_address(memory) & 15 :]
        self._directory[:_NOTES_AT] = _directory[:_NOTES_AT]
        struct.pack_into(f"<{len(records)}I", self._directory, _RECORDS_AT, *records)
        self.reset()

    def reset(self) -> None:
        "Forget the samples so far."
        struct.pack_into(f"<{len(self._notes)}I", self._directory, _NOTES_AT + 4 * _KIND, *self._notes)
