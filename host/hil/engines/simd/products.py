"""The straight-line code that multiplies one window by one column's weights.

Every pointer moves by post-increment, so repetition in the window is repetition in the code. A vector is
loaded two instructions ahead of its use wherever there is work to put between them.
"""

from dataclasses import dataclass
from itertools import chain, pairwise, zip_longest

import numpy as np

from hil.engines.simd.registers import FACTORS, HIGH, INPUTS, LOW, SOURCE, STREAM
from hil.engines.simd.sums import LANES
from hil.engines.simd.tiling import Tiling
from hil.xtensa.assembler import Assembler, Line
from hil.xtensa.instruction_table import OPS

_HELD_INPUTS = (*INPUTS, LOW)
_HELD_FACTORS = (*FACTORS, HIGH)


@dataclass(frozen=True, eq=False)
class Products:
    held: dict[int, int]
    """Which of the tiling's factors each register holds at the start of a window, and again at its end."""
    streamed: list[int]
    """The factors that each window reads through `STREAM`, in order."""
    lines: list[Line]
    """They leave `SOURCE` at the next window."""


def advancing(asm: Assembler, line: Line, amount: int) -> list[Line]:
    """Give a load or store, written with None for its post-increment, one of `amount`."""
    place = line.index(None)
    pointer, fits = line[place - 1], amount in OPS[line[0]].operands["i"].values
    line = (*line[:place], amount if fits else 0, *line[place + 1 :])
    return [line] if fits else [line, *asm.addition(pointer, pointer, amount)]


def _moves(tiling: Tiling, advance: int) -> list[int]:
    return [after - before for before, after in pairwise([*tiling.chunks, tiling.chunks[0] + advance])]


def fetches(asm: Assembler, tiling: Tiling, advance: int) -> list[list[Line]]:
    """For each input vector, the code that brings it into the two input registers by turns."""
    result, follows = [], False
    moves = _moves(tiling, advance)
    for index, move in enumerate(moves):
        register = INPUTS[index % 2]
        if not tiling.shifted:
            result.append(advancing(asm, ("ee.vld.128.ip", register, SOURCE, None), move))
            continue
        # The funnel leaves the high vector in LOW, which is what a vector that follows on needs there.
        lines: list[Line] = [] if follows else [("ee.ld.128.usar.ip", LOW, SOURCE, LANES)]
        follows = move == LANES and index + 1 < len(moves)
        lines += advancing(asm, ("ee.ld.128.usar.ip", HIGH, SOURCE, None), LANES if follows else move - LANES)
        result.append([*lines, ("ee.src.q.qup", register, LOW, HIGH)])
    return result


def weave(first: list[Line], second: list[Line]) -> list[Line]:
    return [line for line in chain.from_iterable(zip_longest(first, second)) if line]


def spaced(lines: list[Line]) -> list[Line]:
    """Espressif's kernels never multiply into ACCX right after another instruction on it, so nor do these."""
    result: list[Line] = []
    for line in lines:
        if result and "accx" in line[0] and "accx" in result[-1][0]:
            result.append(("nop",))
        result.append(line)
    return result


def _pipeline(loads: list[list[Line]], start: list[Line], work: list[list[Line]]) -> list[Line]:
    """Fetch each vector during the work on the one before it, and the first while the sums are set up."""
    funnels = loads[0][-1][0] == "ee.src.q.qup"
    lines = [*loads[0][:-1], *start, loads[0][-1]] if funnels else [*loads[0], *start]
    for following, these in zip([*loads[1:], []], work, strict=True):
        # With one multiplication to spare, it goes where the funnel would wait for its load.
        early = len(following) - 2 if funnels and following else 0
        lines += following[:early] + weave(following[early:], these)
    return lines


def broadcast(asm: Assembler, tiling: Tiling, advance: int, start: list[Line]) -> Products:
    """Each multiplication reloads its own register, and the last two do so for the next window."""
    assert tiling.picks is not None
    count, work, done = tiling.factors.shape[1], [], 0
    for index, picks in enumerate(tiling.picks):
        registers = (FACTORS[(done + place) % 2] for place in range(len(picks)))
        work.append(
            [
                ("ee.vsmulas.s8.qacc.ld.incp", register, STREAM, register, INPUTS[index % 2], pick)
                for register, pick in zip(registers, picks, strict=True)
            ]
        )
        done += len(picks)
    streamed = [index + 2 if index + 2 < count else index % 2 for index in range(count)]
    held = {FACTORS[index]: index for index in range(min(count, 2))}
    return Products(held, streamed, _pipeline(fetches(asm, tiling, advance), start, work))


def pairs(asm: Assembler, tiling: Tiling, advance: int, start: list[Line], accumulator: str) -> Products:
    """Multiply input vectors and weight vectors lane by lane, into `qacc` or `accx`."""
    multiply = f"ee.vmulas.s8.{accumulator}"
    distinct: dict[bytes, int] = {}
    factors = np.ascontiguousarray(tiling.factors.swapaxes(0, 1))
    same = [distinct.setdefault(factor.tobytes(), index) for index, factor in enumerate(factors)]
    if len(distinct) <= len(_HELD_FACTORS) and not tiling.shifted:
        return _with_held_factors(asm, _moves(tiling, advance), start, multiply, same)

    count = len(same)
    work: list[list[Line]] = [
        [(f"{multiply}.ld.ip", FACTORS[~index % 2], STREAM, LANES, INPUTS[index % 2], FACTORS[index % 2])]
        for index in range(count)
    ]
    if count % 2:
        # The next window starts in the register that this multiplication reads, so it is loaded afterwards.
        work[-1] = [(multiply, INPUTS[0], FACTORS[0]), ("ee.vld.128.ip", FACTORS[0], STREAM, LANES)]
    lines = _pipeline(fetches(asm, tiling, advance), start, work)
    return Products({FACTORS[0]: 0}, [*range(1, count), 0], lines)


def _with_held_factors(
    asm: Assembler, moves: list[int], start: list[Line], multiply: str, same: list[int]
) -> Products:
    """The weights stay in registers, so the multiplications load the inputs."""
    registers = dict(zip(dict.fromkeys(same), _HELD_FACTORS, strict=False))
    lines: list[Line] = []
    for register, move in zip(_HELD_INPUTS[:2], moves, strict=False):
        lines += advancing(asm, ("ee.vld.128.ip", register, SOURCE, None), move)
    lines += start
    for index, factor in enumerate(same):
        operands = _HELD_INPUTS[index % 3], registers[factor]
        if index + 2 < len(moves):
            fused = (f"{multiply}.ld.ip", _HELD_INPUTS[(index + 2) % 3], SOURCE, None, *operands)
            lines += advancing(asm, fused, moves[index + 2])
        else:
            lines.append((multiply, *operands))
    return Products({register: factor for factor, register in registers.items()}, [], lines)
