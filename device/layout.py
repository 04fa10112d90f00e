# How a module's buffers are laid out. The host imports this file, and it is compiled into every module.
GUARD_BYTES = 32
# Starting Wi-Fi takes up to 79 kB of internal RAM, and its traffic takes more.
WIFI_BYTES = 96_000
# What the firmware and the allocator add to a reservation, and the mark at its start.
RESERVATION_OVERHEAD = 64


def padded(size: int) -> int:
    "With a guard at each end, and room to align it to 16 bytes."
    return size + 2 * GUARD_BYTES + 15


def kept_inside(sizes: tuple, by_use: tuple, free: int, largest: int) -> list:
    "Which buffers go to internal RAM, which has `free` bytes and a `largest` block, on a board with PSRAM."
    room = min(free - WIFI_BYTES, largest) - RESERVATION_OVERHEAD
    chosen = []
    for index in by_use:
        if padded(sizes[index]) <= room:
            room -= padded(sizes[index])
            chosen.append(index)
    return chosen
