# What the host and sampling.py agree on. The host imports this file.
AHEAD = 0x2000  # In the tag of a chunk that is sent out of turn, to show the present level.
MOST_CHUNKS = AHEAD << 8  # A chunk's number is in its frame's request number and the rest of the tag.
CLOCK_MASK = (1 << 29) - 1  # Microseconds since the take began, kept within a small integer.

# The host asks for a chunk again by 11 bits of its number: 6 in one byte, then 5. Damage can only ask for
# another chunk, and no single wrong bit makes Ctrl-C of either.
ASK_HIGH = 0xC0
ASK_LOW = 0x60
