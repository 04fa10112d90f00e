"""What the kernels keep in each register."""

ARENA, DIRECTORY = 2, 3
"""The buffers' addresses, which last through the whole call."""
SOURCE, STREAM, TARGET = 4, 5, 6
"""Pointers into a layer's input, its weights and its output."""
SHIFT = BIAS = 7
"""Vector kernels need the one, and kernels with a single sum the other."""
SCRATCH, SUM, BEST_SUM = 8, 9, 10
COUNTERS = (11, 12, 13, 14, 15)
"""Enough for columns, steps and pooling, and two levels of loop over the taps."""

SHARED = COUNTERS[-1]
"""A kernel that asks for a shared block finds its address here, and has one counter fewer."""

# Vector registers
INPUTS = (0, 1)
FACTORS = (2, 3)
LOW, HIGH = 4, 5
"""The two aligned vectors that an unaligned one is cut from."""
FLOOR, BEST = 6, 7

# Offsets into the stack frame
DIRECTORY_SLOT, FIRST_SLOT, LAST_SLOT, SCORES_SLOT = 0, 4, 8, 12
FIRST_ROW_SLOT, ROWS_SLOT, PASSES_SLOT = 52, 56, 60
"""The rows that a kernel is asked for. The words from 16 to these are its own."""
