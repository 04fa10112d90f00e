# Which rows each stage of a network computes at a stream's hop, and which it keeps from the hop before.
# The host imports this file, and it is compiled into every module.
#
# A stage is the input's conversion or a layer: (sources, length, step, before, span, granule, offset, pitch).
# Its row t reads `span` rows of each source from `t * step - before`; with a step of 0, it reads them all.
# It computes `granule` rows at a time, and they lie `pitch` bytes apart from `offset` in the arena.


def _steady(stages: tuple, hop: int) -> list:
    "For each stage: how far its rows move at a hop, and the start and stop of those that see no padding."
    found = []
    for sources, length, step, before, span, _, _, _ in stages:
        given = [found[source] for source in sources] or [(hop, 0, length)]
        shift = given[0][0]
        if step and not shift % step and all(each[0] == shift for each in given):
            start = (max(each[1] for each in given) + before + step - 1) // step
            stop = min((min(each[2] for each in given) + before - span) // step + 1, length)
            if start < stop:
                found.append((shift // step, start, stop))
                continue
        found.append((0, length, 0))
    return found


def hop_rows(stages: tuple, hop: int) -> list:
    "Each stage computes the rows before `edge` and from `fresh`, and keeps those from `kept` to that."
    steady = _steady(stages, hop)
    # What the later stages read of each: the rows before the one, and from the other.
    lefts, rights = [0] * len(stages), [stage[1] - 1 for stage in stages]
    rows = []
    for index in range(len(stages) - 1, -1, -1):
        sources, length, step, before, span, granule, _, _ = stages[index]
        shift, start, stop = steady[index]
        left = length if rights[index] < start else lefts[index]
        edge = (min(left, start) + granule - 1) // granule * granule
        kept = edge if left > edge else max(rights[index] // granule * granule, edge)
        fresh = min(max(stop - shift, kept), length - granule) // granule * granule
        if fresh <= edge:
            edge = fresh = 0
        rows.append((edge, min(kept, fresh), fresh, shift))
        for source in sources:
            lefts[source] = max(lefts[source], (edge - 1) * step - before + span if edge else 0)
            rights[source] = min(rights[source], max(fresh * step - before, 0))
    return rows[::-1]


def stream_notes(stages: tuple, channels: int, hop: int, typecode: str, size: int) -> tuple:
    "A stream's notes from KIND on and its records, as in engines/directory.py, and its bytes in all."
    records, keeps = [], False
    for stage, (edge, kept, fresh, shift) in zip(stages, hop_rows(stages, hop)):  # noqa: B905
        offset, pitch = stage[-2:]
        records += [fresh, edge, offset + kept * pitch, (fresh - kept) * pitch, shift * pitch, size]
        size += ((fresh - kept) * pitch + 15) & -16
        keeps = keeps or kept < fresh
    length, sample = stages[0][1], channels * (4 if typecode == "f" else 2)
    waiting = (length - 1) // hop if keeps else 0
    raw = (length - records[0]) * sample
    notes = ord(typecode), (length - waiting * hop) * sample, hop * sample, waiting, size, raw, sample
    return notes, records, size + raw
